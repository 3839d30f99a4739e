package egress

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/proxies/internal/plan"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/members"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/remote"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/workload"
)

// A selected machine has a route, just as a member does. The parent of its Service is the group, and the Service's
// annotations store the machine's ID, name and tags.

const (
	machineKind api.Kind = "machine"
	// machineKeyPrefix begins a machine's key in the replicas' config. A member's key never contains a dot.
	machineKeyPrefix = "m."

	annotationMachineID, annotationMachineTags = "tailbridge/machine-id", "tailbridge/machine-tags"
	// annotationReleasedAt marks the Service of a machine that is no longer selected. That Service only reserves its
	// cluster IPs.
	annotationReleasedAt = "tailbridge/released-at"

	// One plan creates at most maxNewServices Services, and writes for at most maxChanges machines, so that a member
	// never waits long. The writes trigger the next plan.
	maxNewServices, maxChanges = 250, 500
	// recheckAddresses is how often a group that is short of Service addresses counts them again.
	recheckAddresses = 30 * time.Second
)

// A capacity is how many machines a group holds, and how many ports they have together.
type capacity struct{ machines, ports int }

var (
	// Tailscale's image makes an nftables chain for each entry, and Linux allows 1,024. Some are left for members.
	imageCapacity   = capacity{900, 3000}
	builtinCapacity = capacity{10000, 20000}
)

// maxEntries is the most members and machines together on Tailscale's image.
const maxEntries = 1000

// MachineOf returns the machine that a Service leads to. Its ID is empty for nil, and for any other Service.
func MachineOf(service *corev1.Service) remote.Machine {
	if service == nil || service.Annotations[annotationMachineID] == "" {
		return remote.Machine{}
	}
	stored := service.Annotations
	return remote.Machine{ID: stored[annotationMachineID], Name: stored[api.AnnotationDNSName], Tags: strings.Fields(stored[annotationMachineTags])}
}

// machineRef returns the reference that identifies a machine among the members. Its name is that of the machine's
// Service.
func machineRef(in *members.Inputs, name string) api.Ref {
	label, _, _ := strings.Cut(name, ".")
	return api.Ref{Kind: machineKind, Name: api.Ref{Kind: machineKind, Namespace: in.Parent.Name + " " + name, Name: label}.ChildName()}
}

func (one *route) isMachine() bool { return one.member.Kind == machineKind }

// isServed is false for a machine that has no Service, or whose Service only reserves its cluster IPs.
func (one *route) isServed() bool { return MachineOf(one.service).ID != "" }

// presentMachines is presentRoutes for machines.
func presentMachines(in *members.Inputs, live map[string]config) map[api.Ref]*route {
	routes := map[api.Ref]*route{}
	named := func(service string) *route {
		ref := api.Ref{Kind: machineKind, Name: service}
		if routes[ref] == nil {
			routes[ref] = &route{member: ref, key: machineKeyPrefix + service}
		}
		return routes[ref]
	}
	for _, service := range in.Services {
		if service.Labels[api.LabelMachine] != "" {
			one := named(service.Name)
			one.service, one.ports = service, service.Spec.Ports
		}
	}
	for _, slice := range in.EndpointSlices {
		if slice.Labels[api.LabelMachine] != "" {
			one := named(slice.Labels[discoveryv1.LabelServiceName])
			one.slices = append(one.slices, slice)
		}
	}
	for key, entry := range live {
		if service, found := strings.CutPrefix(key, machineKeyPrefix); found {
			named(service).readConfig(entry)
		}
	}
	return routes
}

// machinePlanner plans the routes of a group's machines.
type machinePlanner struct {
	in      *members.Inputs
	present map[api.Ref]*route
	routes  []*route
	status  MachineStatus

	pool       *pool
	limit, has capacity
	// newServices counts the machines that still need a Service.
	newServices int
}

