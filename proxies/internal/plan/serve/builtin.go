package serve

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/proxies/internal/proxyconfig"
)

type pathKey struct {
	path  string
	exact bool
}

// canonical drops the final slash of a prefix, which the Ingress specification ignores.
func (k pathKey) canonical() pathKey {
	if !k.exact {
		k.path = cmp.Or(strings.TrimRight(k.path, "/"), "/")
	}
	return k
}

// Web returns the route table for a built-in proxy's config. A table in the config cannot require a grant, so it has no routes if
// the Ingress requires one.
func (r Routes) Web(name string, intent api.IngressIntent) *proxyconfig.Web {
	web := &proxyconfig.Web{Name: name, Listeners: listeners(intent), Funnel: intent.Funnel, OnPod: intent.ForwardClusterTraffic}
	if !intent.Limited {
		web.Routes = r.routes()
	}
	return web
}

func listeners(intent api.IngressIntent) (all []proxyconfig.Listener) {
	if !intent.PlainHTTP {
		all = append(all, proxyconfig.Listener{Port: 443, TLS: true})
	}
	if ServesPlainHTTP(intent) {
		all = append(all, proxyconfig.Listener{Port: 80, Redirect: !intent.HTTPEndpoint && !intent.PlainHTTP})
	}
	return all
}

// routes puts the longest path first, and an Exact one before a prefix.
func (r Routes) routes() (all []proxyconfig.Route) {
	for _, key := range slices.SortedFunc(maps.Keys(r.table), func(a, b pathKey) int {
		return cmp.Or(cmp.Compare(len(b.path), len(a.path)), cmp.Compare(a.path, b.path), cmp.Compare(fmt.Sprint(b.exact), fmt.Sprint(a.exact)))
	}) {
		all = append(all, proxyconfig.Route{Path: key.path, Exact: key.exact, Backend: r.table[key]})
	}
	return all
}

// LossOnBuiltin describes what would stop working under the runtime builtin, or returns "". Tailscale's image treats an Exact path
// as a prefix, so the paths below it would no longer be served.
func (r Routes) LossOnBuiltin() string {
	routes := r.routes()
	for _, exact := range routes {
		if exact.Exact && !slices.ContainsFunc(routes, func(prefix proxyconfig.Route) bool {
			return !prefix.Exact && strings.HasPrefix(exact.Path+"/", strings.TrimSuffix(prefix.Path, "/")+"/")
		}) {
			return fmt.Sprintf("the Exact path %.100q is served as a prefix now, and nothing would be served below it; make it a Prefix until the runtime has changed", exact.Path)
		}
	}
	return ""
}

// NeedsBuiltin is the message for an Ingress that NeedsTable but runs on Tailscale's image.
const NeedsBuiltin = "on Tailscale's image, " + api.AnnotationOwnDomains + " and " + api.AnnotationInCluster + " have no effect, and " + api.AnnotationRequiredGrant +
	" refuses every caller; name a ProxyClass with the runtime builtin in the annotation " + api.AnnotationProxyClass + ", or in the ProxyGroup"

// LossOnTailscale describes what Tailscale's image would serve differently from the built-in proxy, or returns "".
func (r Routes) LossOnTailscale() string {
	if r.needsTable {
		return NeedsBuiltin
	}
	for _, route := range r.routes() {
		if route.Exact {
			return fmt.Sprintf("Tailscale's image would send everything below the Exact path %.100q to its backend; make it a Prefix if that will do", route.Path)
		}
		if strings.HasPrefix(route.Backend, "h2c:") {
			return fmt.Sprintf("the backend of path %.100q speaks cleartext HTTP/2, which Tailscale's image uses only for gRPC; remove its appProtocol if that will do", route.Path)
		}
	}
	return ""
}

// Forward returns where the built-in proxy sends the traffic of a Service, with the ports that the Service lists.
func Forward(service *corev1.Service, intent api.ServiceIntent) *proxyconfig.Forward {
	forward := &proxyconfig.Forward{Host: intent.TargetName, ProxyProtocol: intent.ProxyProtocol}
	if intent.TargetIP.IsValid() {
		forward.Host = intent.TargetIP.String()
	}
	for _, port := range service.Spec.Ports {
		switch port.Protocol {
		case corev1.ProtocolUDP:
			forward.UDP = append(forward.UDP, uint16(port.Port))
		case corev1.ProtocolSCTP:
		default:
			forward.TCP = append(forward.TCP, uint16(port.Port))
		}
	}
	return forward
}

// LossOnBuiltin describes the traffic of a Service that only Tailscale's image can carry, or returns "".
func LossOnBuiltin(service *corev1.Service, intent api.ServiceIntent) string {
	if i := slices.IndexFunc(service.Spec.Ports, func(port corev1.ServicePort) bool { return port.Protocol == corev1.ProtocolSCTP }); i >= 0 {
		return fmt.Sprintf("port %d is SCTP, and the runtime builtin forwards only TCP and UDP", service.Spec.Ports[i].Port)
	}
	if intent.Role == api.RoleExpose && IsOwnHost(intent.TargetName) {
		return "the externalName leads to the proxy itself or to its node, which the runtime builtin refuses"
	}
	return ""
}

// LossOnTailscale describes the traffic of a Service that only the built-in proxy can carry, or returns "".
func LossOnTailscale(intent api.ServiceIntent) string {
	switch {
	case intent.Role == api.RoleExpose && intent.Group != "" && intent.TargetName != "":
		return "a ProxyGroup exposes an ExternalName Service only if its ProxyClass has the runtime builtin"
	case intent.ProxyProtocol != 0:
		return "the annotation " + api.AnnotationProxyProtocol + " is unknown to Tailscale's image; remove it, or use a ProxyClass with the runtime builtin"
	}
	return ""
}
