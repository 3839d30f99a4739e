package machine

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"time"

	"github.com/miekg/dns"

	"github.com/tailbridge/tailbridge/lab/tailnet"
)

// Lookup asks the machine's MagicDNS for a name's addresses, IPv4 first. A name
// without a dot is taken to be in the tailnet's domain.
func (m *Machine) Lookup(ctx context.Context, name string) ([]netip.Addr, error) {
	if !strings.Contains(name, ".") {
		name += "." + tailnet.Domain
	}
	var addresses []netip.Addr
	for _, kind := range []uint16{dns.TypeA, dns.TypeAAAA} {
		var answer *dns.Msg
		err := m.space.inNetwork(func() (err error) {
			answer, err = dns.ExchangeContext(ctx, new(dns.Msg).SetQuestion(dns.Fqdn(name), kind), "100.100.100.100:53")
			return err
		})
		if err != nil {
			return nil, fmt.Errorf("looking up %s: %w", name, err)
		}
		for _, record := range answer.Answer {
			if record.Header().Rrtype == kind {
				addresses = append(addresses, netip.MustParseAddr(dns.Field(record, 1)))
			}
		}
	}
	if len(addresses) == 0 {
		return nil, fmt.Errorf("looking up %s: no such host", name)
	}
	return addresses, nil
}

// DialContext connects from the machine, over "tcp" or "udp". A name gives its
// IPv4 address, unless network ends in "6".
func (m *Machine) DialContext(ctx context.Context, network, address string) (conn net.Conn, err error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	if net.ParseIP(host) == nil {
		addresses, err := m.Lookup(ctx, host)
		if err != nil {
			return nil, err
		}
		host = addresses[0].String()
		if strings.HasSuffix(network, "6") {
			host = addresses[len(addresses)-1].String()
		}
	}
	dialer := net.Dialer{Timeout: 30 * time.Second}
	if strings.HasPrefix(network, "tcp") {
		dialer.LocalAddr = &net.TCPAddr{Port: m.freshPort()}
	}
	err = m.space.inNetwork(func() (err error) {
		conn, err = dialer.DialContext(ctx, network, net.JoinHostPort(host, port))
		return err
	})
	return conn, err
}

// freshPort takes source ports in turn, from below the kernel's own range. The kernel
// may pick a recent one again, and tailscaled's TCP stack ignores a SYN from a port
// whose connection it closed in the last minute.
func (m *Machine) freshPort() int {
	const first, count = 10000, 22000
	return first + int(m.dialled.Add(1)%count)
}

// HTTPClient returns a client on the machine that trusts only the lab's CA, makes
// a new connection for each request and does not follow redirects.
func (m *Machine) HTTPClient() *http.Client { return m.httpClient(m.DialContext) }

// FunnelClient is like HTTPClient, but arrives as traffic from the internet does.
// The machine must have [tailnet.FunnelTag].
func (m *Machine) FunnelClient() *http.Client { return m.httpClient(m.dialFunnel) }

func (m *Machine) httpClient(dial func(context.Context, string, string) (net.Conn, error)) *http.Client {
	return &http.Client{
		Timeout:       30 * time.Second,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Transport: &http.Transport{
			DialContext:       dial,
			TLSClientConfig:   &tls.Config{RootCAs: m.network.CA.Pool()},
			DisableKeepAlives: true,
		},
	}
}

// dialFunnel hands a connection to a node's peer API, as a Funnel relay does.
func (m *Machine) dialFunnel(ctx context.Context, network, address string) (net.Conn, error) {
	host, _, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	peer, err := m.Peer(ctx, host)
	if err != nil {
		return nil, err
	}
	if len(peer.PeerAPIURL) == 0 {
		return nil, errors.New(host + " has no peer API")
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, peer.PeerAPIURL[0]+"/v0/ingress", nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Tailscale-Ingress-Src", "203.0.113.7:50000")
	request.Header.Set("Tailscale-Ingress-Target", address)
	conn, err := m.DialContext(ctx, network, request.Host)
	if err != nil {
		return nil, err
	}
	if err := upgrade(conn, request); err != nil {
		conn.Close()
		return nil, fmt.Errorf("relaying to %s: %w", address, err)
	}
	return conn, nil
}

func upgrade(conn net.Conn, request *http.Request) error {
	if err := errors.Join(conn.SetDeadline(time.Now().Add(10*time.Second)), request.Write(conn)); err != nil {
		return err
	}
	// The TLS client speaks next, so the reader cannot take more than the response.
	response, err := http.ReadResponse(bufio.NewReader(conn), request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusSwitchingProtocols {
		return errors.New(response.Status)
	}
	return conn.SetDeadline(time.Time{})
}
