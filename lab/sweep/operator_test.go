package sweep

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"runtime/debug"
	"sync"
	"testing"

	"github.com/alecthomas/kong"
	"github.com/go-logr/logr"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/klog/v2"

	"github.com/tailbridge/tailbridge/lab/internal/memapi"
	"github.com/tailbridge/tailbridge/lab/tailnet"
	"github.com/tailbridge/tailbridge/metrics"
	"github.com/tailbridge/tailbridge/proxies"
	"github.com/tailbridge/tailbridge/subsys"
)

var (
	// options are the operator's flags.
	options struct {
		Operator subsys.Options  `embed:""`
		Proxies  proxies.Options `embed:""`
	}
	// defaultTransport guards http.DefaultTransport.
	defaultTransport sync.Mutex
)

func TestMain(m *testing.M) {
	debug.SetGCPercent(800) // the runs leave much garbage, and little else
	klog.SetLogger(logr.Discard())
	utilruntime.ErrorHandlers = nil // one of them keeps a time, which the clocks of different runs would share

	dir, err := os.MkdirTemp("", "sweep")
	if err == nil {
		err = parseOptions(dir)
	}
	code := 1
	if err == nil {
		code = m.Run()
	}
	if err := errors.Join(err, os.RemoveAll(dir)); err != nil {
		fmt.Fprintln(os.Stderr, err)
	}
	os.Exit(code)
}

func parseOptions(dir string) error {
	id, secret := filepath.Join(dir, "id"), filepath.Join(dir, "secret")
	parser, err := kong.New(&options)
	if err != nil {
		return err
	}
	// A run ends before the first periodic check of devices, so that check cannot hide a bug by repairing it.
	_, err = parser.Parse([]string{
		"--shards=1", "--lease-duration=10m", "--device-check-interval=1h", "--cluster-domain=cluster.local",
		"--machine-check-interval=1h", "--machine-address-hold=20s", "--service-cidrs=10.96.0.0/16",
		"--login-server=http://tailnet.invalid", "--client-id-file=" + id, "--client-secret-file=" + secret,
	})
	options.Proxies.Image = "tailbridge:test"
	return errors.Join(err, os.WriteFile(id, []byte(tailnet.ClientID), 0o600), os.WriteFile(secret, []byte(tailnet.ClientSecret), 0o600))
}

// operator is one process of the real operator. Every call that it makes passes through lab.intercept.
type operator struct {
	lab    *lab
	client *memapi.Client
	stop   context.CancelFunc
	// dead makes every call fail. The lab's lock guards it.
	dead bool
}

// startOperator wires an operator as main.go does.
func (l *lab) startOperator(client *memapi.Client) {
	ctx, stop := context.WithCancel(l.ctx)
	o := &operator{lab: l, client: client, stop: stop}
	telemetry := metrics.Discard()
	telemetry.Log = slog.New(slog.NewTextHandler(l.timeline, &slog.HandlerOptions{ReplaceAttr: withoutTime}))
	replica, err := subsys.New(options.Operator, memapi.Config(o), operatorNamespace, telemetry)
	l.must(err)
	// Register copies the default transport for its Tailscale client, which then reaches only this lab.
	defaultTransport.Lock()
	http.DefaultTransport = &http.Transport{DialContext: o.serveTailscale().dial, DisableKeepAlives: true}
	err = proxies.Register(ctx, replica, options.Proxies)
	defaultTransport.Unlock()
	l.must(err)

	l.mu.Lock()
	l.operator = o
	l.mu.Unlock()
	l.running.Go(func() {
		if err := replica.Run(ctx); err != nil {
			l.t.Errorf("the operator stopped: %v", err)
		}
	})
}

func withoutTime(_ []string, attr slog.Attr) slog.Attr {
	if attr.Key == slog.TimeKey {
		return slog.Attr{}
	}
	return attr
}

// pipeListener accepts connections that are made in memory.
type pipeListener struct {
	connections chan net.Conn
	closed      chan struct{}
}

// serveTailscale serves the operator the Tailscale API until the lab ends.
func (o *operator) serveTailscale() *pipeListener {
	listener := &pipeListener{connections: make(chan net.Conn), closed: make(chan struct{})}
	server := &http.Server{Handler: o}
	o.lab.running.Go(func() { _ = server.Serve(listener) })
	context.AfterFunc(o.lab.ctx, func() { _ = server.Close() })
	return listener
}

func (p *pipeListener) dial(context.Context, string, string) (net.Conn, error) {
	client, server := net.Pipe()
	select {
	case p.connections <- server:
		return client, nil
	case <-p.closed:
		return nil, net.ErrClosed
	}
}

func (p *pipeListener) Accept() (net.Conn, error) {
	select {
	case connection := <-p.connections:
		return connection, nil
	case <-p.closed:
		return nil, net.ErrClosed
	}
}

func (p *pipeListener) Close() error {
	close(p.closed)
	return nil
}

func (p *pipeListener) Addr() net.Addr { return &net.TCPAddr{} }
