package builtin

import (
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/netip"
	"strconv"

	"tailscale.com/ipn"
	"tailscale.com/tsnet"

	"github.com/tailbridge/tailbridge/proxies/builtin/internal/relay"
	"github.com/tailbridge/tailbridge/proxies/builtin/internal/web"
	"github.com/tailbridge/tailbridge/proxies/internal/proxyconfig"
)

// sockets holds the open listening sockets. A socket's name includes all that it depends on, so a change replaces the socket.
type sockets struct {
	open map[string]io.Closer
}

// wantedSockets maps the name of each socket that the config needs to a function that opens it.
type wantedSockets map[string]openSocket

type openSocket func() (io.Closer, error)

// sync opens and closes sockets to match wanted, and returns the errors by name. Closing a TCP socket leaves its connections open.
func (s *sockets) sync(wanted wantedSockets) map[string]error {
	for name, socket := range s.open {
		if wanted[name] == nil {
			socket.Close()
			delete(s.open, name)
		}
	}
	failures := map[string]error{}
	for name, open := range wanted {
		if s.open[name] != nil {
			continue
		}
		if socket, err := open(); err != nil {
			failures[name] = err
		} else {
			s.open[name] = socket
		}
	}
	return failures
}

func podPort(port uint16) string { return ":" + strconv.Itoa(int(port)) }

func listenOnPod(port uint16, handle func(net.Conn)) openSocket {
	return func() (io.Closer, error) {
		listener, err := net.Listen("tcp", podPort(port))
		if err == nil {
			go relay.Accept(listener, handle)
		}
		return listener, err
	}
}

func (p *proxy) forwardPackets(listen func() (net.PacketConn, error), dial relay.Dial) openSocket {
	return func() (io.Closer, error) {
		conn, err := listen()
		if err == nil {
			go p.relay.ForwardPackets(conn, dial)
		}
		return conn, err
	}
}

func (p *proxy) forwardPodPackets(port uint16, dial relay.Dial) openSocket {
	return p.forwardPackets(func() (net.PacketConn, error) { return net.ListenPacket("udp", podPort(port)) }, dial)
}

// addSiteSockets adds the sockets for traffic that does not pass through the hooks.
func (p *proxy) addSiteSockets(wanted wantedSockets, current *sites) {
	for address, name := range current.names {
		if name != "" {
			p.addServiceSockets(wanted, current, name, address)
		}
	}
	for name, site := range current.web {
		if site.Funnel && name == "" {
			wanted["Funnel for "+site.Name] = p.listenFunnel
		}
		for _, listener := range site.Listeners() {
			info := web.ConnInfo{Origin: web.Cluster, Service: name, Port: listener.Port, UDP: listener.Protocol == proxyconfig.UDP}
			if site.OnPod && name == "" {
				p.addPodSocket(wanted, listener.Port, site.Name, info)
			}
			if listener.PodPort != 0 {
				p.addPodSocket(wanted, listener.PodPort, site.Name, info)
			}
		}
	}
}

// addServiceSockets adds the UDP sockets for one address of a Tailscale Service. The stack accepts UDP there only on a bound socket.
func (p *proxy) addServiceSockets(wanted wantedSockets, current *sites, name string, address netip.Addr) {
	network := "udp4"
	if address.Is6() {
		network = "udp6"
	}
	bind := func(port uint16, to string, dial relay.Dial) {
		at := netip.AddrPortFrom(address, port).String()
		wanted["UDP "+at+" to "+to] = p.forwardPackets(func() (net.PacketConn, error) { return p.node.stack.ListenPacket(network, at) }, dial)
	}
	if forward := current.byName[name].Forward; forward != nil {
		for _, port := range forward.UDP {
			bind(port, forward.Host, p.dialBackend("udp", forward.Host, port))
		}
	}
	if site := current.web[name]; site != nil {
		for _, listener := range site.Listeners() {
			if listener.Protocol == proxyconfig.UDP {
				bind(listener.Port, "the routes of "+name, p.dialUDPRoute(web.ConnInfo{Service: name, Port: listener.Port, UDP: true}))
			}
		}
	}
}

// addPodSocket serves a listener to the cluster.
func (p *proxy) addPodSocket(wanted wantedSockets, port uint16, siteName string, info web.ConnInfo) {
	name := fmt.Sprint(" port ", port, " of the Pod, for port ", info.Port, " of ", siteName, ",")
	if info.UDP {
		wanted["UDP"+name] = p.forwardPodPackets(port, p.dialUDPRoute(info))
		return
	}
	wanted["TCP"+name] = listenOnPod(port, func(conn net.Conn) {
		from := info
		from.Caller = relay.AddressOf(conn.RemoteAddr())
		p.serveWeb(conn, from)
	})
}

// listenFunnel unwraps tsnet's TLS from each connection before the handshake, so that the web server handles it like any other.
func (p *proxy) listenFunnel() (io.Closer, error) {
	listener, err := p.node.ListenFunnel("tcp", ":443", tsnet.FunnelOnly(), tsnet.FunnelTLSConfig(&tls.Config{}))
	if err == nil {
		go relay.Accept(listener, func(conn net.Conn) {
			relayed := conn.(*tls.Conn).NetConn().(*ipn.FunnelConn)
			p.serveWeb(relayed, web.ConnInfo{Caller: relayed.Src, Origin: web.Funnel, Port: 443})
		})
	}
	return listener, err
}
