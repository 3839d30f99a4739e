package web

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"slices"
	"strings"

	"github.com/tailbridge/tailbridge/proxies/internal/proxyconfig"
)

// A Table is a route table, indexed so that the cost of a request does not grow with the number of routes.
type Table struct {
	// ports has the listeners of each port, with the most specific host name first.
	ports      map[port][]*listener
	anyHost    bool
	backendTLS map[string]*backendTLS
}

type port struct {
	number uint16
	udp    bool
}

type listener struct {
	proxyconfig.Listener
	certificates []*tls.Certificate
	clientCAs    *x509.CertPool
	// hosts is keyed by the host names in Route.On. A wildcard's key lacks the "*".
	hosts map[string]*paths
}

// A Site is a Table as one device or Tailscale Service serves it.
type Site struct {
	*Table
	Name string
	// HasTailnetCertificate is true if the proxy requests the tailnet's certificate for Name.
	HasTailnetCertificate bool
	// Funnel and OnPod are as in proxyconfig.Web.
	Funnel, OnPod bool
}

// NewTable fails only for a table that the operator would not have written.
func NewTable(web *proxyconfig.Web, pairs proxyconfig.KeyPairs) (*Table, error) {
	t := &Table{ports: map[port][]*listener{}, anyHost: web.AnyHost, backendTLS: map[string]*backendTLS{}}
	certificates := map[string]*tls.Certificate{}
	for name, pair := range pairs {
		certificate, err := pair.Parse()
		if err != nil {
			return nil, fmt.Errorf("the certificate of %s cannot be read", name)
		}
		certificates[name] = &certificate
	}
	for name, policy := range web.BackendTLS {
		t.backendTLS[name] = newBackendTLS(policy, certificates[web.ClientCertificate])
	}
	listeners := make([]*listener, len(web.Listeners))
	for i, config := range web.Listeners {
		l, at := &listener{Listener: config, hosts: map[string]*paths{}, clientCAs: poolOf(config.ClientCAs)}, port{config.Port, config.Protocol == proxyconfig.UDP}
		for _, name := range config.Certificates {
			if certificates[name] != nil {
				l.certificates = append(l.certificates, certificates[name])
			}
		}
		listeners[i], t.ports[at] = l, append(t.ports[at], l)
	}
	for _, portListeners := range t.ports {
		slices.SortStableFunc(portListeners, func(a, b *listener) int { return cmp.Compare(specificity(b.Host), specificity(a.Host)) })
	}
	for i := range web.Routes {
		r, err := newRoute(&web.Routes[i])
		if err != nil {
			return nil, err
		}
		for index, l := range listeners {
			if r.On == nil {
				l.add("", r)
			}
			for _, host := range r.On[index] {
				l.add(host, r)
			}
		}
	}
	return t, nil
}

// poolOf returns nil for an empty string.
func poolOf(pem string) *x509.CertPool {
	if pem == "" {
		return nil
	}
	pool := x509.NewCertPool()
	pool.AppendCertsFromPEM([]byte(pem)) // a pool that stays empty trusts nobody
	return pool
}

// specificity ranks a name above the wildcards that match it.
func specificity(host string) int {
	if strings.HasPrefix(host, "*") {
		return len(host) - 1
	}
	return len(host)
}

func (l *listener) add(host string, r *route) {
	host = strings.TrimPrefix(host, "*")
	if l.hosts[host] == nil {
		l.hosts[host] = &paths{exact: map[string][]*route{}, prefix: map[string][]*route{}}
	}
	l.hosts[host].add(r)
}

// Listeners returns one listener of each port.
func (t *Table) Listeners() (all []proxyconfig.Listener) {
	for _, portListeners := range t.ports {
		all = append(all, portListeners[0].Listener)
	}
	return all
}

// listenersFor returns the listeners that a connection may use. The site may be nil.
func (s *Site) listenersFor(info ConnInfo) []*listener {
	if s == nil {
		return nil
	}
	portListeners := s.ports[port{info.Port, info.UDP}]
	if len(portListeners) == 0 || info.Origin == Funnel && !s.Funnel || info.Origin == Cluster && !s.OnPod && portListeners[0].PodPort == 0 {
		return nil
	}
	return portListeners
}

// Serves reports whether a site, which may be nil, has a listener for a connection.
func (s *Site) Serves(info ConnInfo) bool { return s.listenersFor(info) != nil }

// listenerFor returns the first listener that matches a host name, or nil.
func listenerFor(portListeners []*listener, host string) *listener {
	for _, l := range portListeners {
		if proxyconfig.HostMatches(l.Host, host) {
			return l
		}
	}
	return nil
}

// isTailnetName reports whether a host name is the site's MagicDNS name, or that name's first label.
func (s *Site) isTailnetName(host string) bool {
	label, _, _ := strings.Cut(s.Name, ".")
	return host == s.Name || host == label
}
