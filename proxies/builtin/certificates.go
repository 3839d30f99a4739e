package builtin

import (
	"context"
	"crypto/tls"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"
	"tailscale.com/ipn"
	"tailscale.com/kube/certs"
	"tailscale.com/tailcfg"
)

// certificateRecheck is how long a certificate is served before the store is asked whether it was renewed.
const certificateRecheck = time.Minute

// certificates caches the tailnet's certificates in memory, so that no handshake waits for the API server, where a group stores
// them.
type certificates struct {
	fetch func(*tls.ClientHelloInfo) (*tls.Certificate, error)
	// issuer requests and renews certificates. It is nil on a replica that only reads them.
	issuer   *certs.CertManager
	fetching singleflight.Group

	mu     sync.Mutex
	cached map[string]cachedCertificate
}

type cachedCertificate struct {
	*tls.Certificate
	checked time.Time
}

func (c *certificates) get(ctx context.Context, name string) (*tls.Certificate, error) {
	c.mu.Lock()
	cached := c.cached[name]
	c.mu.Unlock()
	if cached.Certificate != nil && time.Now().Before(cached.Leaf.NotAfter) {
		if time.Since(cached.checked) > certificateRecheck {
			c.refresh(name)
		}
		return cached.Certificate, nil
	}
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case result := <-c.refresh(name):
		certificate, _ := result.Val.(*tls.Certificate) // nil with an error
		return certificate, result.Err
	}
}

func (c *certificates) refresh(name string) <-chan singleflight.Result {
	return c.fetching.DoChan(name, func() (any, error) {
		certificate, err := c.fetch(&tls.ClientHelloInfo{ServerName: name})
		c.mu.Lock()
		defer c.mu.Unlock()
		cached := c.cached[name]
		if cached.checked = time.Now(); err == nil {
			cached.Certificate = certificate
		}
		c.cached[name] = cached
		return certificate, err
	})
}

// update makes the issuer request and renew the certificates for names, and drops all others from the cache. It preloads those in
// served.
func (c *certificates) update(ctx context.Context, names, served []string) error {
	c.mu.Lock()
	maps.DeleteFunc(c.cached, func(name string, _ cachedCertificate) bool { return !slices.Contains(names, name) })
	missing := slices.DeleteFunc(slices.Clone(served), func(name string) bool {
		return c.cached[name].Certificate != nil || time.Since(c.cached[name].checked) < certificateRecheck
	})
	c.mu.Unlock()
	for _, name := range missing {
		c.refresh(name)
	}
	if c.issuer == nil {
		return nil
	}
	// The issuer takes its names from a serve config.
	config := &ipn.ServeConfig{Services: map[tailcfg.ServiceName]*ipn.ServiceConfig{}}
	for _, name := range names {
		config.Services[tailcfg.ServiceName(name)] = &ipn.ServiceConfig{TCP: map[uint16]*ipn.TCPPortHandler{443: {TerminateTLS: name}}}
	}
	return c.issuer.EnsureCertLoops(ctx, config)
}