// planMachines keeps the machines that are already served, and then adds new ones while there is room.
func planMachines(in *members.Inputs, present map[api.Ref]*route, replicas []replica, builtin bool, memberRoutes int) *machinePlanner {
	p := &machinePlanner{in: in, present: present, pool: newPool(present, machinePorts), limit: builtinCapacity}
	if !builtin {
		p.limit = capacity{min(imageCapacity.machines, maxEntries-memberRoutes), imageCapacity.ports}
	}
	selected, invalid := selectMachines(in, present, replicas)
	p.status = MachineStatus{Counts: api.MachineCounts{Selected: int32(len(selected))}, invalid: invalid}
	var newMachines []selection
	kept := map[*route]bool{}
	for _, one := range selected {
		if was := present[machineRef(in, one.Name)]; was != nil && (was.isServed() || was.name != "") {
			p.has.machines, p.has.ports, kept[was] = p.has.machines+1, p.has.ports+len(was.portsOr(was.configured)), true
		}
	}
	for _, one := range selected {
		if was := present[machineRef(in, one.Name)]; kept[was] {
			p.keep(one, was)
		} else {
			newMachines = append(newMachines, one)
		}
	}
	// The cache may lack the Service of a machine that is in the config. Keep that entry until a complete listing of
	// the tailnet shows whether the machine exists.
	if len(in.Group.Spec.Machines) > 0 && (!in.Machines.Whole || in.Machines.Problem != "") {
		for _, ref := range slices.SortedFunc(maps.Keys(present), members.CompareRefs) {
			if was := present[ref]; was.service == nil && was.name != "" && !kept[was] && !slices.ContainsFunc(in.Machines.Found, func(found remote.Machine) bool { return found.Name == was.name }) {
				was.ports = was.configured
				p.routes = append(p.routes, was)
			}
		}
	}
	for _, one := range newMachines {
		p.addNew(one)
	}
	return p
}

func (one *route) portsOr(others []corev1.ServicePort) []corev1.ServicePort {
	if one.service == nil {
		return others
	}
	return one.ports
}

// keep plans for a machine that is already served. If the group is full, the machine keeps its ports but gets no new
// ones.
func (p *machinePlanner) keep(one selection, was *route) {
	had := was.portsOr(was.configured)
	more := len(one.ports) - len(had)
	if more > 0 && p.has.ports+more > p.limit.ports || !p.add(one, was) {
		one.ports = slices.DeleteFunc(one.ports, func(port corev1.ServicePort) bool {
			return !slices.ContainsFunc(had, func(other corev1.ServicePort) bool { return other.Port == port.Port && other.Protocol == port.Protocol })
		})
		p.status.refuse(api.ReasonGroupFull, one.Name, p.fullMessage())
		if len(one.ports) > 0 && p.add(one, was) {
			p.routes[len(p.routes)-1].refused = true
		}
	}
	p.has.ports += len(one.ports) - len(had)
}

// addNew plans for a machine that is not served yet, or records why it is refused.
func (p *machinePlanner) addNew(one selection) {
	ref := machineRef(p.in, one.Name)
	was := cmp.Or(p.present[ref], &route{member: ref, key: machineKeyPrefix + ref.Name})
	switch needsAddress := was.service == nil; {
	case p.has.machines >= p.limit.machines || p.has.ports+len(one.ports) > p.limit.ports:
		p.status.refuse(api.ReasonGroupFull, one.Name, p.fullMessage())
	case needsAddress && p.newServices >= p.in.Machines.Headroom:
		p.refuseAddress(one.Name)
	case needsAddress && p.newServices >= maxNewServices:
		p.newServices, p.has = p.newServices+1, capacity{p.has.machines + 1, p.has.ports + len(one.ports)} // A later plan creates its Service.
	case p.add(one, was):
		p.has = capacity{p.has.machines + 1, p.has.ports + len(one.ports)}
	default:
		p.status.refuse(api.ReasonGroupFull, one.Name, "its ports are held for machines that were selected until a short while ago")
	}
}

func (p *machinePlanner) refuseAddress(name string) {
	why := fmt.Sprintf("machines leave a quarter of the cluster's Service addresses free, up to %d; add a ServiceCIDR, or select fewer", maxReserve)
	if !p.in.Machines.KnowsRanges {
		why = "the cluster has no ServiceCIDR objects, so its free Service addresses cannot be counted; give the operator --service-cidrs"
	}
	p.status.refuse(api.ReasonAddressesLow, name, why)
	p.in.Reached(p.in.Now.Add(recheckAddresses))
}

