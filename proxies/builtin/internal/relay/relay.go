// Package relay carries TCP connections and UDP flows between two networks, within limits that keep one caller from starving the others.
package relay

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"go.opentelemetry.io/otel/trace"
	"golang.org/x/time/rate"

	"github.com/tailbridge/tailbridge/metrics"
)

// Limits apply to one proxy. A caller is identified by its IP address.
type Limits struct {
	Connections, ConnectionsPerCaller int
	Flows                             int
	// FlowIdle is how long a UDP flow is kept without a datagram.
	FlowIdle time.Duration
}

// A Relay holds the connections and flows of one proxy.
type Relay struct {
	limits      Limits
	log         *slog.Logger
	tracer      trace.Tracer
	failures    *prometheus.CounterVec
	logLimiters map[string]*rate.Sometimes
	// largeInUse is a semaphore that limits the large buffers held by busy connections.
	largeInUse chan struct{}

	mu          sync.Mutex
	connections map[*Conn]struct{}
	perCaller   map[netip.Addr]int
	flows       map[netip.Addr]map[*flow]struct{}
	flowCount   int
}

// The reasons in tailbridge_proxy_failures_total.
const (
	reasonConnectionLimit = "connection-limit"
	reasonFlowLimit       = "flow-limit"
	reasonOversize        = "datagram-size"
	reasonDial            = "dial"
	reasonOwnAddress      = "own-address"
)

// New registers the relay's metrics.
func New(telemetry *metrics.Telemetry, limits Limits) *Relay {
	factory := promauto.With(telemetry.Registry)
	r := &Relay{
		limits: limits, log: telemetry.Log, tracer: telemetry.Tracer, logLimiters: map[string]*rate.Sometimes{}, largeInUse: make(chan struct{}, largeBuffers),
		connections: map[*Conn]struct{}{}, perCaller: map[netip.Addr]int{}, flows: map[netip.Addr]map[*flow]struct{}{},
		failures: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "tailbridge_proxy_failures_total", Help: "Connections, flows and datagrams that a built-in proxy did not carry, by reason.",
		}, []string{"reason"}),
	}
	for _, reason := range []string{reasonConnectionLimit, reasonFlowLimit, reasonOversize, reasonDial, reasonOwnAddress} {
		r.logLimiters[reason] = &rate.Sometimes{Interval: 10 * time.Second}
		r.failures.WithLabelValues(reason)
	}
	factory.NewGaugeFunc(prometheus.GaugeOpts{Name: "tailbridge_proxy_connections", Help: "TCP connections that a built-in proxy holds."}, func() float64 { return float64(r.OpenConnections()) })
	factory.NewGaugeFunc(prometheus.GaugeOpts{Name: "tailbridge_proxy_udp_flows", Help: "UDP flows that a built-in proxy holds."}, func() float64 {
		r.mu.Lock()
		defer r.mu.Unlock()
		return float64(r.flowCount)
	})
	return r
}

// DialFailed counts a backend that could not be reached.
func (r *Relay) DialFailed(err error) {
	reason := reasonDial
	if errors.Is(err, ErrOwnAddress) {
		reason = reasonOwnAddress
	}
	r.fail(reason, "cannot reach a backend", slog.Any("error", err))
}

// fail counts every failure, and logs a sample of each reason.
func (r *Relay) fail(reason, message string, detail slog.Attr) {
	r.failures.WithLabelValues(reason).Inc()
	r.logLimiters[reason].Do(func() { r.log.Warn(message, detail) })
}

// A Conn is a caller's connection that counts towards the limits until it is closed.
type Conn struct {
	net.Conn
	relay  *Relay
	caller netip.Addr
}

// HasCapacity reports whether a caller may open another connection, and counts a failure if not.
func (r *Relay) HasCapacity(caller netip.Addr) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.hasCapacity(caller)
}

func (r *Relay) hasCapacity(caller netip.Addr) bool {
	room := len(r.connections) < r.limits.Connections && r.perCaller[caller] < r.limits.ConnectionsPerCaller
	if !room {
		r.fail(reasonConnectionLimit, "refusing connections above the limit", slog.Any("caller", caller))
	}
	return room
}

// Admit counts a connection towards the limits. If it is above them, Admit closes it and returns nil.
func (r *Relay) Admit(conn net.Conn, caller netip.Addr) *Conn {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.hasCapacity(caller) {
		reset(conn)
		return nil
	}
	admitted := &Conn{Conn: conn, relay: r, caller: caller}
	r.connections[admitted] = struct{}{}
	r.perCaller[caller]++
	return admitted
}

// Close may be called more than once.
func (c *Conn) Close() error {
	r := c.relay
	r.mu.Lock()
	if _, open := r.connections[c]; open {
		delete(r.connections, c)
		if r.perCaller[c.caller]--; r.perCaller[c.caller] == 0 {
			delete(r.perCaller, c.caller)
		}
	}
	r.mu.Unlock()
	return c.Conn.Close()
}

// OpenConnections returns the number of TCP connections.
func (r *Relay) OpenConnections() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.connections)
}

// Drain waits until no connection is open or ctx ends, and closes those that are left.
func (r *Relay) Drain(ctx context.Context) {
	for r.OpenConnections() > 0 && ctx.Err() == nil {
		time.Sleep(50 * time.Millisecond)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for conn := range r.connections {
		reset(conn.Conn)
	}
}

// AddressOf returns the address and port of a TCP or UDP endpoint.
func AddressOf(endpoint net.Addr) netip.AddrPort {
	address, _ := netip.ParseAddrPort(endpoint.String()) // other kinds of endpoint give the zero value
	return address
}

type halfCloser interface{ CloseWrite() error }

// CloseWrite half-closes the connection towards the caller.
func (c *Conn) CloseWrite() error {
	if half, ok := c.Conn.(halfCloser); ok {
		return half.CloseWrite()
	}
	return errors.ErrUnsupported
}
