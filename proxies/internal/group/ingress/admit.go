package ingress

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"tailscale.com/tailcfg"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/proxies/internal/device"
	"github.com/tailbridge/tailbridge/proxies/internal/group/report"
	"github.com/tailbridge/tailbridge/proxies/internal/group/round"
	"github.com/tailbridge/tailbridge/proxies/internal/site"
)

// The limits of one group, whose config must fit in a ConfigMap.
const (
	maxMembers    = 1000
	maxConfigSize = 700 << 10
)

// rivals returns all that ask some group for a name.
func (g *Groups) rivals(hostname string) (objects []metav1.Object) {
	for _, service := range g.servicesNamed(hostname) {
		objects = append(objects, service)
	}
	for _, ingress := range g.ingressesNamed(hostname) {
		objects = append(objects, ingress)
	}
	return objects
}

func refOf(object metav1.Object) api.Ref {
	if _, isIngress := object.(*networkingv1.Ingress); isIngress {
		return api.RefTo(api.KindIngress, object)
	}
	return api.RefTo(api.KindService, object)
}

// admit returns the members that get a name, and tells the others why they do not.
func (g *Groups) admit(r *round.Round, live files) (admitted []*member) {
	held := map[api.Ref]string{} // the names of members, and "" for those that have none
	for _, service := range g.services(r.Ref.Name) {
		held[refOf(service)] = ""
	}
	for _, ingress := range g.ingresses(r.Ref.Name) {
		held[refOf(ingress)] = ""
	}
	for _, hostname := range slices.Sorted(maps.Keys(r.Report.Names)) {
		if ref, ok := api.ParseRef(r.Report.Names[hostname].Member); ok {
			held[ref] = hostname
		}
	}
	var candidates []*member
	for ref, hostname := range held {
		m := g.read(r, ref)
		if m.Frozen && hostname != "" {
			m.Hostname = hostname
		}
		// A frozen member has only a name that is its own, or that Tailscale's operator left unattributed.
		entry, known := r.Report.Names[m.Hostname]
		if m.standing == round.Present || m.Frozen && (hostname != "" || known && entry.Member == "") {
			candidates = append(candidates, m)
		}
	}
	slices.SortFunc(candidates, func(a, b *member) int {
		return cmp.Or(compareBools(held[b.Member] != "", held[a.Member] != ""), compareAges(a.object, b.object), strings.Compare(a.Member.String(), b.Member.String()))
	})
	size, taken := 0, map[string]bool{}
	for _, m := range candidates {
		need := m.size(live)
		switch problem := g.objection(r, m); {
		case m.Frozen && taken[m.Hostname]:
		case problem.State != "":
			r.Tell(m.Member, problem)
		case taken[m.Hostname]:
			r.Tell(m.Member, nameTaken(m.Hostname))
		case !m.Frozen && (len(admitted) == maxMembers || size+need > maxConfigSize):
			r.Tell(m.Member, report.Member{State: site.Invalid, Message: fmt.Sprintf(
				"ProxyGroup %s is full: it serves at most %d names with %d KiB of routes; use another ProxyGroup", r.Ref.Name, maxMembers, maxConfigSize>>10)})
		default:
			admitted, size, taken[m.Hostname] = append(admitted, m), size+need, true
		}
	}
	return admitted
}

func (m *member) size(live files) int {
	const mapping = 300
	switch {
	case m.Frozen:
		return mapping + len(device.Encode(live.web[tailcfg.ServiceName(m.service())]))
	case m.web != nil:
		return mapping + len(device.Encode(m.web("")))
	}
	return mapping
}

func nameTaken(hostname string) report.Member {
	return report.Member{State: site.Invalid, Message: "an older Service or Ingress has the name " + hostname + "; choose another host name"}
}

// objection says why a member cannot have its name yet, if it cannot. Of all that ask any group
// for one name, the one that holds it keeps it, and otherwise the oldest gets it.
func (g *Groups) objection(r *round.Round, m *member) report.Member {
	if m.Frozen {
		return report.Member{}
	}
	if len(r.Found(m.Member)) > 0 {
		return report.Member{State: site.Pending, Message: "waiting for its dedicated proxy to go"}
	}
	holds := func(object metav1.Object) bool {
		return r.Reports.Of(api.GroupOf(object)).Names[m.Hostname].Member == refOf(object).String()
	}
	for _, rival := range g.rivals(m.Hostname) {
		if rival == m.object || rival.GetDeletionTimestamp() != nil || !r.CanServe(api.GroupOf(rival), api.ProxyGroupTypeIngress) {
			continue
		}
		if cmp.Or(compareBools(holds(m.object), holds(rival)), compareAges(rival, m.object), strings.Compare(refOf(rival).String(), m.Member.String())) < 0 {
			return nameTaken(m.Hostname)
		}
	}
	return report.Member{}
}

// compareBools puts false first.
func compareBools(a, b bool) int {
	switch {
	case a == b:
		return 0
	case b:
		return -1
	}
	return 1
}

// compareAges puts the older first, and one that we cannot see before all.
func compareAges(a, b metav1.Object) int {
	if a == nil || b == nil {
		return compareBools(a != nil, b != nil)
	}
	return a.GetCreationTimestamp().Compare(b.GetCreationTimestamp().Time)
}
