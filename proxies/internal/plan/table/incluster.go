package table

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/workload"
	"github.com/tailbridge/tailbridge/proxies/internal/proxyconfig"
)

const (
	// Pod ports lie below the kernel's ephemeral range. Several tables share a group's Pods, so each listener needs its own port.
	firstPodPort, podPorts = 20000, 10000
	// maxRecords limits the cluster IPs that one object uses. Each DNS name has its own Service, because the oldest Service for a name
	// wins it.
	maxRecords = 64
	maxPorts   = 64
)

// IsService reports whether a Service is one through which Pods reach a table.
func IsService(service *corev1.Service) bool {
	return service.Labels[api.LabelServiceType] == api.ServiceTypeInCluster
}

// Servers are the proxies that serve a table now.
type Servers struct {
	// Selector matches their Pods, and is nil if there are none. Names are the table's DNS names in the tailnet.
	Selector map[string]string
	Names    []string
}

func servicePort(listener proxyconfig.Listener) corev1.ServicePort {
	port := corev1.ServicePort{Port: int32(listener.Port), Protocol: corev1.ProtocolTCP, TargetPort: intstr.FromInt32(int32(listener.PodPort))}
	if listener.Protocol == proxyconfig.UDP {
		port.Protocol = corev1.ProtocolUDP
	}
	port.Name = fmt.Sprint(strings.ToLower(string(port.Protocol)), "-", port.Port)
	return port
}

// assignPodPorts gives each listener a Pod port, and keeps the stored ones. The search for a free port starts at a hash, so that two
// shards rarely pick the same.
func assignPodPorts(parent api.Ref, in Inputs, web *proxyconfig.Web) map[string]uint16 {
	stored, assigned := SummaryOf(in.Secret).PodPorts, map[string]uint16{}
	used := sets.New(slices.Collect(maps.Values(stored))...)
	for i, listener := range web.Listeners {
		key := fmt.Sprint(listener.Port, "/", servicePort(listener).Protocol)
		if kept := stored[key]; kept != 0 && !in.TakenPort(kept) {
			assigned[key] = kept
		}
		start, _ := strconv.ParseUint(api.Digest([]byte(parent.String() + key))[:8], 16, 32)
		for offset := uint64(0); assigned[key] == 0 && len(assigned) < maxPorts && offset < podPorts; offset++ {
			if port := uint16(firstPodPort + (start+offset)%podPorts); !used.Has(port) && !in.TakenPort(port) {
				assigned[key] = port
				used.Insert(port)
			}
		}
		web.Listeners[i].PodPort = assigned[key]
	}
	return assigned
}

func (p *Plan) addServices(parent *workload.Inputs, in Inputs, web *proxyconfig.Web, servers Servers) {
	var ports []corev1.ServicePort
	hosts := sets.New[string]()
	for _, listener := range web.Listeners {
		if hosts.Insert(listener.Host); listener.PodPort == 0 {
			p.Notes = []string{fmt.Sprintf("Pods can reach only %d of the ports", maxPorts)}
		} else if !slices.Contains(ports, servicePort(listener)) {
			ports = append(ports, servicePort(listener))
		}
	}
	for _, route := range web.Routes {
		for _, listed := range route.On {
			hosts.Insert(listed...)
		}
	}
	if servers.Selector == nil || ports == nil {
		return
	}
	ownDomains := p.recordNames(sets.List(hosts.Delete("", proxyconfig.TailnetName).Delete(servers.Names...)), in)
	serviceName := func(host string) string { return parent.Parent.ChildName() + "-" + api.Digest([]byte(host))[:8] }
	recordsLeft := maxRecords - len(p.RemoveServices)
	var overLimit []string
	for _, host := range slices.Concat(servers.Names, ownDomains) {
		if parent.Service(serviceName(host)) == nil {
			if recordsLeft--; recordsLeft < 0 && !slices.Contains(servers.Names, host) {
				overLimit = append(overLimit, host)
				continue
			}
		}
		want := &corev1.Service{
			ObjectMeta: parent.Parent.Child(parent.Settings.Namespace, serviceName(host)),
			Spec:       corev1.ServiceSpec{Selector: servers.Selector, Ports: ports, IPFamilyPolicy: new(corev1.IPFamilyPolicyPreferDualStack)},
		}
		want.Labels[api.LabelServiceType] = api.ServiceTypeInCluster
		p.Services = append(p.Services, &workload.ProxyService{Want: want, Record: host})
	}
	p.noteNoRecord(overLimit, fmt.Sprintf("one object has at most %d records", maxRecords))
	p.RemoveServices = slices.DeleteFunc(p.RemoveServices, func(live *corev1.Service) bool {
		return slices.ContainsFunc(p.Services, func(wanted *workload.ProxyService) bool { return wanted.Want.Name == live.Name })
	})
}

// recordNames returns the hosts that may get a DNS record. It leaves out tailnet names even under a listed domain, so that no route
// can take over a machine's name.
func (p *Plan) recordNames(hosts []string, in Inputs) (names []string) {
	var wildcards, unlisted []string
	for _, host := range hosts {
		switch {
		case strings.HasPrefix(host, "*"):
			if !slices.ContainsFunc(hosts, func(other string) bool { return other != host && proxyconfig.HostMatches(host, other) }) {
				wildcards = append(wildcards, host)
			}
		case isUnder(host, in.Domains) && !isUnder(host, append([]string{api.DefaultZone}, in.Zones...)):
			names = append(names, host)
		default:
			unlisted = append(unlisted, host)
		}
	}
	p.noteNoRecord(wildcards, "the nameserver has no wildcards; list each name in a route")
	p.noteNoRecord(unlisted, "an administrator must first list the domain in the DNSConfig's spec.nameserver.domains")
	return names
}

func (p *Plan) noteNoRecord(hosts []string, why string) {
	if len(hosts) > 0 {
		p.Notes = append(p.Notes, fmt.Sprintf("Pods get no record for %.300s, because %s", strings.Join(hosts, ", "), why))
	}
}

func isUnder(host string, domains []string) bool {
	return slices.ContainsFunc(domains, func(domain string) bool {
		return strings.HasSuffix("."+host, "."+strings.TrimPrefix(api.CanonicalName(domain), "."))
	})
}
