package relay

import (
	"errors"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/tailbridge/tailbridge/metrics"
)

// relayPackets returns the address of a relay whose backend answers each datagram with its source and its size.
func relayPackets(t *testing.T, r *Relay, lookups ...func()) string {
	backend, err := net.ListenPacket("udp", "127.0.0.1:0")
	must(t, err)
	listener, err := net.ListenPacket("udp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { backend.Close(); listener.Close() })
	go func() {
		for buffer := make([]byte, 1<<16); ; {
			n, from, err := backend.ReadFrom(buffer)
			if err != nil {
				return
			}
			_, _ = backend.WriteTo([]byte(from.String()+" "+strings.Repeat("k", n>>10)), from) // the caller checks what comes back
		}
	}()
	go r.ForwardPackets(listener, func() (net.Conn, error) {
		for _, lookup := range lookups {
			lookup()
		}
		return net.Dial("udp", backend.LocalAddr().String())
	})
	return listener.LocalAddr().String()
}

func ask(t *testing.T, conn net.Conn, size int) string {
	t.Helper()
	answer := make([]byte, 100)
	_, sendErr := conn.Write(make([]byte, size))
	n, err := conn.Read(answer)
	must(t, errors.Join(sendErr, err))
	return string(answer[:n])
}

func (r *Relay) openFlows() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.flowCount
}

func TestTheBusiestCallerLosesAFlowAtTheLimit(t *testing.T) {
	r := New(metrics.Discard(), Limits{Flows: 3, FlowIdle: time.Minute})
	address := relayPackets(t, r)
	quiet, err := dialFrom(t, 1, "udp", address)
	must(t, err)
	source := ask(t, quiet, 1)
	for range 10 {
		busy, err := dialFrom(t, 2, "udp", address)
		must(t, err)
		if ask(t, busy, 1) == source {
			t.Fatal("two callers share a flow")
		}
	}
	if got := ask(t, quiet, 1); got != source || r.openFlows() != 3 {
		t.Errorf("the quiet caller's flow was %q and is %q, among %d", source, got, r.openFlows())
	}
}

func TestAnIdleFlowEndsAndItsCallerCanBeginAgain(t *testing.T) {
	r := New(metrics.Discard(), Limits{Flows: 3, FlowIdle: time.Second})
	conn, err := dialFrom(t, 1, "udp", relayPackets(t, r))
	must(t, err)
	ask(t, conn, 1)
	await(t, "the flow ends", func() bool { return r.openFlows() == 0 })
	ask(t, conn, 1)
}

func TestADatagramAboveTheLimitIsDroppedWhole(t *testing.T) {
	r := New(metrics.Discard(), highLimits)
	conn, err := dialFrom(t, 1, "udp", relayPackets(t, r))
	must(t, err)
	_, err = conn.Write(make([]byte, 2*MaxDatagram))
	must(t, err)
	if got := ask(t, conn, 1); strings.Contains(got, "k") || testutil.ToFloat64(r.failures.WithLabelValues(reasonOversize)) != 1 {
		t.Errorf("the first answer is %q", got)
	}
	if got := ask(t, conn, MaxDatagram); !strings.HasSuffix(got, " kkkkkkkk") {
		t.Errorf("the answer to the largest datagram is %q", got)
	}
}

func TestASlowLookupDelaysOnlyItsOwnFlow(t *testing.T) {
	answers := make(chan struct{}, 1)
	answers <- struct{}{}
	address := relayPackets(t, New(metrics.Discard(), highLimits), func() { <-answers })
	open, openErr := dialFrom(t, 1, "udp", address)
	late, lateErr := dialFrom(t, 2, "udp", address)
	must(t, errors.Join(openErr, lateErr))
	ask(t, open, 1)
	_, err := late.Write(make([]byte, 1<<10))
	must(t, err)
	ask(t, open, 1)
	close(answers)
	if got := ask(t, late, 1); !strings.HasSuffix(got, " k") {
		t.Errorf("the first answer is %q, and not that to the datagram which waited", got)
	}
}
