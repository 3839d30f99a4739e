package egress

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"tailscale.com/kube/egressservices"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/proxies/internal/plan"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/members"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/remote"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/report"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/tenancy"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/workload"
)

// A route is the forwarding of one member's or one machine's ports to its target in the tailnet.
type route struct {
	member api.Ref
	key    string // in the replicas' config
	ip     netip.Addr
	name   string
	// In ports, Port is the member's port and TargetPort is the replicas' port. configured are the ports in the
	// replicas' current config.
	ports, configured []corev1.ServicePort
	// tailnetPorts has the target's port for each of the replicas' ports.
	tailnetPorts map[int32]int32
	// hash is report.EgressHash, or empty for a route that is kept as it was.
	hash string
	// namespaces are the namespaces that may use the route, or nil for all.
	namespaces []string
	// service and slices are the member's children, if it has any yet.
	service *corev1.Service
	slices  []*discoveryv1.EndpointSlice

	// machine is what a machine's Service should store. refused says that the group had no room for some of the
	// machine's ports.
	machine remote.Machine
	refused bool
}

// config is egressservices.Config with its ports in a stable order. It has no health check endpoint. With one, a
// stopping replica would wait for its whole grace period if any member had no endpoint.
type config struct {
	TailnetTarget egressservices.TailnetTarget `json:"tailnetTarget"`
	Ports         []egressservices.PortMap     `json:"ports"`
}

func (one *route) config() config {
	c := config{TailnetTarget: egressservices.TailnetTarget{FQDN: one.name}}
	if one.ip.IsValid() {
		c.TailnetTarget.IP = one.ip.String()
	}
	for _, port := range one.ports {
		c.Ports = append(c.Ports, one.portMap(port))
	}
	return c
}

func (one *route) portMap(port corev1.ServicePort) egressservices.PortMap {
	match := port.TargetPort.IntVal
	return egressservices.PortMap{Protocol: string(port.Protocol), MatchPort: uint16(match), TargetPort: uint16(cmp.Or(one.tailnetPorts[match], port.Port))}
}

// published reports whether one of the route's EndpointSlices has endpoints.
func (one *route) published() bool {
	return slices.ContainsFunc(one.slices, func(slice *discoveryv1.EndpointSlice) bool { return len(slice.Endpoints) > 0 })
}

func (one *route) isComplete() bool {
	return one.service != nil && len(one.ports) > 0 && (one.ip.IsValid() || one.name != "")
}

// mayStay reports whether an existing route can be kept although it is not what its member now asks for.
func (one *route) mayStay(in *members.Inputs) bool {
	served := tenancy.Request{Group: in.Parent.Name, Target: tenancy.TargetText(one.ip, one.name)}
	return one.isComplete() && in.Find(one.member).Tenancy.Stops(one.member, served) == ""
}

// covers reports whether a route forwards everything that was, the same member's earlier route, did.
func (one *route) covers(was *route) bool {
	return one.ip == was.ip && one.name == was.name && !slices.ContainsFunc(slices.Concat(was.ports, was.configured), func(had corev1.ServicePort) bool {
		return !slices.ContainsFunc(one.ports, func(port corev1.ServicePort) bool { return one.portMap(port) == was.portMap(had) })
	})
}

// presentRoutes reads every member's current route from its children and the replicas' config. A new member's route is
// empty.
func presentRoutes(in *members.Inputs, live map[string]config) map[api.Ref]*route {
	routes, keys := map[api.Ref]*route{}, map[string]bool{}
	for _, m := range in.Members {
		if m.Ref.Kind == api.KindService {
			routes[m.Ref] = &route{member: m.Ref, key: m.Ref.Namespace + "-" + m.Ref.Name}
		}
	}
	for _, service := range in.Services {
		member, _ := api.ParentOf(service)
		if one := routes[member]; one != nil && (one.service == nil || api.OlderClaim(service, one.service)) {
			one.service, keys[one.key] = service, true
			one.ports = slices.DeleteFunc(slices.Clone(service.Spec.Ports), func(port corev1.ServicePort) bool { return port.Name == workload.HealthPortName })
		}
	}
	for _, slice := range in.EndpointSlices {
		if member, _ := api.ParentOf(slice); routes[member] != nil {
			routes[member].slices = append(routes[member].slices, slice)
		}
	}
	for _, one := range routes {
		// Two members can have the same key, such as a-b/c and a/b-c. The entry then belongs to the member that has a
		// Service.
		if one.service == nil && keys[one.key] {
			continue
		}
		one.readConfig(live[one.key])
	}
	return routes
}

