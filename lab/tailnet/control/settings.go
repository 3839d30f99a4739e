package control

import (
	"encoding/json"
	"net/netip"
	"slices"
	"strings"

	"tailscale.com/kube/kubetypes"
	"tailscale.com/tailcfg"
	"tailscale.com/types/appctype"
	"tailscale.com/types/dnstype"

	"github.com/tailbridge/tailbridge/lab/tailnet"
)

// settings are the parts of a network map that differ from one node to the next.
type settings struct {
	node   *tailcfg.Node
	dns    *tailcfg.DNSConfig
	filter []tailcfg.FilterRule
}

func (v *view) settingsFor(self *member) settings {
	own := *self.node
	own.CapMap = v.capabilities(self.Device)
	// Leave these out, because a node knows its own, and would reconfigure itself whenever they changed.
	own.Endpoints, own.HomeDERP = nil, 0

	_, domain, _ := strings.Cut(self.Name, ".")
	dns := &tailcfg.DNSConfig{
		Proxied:     true,
		Domains:     []string{domain},
		CertDomains: certDomains(v.state, self.Device),
		Routes:      v.appRoutes(self),
	}
	for _, service := range v.servicesFor(self.Device) {
		for _, address := range service.Addrs {
			dns.ExtraRecords = append(dns.ExtraRecords, tailcfg.DNSRecord{Name: service.DNSName() + ".", Value: address.String()})
		}
	}
	// An empty filter admits nothing, whereas a nil one would leave the node with its last.
	return settings{&own, dns, append([]tailcfg.FilterRule{}, self.access.Filter...)}
}

// hosted returns the Services that a device is configured for, advertised or not:
// a host needs the certificate before it may advertise.
func hosted(state tailnet.State, device tailnet.Device) []tailnet.Service {
	return slices.DeleteFunc(slices.Clone(state.Services), func(service tailnet.Service) bool {
		_, configured := device.Services[service.Name]
		return len(device.Tags) == 0 || (!configured && service.Primary != device.ID)
	})
}

// certDomains has the device's own name first, which containerboot relies on.
func certDomains(state tailnet.State, device tailnet.Device) []string {
	if state.PolicyFor(device.Tags).NoHTTPS {
		return nil
	}
	domains := []string{device.Name}
	for _, service := range hosted(state, device) {
		domains = append(domains, service.DNSName())
	}
	return domains
}

func (v *view) capabilities(device tailnet.Device) tailcfg.NodeCapMap {
	policy := v.state.PolicyFor(device.Tags)
	granted := tailcfg.NodeCapMap{tailcfg.NodeAttrMagicDNSPeerAAAA: nil}
	if !policy.NoHTTPS {
		granted[tailcfg.CapabilityHTTPS] = nil
	}
	if v.mayFunnel(device) {
		granted[tailcfg.NodeAttrFunnel] = nil
		granted[tailcfg.CapabilityFunnelPorts+"?ports=443,8443,10000"] = nil
	}
	if len(policy.AppDomains) > 0 {
		granted["tailscale.com/app-connectors"] = raw(appctype.AppConnectorAttr{Name: "lab", Domains: policy.AppDomains, Connectors: device.Tags})
	}
	addresses := tailcfg.ServiceIPMappings{}
	for _, service := range hosted(v.state, device) {
		addresses[tailcfg.ServiceName(service.Name)] = service.Addrs
	}
	if len(addresses) > 0 {
		granted[tailcfg.NodeAttrServiceHost] = raw(addresses)
	}
	return granted
}

// appRoutes sends the lookups for an app's domains to its connector, which
// advertises a route for each address that it sees in the answers.
func (v *view) appRoutes(self *member) map[string][]*dnstype.Resolver {
	routes := map[string][]*dnstype.Resolver{}
	for i, peer := range v.ordered {
		if !self.access.Sees[i] || !peer.AppConnector || !peer.Online || self.AppConnector {
			continue
		}
		for _, service := range peer.node.Hostinfo.Services().All() {
			if service.Proto != tailcfg.PeerAPI4 {
				continue
			}
			resolver := &dnstype.Resolver{Addr: "http://" + netip.AddrPortFrom(peer.Addresses[0], service.Port).String() + "/dns-query"}
			for _, domain := range v.state.PolicyFor(peer.Tags).AppDomains {
				routes[domain] = append(routes[domain], resolver)
			}
		}
	}
	return routes
}

func raw[T appctype.AppConnectorAttr | tailcfg.ServiceIPMappings | kubetypes.KubernetesCapRule](value T) []tailcfg.RawMessage {
	encoded, _ := json.Marshal(value) // these types always encode
	return []tailcfg.RawMessage{tailcfg.RawMessage(encoded)}
}