func (p *machinePlanner) fullMessage() string {
	if p.limit == builtinCapacity {
		return fmt.Sprintf("a group holds %d machines, with %d ports in all; use another ProxyGroup", p.limit.machines, p.limit.ports)
	}
	return fmt.Sprintf("on Tailscale's image this group holds %d machines, with %d ports in all; use the runtime builtin, or another ProxyGroup", p.limit.machines, p.limit.ports)
}

// add gives a machine its ports on the replicas, and reports whether there were enough.
func (p *machinePlanner) add(one selection, was *route) bool {
	next := &route{member: was.member, key: was.key, name: one.Name, ports: slices.Clone(one.ports), service: was.service, slices: was.slices, machine: one.Machine}
	if !p.pool.allocate(next, was) {
		return false
	}
	if was.service == nil {
		switch p.newServices++; {
		case p.newServices > p.in.Machines.Headroom:
			p.refuseAddress(one.Name)
			fallthrough
		case p.newServices > maxNewServices:
			next.machine = remote.Machine{}
		}
	}
	p.routes = append(p.routes, next)
	return true
}

// machineService returns the Service that a machine should have. It returns nil if the Service is up to date, or is
// left for a later plan.
func (one *route) machineService(in *members.Inputs) *workload.ProxyService {
	stored := MachineOf(one.service)
	if one.machine.ID == "" || stored.ID == one.machine.ID && stored.Name == one.name && slices.Equal(stored.Tags, one.machine.Tags) &&
		slices.Equal(one.service.Spec.Ports, one.ports) && one.service.Spec.Selector == nil {
		return nil
	}
	want := &corev1.Service{ObjectMeta: one.child(in, one.member.Name), Spec: corev1.ServiceSpec{Ports: one.ports, IPFamilyPolicy: new(corev1.IPFamilyPolicyPreferDualStack)}}
	want.Annotations[annotationMachineID], want.Annotations[annotationMachineTags] = one.machine.ID, strings.Join(one.machine.Tags, " ")
	maps.DeleteFunc(want.Annotations, func(_, value string) bool { return value == "" })
	return &workload.ProxyService{Want: want, Record: one.name}
}

// release removes the DNS name from the Service of a machine that has no route. The Service is deleted only once no
// client can still have its address cached.
func (one *route) release(in *members.Inputs, kept map[string]bool) *workload.ProxyService {
	if one.service == nil {
		return nil
	}
	if at := one.service.Annotations[annotationReleasedAt]; at != "" {
		kept["Service "+one.service.Name] = !in.Reached(plan.ParseStamp(at).Add(in.Settings.MachineAddressHold))
		return nil
	}
	kept["Service "+one.service.Name] = true
	want := &corev1.Service{ObjectMeta: one.child(in, one.service.Name), Spec: corev1.ServiceSpec{Ports: one.service.Spec.Ports, IPFamilyPolicy: new(corev1.IPFamilyPolicyPreferDualStack)}}
	want.Annotations[annotationReleasedAt] = in.Stamp()
	return &workload.ProxyService{Want: want}
}

// HoldsOnlyAddresses reports whether a Service is that of a released machine. Such a Service may outlast its group.
func HoldsOnlyAddresses(service *corev1.Service) bool {
	return service.Annotations[annotationReleasedAt] != ""
}

// Losses says why a group cannot change to Tailscale's image, if it has more machines, ports or members than that image
// supports.
func Losses(in *members.Inputs) (losses workload.Losses) {
	var has capacity
	live := liveConfig(in)
	for key, entry := range live {
		if strings.HasPrefix(key, machineKeyPrefix) {
			has = capacity{has.machines + 1, has.ports + len(entry.Ports)}
		}
	}
	if has.machines > imageCapacity.machines || has.ports > imageCapacity.ports || len(live) > maxEntries {
		losses.OnTailscale = fmt.Sprintf("Tailscale's image holds only %d machines with %d ports, and %d machines and members together", imageCapacity.machines, imageCapacity.ports, maxEntries)
	}
	return losses
}
