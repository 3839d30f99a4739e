package builtin

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"time"

	"github.com/pires/go-proxyproto"
	"tailscale.com/client/tailscale/apitype"
	"tailscale.com/net/tsaddr"
	"tailscale.com/tailcfg"
	"tailscale.com/types/nettype"

	"github.com/tailbridge/tailbridge/proxies/builtin/internal/relay"
	"github.com/tailbridge/tailbridge/proxies/builtin/internal/web"
	"github.com/tailbridge/tailbridge/proxies/internal/proxyconfig"
)

// handshakeTimeout is how long a backend's connection waits for a caller that has not finished its own handshake.
const handshakeTimeout = 30 * time.Second

// sites are what the tailnet can reach through the proxy at one moment.
type sites struct {
	// byName is keyed by Tailscale Service, and by "" for the device. names maps each of the proxy's tailnet addresses to such a key.
	byName map[string]proxyconfig.Site
	names  map[netip.Addr]string
	// web has the sites that serve a route table.
	web map[string]*web.Site
	// unread is true for the sites whose route table is in a Secret that has not been read yet.
	unread map[string]bool
	// isConnector is true if the device advertises subnet routes or is an app connector.
	isConnector bool
	// apiServer, if valid, is where the API server proxy listens, for the site apiServerSite.
	apiServer     netip.AddrPort
	apiServerSite string
}

// forwardFor returns where connections to an address go, or nil.
func (s *sites) forwardFor(address netip.Addr) *proxyconfig.Forward {
	if name, isLocal := s.names[address]; isLocal {
		return s.byName[name].Forward
	}
	// The packet filter has let in only what is within the routes that the device advertises.
	if address = tsaddr.UnmapVia(address); s.isConnector {
		return &proxyconfig.Forward{Host: address.String()}
	}
	return nil
}

// acceptTCP returns nil to refuse a connection.
func (p *proxy) acceptTCP(caller, target netip.AddrPort) func(net.Conn) {
	current := p.sites.Load()
	name, isLocal := current.names[target.Addr()]
	info := web.ConnInfo{Caller: caller, Origin: web.Tailnet, Service: name, Port: target.Port()}
	switch forward := current.forwardFor(target.Addr()); {
	case !p.relay.HasCapacity(caller.Addr()):
	case isLocal && current.web[name].Serves(info):
		return func(conn net.Conn) { p.serveWeb(conn, info) }
	case isLocal && current.apiServer.IsValid() && name == current.apiServerSite && target.Port() == current.apiServer.Port():
		if handle := p.node.hooks.listenerFor(caller, current.apiServer); handle != nil {
			return func(conn net.Conn) {
				if admitted := p.relay.Admit(conn, caller.Addr()); admitted != nil {
					handle(admitted)
				}
			}
		}
	case forward != nil && (name == "" || slices.Contains(forward.TCP, target.Port())):
		return p.forwardTCP(forward, caller, target, isLocal)
	}
	return nil
}

func (p *proxy) serveWeb(conn net.Conn, info web.ConnInfo) {
	if admitted := p.relay.Admit(conn, info.Caller.Addr()); admitted != nil {
		p.web.Serve(admitted, info)
	}
}

// forwardTCP dials the backend before it completes the caller's handshake, so that the caller sees a closed port as refused.
func (p *proxy) forwardTCP(forward *proxyconfig.Forward, caller, target netip.AddrPort, isLocal bool) func(net.Conn) {
	backend, err := p.dialBackend("tcp", forward.Host, target.Port())()
	if err != nil {
		p.relay.DialFailed(err)
		return nil
	}
	closeTimer := time.AfterFunc(handshakeTimeout, func() { backend.Close() })
	return func(conn net.Conn) {
		closeTimer.Stop()
		admitted := p.relay.Admit(conn, caller.Addr())
		if admitted == nil {
			backend.Close()
			return
		}
		if forward.ProxyProtocol != 0 {
			header := proxyproto.HeaderProxyFromAddrs(byte(forward.ProxyProtocol), net.TCPAddrFromAddrPort(caller), net.TCPAddrFromAddrPort(target))
			if _, err := header.WriteTo(backend); err != nil {
				backend.Close() // otherwise the backend could read the caller's own bytes as a header
			}
		}
		if done := p.relay.Join(admitted, backend); !isLocal {
			<-done // the stack keeps a subnet address only while a handler for it runs
		}
	}
}

// acceptUDP returns nil to drop a flow. Those to a Tailscale Service arrive on sockets instead.
func (p *proxy) acceptUDP(target netip.AddrPort) func(nettype.ConnPacketConn) {
	current := p.sites.Load()
	info := web.ConnInfo{Port: target.Port(), UDP: true}
	if name, isLocal := current.names[target.Addr()]; isLocal && name == "" && current.web[name].Serves(info) {
		return func(conn nettype.ConnPacketConn) { p.relay.ForwardFlow(conn, p.dialUDPRoute(info)) }
	}
	forward := current.forwardFor(target.Addr())
	if forward == nil || current.names[target.Addr()] != "" {
		return nil
	}
	return func(conn nettype.ConnPacketConn) {
		p.relay.ForwardFlow(conn, p.dialBackend("udp", forward.Host, target.Port()))
	}
}

func (p *proxy) dialUDPRoute(info web.ConnInfo) relay.Dial {
	return func() (net.Conn, error) { return p.web.DialUDP(info) }
}

func (p *proxy) whoIs(ctx context.Context, address, service string) (*apitype.WhoIsResponse, error) {
	if service == "" {
		return p.node.grants.unchecked.WhoIs(ctx, address)
	}
	return p.node.grants.unchecked.WhoIsForService(ctx, address, tailcfg.ServiceName(service))
}

// dialBackend returns a Dial for a backend in the Pod's network.
func (p *proxy) dialBackend(network, host string, port uint16) relay.Dial {
	return func() (net.Conn, error) {
		return p.dialer.Dial(network, net.JoinHostPort(host, strconv.Itoa(int(port))))
	}
}
