package egress

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"tailscale.com/kube/egressservices"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/proxies/internal/group/report"
	"github.com/tailbridge/tailbridge/proxies/internal/group/round"
	"github.com/tailbridge/tailbridge/proxies/internal/site"
	"github.com/tailbridge/tailbridge/proxies/internal/workload"
)

// A route is one member's way into the tailnet.
type route struct {
	member api.Ref
	key    string // in the replicas' config
	ip     netip.Addr
	name   string
	// ports have the member's number as Port, and the replicas' as TargetPort.
	ports []corev1.ServicePort
	// hash is report.EgressHash, or empty for a route that is kept as it was.
	hash  string
	front *corev1.Service
	// published says that Pods can already be sent this way.
	published bool
}

// config is egressservices.Config with its ports in a stable order. It names no health check:
// with one, a stopping replica waits out its whole grace period if any member has no endpoint.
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
		c.Ports = append(c.Ports, portMap(port))
	}
	return c
}

func portMap(port corev1.ServicePort) egressservices.PortMap {
	return egressservices.PortMap{Protocol: string(port.Protocol), MatchPort: uint16(port.TargetPort.IntVal), TargetPort: uint16(port.Port)}
}

type candidate struct {
	service *corev1.Service
	intent  api.ServiceIntent
	// was is the route that the member has now, if any.
	was *route
}

// plan decides the routes from the caches. Members that have one come first, then the oldest.
func plan(r *round.Round, members []*corev1.Service, live egressservices.Configs) (routes []*route) {
	present := presentRoutes(r, live)
	refs := map[api.Ref]bool{}
	for member := range present {
		refs[member] = true
	}
	for _, service := range members {
		refs[api.RefTo(api.KindService, service)] = true
	}
	var candidates []candidate
	rules, pool, keys := r.ServiceRules(), newPool(present), map[string]api.Ref{}
	for _, member := range slices.SortedFunc(maps.Keys(refs), func(a, b api.Ref) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	}) {
		switch service, intent, standing := r.ServiceStanding(member, rules); {
		case standing == round.Present:
			candidates = append(candidates, candidate{service, intent, present[member]})
		case standing == round.Frozen && present[member].isWhole():
			routes, keys[present[member].key] = append(routes, present[member]), member
		}
	}
	slices.SortStableFunc(candidates, func(a, b candidate) int {
		if (a.was == nil) != (b.was == nil) {
			if a.was == nil {
				return 1
			}
			return -1
		}
		return a.service.CreationTimestamp.Compare(b.service.CreationTimestamp.Time)
	})
	for _, c := range candidates {
		one, err := c.route(r.Ref.Name, pool, keys)
		if err != nil {
			r.Tell(api.RefTo(api.KindService, c.service), report.Member{State: site.Invalid, Message: err.Error()})
			if one = c.was; !one.isWhole() || keys[one.key].Name != "" {
				continue
			}
		}
		routes, keys[one.key] = append(routes, one), one.member
	}
	return routes
}

func (one *route) isWhole() bool {
	return one != nil && one.front != nil && len(one.ports) > 0 && (one.ip.IsValid() || one.name != "")
}

func keyOf(member api.Ref) string { return member.Namespace + "-" + member.Name }

// presentRoutes reads the routes back from the members' fronts and the replicas' config.
func presentRoutes(r *round.Round, live egressservices.Configs) map[api.Ref]*route {
	routes := map[api.Ref]*route{}
	for _, front := range r.Services.OwnedBy(r.Ref) {
		member, ok := api.ParentOf(front)
		if !ok || member.Kind != api.KindService || routes[member] != nil && api.OlderClaim(routes[member].front, front) {
			continue
		}
		one := &route{member: member, key: keyOf(member), front: front}
		target := live[one.key].TailnetTarget
		one.ip, _ = netip.ParseAddr(target.IP) // unset for a name
		one.name = api.CanonicalName(target.FQDN)
		one.ports = slices.DeleteFunc(slices.Clone(front.Spec.Ports), func(port corev1.ServicePort) bool { return port.Name == workload.HealthPortName })
		for _, slice := range r.EndpointSlices.ChildrenOf(member) {
			one.published = one.published || len(slice.Endpoints) > 0
		}
		routes[member] = one
	}
	return routes
}

func (c candidate) route(group string, pool *pool, keys map[string]api.Ref) (*route, error) {
	member := api.RefTo(api.KindService, c.service)
	one := &route{member: member, key: keyOf(member), ip: c.intent.TargetIP, name: c.intent.TargetName, hash: report.EgressHash(c.service, c.intent)}
	if holder, taken := keys[one.key]; taken {
		return nil, fmt.Errorf("the proxies know this Service as %q, and so they do the older %s/%s; rename this one or use another ProxyGroup", one.key, holder.Namespace, holder.Name)
	}
	var held []corev1.ServicePort
	if c.was != nil {
		held, one.front, one.published = c.was.ports, c.was.front, c.was.published
	}
	for _, port := range c.service.Spec.Ports {
		if port.Protocol == corev1.ProtocolSCTP {
			return nil, fmt.Errorf("port %d is SCTP; a ProxyGroup forwards only TCP and UDP", port.Port)
		}
		one.ports = append(one.ports, corev1.ServicePort{Name: cmp.Or(port.Name, "tailscale-unnamed"), Protocol: port.Protocol, Port: port.Port})
	}
	numbers, ok := pool.assign(member, one.ports, held)
	if !ok {
		return nil, fmt.Errorf("ProxyGroup %s is full: it forwards at most %d ports, and this Service needs %d; use another ProxyGroup", group, portCount, len(one.ports))
	}
	for i, number := range numbers {
		one.ports[i].TargetPort = intstr.FromInt32(number)
	}
	return one, nil
}
