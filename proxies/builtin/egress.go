package builtin

import (
	"context"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strings"

	"tailscale.com/ipn/ipnstate"
	"tailscale.com/kube/egressservices"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/proxies/builtin/internal/relay"
	"github.com/tailbridge/tailbridge/proxies/internal/proxyconfig"
)

// addressesByName has the addresses of the devices and Tailscale Services in the network map, by canonical name.
type addressesByName map[string][]netip.Addr

func addressesIn(status *ipnstate.Status) addressesByName {
	names := addressesByName{}
	for _, record := range status.ExtraRecords {
		if address, err := netip.ParseAddr(record.Value); err == nil {
			names[api.CanonicalName(record.Name)] = append(names[api.CanonicalName(record.Name)], address)
		}
	}
	for _, peer := range status.Peer {
		names[api.CanonicalName(peer.DNSName)] = peer.TailscaleIPs
	}
	return names
}

// resolve returns the addresses of a target. It never asks the Pod's resolver, whose answer for a tailnet name is a proxy.
func (p *proxy) resolve(names addressesByName, target string) []netip.Addr {
	if address, err := netip.ParseAddr(target); err == nil {
		return []netip.Addr{address}
	}
	addresses := slices.Clone(names[api.CanonicalName(target)])
	if via, is := proxyconfig.ViaAddress(api.CanonicalName(target)); is && addresses == nil {
		addresses = []netip.Addr{via}
	}
	slices.SortFunc(addresses, netip.Addr.Compare)
	return slices.DeleteFunc(addresses, func(address netip.Addr) bool { return !p.node.hasRoute(address) })
}

// hasRoute reports whether an address belongs to a peer, or to a subnet that a peer routes.
func (n *node) hasRoute(address netip.Addr) bool {
	return n.Sys().Dialer.Get().UseNetstackForIP(address)
}

// dial connects only through the tailnet. tsnet's own Dial would send unrouted traffic through the Pod's network, unencrypted.
// It prefers the caller's address family.
func (n *node) dial(network string, targets []netip.Addr, port uint16, prefer6 bool) (net.Conn, error) {
	own4, own6 := n.TailscaleIPs()
	var source, target netip.Addr
	for _, candidate := range targets {
		own := own4
		if candidate.Is6() {
			own = own6
		}
		if own.IsValid() && n.hasRoute(candidate) && (!target.IsValid() || candidate.Is6() == prefer6) {
			source, target = own, candidate
		}
	}
	if !target.IsValid() {
		return nil, fmt.Errorf("the tailnet has no route to %v", targets)
	}
	ctx, cancel := context.WithTimeout(context.Background(), relay.DialTimeout)
	defer cancel()
	if network == "udp" {
		return n.stack.DialContextUDPWithBind(ctx, source, netip.AddrPortFrom(target, port))
	}
	return n.stack.DialContextTCPWithBind(ctx, source, netip.AddrPortFrom(target, port))
}

// An egressPort is the tailnet destination of one of the Pod's ports.
type egressPort struct {
	targets []netip.Addr
	port    uint16
}

// addEgress adds the sockets for one target, and returns their names. A TCP socket stays open when its target changes, because each
// connection looks the target up in p.egress, which the caller replaces with tcp.
func (p *proxy) addEgress(wanted wantedSockets, tcp map[uint16]egressPort, targets []netip.Addr, ports egressservices.PortMaps) (names []string) {
	for port := range ports {
		name := fmt.Sprint("TCP port ", port.MatchPort, " of the Pod")
		if strings.EqualFold(port.Protocol, "udp") {
			name = fmt.Sprint("UDP port ", port.MatchPort, " of the Pod to ", targets, " port ", port.TargetPort)
			wanted[name] = p.forwardPodPackets(port.MatchPort, func() (net.Conn, error) { return p.node.dial("udp", targets, port.TargetPort, false) })
		} else {
			tcp[port.MatchPort] = egressPort{targets, port.TargetPort}
			wanted[name] = listenOnPod(port.MatchPort, func(conn net.Conn) {
				to := (*p.egress.Load())[port.MatchPort]
				p.relay.Forward(conn, func() (net.Conn, error) {
					return p.node.dial("tcp", to.targets, to.port, relay.AddressOf(conn.LocalAddr()).Addr().Is6())
				})
			})
		}
		names = append(names, name)
	}
	return names
}

// egressRoutes returns all egress targets in a group's format. A dedicated proxy's only target has the key "".
func (s settings) egressRoutes() egressservices.Configs {
	if s.Egress == nil {
		routes := egressservices.Configs{}
		maps.Copy(routes, s.egress)
		maps.Copy(routes, s.moreEgress)
		return routes
	}
	route := egressservices.Config{TailnetTarget: egressservices.TailnetTarget{FQDN: s.Egress.Host}, Ports: egressservices.PortMaps{}}
	for protocol, ports := range map[string][]uint16{"TCP": s.Egress.TCP, "UDP": s.Egress.UDP} {
		for _, port := range ports {
			route.Ports[egressservices.PortMap{Protocol: protocol, MatchPort: port, TargetPort: port}] = struct{}{}
		}
	}
	return egressservices.Configs{"": route}
}
