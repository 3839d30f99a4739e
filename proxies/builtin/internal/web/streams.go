package web

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"net/url"

	"github.com/tailbridge/tailbridge/proxies/internal/proxyconfig"
)

var (
	// anyRequest is matched in place of a TCP connection or a UDP flow, which are routed only by host name.
	anyRequest = &http.Request{URL: &url.URL{Path: "/"}}
	errNoRoute = errors.New("no route has a backend for this UDP port")
)

// serveStream joins a connection to the backend of a TCP or TLS route, or closes it.
func (s *Server) serveStream(conn *connection, site *Site, l *listener, serverName string) {
	ctx, cancel := context.WithTimeout(context.Background(), headerTimeout)
	defer cancel()
	var backend proxyconfig.Backend
	if r := l.match(site, serverName, anyRequest); r != nil && s.hasGrants(ctx, conn, r.Grants) {
		backend = *r.choose()
	}
	if backend.URL == "" {
		conn.Close()
		return
	}
	via, policy := net.Conn(conn), (*backendTLS)(nil)
	if l.TLS && !l.Passthrough {
		secure := tls.Server(conn, s.tls)
		if via, policy = secure, site.backendTLS[backend.TLS]; secure.HandshakeContext(ctx) != nil {
			conn.Close()
			return
		}
	}
	dialled, err := s.transports.dial(ctx, "tcp", addressOf(backend.URL))
	if err == nil && policy != nil {
		secure := tls.Client(dialled, policy.config)
		if dialled, err = secure, secure.HandshakeContext(ctx); err != nil {
			secure.Close()
		}
	}
	if err != nil {
		s.DialFailed(err)
		conn.Close()
		return
	}
	s.Join(conn.Conn, via, dialled)
}

// DialUDP opens a new flow to the backend of a UDP route. A flow has no identity, so a route that requires a grant refuses all
// flows.
func (s *Server) DialUDP(info ConnInfo) (net.Conn, error) {
	site := s.Site(info.Service)
	for _, l := range site.listenersFor(info) {
		if r := l.match(site, "", anyRequest); r != nil && len(r.Grants) == 0 {
			if backend := r.choose(); backend.URL != "" {
				return s.Dial(context.Background(), "udp", addressOf(backend.URL))
			}
		}
	}
	return nil, errNoRoute
}
