// Package egress plans for the members and the machines of an egress group. Each of them gets a ClusterIP Service.
// Every port of that Service has its own target port on the replicas, which forward it to the tailnet.
package egress

import (
	"maps"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"tailscale.com/kube/egressservices"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/proxies/internal/plan"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/members"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/remote"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/workload"
)

// retryKey names a file that the operator changes to make the replicas resolve their targets again. They do that only
// when a file changes, or when a name passes to another device.
const retryKey = "retry"

// Children are the objects of a group's members, as they should be.
type Children struct {
	Members        []MemberChildren
	DeleteServices []*corev1.Service
	DeleteSlices   []*discoveryv1.EndpointSlice
	// Isolated says that the replicas need a NetworkPolicy, and Rules are its rules for the members' ports.
	Isolated bool
	Rules    []networkingv1.NetworkPolicyIngressRule
	// Machines is nil for a group without spec.machines. Unfinished says that some machines' endpoints are left for a
	// later plan.
	Machines   *MachineStatus
	Unfinished bool
	// PartlyAppliedSince is the time since which only some replicas have applied the rules of new members, or zero. It
	// is used only to save writes, so it need not be stored.
	PartlyAppliedSince time.Time
}

// MemberChildren are the Service and EndpointSlices of one member or machine.
type MemberChildren struct {
	Member api.Ref
	// Service is nil if it stays as it is.
	Service *workload.ProxyService
	Slices  []*discoveryv1.EndpointSlice
	// Published says that an EndpointSlice already has endpoints, so that Pods may be using the route.
	Published bool
}

// IsMachine reports whether the children belong to a machine.
func (c MemberChildren) IsMachine() bool { return c.Member.Kind == machineKind }

// Plan plans the config and the children for a group's members and machines. partlyAppliedSince comes from the last
// plan.
func Plan(in *members.Inputs, all []members.Replica, spec *workload.Spec, partlyAppliedSince time.Time, out *members.Result) Children {
	live, replicas, builtin := liveConfig(in), readReplicas(all), in.OnlyBuiltin(spec)
	present, machinesPresent, room := presentRoutes(in, live), presentMachines(in, live), maxEntries
	for _, was := range machinesPresent {
		if !builtin && was.name != "" {
			room--
		}
	}
	memberRoutes := planRoutes(in, present, room, out)
	machines := planMachines(in, machinesPresent, replicas, builtin, len(memberRoutes))
	routes := slices.Concat(memberRoutes, machines.routes)
	maps.Copy(present, machinesPresent)

	isolated, rules := isolate(in, routes, replicas, live)
	configs := map[string]config{}
	for _, one := range routes {
		// Forward no new port before the stored NetworkPolicy covers it.
		if !isolated || one.isAdmitted(in) {
			configs[one.key] = one.config()
		} else if was, had := live[one.key]; had && one.covers(present[one.member]) {
			configs[one.key] = was
		}
	}
	out.Files = render(configs, builtin)
	out.Files[egressservices.KeyHEPPings] = []byte(strconv.Itoa(3 * len(all)))
	usesIPTables := spec.UsesIPTables(in.Settings)
	unresolved := append(reportMembers(in, memberRoutes, replicas, usesIPTables, out), machines.count(replicas, usesIPTables)...)
	if stamp := retryStamp(string(in.Mounted()[retryKey]), unresolved, in.Timer); stamp != "" {
		out.Files[retryKey] = []byte(stamp)
	}

	children := Children{Isolated: isolated, Rules: rules, PartlyAppliedSince: waitForAllReplicas(routes, replicas, partlyAppliedSince, in.Timer)}
	kept := map[string]bool{} // by "Service <name>" or "EndpointSlice <name>"
	for _, one := range memberRoutes {
		children.Members = append(children.Members, one.children(in, replicas, !children.PartlyAppliedSince.IsZero(), kept))
		one.noteLostEndpoints(children.Members[len(children.Members)-1].Slices, all, out)
	}
	machines.children(replicas, all, out, &children, kept)
	if len(in.Group.Spec.Machines) > 0 {
		children.Machines = &machines.status
	}
	children.prune(in, kept)
	for _, replica := range replicas {
		out.SetApplied(replica.Replica, replica.hasAll(routes))
	}
	noteWithdrawals(live, present, routes, out)
	return children
}

