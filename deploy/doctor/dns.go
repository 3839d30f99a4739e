package doctor

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/deploy/internal/inventory"
)

// checkNameserver counts the Pods itself, since they outlive the operator that reports on them.
func (s *snapshot) checkNameserver() finding {
	const check = "nameserver"
	config := s.dnsConfig()
	if config == nil {
		return fault(check, "there is no DNSConfig, so Pods cannot resolve tailnet names", "Apply deploy/examples/dnsconfig.yaml, then follow docs/dns.md.")
	}
	notes, pods := inventory.SideNotes(config.Status.Conditions), s.nameserverPods()
	if c := meta.FindStatusCondition(config.Status.Conditions, api.ConditionNameserverReady); c != nil && c.Status != metav1.ConditionTrue {
		notes = append([]string{c.Message}, notes...)
	}
	for _, other := range s.DNSConfigs {
		if other != config {
			notes = append(notes, "DNSConfig "+other.Name+" is ignored, because only the oldest one is used")
		}
	}
	subject, cause, ready := "DNSConfig "+config.Name+": ", strings.Join(notes, "; "), len(inventory.ReadyOf(pods))
	if ready == 0 || config.Status.Nameserver == nil {
		cause = cmp.Or(inventory.Trouble(pods), cause, "no operator has reported on it")
		return fault(check, subject+"no replica is serving: "+cause, s.advice(cause, "For details, run:\nkubectl -n "+s.Namespace+" describe deployment "+api.NameserverName))
	}
	serving := fmt.Sprintf("%s%s serving at %s", subject, count(ready, "replica"), config.Status.Nameserver.IP)
	if cause != "" {
		return warning(check, serving+"; "+cause, s.advice(cause, ""))
	}
	return ok(check, serving)
}

// checkClusterDNS relies on the operator, which asks from inside a Pod as other Pods do.
func (s *snapshot) checkClusterDNS() finding {
	const check = "cluster DNS"
	switch c := meta.FindStatusCondition(s.dnsConfig().Status.Conditions, api.ConditionClusterDNSReady); {
	case c == nil || c.Status == metav1.ConditionTrue && len(s.Members()) == 0:
		return warning(check, "not known, because no operator is checking it", "")
	case c.Status == metav1.ConditionTrue:
		return ok(check, c.Message)
	case c.Reason == api.ReasonNameserverPending:
		return warning(check, "not known yet: "+c.Message, "Wait for the nameserver's rollout, and try again:\nkubectl -n "+s.Namespace+" rollout status deployment/"+api.NameserverName)
	case c.Reason == api.ReasonClusterDNSUnreachable:
		return fault(check, c.Message, "Check the Pods of cluster DNS, and any NetworkPolicy between them and the operator.")
	default:
		return fault(check, c.Message, "Make cluster DNS forward the zones, or let the operator do it with spec.clusterDNS.configure: see docs/dns.md.")
	}
}

// checkRecord compares each replica's answer with what the record should yield.
func (s *snapshot) checkRecord(name string) finding {
	const check = "record"
	zones := s.dnsConfig().Spec.Nameserver.Zones
	if len(zones) == 0 {
		zones = []string{api.DefaultZone}
	}
	if !slices.ContainsFunc(zones, func(zone string) bool {
		return strings.HasSuffix(name, "."+strings.TrimPrefix(api.CanonicalName(zone), "."))
	}) {
		return fault(check, fmt.Sprintf("%s is in none of the nameserver's zones (%s)", name, strings.Join(zones, ", ")), "Add its suffix to the DNSConfig's spec.nameserver.zones.")
	}
	claims := s.claims(name)
	if len(claims) == 0 {
		return fault(check, "no record of "+name+" has been published", s.seeOperatorLog())
	}
	want := s.recordAddresses(claims[0])
	if holder, _ := api.ParentOf(claims[0]); len(want) == 0 {
		return fault(check, fmt.Sprintf("%s belongs to the older claim of %s, whose proxy is not ready", name, holder.Describe()),
			"Repair or delete that object. "+closerLook(holder))
	}
	result := ok(check, fmt.Sprintf("%s %v, from %s", name, want, count(len(s.answers), "replica")))
	for _, a := range s.answers {
		if a.err != nil {
			result = warning(check, fmt.Sprintf("%s should give %v, but Pod %s could not be asked: %v", name, want, a.pod, a.err), "")
		} else if !slices.Equal(a.addresses, want) {
			return fault(check, fmt.Sprintf("Pod %s answers %v for %s, and should answer %v", a.pod, a.addresses, name, want),
				"If the proxy has just moved, try again. Otherwise that replica no longer gets updates from the API server. See its log:\nkubectl -n "+s.Namespace+" logs "+a.pod)
		}
	}
	return result
}

// recordAddresses leaves out, as the nameserver does, the cluster IP of a family whose EndpointSlice is empty while the other's is not.
func (s *snapshot) recordAddresses(record *corev1.Service) []netip.Addr {
	ready := s.readyAddresses(record)
	if record.Spec.ClusterIP == corev1.ClusterIPNone {
		return ready
	}
	return slices.DeleteFunc(parseAddresses(record.Spec.ClusterIPs), func(ip netip.Addr) bool {
		hasSlice := slices.ContainsFunc(s.slices, func(slice *discoveryv1.EndpointSlice) bool {
			return slice.Namespace == record.Namespace && slice.Labels[discoveryv1.LabelServiceName] == record.Name && (slice.AddressType == discoveryv1.AddressTypeIPv4) == ip.Is4()
		})
		return hasSlice && len(ready) > 0 && !slices.ContainsFunc(ready, func(endpoint netip.Addr) bool { return endpoint.Is4() == ip.Is4() })
	})
}

// checkClaims lists the objects that ask for a name which an older object has. It reports nothing if only one asks.
func (s *snapshot) checkClaims(name string) finding {
	var holders []string
	for _, claim := range s.claims(name) {
		holder, _ := api.ParentOf(claim)
		if !slices.Contains(holders, holder.Describe()) {
			holders = append(holders, holder.Describe())
		}
	}
	if len(holders) < 2 {
		return finding{}
	}
	return warning("claims", fmt.Sprintf("%d objects claim %s. Pods that look it up reach the proxy of the oldest claim, %s. These lose: %s", len(holders), name, holders[0], listSome(holders[1:], ", ")),
		"Delete the claims that you do not need. Pods can still reach a losing Service's proxy by that Service's name in the cluster.")
}
