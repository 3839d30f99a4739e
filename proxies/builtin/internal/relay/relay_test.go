package relay

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"net/netip"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/tailbridge/tailbridge/metrics"
)

var highLimits = Limits{Connections: 100, ConnectionsPerCaller: 100, Flows: 100, FlowIdle: time.Minute}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func await(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("never true: " + what)
		}
	}
}

func listen(t *testing.T, handle func(net.Conn)) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { listener.Close() })
	go Accept(listener, handle)
	return listener.Addr().String()
}

// relayTo returns the address of a relay in front of a backend.
func relayTo(t *testing.T, r *Relay, backend func(net.Conn)) string {
	address := listen(t, backend)
	return listen(t, func(conn net.Conn) {
		r.Forward(conn, func() (net.Conn, error) { return net.Dial("tcp", address) })
	})
}

func echo(conn net.Conn) {
	defer conn.Close()
	_, _ = io.Copy(conn, conn) // the caller checks what comes back
}

// dialFrom connects as the caller 127.0.0.<host>.
func dialFrom(t *testing.T, host byte, network, address string) (net.Conn, error) {
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 0, host)}}
	if network == "udp" {
		dialer.LocalAddr = &net.UDPAddr{IP: net.IPv4(127, 0, 0, host)}
	}
	conn, err := dialer.Dial(network, address)
	if err != nil {
		return nil, err
	}
	t.Cleanup(func() { conn.Close() })
	return conn, conn.SetDeadline(time.Now().Add(30 * time.Second))
}

func exchange(conn net.Conn) error {
	if _, err := conn.Write([]byte("x")); err != nil {
		return err
	}
	_, err := conn.Read(make([]byte, 1))
	return err
}

func TestAStreamArrivesWholeAndOutlastsTheEndOfTheOtherDirection(t *testing.T) {
	r := New(metrics.Discard(), highLimits)
	conn, err := dialFrom(t, 1, "tcp", relayTo(t, r, func(conn net.Conn) {
		defer conn.Close()
		request, _ := io.ReadAll(conn) // the caller checks what comes back
		_, _ = conn.Write(request)
	}))
	must(t, err)
	sent := make([]byte, 4<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(sent) // it never fails
	_, err = conn.Write(sent[:len(sent)/2])
	must(t, err)
	await(t, "a large buffer is borrowed", func() bool { return len(r.largeInUse) > 0 })
	await(t, "an idle connection returns it", func() bool { return len(r.largeInUse) == 0 })
	_, err = conn.Write(sent[len(sent)/2:])
	must(t, errors.Join(err, conn.(*net.TCPConn).CloseWrite()))
	if got, err := io.ReadAll(conn); err != nil || !bytes.Equal(got, sent) {
		t.Fatalf("got %d of %d bytes, or other ones: %v", len(got), len(sent), err)
	}
	await(t, "the connection is forgotten", func() bool { return r.OpenConnections() == 0 })
}

func TestABackendThatFailsIsNotTakenForOneThatHasFinished(t *testing.T) {
	conn, err := dialFrom(t, 1, "tcp", relayTo(t, New(metrics.Discard(), highLimits), func(conn net.Conn) {
		_, _ = conn.Read(make([]byte, 1))
		reset(conn)
	}))
	must(t, err)
	if err := exchange(conn); !errors.Is(err, syscall.ECONNRESET) {
		t.Fatalf("got %v, want a reset", err)
	}
}

func TestOneCallerCannotTakeEveryConnection(t *testing.T) {
	r := New(metrics.Discard(), Limits{Connections: 3, ConnectionsPerCaller: 2})
	address := relayTo(t, r, echo)
	connect := func(host byte, served bool) net.Conn {
		t.Helper()
		conn, err := dialFrom(t, host, "tcp", address)
		if err == nil {
			err = exchange(conn)
		}
		if (err == nil) != served {
			t.Fatalf("caller %d: got %v, want served: %v", host, err, served)
		}
		return conn
	}
	first := connect(1, true)
	connect(1, true)
	connect(1, false)
	connect(2, true)
	connect(3, false)
	must(t, errors.Join(exchange(first), first.Close()))
	await(t, "there is room again", func() bool { return r.OpenConnections() == 2 })
	connect(3, true)
	if refused := testutil.ToFloat64(r.failures.WithLabelValues(reasonConnectionLimit)); refused != 2 {
		t.Errorf("counted %v refusals, want 2", refused)
	}
}

func TestDrainWaitsForConnectionsAndThenResetsThem(t *testing.T) {
	r := New(metrics.Discard(), highLimits)
	conn, err := dialFrom(t, 1, "tcp", relayTo(t, r, echo))
	must(t, errors.Join(err, exchange(conn)))
	ctx, giveUp := context.WithCancel(t.Context())
	drained := make(chan struct{})
	go func() { r.Drain(ctx); close(drained) }()
	for range 100 {
		must(t, exchange(conn))
	}
	giveUp()
	<-drained
	if _, err := conn.Read(make([]byte, 1)); !errors.Is(err, syscall.ECONNRESET) {
		t.Fatalf("got %v, want a reset", err)
	}
}

func TestTheDialerRefusesWhatLeadsToThePodOrItsNode(t *testing.T) {
	dialer := NewDialer([]netip.Addr{netip.MustParseAddr("10.1.0.5"), netip.MustParseAddr("fd00::5")})
	for address, refused := range map[string]bool{
		"127.0.0.1:80": true, "127.9.9.9:80": true, "[::1]:80": true, "[::ffff:127.0.0.1]:80": true, "0.0.0.0:80": true, "[::]:80": true, ":80": true,
		"169.254.0.9:80": true, "[fe80::1%eth0]:80": true, "224.0.0.1:80": true, "10.1.0.5:9002": true, "[::ffff:10.1.0.5]:9002": true, "[fd00::5%eth0]:9002": true,
		"10.1.0.6:80": false, "[fd00::6]:80": false, "192.0.2.1:443": false,
	} {
		if err := dialer.Control("tcp", address, nil); errors.Is(err, ErrOwnAddress) != refused {
			t.Errorf("%s: got %v, want refused: %v", address, err, refused)
		}
	}
	_, port, _ := net.SplitHostPort(listen(t, echo))
	if _, err := dialer.Dial("tcp", "localhost:"+port); !errors.Is(err, ErrOwnAddress) {
		t.Errorf("a name for the loopback address: got %v", err)
	}
}