// reportMembers adds the members' statuses to the report. For each target that a replica has not resolved, or has
// resolved to an old address, it returns when the target was added and when it last changed.
func reportMembers(in *members.Inputs, routes []*route, replicas []replica, usesIPTables bool, out *members.Result) (unresolved []time.Time) {
	for _, one := range routes {
		target := in.Tailnet.Targets[one.name]
		outdated := one.service != nil && one.isOutdated(replicas, target)
		last, reported := in.Reports[in.Parent.Name].Members[one.member.String()]
		switch _, refused := out.Report.Members[one.member.String()]; {
		case refused:
		case outdated:
			out.Report.SetMemberStatus(one.member, one.outdatedStatus(in, replicas[0].StatefulSet(), target))
		case reported && last.State != plan.Invalid && one.service == nil, target.Presence == remote.Unknown && last == leftTailnetStatus(in.Parent.Name, one.name):
			out.Report.SetMemberStatus(one.member, last) // Nothing new is known, for example after a change of leader.
		}
		if one.service == nil {
			continue
		}
		if one.setStatus(in.Parent.Name, replicas, usesIPTables, out.Report) || outdated {
			unresolved = append(unresolved, plan.ParseStamp(one.service.Annotations[api.AnnotationClaimedAt]), target.Changed)
		}
	}
	return unresolved
}

// Remove deletes the objects of all of a group's members, and releases its machines.
func Remove(in *members.Inputs) (children Children) {
	kept := map[string]bool{}
	(&machinePlanner{in: in, present: presentMachines(in, nil)}).children(nil, nil, members.NewResult(), &children, kept)
	children.prune(in, kept)
	return children
}

func (c *Children) prune(in *members.Inputs, kept map[string]bool) {
	for _, service := range in.Services {
		if service.Labels[api.LabelProxyGroup] != "" && !kept["Service "+service.Name] {
			c.DeleteServices = append(c.DeleteServices, service)
		}
	}
	for _, slice := range in.EndpointSlices {
		if !kept["EndpointSlice "+slice.Name] {
			c.DeleteSlices = append(c.DeleteSlices, slice)
		}
	}
}

// noteWithdrawals records the members that would lose a port or their target.
func noteWithdrawals(live map[string]config, present map[api.Ref]*route, routes []*route, out *members.Result) {
	next, keys := map[api.Ref]*route{}, map[string]bool{}
	for _, one := range routes {
		next[one.member], keys[one.key] = one, true
	}
	for member, was := range present {
		if had := len(was.ports)+len(was.configured)+len(was.slices) > 0 && (was.service == nil || !HoldsOnlyAddresses(was.service)); had && (next[member] == nil || !next[member].covers(was)) {
			if was.isMachine() {
				member = api.Ref{} // A machine has no object of its own to read again.
			}
			out.Members.Insert(member)
		}
	}
	for key := range live {
		if !keys[key] {
			out.Members.Insert(api.Ref{}) // The member of this entry may be unknown.
		}
	}
}

// retryStamp returns the content of the file retryKey. While a target is unresolved, the content changes at an interval
// of a quarter of the time since that target was added or changed, between 3 seconds and a minute.
func retryStamp(stamp string, unresolved []time.Time, timer *plan.Timer) string {
	if len(unresolved) == 0 {
		return stamp
	}
	interval := time.Minute
	for _, since := range unresolved {
		interval = min(interval, max(timer.Now.Sub(since)/4, 3*time.Second))
	}
	if !timer.Reached(plan.ParseStamp(stamp).Add(interval)) {
		return stamp
	}
	return timer.Stamp()
}

// waitForAllReplicas returns the time since which new routes have been waiting for all replicas to apply them. It
// returns zero if none is waiting, or if the wait is over. The other replicas are usually moments behind, and
// publishing the endpoints twice would double the writes.
func waitForAllReplicas(routes []*route, replicas []replica, since time.Time, timer *plan.Timer) time.Time {
	waiting := len(slices.DeleteFunc(slices.Clone(routes), func(one *route) bool { return !one.isPartlyApplied(replicas) }))
	if since.IsZero() {
		since = timer.Now
	}
	if waiting == 0 || timer.Reached(since.Add(500*time.Millisecond+time.Duration(waiting)*20*time.Millisecond)) {
		return time.Time{}
	}
	return since
}
