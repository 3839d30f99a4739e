package egress

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/proxies/internal/plan"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/members"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/remote"
)

// MachineStatus summarizes the state of a group's machines. Its size does not depend on their number.
type MachineStatus struct {
	Counts api.MachineCounts
	// Fault is set by the reconciler if a write for a machine fails.
	Fault string

	invalid error
	// refusal describes the first machine that is refused, and delay the first that the replicas do not forward to
	// correctly.
	refusal metav1.Condition
	delay   string
	// note describes a limitation that does not make the machines unready.
	note string
}

func (s *MachineStatus) refuse(reason, name, why string) {
	s.Counts.Refused++
	if s.refusal.Reason == "" {
		s.refusal = plan.Condition(api.ConditionMachinesReady, false, reason, name+" is refused: "+why)
	}
}

// Condition returns api.ConditionMachinesReady.
func (s *MachineStatus) Condition(listing members.Machines) metav1.Condition {
	counts := fmt.Sprintf("%d of %d selected machines are ready", s.Counts.Ready, s.Counts.Selected)
	not := func(reason, message string) metav1.Condition {
		return plan.Condition(api.ConditionMachinesReady, false, reason, counts+"; "+message)
	}
	switch {
	case s.invalid != nil:
		return not(api.ReasonMachinesInvalid, s.invalid.Error()+"; until you correct it, that entry selects nothing new, and the machines that are served keep all of their ports")
	case listing.Problem != "":
		return not(api.ReasonListingFailed, "they stay as they are while the tailnet cannot be listed: "+listing.Problem)
	case s.Fault != "":
		return not(api.ReasonMachinesFailed, s.Fault)
	case s.refusal.Reason != "":
		return not(s.refusal.Reason, s.refusal.Message)
	case s.delay != "":
		return not(api.ReasonMachinesPending, s.delay)
	case !listing.Listed:
		return not(api.ReasonMachinesPending, "waiting for the first listing of the tailnet")
	case s.Counts.Ready < s.Counts.Selected:
		return not(api.ReasonMachinesPending, "waiting for the replicas to forward to the others")
	}
	if s.Counts.Selected == 0 {
		counts += "; no machine in the tailnet has the tags and names of an entry in spec.machines"
	}
	for _, note := range []string{listing.Note, s.note} {
		if note != "" {
			counts += "; " + note
		}
	}
	return plan.Condition(api.ConditionMachinesReady, true, api.ReasonMachinesReady, counts)
}

// count counts the machines that are ready. For each machine that some replica has not resolved, or has resolved to an
// old address, it returns the time since which the machine has been served.
func (p *machinePlanner) count(replicas []replica, usesIPTables bool) (unresolved []time.Time) {
	for _, one := range p.routes {
		if !one.isServed() {
			continue
		}
		target := remote.Target{Presence: remote.Present, Addresses: one.machine.Addresses}
		outdated := len(target.Addresses) > 0 && one.isOutdated(replicas, target)
		if usesIPTables && slices.Contains(one.service.Spec.IPFamilies, corev1.IPv6Protocol) {
			p.status.note = brokenIPv6
		}
		if slices.ContainsFunc(replicas, func(r replica) bool { return !r.Builtin() && (outdated || one.isUnresolvedBy([]replica{r})) }) {
			unresolved = append(unresolved, plan.ParseStamp(one.service.Annotations[api.AnnotationClaimedAt]))
		}
		switch {
		case one.refused:
		case p.in.Machines.NameClaimed.Has(one.service.Name):
			p.status.refuse(api.ReasonNameClaimed, one.name, "an older claim answers for that name; `tailbridge doctor "+one.name+"` shows which")
		case one.isUnresolvedBy(replicas):
			p.status.delay = cmp.Or(p.status.delay, "the replicas cannot see "+one.name+"; check that the tailnet's policy lets the group's tags reach it")
		case outdated:
			p.status.delay = cmp.Or(p.status.delay, one.outdatedStatus(p.in, replicas[0].StatefulSet(), target).Message)
		case one.published() && slices.ContainsFunc(replicas, func(r replica) bool { return r.has(one) }):
			p.status.Counts.Ready++
		}
	}
	return unresolved
}

// children adds the machines' objects that differ from the stored ones. It does so for at most maxChanges selected
// machines, and for as many that are no longer selected.
func (p *machinePlanner) children(replicas []replica, all []members.Replica, out *members.Result, children *Children, kept map[string]bool) {
	changes, routed := 0, map[api.Ref]bool{}
	add := func(next MemberChildren, one *route) {
		changes++
		if changes <= maxChanges {
			children.Members = append(children.Members, next)
			return
		}
		children.Unfinished = children.Unfinished || next.Published
		one.keepChildren(kept)
	}
	for _, one := range p.routes {
		routed[one.member] = true
		next := one.children(p.in, replicas, !children.PartlyAppliedSince.IsZero(), kept)
		one.noteLostEndpoints(next.Slices, all, out)
		next.Slices = slices.DeleteFunc(next.Slices, func(want *discoveryv1.EndpointSlice) bool {
			return slices.ContainsFunc(one.slices, func(live *discoveryv1.EndpointSlice) bool {
				return live.Name == want.Name && reflect.DeepEqual(live.Ports, want.Ports) && reflect.DeepEqual(live.Endpoints, want.Endpoints)
			})
		})
		next.Service = one.machineService(p.in)
		if next.Service != nil || len(next.Slices) > 0 {
			add(next, one)
		}
	}
	changes = 0
	for _, ref := range slices.SortedFunc(maps.Keys(p.present), members.CompareRefs) {
		if was := p.present[ref]; !routed[ref] {
			service := was.release(p.in, kept)
			if service != nil || len(was.slices) > 0 || was.service != nil && !kept["Service "+was.service.Name] {
				add(MemberChildren{Member: ref, Service: service}, was)
			}
			if service != nil {
				out.Members.Insert(api.Ref{})
			}
		}
	}
}
