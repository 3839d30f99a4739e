package serve

import (
	"maps"
	"slices"

	networkingv1 "k8s.io/api/networking/v1"
	"tailscale.com/ipn"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/table"
	"github.com/tailbridge/tailbridge/proxies/internal/proxyconfig"
)

// An Ingress that is invalid or denied keeps its stored config. The functions here still remove from that config any access that the
// user has revoked since.

// revoked returns a test for the paths that must be removed from a stored config. Such a config cannot require a grant, so all paths
// are removed if the Ingress now requires one.
func revoked(ingress *networkingv1.Ingress, backends Backends) func(path string) bool {
	limited, isDeleted := table.LimitOf(ingress).IsSet(), backendDeleted(ingress, backends)
	return func(path string) bool { return limited || isDeleted(path) }
}

// backendDeleted returns a test for the paths whose Services have all been deleted. Their cluster IPs may be reassigned.
func backendDeleted(ingress *networkingv1.Ingress, backends Backends) func(path string) bool {
	exists := map[pathKey]bool{} // true if any of the path's Services exists
	forEachBackend(ingress, func(path, service string) {
		key := pathKey{path: path}.canonical()
		exists[key] = exists[key] || backends[service] != nil
	})
	return func(path string) bool {
		found, named := exists[pathKey{path: path}.canonical()]
		return named && !found
	}
}

// RevokeRoutes removes the revoked paths from stored routes, and reports whether there were any.
func RevokeRoutes(web map[ipn.HostPort]*ipn.WebServerConfig, ingress *networkingv1.Ingress, backends Backends) (changed bool) {
	isRevoked := revoked(ingress, backends)
	for _, server := range web {
		if server == nil {
			continue
		}
		before := len(server.Handlers)
		maps.DeleteFunc(server.Handlers, func(path string, _ *ipn.HTTPHandler) bool { return isRevoked(path) })
		changed = changed || len(server.Handlers) < before
	}
	return changed
}

// Revoke returns a built-in proxy's stored site without its revoked paths, and without Funnel if the Ingress no longer asks for it.
func Revoke(site proxyconfig.Site, ingress *networkingv1.Ingress, backends Backends) proxyconfig.Site {
	if site.Web == nil {
		return site
	}
	web, isRevoked := *site.Web, revoked(ingress, backends)
	funnel, _ := api.Switch(ingress.Annotations, api.AnnotationFunnel)
	web.Funnel, web.Routes = web.Funnel && funnel, slices.DeleteFunc(slices.Clone(web.Routes), func(route proxyconfig.Route) bool { return isRevoked(route.Path) })
	return proxyconfig.Site{Web: &web, Table: site.Table}
}

// RevokeFunnel turns Funnel off in a stored config if the Ingress no longer asks for it, and reports whether it did.
func RevokeFunnel(config *ipn.ServeConfig, ingress *networkingv1.Ingress) (changed bool) {
	if on, _ := api.Switch(ingress.Annotations, api.AnnotationFunnel); on || len(config.AllowFunnel) == 0 {
		return false
	}
	config.AllowFunnel = nil
	return true
}