func (one *route) readConfig(entry config) {
	one.ip, _ = netip.ParseAddr(entry.TailnetTarget.IP) // unset for a name
	one.name = api.CanonicalName(entry.TailnetTarget.FQDN)
	one.tailnetPorts = map[int32]int32{}
	for _, port := range entry.Ports {
		one.tailnetPorts[int32(port.MatchPort)] = int32(port.TargetPort)
		one.configured = append(one.configured, corev1.ServicePort{Protocol: corev1.Protocol(port.Protocol), Port: int32(port.TargetPort), TargetPort: intstr.FromInt(int(port.MatchPort))})
	}
}

type candidate struct {
	service *corev1.Service
	intent  api.ServiceIntent
	was     *route
}

// planRoutes serves first the members that have a route, and then the others, oldest first. A member whose request is
// refused keeps what it has. A new member is refused if the number of routes has reached room.
func planRoutes(in *members.Inputs, present map[api.Ref]*route, room int, out *members.Result) (routes []*route) {
	var candidates []candidate
	pool, keys := newPool(present, memberPorts), map[string]api.Ref{}
	for _, m := range in.Members {
		switch intent, action := in.ServiceAction(m); {
		case m.Ref.Kind != api.KindService:
		case action == members.Serve:
			candidates = append(candidates, candidate{m.Service, intent, present[m.Ref]})
		case action == members.Keep && present[m.Ref].mayStay(in):
			routes, keys[present[m.Ref].key] = append(routes, present[m.Ref]), m.Ref
		}
	}
	slices.SortStableFunc(candidates, func(a, b candidate) int {
		if (a.was.service == nil) != (b.was.service == nil) {
			if a.was.service == nil {
				return 1
			}
			return -1
		}
		return a.service.CreationTimestamp.Compare(b.service.CreationTimestamp.Time)
	})
	for _, c := range candidates {
		one, err := c.route(in.Parent.Name, pool, keys)
		if err == nil && c.was.service == nil && c.was.configured == nil && len(routes) >= room {
			err = fmt.Errorf("ProxyGroup %s is full: Tailscale's image holds %d members and machines together; use another ProxyGroup", in.Parent.Name, maxEntries)
		}
		if err != nil {
			out.Report.SetMemberStatus(c.was.member, report.Member{State: plan.Invalid, Message: err.Error()})
			one = c.was
			if !one.mayStay(in) || keys[one.key].Name != "" {
				continue
			}
		}
		routes, keys[one.key] = append(routes, one), one.member
	}
	return routes
}

func (c candidate) route(group string, pool *pool, keys map[string]api.Ref) (*route, error) {
	was := c.was
	one := &route{member: was.member, key: was.key, ip: c.intent.TargetIP, name: c.intent.TargetName, hash: report.EgressHash(c.service, c.intent), service: was.service, slices: was.slices}
	if holder, taken := keys[one.key]; taken {
		return nil, fmt.Errorf("this Service has the key %q in the proxies' config, and so does the older %s/%s; rename this one or use another ProxyGroup", one.key, holder.Namespace, holder.Name)
	}
	for _, port := range c.service.Spec.Ports {
		if port.Protocol == corev1.ProtocolSCTP {
			return nil, fmt.Errorf("port %d is SCTP; a ProxyGroup forwards only TCP and UDP", port.Port)
		}
		one.ports = append(one.ports, corev1.ServicePort{Name: cmp.Or(port.Name, "tailscale-unnamed"), Protocol: port.Protocol, Port: port.Port})
	}
	if !pool.allocate(one, was) {
		return nil, fmt.Errorf("ProxyGroup %s is full: it forwards at most %d ports, and this Service needs %d; use another ProxyGroup", group, pool.last-pool.first+1, len(one.ports))
	}
	one.tailnetPorts = map[int32]int32{}
	for i, port := range one.ports {
		one.tailnetPorts[port.TargetPort.IntVal] = c.intent.TailnetPort(c.service.Spec.Ports[i])
	}
	return one, nil
}
