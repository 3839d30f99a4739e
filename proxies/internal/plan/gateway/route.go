package gateway

import (
	"cmp"
	"regexp"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
)

// The kinds of route.
const (
	KindHTTPRoute = "HTTPRoute"
	KindGRPCRoute = "GRPCRoute"
	KindTLSRoute  = "TLSRoute"
	KindTCPRoute  = "TCPRoute"
	KindUDPRoute  = "UDPRoute"
)

// A Route is a route of any kind. Its rules are converted to HTTPRoute rules, which can express those of all other kinds.
type Route struct {
	metav1.Object
	Kind string
	gatewayv1.CommonRouteSpec
	Hostnames []gatewayv1.Hostname
	Rules     []gatewayv1.HTTPRouteRule
	// Status points into the object.
	Status *gatewayv1.RouteStatus
}

// FromHTTP reads an HTTPRoute.
func FromHTTP(r *gatewayv1.HTTPRoute) Route {
	return Route{r, KindHTTPRoute, r.Spec.CommonRouteSpec, r.Spec.Hostnames, r.Spec.Rules, &r.Status.RouteStatus}
}

// FromTLS reads a TLSRoute.
func FromTLS(r *gatewayv1.TLSRoute) Route {
	return Route{r, KindTLSRoute, r.Spec.CommonRouteSpec, r.Spec.Hostnames, streamRules(r.Spec.Rules), &r.Status.RouteStatus}
}

// FromTCP reads a TCPRoute.
func FromTCP(r *gatewayv1.TCPRoute) Route {
	return Route{r, KindTCPRoute, r.Spec.CommonRouteSpec, nil, streamRules(r.Spec.Rules), &r.Status.RouteStatus}
}

// FromUDP reads a UDPRoute.
func FromUDP(r *gatewayv1.UDPRoute) Route {
	return Route{r, KindUDPRoute, r.Spec.CommonRouteSpec, nil, streamRules(r.Spec.Rules), &r.Status.RouteStatus}
}

// streamRules returns one rule with the backends of all, since nothing tells their connections apart.
func streamRules[Rule gatewayv1.TLSRouteRule | gatewayv1.TCPRouteRule | gatewayv1.UDPRouteRule](rules []Rule) []gatewayv1.HTTPRouteRule {
	var merged gatewayv1.HTTPRouteRule
	for _, rule := range rules {
		for _, backend := range gatewayv1.TCPRouteRule(rule).BackendRefs {
			merged.BackendRefs = append(merged.BackendRefs, gatewayv1.HTTPBackendRef{BackendRef: backend})
		}
	}
	return []gatewayv1.HTTPRouteRule{merged}
}

// FromGRPC reads a GRPCRoute.
func FromGRPC(r *gatewayv1.GRPCRoute) Route {
	rules := make([]gatewayv1.HTTPRouteRule, len(r.Spec.Rules))
	for i, rule := range r.Spec.Rules {
		rules[i] = gatewayv1.HTTPRouteRule{Filters: grpcFilters(rule.Filters), SessionPersistence: rule.SessionPersistence}
		for _, match := range rule.Matches {
			converted := gatewayv1.HTTPRouteMatch{Path: grpcPath(match.Method)}
			for _, header := range match.Headers {
				converted.Headers = append(converted.Headers, gatewayv1.HTTPHeaderMatch{Type: (*gatewayv1.HeaderMatchType)(header.Type), Name: gatewayv1.HTTPHeaderName(header.Name), Value: header.Value})
			}
			rules[i].Matches = append(rules[i].Matches, converted)
		}
		for _, backend := range rule.BackendRefs {
			rules[i].BackendRefs = append(rules[i].BackendRefs, gatewayv1.HTTPBackendRef{BackendRef: backend.BackendRef, Filters: grpcFilters(backend.Filters)})
		}
	}
	return Route{r, KindGRPCRoute, r.Spec.CommonRouteSpec, r.Spec.Hostnames, rules, &r.Status.RouteStatus}
}

// grpcPath converts a method match to a path match. The path of a gRPC call is /<service>/<method>.
func grpcPath(match *gatewayv1.GRPCMethodMatch) *gatewayv1.HTTPPathMatch {
	if match == nil {
		return nil
	}
	service, method := ptr.Deref(match.Service, ""), ptr.Deref(match.Method, "")
	kind, value := gatewayv1.PathMatchRegularExpression, "/[^/]+/"+regexp.QuoteMeta(method)
	switch {
	case ptr.Deref(match.Type, "") == gatewayv1.GRPCMethodMatchRegularExpression:
		value = "/(?:" + cmp.Or(service, "[^/]+") + ")/(?:" + cmp.Or(method, "[^/]+") + ")"
	case method == "":
		kind, value = gatewayv1.PathMatchPathPrefix, "/"+service
	case service != "":
		kind, value = gatewayv1.PathMatchExact, "/"+service+"/"+method
	}
	return &gatewayv1.HTTPPathMatch{Type: &kind, Value: &value}
}

func grpcFilters(filters []gatewayv1.GRPCRouteFilter) (converted []gatewayv1.HTTPRouteFilter) {
	for _, f := range filters {
		converted = append(converted, gatewayv1.HTTPRouteFilter{
			Type: gatewayv1.HTTPRouteFilterType(f.Type), RequestHeaderModifier: f.RequestHeaderModifier, ResponseHeaderModifier: f.ResponseHeaderModifier,
			RequestMirror: f.RequestMirror, ExtensionRef: f.ExtensionRef,
		})
	}
	return converted
}

// Services lists the backends and mirrors of a route, some more than once.
func (r Route) Services() (services []types.NamespacedName) {
	add := func(ref gatewayv1.BackendObjectReference) {
		services = append(services, types.NamespacedName{Namespace: namespaceOr(ref.Namespace, r.GetNamespace()), Name: string(ref.Name)})
	}
	addMirrors := func(filters []gatewayv1.HTTPRouteFilter) {
		for _, filter := range filters {
			if filter.RequestMirror != nil {
				add(filter.RequestMirror.BackendRef)
			}
		}
	}
	for _, rule := range r.Rules {
		addMirrors(rule.Filters)
		for _, backend := range rule.BackendRefs {
			add(backend.BackendObjectReference)
			addMirrors(backend.Filters)
		}
	}
	return services
}
