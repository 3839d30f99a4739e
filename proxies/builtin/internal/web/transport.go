package web

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/tailbridge/tailbridge/proxies/internal/proxyconfig"
)

type dialFunc func(ctx context.Context, network, address string) (net.Conn, error)

// A transportSet has one transport for each way to speak to a backend.
type transportSet struct {
	dialOnce        dialFunc
	negotiated, h2c *http.Transport
}

func newTransportSet(dial dialFunc) *transportSet {
	t := &transportSet{dialOnce: dial}
	// Like Tailscale's image, skip verification: the proxy dials a cluster IP, for which no backend has a certificate.
	t.negotiated, t.h2c = t.newTransport(&tls.Config{InsecureSkipVerify: true}), t.newTransport(nil)
	t.h2c.Protocols = new(http.Protocols)
	t.h2c.Protocols.SetUnencryptedHTTP2(true)
	return t
}

func (t *transportSet) newTransport(config *tls.Config) *http.Transport {
	return &http.Transport{
		DialContext: t.dial, ForceAttemptHTTP2: true, DisableCompression: true, TLSClientConfig: config.Clone(),
		TLSHandshakeTimeout: 10 * time.Second, ExpectContinueTimeout: time.Second,
		MaxIdleConns: 1024, MaxIdleConnsPerHost: 256, IdleConnTimeout: 30 * time.Second,
	}
}

// dial tries again if a cluster IP leads to a Pod that has just stopped, as it can until the node's rules have caught up.
func (t *transportSet) dial(ctx context.Context, network, address string) (net.Conn, error) {
	for _, timeout := range []time.Duration{time.Second, 2 * time.Second} {
		attempt, cancel := context.WithTimeout(ctx, timeout)
		conn, err := t.dialOnce(attempt, network, address)
		unanswered := err != nil && attempt.Err() != nil
		if cancel(); ctx.Err() != nil || !unanswered && !errors.Is(err, syscall.ECONNREFUSED) {
			return conn, err
		}
		time.Sleep(timeout / 10)
	}
	return t.dialOnce(ctx, network, address)
}

// choose uses cleartext HTTP/2 for a backend that declares it, and for gRPC, which needs it. An upgrade needs HTTP/1.1.
func (t *transportSet) choose(scheme string, policy *backendTLS, r *http.Request) *http.Transport {
	if policy != nil {
		policy.once.Do(func() { policy.transport = t.newTransport(policy.config) })
		return policy.transport
	}
	grpc := r.ProtoMajor == 2 && strings.HasPrefix(r.Header.Get("Content-Type"), "application/grpc") && !strings.HasPrefix(r.Header.Get("Content-Type"), "application/grpc-web")
	if scheme == "h2c" && r.Header.Get("Upgrade") == "" || scheme == "http" && grpc {
		return t.h2c
	}
	return t.negotiated
}

// backendTLS verifies backends' certificates under one policy. It has its own transport, so no connection is reused after the policy
// changes.
type backendTLS struct {
	config    *tls.Config
	once      sync.Once
	transport *http.Transport
}

func newBackendTLS(policy proxyconfig.BackendTLS, clientCertificate *tls.Certificate) *backendTLS {
	config := &tls.Config{ServerName: policy.ServerName, RootCAs: poolOf(policy.CAs)}
	if clientCertificate != nil {
		config.Certificates = []tls.Certificate{*clientCertificate}
	}
	if len(policy.Names) > 0 {
		// The standard verification would require ServerName in the certificate.
		config.InsecureSkipVerify = true
		config.VerifyConnection = func(state tls.ConnectionState) error {
			return verify(state.PeerCertificates, config.RootCAs, policy.Names)
		}
	}
	return &backendTLS{config: config}
}

func verify(chain []*x509.Certificate, roots *x509.CertPool, names []string) error {
	leaf, options := chain[0], x509.VerifyOptions{Roots: roots, Intermediates: x509.NewCertPool()}
	for _, intermediate := range chain[1:] {
		options.Intermediates.AddCert(intermediate)
	}
	if _, err := leaf.Verify(options); err != nil {
		return err
	}
	if !slices.ContainsFunc(names, func(name string) bool {
		return leaf.VerifyHostname(name) == nil || slices.ContainsFunc(leaf.URIs, func(uri *url.URL) bool { return uri.String() == name })
	}) {
		return fmt.Errorf("the backend's certificate has none of the names %v", names)
	}
	return nil
}
