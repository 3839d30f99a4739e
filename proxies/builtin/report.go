package builtin

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"

	"tailscale.com/ipn/ipnstate"
	"tailscale.com/kube/egressservices"
	"tailscale.com/kube/ingressservices"
	"tailscale.com/kube/kubetypes"

	"github.com/tailbridge/tailbridge/proxies/internal/proxyconfig"
)

// stateData returns the keys that Tailscale's image would write to the state Secret, and our own report.
func (p *proxy) stateData(config settings, current *sites, egress map[string]*egressservices.ServiceStatus, report proxyconfig.Report) secretData {
	out := deviceData(p.status)
	out[proxyconfig.ReportKey] = encode(report)
	var podIPv4, podIPv6 string
	for _, address := range p.options.PodIPs {
		if address.Is4() {
			podIPv4 = address.String()
		} else {
			podIPv6 = address.String()
		}
	}
	switch p.options.Job {
	case proxyconfig.EgressGroup:
		out[egressservices.KeyEgressServices], out[proxyconfig.MoreEgressKey] = encodeEgress(podIPv4, podIPv6, config.egress, egress), nil
		if len(config.moreEgress) > 0 {
			out[proxyconfig.MoreEgressKey] = proxyconfig.Compress(encodeEgress(podIPv4, podIPv6, config.moreEgress, egress))
		}
	case proxyconfig.IngressGroup:
		forwarded := maps.Clone(config.forwarded)
		maps.DeleteFunc(forwarded, func(service string, _ ingressservices.Config) bool { return current.byName[service].Forward == nil })
		out[ingressservices.IngressConfigKey] = encode(ingressservices.Status{Configs: forwarded, PodIPv4: podIPv4, PodIPv6: podIPv6})
	default:
	}
	if out[kubetypes.KeyHTTPSEndpoint] = nil; config.Device.Web != nil || config.Device.Table != nil || p.options.Job == proxyconfig.IngressGroup {
		if out[kubetypes.KeyHTTPSEndpoint] = []byte(kubetypes.ValueNoHTTPS); len(p.status.CertDomains) > 0 {
			out[kubetypes.KeyHTTPSEndpoint] = []byte(p.status.CertDomains[0])
		}
	}
	return out
}

// deviceData returns nothing while the node has no network map, so that the stored values stay as they are.
func deviceData(status *ipnstate.Status) secretData {
	if status.Self.ID == "" {
		return secretData{}
	}
	return secretData{
		kubetypes.KeyDeviceID: []byte(status.Self.ID), kubetypes.KeyDeviceFQDN: []byte(status.Self.DNSName),
		kubetypes.KeyDeviceIPs: encode(status.TailscaleIPs), kubetypes.KeyReissueAuthkey: nil,
	}
}

// encodeEgress encodes the egressservices.Status of the given entries. It sorts the ports, so that an unchanged status causes no
// write.
func encodeEgress(podIPv4, podIPv6 string, entries egressservices.Configs, services map[string]*egressservices.ServiceStatus) []byte {
	type service struct {
		*egressservices.ServiceStatus
		Ports []egressservices.PortMap `json:"ports"`
	}
	sorted := map[string]service{}
	for key, status := range services {
		if _, listed := entries[key]; !listed {
			continue
		}
		sorted[key] = service{status, slices.SortedFunc(maps.Keys(status.Ports), func(a, b egressservices.PortMap) int { return cmp.Compare(a.MatchPort, b.MatchPort) })}
	}
	return encode(struct {
		egressservices.Status
		Services map[string]service `json:"services"`
	}{egressservices.Status{PodIPv4: podIPv4, PodIPv6: podIPv6}, sorted})
}

func encode[T any](value T) []byte {
	text, _ := json.Marshal(value) // these types always encode
	return text
}
