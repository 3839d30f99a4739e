package web

import (
	"context"
	"mime"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	"tailscale.com/client/tailscale/apitype"
	"tailscale.com/tailcfg"

	"github.com/tailbridge/tailbridge/proxies/internal/proxyconfig"
)

// identityTTL is how long a connection caches its caller's identity. It is short because a device can be tagged, or lose a grant.
const identityTTL = 5 * time.Second

type connectionKey struct{}

type connection struct {
	net.Conn
	ConnInfo

	// peeked holds the bytes that were read to choose a listener. Read returns them first.
	peeked []byte

	mu       sync.Mutex
	who      *apitype.WhoIsResponse
	lookedUp time.Time
}

func (c *connection) Read(buffer []byte) (int, error) {
	if len(c.peeked) == 0 {
		return c.Conn.Read(buffer)
	}
	n := copy(buffer, c.peeked)
	c.peeked = c.peeked[n:]
	return n, nil
}

// CloseWrite lets the HTTP server end a response or an upgraded connection in one direction.
func (c *connection) CloseWrite() error {
	if half, ok := c.Conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return nil
}

// isTrustedHeader reports whether a backend may assume that the proxy set a header.
func isTrustedHeader(header string) bool {
	if first := header[0] | 0x20; first != 'f' && first != 'x' && first != 't' {
		return false
	}
	switch proxyconfig.NormalizeHeader(header) {
	case "x-forwarded-host", "x-forwarded-proto":
		return true
	default:
		return proxyconfig.IsIdentityHeader(header)
	}
}

// setIdentityHeaders sets the same headers as Tailscale Serve, and removes any that the caller sent.
func (s *Server) setIdentityHeaders(out http.Header, r *http.Request, conn *connection) {
	for name := range out {
		if isTrustedHeader(name) {
			delete(out, name)
		}
	}
	out.Set("X-Forwarded-For", conn.Caller.Addr().String())
	out.Set("X-Forwarded-Host", r.Host)
	if r.TLS != nil {
		out.Set("X-Forwarded-Proto", "https")
	}
	if conn.Origin == Funnel {
		out.Set("Tailscale-Funnel-Request", "?1")
	}
	if who := s.identityOf(r.Context(), conn); who != nil && !who.Node.IsTagged() {
		user := who.UserProfile
		out.Set("Tailscale-User-Login", mime.QEncoding.Encode("utf-8", user.LoginName))
		out.Set("Tailscale-User-Name", mime.QEncoding.Encode("utf-8", user.DisplayName))
		out.Set("Tailscale-User-Profile-Pic", mime.QEncoding.Encode("utf-8", user.ProfilePicURL))
		out.Set("Tailscale-Headers-Info", "https://tailscale.com/s/serve-headers")
	}
}

// hasGrants reports whether the caller has all of these application capabilities. An unknown caller has none.
func (s *Server) hasGrants(ctx context.Context, conn *connection, grants []string) bool {
	if len(grants) == 0 {
		return true
	}
	who := s.identityOf(ctx, conn)
	return who != nil && !slices.ContainsFunc(grants, func(grant string) bool { return !who.CapMap.HasCapability(tailcfg.PeerCapability(grant)) })
}

// identityOf returns nil if the lookup fails, and for a caller from outside the tailnet, whatever its source address.
func (s *Server) identityOf(ctx context.Context, conn *connection) *apitype.WhoIsResponse {
	if conn.Origin != Tailnet {
		return nil
	}
	conn.mu.Lock()
	defer conn.mu.Unlock()
	if time.Since(conn.lookedUp) < identityTTL {
		return conn.who
	}
	who, err := s.WhoIs(ctx, conn.Caller.String(), conn.Service)
	if err != nil {
		return nil
	}
	conn.who, conn.lookedUp = who, time.Now()
	return who
}
