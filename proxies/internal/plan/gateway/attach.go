package gateway

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/proxies/internal/plan"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/table"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/unapplied"
	"github.com/tailbridge/tailbridge/proxies/internal/proxyconfig"
)

// addRoute attaches a route to the listeners that allow it, and adds its entries to the table.
func (c *compiler) addRoute(route Route) *routeCompiler {
	r, hosts := &routeCompiler{compiler: c, route: route, limit: table.LimitOf(route), first: len(c.Web.Routes)}, map[*listener][]string{}
	for _, ref := range route.ParentRefs {
		named, known := ParentOf(ref, route.GetNamespace())
		if i := slices.IndexFunc(c.parents, func(p *parent) bool { return p.Parent == named }); known && i >= 0 {
			r.refs, r.rejections = append(r.refs, ref), append(r.rejections, c.attach(route, ref, c.parents[i], hosts))
		}
	}
	r.attached, r.required = len(hosts) > 0, r.limit
	for _, p := range c.parents {
		if slices.ContainsFunc(p.listeners, func(l *listener) bool { return hosts[l] != nil }) {
			r.required = r.required.And(p.limit)
		}
	}
	r.invalid = r.addEntries(r.compile(), hosts)
	r.end = len(c.Web.Routes)
	c.pendingSources.Add(RouteResource(route.Kind), route)
	c.commitSources(r.end > r.first)
	if len(r.dropped) > 0 && len(r.dropped) == len(route.Rules) {
		r.invalid = problemf(gatewayv1.RouteReasonUnsupportedValue, "%s", strings.Join(r.dropped, "; "))
	}
	for l := range hosts {
		if r.invalid == nil {
			l.attached++
		}
	}
	if r.limit.IsSet() && !r.attached {
		r.note("the required grant protects nothing until the route is attached, so other routes may serve its paths to every caller")
	} else if r.limit.IsSet() && len(r.dropped) > 0 {
		r.note("the paths of a dropped rule get 403, because the route requires a grant")
	}
	return r
}

// setStatus gives a route an entry for each of its references to the Gateway or its ListenerSets.
func (r *routeCompiler) setStatus() {
	notes := slices.Concat(r.required.Notes(), r.notes, unapplied.Route(r.route))
	for i, ref := range r.refs {
		rejection := cmp.Or(r.rejections[i], r.invalid)
		conditions := []metav1.Condition{
			condition(gatewayv1.RouteConditionAccepted, rejection, "the route is attached"), condition(gatewayv1.RouteConditionResolvedRefs, r.unresolved, "all backends were found"),
		}
		if rejection == nil && len(r.dropped) > 0 {
			conditions = append(conditions, plan.Condition(string(gatewayv1.RouteConditionPartiallyInvalid), true, string(gatewayv1.RouteReasonUnsupportedValue), strings.Join(r.dropped, "; ")))
		}
		r.Result.Routes[r.route.GetUID()] = append(r.Result.Routes[r.route.GetUID()],
			gatewayv1.RouteParentStatus{ParentRef: ref, ControllerName: api.GatewayController, Conditions: append(conditions, plan.Unapplied(notes)...)})
	}
}

