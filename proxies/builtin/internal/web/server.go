// Package web serves route tables. It forwards HTTP requests with the caller's identity in headers, and relays the connections of
// TCP, TLS and UDP routes.
package web

import (
	"context"
	"crypto/tls"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
	"tailscale.com/client/tailscale/apitype"

	"github.com/tailbridge/tailbridge/metrics"
	"github.com/tailbridge/tailbridge/proxies/internal/proxyconfig"
)

const (
	maxHeaderBytes = 64 << 10
	// headerTimeout covers the TLS handshake too.
	headerTimeout = 30 * time.Second
	idleTimeout   = 5 * time.Minute
)

// Origin is the network that a caller comes from.
type Origin int

// These are the origins. Only a caller from the tailnet has an identity.
const (
	Tailnet Origin = iota
	Funnel
	Cluster
)

// ConnInfo describes the source and the destination of a connection or a UDP flow.
type ConnInfo struct {
	Caller netip.AddrPort
	Origin Origin
	// Service is empty for the device itself.
	Service string
	Port    uint16
	UDP     bool
}

// Dependencies are what a Server needs from the rest of the proxy.
type Dependencies struct {
	// Site returns what a Tailscale Service serves now, or nil. The name "" means the device.
	Site func(service string) *Site
	// WhoIs returns the caller's identity, with its grants for that Tailscale Service or for the device.
	WhoIs func(ctx context.Context, address, service string) (*apitype.WhoIsResponse, error)
	// Join copies between a backend and a connection that was passed to Serve. It reads and writes that connection through via.
	Join        func(served, via, backend net.Conn)
	Certificate func(ctx context.Context, name string) (*tls.Certificate, error)
	Dial        dialFunc
	DialFailed  func(error)
}

// A Server serves the connections that it is handed.
type Server struct {
	Dependencies
	tracer     trace.Tracer
	http       *http.Server
	tls        *tls.Config
	accepted   chan net.Conn
	transports *transportSet
	// mirroring is a semaphore that limits the mirrored requests in flight.
	mirroring chan struct{}
}

// New starts a server, which runs until the process ends.
func New(telemetry *metrics.Telemetry, deps Dependencies) *Server {
	s := &Server{Dependencies: deps, tracer: telemetry.Tracer, accepted: make(chan net.Conn), transports: newTransportSet(deps.Dial), mirroring: make(chan struct{}, maxMirrored)}
	requests := promauto.With(telemetry.Registry).NewCounterVec(prometheus.CounterOpts{
		Name: "tailbridge_proxy_http_requests_total", Help: "HTTP requests that a built-in proxy has answered, by status code.",
	}, []string{"code"})
	s.tls = &tls.Config{GetConfigForClient: s.tlsConfigFor}
	s.http = &http.Server{
		Handler: promhttp.InstrumentHandlerCounter(requests, http.HandlerFunc(s.serve)), Protocols: new(http.Protocols),
		MaxHeaderBytes: maxHeaderBytes, ReadHeaderTimeout: headerTimeout, IdleTimeout: idleTimeout,
		ErrorLog: slog.NewLogLogger(telemetry.Log.Handler(), slog.LevelDebug),
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			if secure, ok := conn.(*tls.Conn); ok {
				conn = secure.NetConn()
			}
			return context.WithValue(ctx, connectionKey{}, conn)
		},
	}
	s.http.Protocols.SetHTTP1(true)
	s.http.Protocols.SetHTTP2(true)
	s.http.Protocols.SetUnencryptedHTTP2(true)
	go s.http.Serve(channelListener(s.accepted)) //nolint:errcheck // its listener never fails
	return s
}

// Serve takes over a TCP connection.
func (s *Server) Serve(accepted net.Conn, info ConnInfo) {
	conn, site := &connection{Conn: accepted, ConnInfo: info}, s.Site(info.Service)
	portListeners := site.listenersFor(info)
	if portListeners == nil {
		conn.Close()
		return
	}
	l, name := portListeners[0], ""
	if l.TLS && slices.ContainsFunc(portListeners, func(one *listener) bool { return one.Protocol == proxyconfig.TCP }) {
		name = conn.peekServerName()
		l = listenerFor(portListeners, name)
	}
	switch {
	case l == nil:
		conn.Close()
	case l.Protocol == proxyconfig.TCP:
		s.serveStream(conn, site, l, name)
	case l.TLS:
		s.accepted <- tls.Server(conn, s.tls)
	default:
		s.accepted <- conn
	}
}

// CloseIdle closes each connection as soon as it has no request under way. New ones are still served.
func (s *Server) CloseIdle() { s.http.SetKeepAlivesEnabled(false) }

// serve looks the site up for each request, so that a change also reaches the connections that are open.
func (s *Server) serve(w http.ResponseWriter, r *http.Request) {
	conn := r.Context().Value(connectionKey{}).(*connection)
	ctx, span := s.tracer.Start(propagation.TraceContext{}.Extract(r.Context(), propagation.HeaderCarrier(r.Header)), "request", trace.WithSpanKind(trace.SpanKindServer))
	defer span.End()
	site, host := s.Site(conn.Service), hostOf(r.Host)
	portListeners := site.listenersFor(conn.ConnInfo)
	if conn.Origin == Funnel && portListeners != nil {
		host = site.Name // own domains are not open to the internet
	}
	switch l := listenerFor(portListeners, host); {
	case l == nil || !l.TLS && conn.Service == "" && !site.anyHost && !site.isTailnetName(host) && !l.hasRouteFor(site, host):
		// The check of the host name prevents DNS rebinding, by which a web page could read the device with its visitor's identity.
		http.NotFound(w, r)
	case l.Protocol != proxyconfig.HTTP || !l.matchesHandshake(r.TLS, portListeners):
		w.Header().Set("Connection", "close")
		http.Error(w, "this connection was made for another host; make a new one", http.StatusMisdirectedRequest)
	case l.Redirect:
		if site.isTailnetName(host) || !l.hasRouteFor(site, host) {
			host = site.Name
		}
		http.Redirect(w, r, "https://"+host+r.URL.RequestURI(), http.StatusMovedPermanently)
	case !strings.HasPrefix(r.URL.Path, "/") || hasDotSegment(r.URL.Path):
		// Backends disagree on what such a path means, so no route can be chosen safely.
		http.Error(w, `the path must begin with "/", and have no segment "." or ".."`, http.StatusBadRequest)
	default:
		route := l.match(site, host, r)
		if route == nil {
			http.NotFound(w, r)
			return
		}
		if span.IsRecording() {
			span.SetAttributes(attribute.String("server.address", site.Name), attribute.String("http.route", route.Path), attribute.String("http.request.method", r.Method))
			r = r.WithContext(ctx)
			propagation.TraceContext{}.Inject(ctx, propagation.HeaderCarrier(r.Header))
		}
		s.serveRoute(w, r, exchange{conn: conn, table: site.Table, route: route, host: host})
	}
}

// hostOf returns the canonical name in a Host header or in SNI, or "" if that is too long for DNS.
func hostOf(header string) string {
	if host := strings.TrimSuffix(strings.ToLower((&url.URL{Host: header}).Hostname()), "."); len(host) <= 253 {
		return host
	}
	return ""
}

// channelListener is a listener whose connections were accepted elsewhere.
type channelListener chan net.Conn

func (h channelListener) Accept() (net.Conn, error) { return <-h, nil }
func (channelListener) Close() error                { return nil }
func (channelListener) Addr() net.Addr              { return &net.TCPAddr{} }
