package ingress

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/proxies/internal/plan"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/members"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/report"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/tsservice"
)

// The limits of one group, whose config must fit in a ConfigMap.
const (
	maxNames      = 1000
	maxConfigSize = 700 << 10
	// nameSize is how many bytes of the config a name takes, without its routes.
	nameSize = 300
)

// activeMembers returns the members that the group serves or keeps names for, each with its claims.
// A member whose request is refused keeps the names that it has.
func (p *planner) activeMembers() (active []*member) {
	var all []*member
	byRef, requesters := map[string]*member{}, map[string][]*member{}
	for _, from := range p.Members {
		m := readMember(p.Inputs, from)
		all, byRef[m.Ref.String()] = append(all, m), m
	}
	assignMembers(p.out.Report.Names, all, p.Parent.Name, p.live)
	for _, hostname := range slices.Sorted(maps.Keys(p.out.Report.Names)) {
		if m := byRef[p.out.Report.Names[hostname].Member]; m != nil {
			m.names = append(m.names, hostname)
		}
	}
	for _, m := range all {
		if m.action == members.Serve && (m.hasRoutes || len(m.names) > 0) || m.action == members.Keep && len(m.names) > 0 {
			active = append(active, m)
		}
		p.noteRequester(requesters, m)
	}
	for _, neighbour := range p.Neighbours {
		if byRef[neighbour.Ref.String()] == nil {
			p.noteRequester(requesters, readMember(p.Inputs, neighbour))
		}
	}
	slices.SortStableFunc(active, func(a, b *member) int {
		return cmp.Or(trueFirst(len(a.names) > 0, len(b.names) > 0), compareAges(a, b))
	})
	for _, m := range active {
		m.unchanged = m.action == members.Keep
		if !m.unchanged {
			// A member's former name is kept only while no other member asks for it.
			m.names = slices.DeleteFunc(m.names, func(hostname string) bool { return hostname != m.hostname && len(requesters[hostname]) > 0 })
			m.refusal = p.refusalFor(m, requesters[m.hostname], byRef)
		}
		if loss := m.losses.On(p.builtin); !m.unchanged && m.needsBuiltin() && loss != "" {
			m.unchanged, m.refusal = true, report.Member{State: plan.Invalid, Message: loss}
		}
	}
	p.enforceLimits(active)
	for _, m := range active {
		p.setClaims(m)
	}
	return active
}

// noteRequester adds a member to those that ask for its host name, unless it could not be served anyway.
func (p *planner) noteRequester(requesters map[string][]*member, m *member) {
	if m.hostname != "" && m.Tenancy.Refusal == "" && m.Object().GetDeletionTimestamp() == nil && p.CanServe(m.group, api.ProxyGroupTypeIngress) {
		requesters[m.hostname] = append(requesters[m.hostname], m)
	}
}

// setClaims makes a member's claims: one to the name that it asks for, unless that is refused, and one to each other
// name that it has.
func (p *planner) setClaims(m *member) {
	if m.action == members.Serve && m.refusal.State == "" {
		m.requested = m.claim(p.Inputs, m.hostname, p.live)
	}
	for _, hostname := range m.names {
		if m.requested == nil || hostname != m.hostname {
			m.former = append(m.former, m.claim(p.Inputs, hostname, p.live))
		}
	}
}

// refusalFor returns a status that says why a member cannot have the name that it asks for, or the zero value if it
// can. If several objects ask for one name, in any group, the one that has the name keeps it. If none has it, the
// oldest gets it.
func (p *planner) refusalFor(m *member, requesters []*member, byRef map[string]*member) report.Member {
	if slices.Contains(m.names, m.hostname) {
		return report.Member{}
	}
	taken := report.Member{State: plan.Invalid, Message: "an older Service, Ingress or Gateway has the name " + m.hostname + "; choose another host name"}
	switch name := p.out.Report.Names[m.hostname]; {
	case byRef[name.Member] == nil:
	case byRef[name.Member].action == members.Keep:
		return taken
	case byRef[name.Member].Object() == nil && !byRef[name.Member].SeenDeleted && name.Releasing == "":
		return report.Member{State: plan.Pending, Message: "the name " + m.hostname + " is kept for " + byRef[name.Member].Ref.Describe() +
			", which does not exist but may be restored from a backup; `tailbridge cleanup --unclaimed` frees it"}
	}
	for _, other := range requesters {
		hasName := slices.Contains(other.names, m.hostname) || other.group != m.group && p.Reports[other.group].Names[m.hostname].Member == other.Ref.String()
		if other != m && (hasName || cmp.Or(compareAges(other, m), members.CompareRefs(other.Ref, m.Ref)) < 0) {
			return taken
		}
	}
	switch {
	case m.HasDedicatedProxy:
		return report.Member{State: plan.Pending, Message: "waiting for its dedicated proxy to be removed"}
	case len(m.names) == 0 && !HasFinalizer(m.Object().GetFinalizers()):
		// Without a finalizer, the operator could miss the member's deletion and leave its Tailscale Service behind.
		return report.Member{State: plan.Pending, Message: "waiting for a replica of ProxyGroup " + p.Parent.Name + " to advertise " + tsservice.Prefix + m.hostname}
	}
	return report.Member{}
}

// HasFinalizer reports whether finalizers include one that the operator puts on an ingress group's member.
func HasFinalizer(finalizers []string) bool {
	return slices.Contains(finalizers, api.FinalizerGroupIngress) || slices.Contains(finalizers, api.FinalizerGroupService)
}

// enforceLimits refuses the new names and the edits that would make the config too large. It keeps what the config
// already has.
func (p *planner) enforceLimits(active []*member) {
	names, size := 0, 0
	for _, m := range active {
		names, size = names+len(m.names), size+p.liveSize(m)
	}
	for _, m := range active {
		if m.unchanged {
			continue
		}
		wanted := m.names
		if m.refusal.State == "" && !slices.Contains(wanted, m.hostname) {
			wanted = append(slices.Clip(wanted), m.hostname)
		}
		growth := -p.liveSize(m)
		for _, hostname := range wanted {
			growth += nameSize
			if m.web != nil {
				growth += len(plan.Encode(m.web(hostname + "." + p.names.Domain)))
			}
			if p.next.sites != nil {
				growth += len(plan.Encode(m.site(hostname + "." + p.names.Domain)))
			}
		}
		if len(m.names) == 0 && names+len(wanted) > maxNames || growth > 0 && size+growth > maxConfigSize {
			m.unchanged, m.refusal = true, cmp.Or(m.refusal, report.Member{State: plan.Invalid, Message: fmt.Sprintf(
				"ProxyGroup %s is full: it serves at most %d names with %d KiB of routes; use another ProxyGroup", p.Parent.Name, maxNames, maxConfigSize>>10)})
			continue
		}
		names, size = names+len(wanted)-len(m.names), size+growth
	}
}

// liveSize returns how many bytes a member takes in the stored config.
func (p *planner) liveSize(m *member) (size int) {
	for _, hostname := range m.names {
		size += nameSize + len(p.live.web[tsservice.Prefix+hostname])
		if site, has := p.live.sites[tsservice.Prefix+hostname]; has {
			size += len(plan.Encode(site))
		}
	}
	return size
}

func trueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}

// compareAges puts the older member first. A member whose object is not in the caches comes before all others.
func compareAges(a, b *member) int {
	x, y := a.Object(), b.Object()
	if x == nil || y == nil {
		return trueFirst(x == nil, y == nil)
	}
	return x.GetCreationTimestamp().Compare(y.GetCreationTimestamp().Time)
}
