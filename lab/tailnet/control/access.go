package control

import (
	"slices"

	"tailscale.com/kube/kubetypes"
	"tailscale.com/tailcfg"

	"github.com/tailbridge/tailbridge/lab/internal/policy"
	"github.com/tailbridge/tailbridge/lab/tailnet"
)

func deviceSubject(device tailnet.Device) policy.Subject {
	return policy.Subject{Tags: device.Tags, User: device.User, Addresses: device.Addresses}
}

func serviceSubject(service tailnet.Service) policy.Subject {
	return policy.Subject{Tags: service.Tags, Service: service.Name, Addresses: service.Addrs}
}

// applyPolicy gives each member its packet filter and its peers.
func (v *view) applyPolicy() {
	devices := make([]policy.Device, len(v.ordered))
	for i, m := range v.ordered {
		devices[i] = policy.Device{Subject: deviceSubject(m.Device), Routes: m.Routes, AppConnector: m.AppConnector}
		for _, service := range hosted(v.state, m.Device) {
			devices[i].Services = append(devices[i].Services, serviceSubject(service))
		}
	}
	for i, access := range v.file.Compile(devices) {
		v.ordered[i].access = access
	}
	for i, m := range v.ordered {
		if m.Funnel && v.mayFunnel(m.Device) {
			v.grant(tailnet.FunnelTag, i, tailcfg.PeerCapMap{tailcfg.PeerCapabilityIngress: nil})
		}
		for _, g := range v.state.Grants {
			if m.Is(g.To) {
				rule := kubetypes.KubernetesCapRule{Impersonate: &kubetypes.ImpersonateRule{Groups: g.Groups}}
				v.grant(g.From, i, tailcfg.PeerCapMap{tailcfg.PeerCapabilityKubernetes: raw(rule)})
			}
		}
	}
}

func (v *view) mayFunnel(device tailnet.Device) bool {
	return !v.state.PolicyFor(device.Tags).NoFunnel && v.file.HasAttribute(deviceSubject(device), "funnel")
}

// grant gives the devices with the tag or user in from some capabilities on the member at index to.
func (v *view) grant(from string, to int, granted tailcfg.PeerCapMap) {
	self := v.ordered[to]
	rule := tailcfg.FilterRule{CapGrant: []tailcfg.CapGrant{{Dsts: self.node.Addresses, CapMap: granted}}}
	for i, peer := range v.ordered {
		if peer.Is(from) {
			rule.SrcIPs = append(rule.SrcIPs, peer.Addresses[0].String(), peer.Addresses[1].String())
			self.access.Sees[i], peer.access.Sees[to] = true, true
		}
	}
	if len(rule.SrcIPs) > 0 {
		self.access.Filter = append(self.access.Filter, rule)
	}
}

// servicesFor returns the Services whose names a device may resolve: those that it reaches or hosts.
func (v *view) servicesFor(device tailnet.Device) []tailnet.Service {
	return slices.DeleteFunc(slices.Clone(v.state.Services), func(service tailnet.Service) bool {
		_, hosts := device.Services[service.Name]
		return !hosts && !v.file.Reaches(deviceSubject(device), serviceSubject(service))
	})
}