// attach adds to hosts each listener that a parentRef selects, with the route's host names on it. It returns a problem if there is
// none.
func (c *compiler) attach(route Route, ref gatewayv1.ParentReference, p *parent, hosts map[*listener][]string) *problem {
	if p.notAllowed != nil {
		return problemf(gatewayv1.RouteReasonNoMatchingParent, "the Gateway does not admit the ListenerSet %s", p.Name)
	}
	named := slices.DeleteFunc(slices.Clone(p.listeners), func(l *listener) bool {
		return ptr.Deref(ref.SectionName, l.Name) != l.Name || ptr.Deref(ref.Port, l.Port) != l.Port
	})
	if len(named) == 0 {
		return problemf(gatewayv1.RouteReasonNoMatchingParent, "the %s %s has no listener with that sectionName and port; it has %.500s", p.kind, p.Name,
			joinFunc(p.listeners, func(l *listener) string { return fmt.Sprintf("%s on port %d", l.Name, l.Port) }))
	}
	allowing := slices.DeleteFunc(named, func(l *listener) bool {
		allowed := cmp.Or(cmp.Or(l.AllowedRoutes, &gatewayv1.AllowedRoutes{}).Namespaces, &gatewayv1.RouteNamespaces{})
		return !slices.Contains(l.kinds, route.Kind) || !c.allowsNamespace(ptr.Deref(allowed.From, gatewayv1.NamespacesFromSame), allowed.Selector, p.Namespace, route.GetNamespace())
	})
	if len(allowing) == 0 {
		return problemf(gatewayv1.RouteReasonNotAllowedByListeners, "no listener takes a %s from the namespace %s; see their protocols and allowedRoutes", route.Kind, route.GetNamespace())
	}
	attached := false
	for _, l := range allowing {
		if shared := intersect(l.host(), route.Hostnames); shared != nil {
			hosts[l], attached = shared, true
		}
	}
	if !attached {
		return problemf(gatewayv1.RouteReasonNoMatchingListenerHostname, "none of the route's hostnames matches that of a listener: %.500s", joinFunc(allowing, (*listener).host))
	}
	return nil
}

func joinFunc[T any](items []T, one func(T) string) string {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = one(item)
	}
	return strings.Join(texts, ", ")
}

// intersect returns the narrower of each pair of host names that overlap.
func intersect(listenerHost string, routeHosts []gatewayv1.Hostname) (shared []string) {
	if len(routeHosts) == 0 {
		return []string{listenerHost}
	}
	for _, host := range routeHosts {
		if proxyconfig.HostMatches(listenerHost, string(host)) {
			shared = append(shared, string(host))
		} else if proxyconfig.HostMatches(string(host), listenerHost) {
			shared = append(shared, listenerHost)
		}
	}
	slices.Sort(shared)
	return slices.Compact(shared)
}

// addEntries adds a route's entries to the table, unless they are too large.
func (r *routeCompiler) addEntries(entries []proxyconfig.Route, hosts map[*listener][]string) (rejection *problem) {
	on := map[int][]string{}
	for l, names := range hosts {
		if l.served {
			on[l.index] = names
		}
	}
	if len(on) == 0 {
		return nil
	}
	for i := range entries {
		entries[i].On = on
	}
	switch size := len(plan.Encode(entries)) + r.patternsSize; {
	case size > maxRouteSize:
		rejection = problemf(gatewayv1.RouteReasonUnsupportedValue, "the route compiles to %d KiB, which is above the limit of %d; split it, or shorten its regular expressions", size>>10, maxRouteSize>>10)
	case size > r.bytesLeft:
		rejection = problemf(gatewayv1.RouteReasonUnsupportedValue, tableFullMessage)
	default:
		r.Web.Routes, r.bytesLeft = append(r.Web.Routes, entries...), r.bytesLeft-size
	}
	if rejection != nil && r.limit.IsSet() {
		r.denyPaths(entries)
	}
	return rejection
}

// denyPaths adds entries that answer 403 for a rejected route that requires a grant, so that its requests do not fall through to
// other routes. It skips the entries that no longer fit.
func (c *compiler) denyPaths(entries []proxyconfig.Route) {
	for _, entry := range entries {
		deny := proxyconfig.Route{On: entry.On, Path: entry.Path, Exact: entry.Exact, Method: entry.Method, Headers: matchAnyValue(entry.Headers), Query: matchAnyValue(entry.Query), Status: table.Forbidden}
		if entry.Pattern != "" {
			if deny.Pattern = widenPath(entry.Pattern); deny.Pattern == "" {
				continue
			}
		}
		if size := len(plan.Encode(deny)) + (len(deny.Pattern)+2*len(deny.Headers)+2*len(deny.Query))*instructionSize; size <= c.denyBytesLeft {
			c.Web.Routes, c.denyBytesLeft = append(c.Web.Routes, deny), c.denyBytesLeft-size
		}
	}
}

func matchAnyValue(matches []proxyconfig.Match) (wide []proxyconfig.Match) {
	for _, match := range matches {
		wide = append(wide, proxyconfig.Match{Name: match.Name, Value: anyValue, IsPattern: true})
	}
	return wide
}
