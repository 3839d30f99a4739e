package web

import (
	"bytes"
	"crypto/tls"
	"io"
	"net"
	"time"

	"github.com/tailbridge/tailbridge/proxies/internal/proxyconfig"
)

// tlsConfigFor returns the config of the listener that matches a handshake's SNI.
func (s *Server) tlsConfigFor(hello *tls.ClientHelloInfo) (*tls.Config, error) {
	conn := hello.Conn.(*connection)
	site := s.Site(conn.Service)
	l := listenerFor(site.listenersFor(conn.ConnInfo), hostOf(hello.ServerName))
	if l == nil {
		return nil, net.ErrClosed
	}
	config := &tls.Config{GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) { return s.certificateFor(hello, site, l) }}
	if l.Protocol == proxyconfig.HTTP {
		config.NextProtos = []string{"h2", "http/1.1"}
	}
	if l.clientCAs != nil {
		// Session tickets are off, because a resumed session could come from a listener with other client CAs.
		if config.ClientCAs, config.ClientAuth, config.SessionTicketsDisabled = l.clientCAs, tls.RequireAndVerifyClientCert, true; l.ClientOptional {
			config.ClientAuth = tls.RequestClientCert
		}
	}
	return config, nil
}

// certificateFor prefers a user's certificate that matches the SNI, then the tailnet's for the tailnet name, and then the listener's
// first.
func (s *Server) certificateFor(hello *tls.ClientHelloInfo, site *Site, l *listener) (*tls.Certificate, error) {
	for _, certificate := range l.certificates {
		if hello.SupportsCertificate(certificate) == nil {
			return certificate, nil
		}
	}
	if len(l.certificates) == 0 || site.HasTailnetCertificate && site.isTailnetName(hostOf(hello.ServerName)) {
		return s.Certificate(hello.Context(), site.Name)
	}
	return l.certificates[0], nil
}

// matchesHandshake reports whether a connection's TLS handshake, or the lack of one, would also have selected this listener.
func (l *listener) matchesHandshake(state *tls.ConnectionState, portListeners []*listener) bool {
	if state == nil {
		return !l.TLS
	}
	return l.TLS && listenerFor(portListeners, hostOf(state.ServerName)) == l && (l.clientCAs == nil || l.ClientOptional || len(state.VerifiedChains) > 0)
}

// peekServerName returns a handshake's SNI, if it has one, and keeps the bytes that it read for the next Read.
func (c *connection) peekServerName() (name string) {
	var read bytes.Buffer
	_ = c.SetReadDeadline(time.Now().Add(headerTimeout)) // it fails only for a connection that is closed
	// The handshake is made to fail once the name is known.
	_ = tls.Server(readOnly{c.Conn, io.TeeReader(c.Conn, &read)}, &tls.Config{GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		name = hostOf(hello.ServerName)
		return nil, io.EOF
	}}).Handshake()
	_ = c.SetReadDeadline(time.Time{})
	c.peeked = read.Bytes()
	return name
}

// readOnly drops writes, so that the caller does not receive the alert of the aborted handshake.
type readOnly struct {
	net.Conn
	from io.Reader
}

func (r readOnly) Read(buffer []byte) (int, error) { return r.from.Read(buffer) }
func (readOnly) Write([]byte) (int, error)         { return 0, io.ErrClosedPipe }
