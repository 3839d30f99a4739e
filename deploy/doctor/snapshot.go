package doctor

import (
	"context"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/deploy/internal/inventory"
)

// A snapshot is the inventory of the cluster, and the further things that only doctor reads.
type snapshot struct {
	*inventory.Snapshot

	// tailnet is the operator's own or, when one parent is examined, the one that its proxies are in.
	tailnet tailnetView
	account accountView

	// The other fields are set when one parent is examined. asked and port are the DNS name and the port that the user gave, if any.
	asked string
	port  int32
	// machine is the Service of the one machine that a group is examined for.
	machine *corev1.Service
	// slices are those of the operator's namespace and the backends', and answers what each nameserver replica says of the record.
	slices  []*discoveryv1.EndpointSlice
	answers []answer
}

type answer struct {
	pod       string
	addresses []netip.Addr // sorted
	err       error
}

// dnsConfig returns the DNSConfig that the operator uses, or nil.
func (s *snapshot) dnsConfig() *api.DNSConfig {
	live := slices.DeleteFunc(slices.Clone(s.DNSConfigs), func(c *api.DNSConfig) bool { return c.DeletionTimestamp != nil })
	if len(live) == 0 {
		return nil
	}
	return slices.MinFunc(live, api.CompareClaims)
}

// claims returns the Services that are records of a name, starting with the one that the nameserver answers from.
func (s *snapshot) claims(name string) []*corev1.Service {
	claims := slices.DeleteFunc(slices.Clone(s.Services), func(service *corev1.Service) bool {
		return service.Namespace != s.Namespace || !api.IsManaged(service) || service.DeletionTimestamp != nil || inventory.RecordName(service) != name
	})
	slices.SortFunc(claims, api.CompareClaims)
	return claims
}

// readyAddresses returns a Service's ready endpoints, sorted.
func (s *snapshot) readyAddresses(service *corev1.Service) []netip.Addr {
	var texts []string
	for _, slice := range s.slices {
		if slice.Namespace != service.Namespace || slice.Labels[discoveryv1.LabelServiceName] != service.Name {
			continue
		}
		for _, endpoint := range slice.Endpoints {
			if api.IsPublishedEndpoint(endpoint) {
				texts = append(texts, endpoint.Addresses...)
			}
		}
	}
	return parseAddresses(texts)
}

func parseAddresses(texts []string) (addresses []netip.Addr) {
	for _, text := range texts {
		if address, err := netip.ParseAddr(text); err == nil {
			addresses = append(addresses, address)
		}
	}
	slices.SortFunc(addresses, netip.Addr.Compare)
	return slices.Compact(addresses)
}

func (s *snapshot) nameserverPods() []*corev1.Pod {
	return slices.DeleteFunc(slices.Clone(s.Pods), func(pod *corev1.Pod) bool { return pod.Labels["app"] != api.NameserverName })
}

func readChain(ctx context.Context, c *inventory.Cluster, s *snapshot, p *inventory.Parent) error {
	endpointSlices := discoveryv1.SchemeGroupVersion.WithResource("endpointslices")
	err := inventory.ListIfAllowed(ctx, c, s.Snapshot, endpointSlices, s.Namespace, &s.slices)
	listed := map[string]bool{s.Namespace: true}
	for _, backend := range p.Backends {
		if err == nil && !listed[backend.Namespace] {
			err, listed[backend.Namespace] = inventory.ListIfAllowed(ctx, c, s.Snapshot, endpointSlices, backend.Namespace, &s.slices), true
		}
	}
	if service := s.proxyService(p); service != nil && inventory.RecordName(service) != "" {
		for _, pod := range inventory.ReadyOf(s.nameserverPods()) {
			addresses, err := lookUp(ctx, c.Config, pod, inventory.RecordName(service))
			s.answers = append(s.answers, answer{pod.Name, addresses, err})
		}
	}
	return err
}
