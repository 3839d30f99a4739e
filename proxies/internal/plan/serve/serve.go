// Package serve turns an Ingress's rules into a serve config for Tailscale's image, and into a route table for the built-in proxy.
package serve

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"tailscale.com/ipn"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/proxies/internal/proxyconfig"
)

// maxPaths is the most paths that one Ingress can have.
const maxPaths = 500

const invalidBackend = "InvalidIngressBackend"

// A Note is a part of an Ingress that is not served as written.
type Note struct {
	Event, Text string // Event is the reason of its Warning event
}

// Routes is where an Ingress sends each path.
type Routes struct {
	Backends map[string]string // URLs by path
	// Services names the Service behind each of those URLs.
	Services []string
	Notes    []Note

	// table has the same routes for the built-in proxy, which tells an Exact path from a Prefix with the same text.
	table map[pathKey]string
	// byHost has the routes of an Ingress with own domains, by the host of their rules.
	byHost     map[string][]proxyconfig.Route
	needsTable bool
	// legacy has the paths that Tailscale's operator and our stored format 1 would serve.
	legacy map[string]bool
}

// Backends are the existing Services that one Ingress refers to, by name. In a headless Service, each named targetPort is replaced
// by the number in its endpoints, if that is known.
type Backends map[string]*corev1.Service

// Surroundings are what an Ingress's routes depend on besides the Ingress.
type Surroundings struct {
	Backends      Backends
	ClusterDomain string
	// Zones are the tailnets' DNS zones, as in api.ServiceRules.
	Zones []string
	// Builtin selects the runtime that the notes describe.
	Builtin bool
}

// Resolve looks up an Ingress's backends. One that cannot be used is left out, with a note.
func Resolve(ingress *networkingv1.Ingress, intent api.IngressIntent, in Surroundings) Routes {
	routes := Routes{Backends: map[string]string{}, table: map[pathKey]string{}, legacy: map[string]bool{}, needsTable: NeedsTable(intent)}
	if backend := ingress.Spec.DefaultBackend; backend != nil {
		routes.addPath(pathKey{path: "/"}, backend, true, ingress, intent, in)
	}
	// Of two rules for one path, the later wins. Rules for an alias of the TLS host go first, so they never replace a rule for that
	// host.
	var forAliases, forHost []networkingv1.HTTPIngressPath
	for _, rule := range ingress.Spec.Rules {
		switch {
		case rule.Host != "" && !intent.IsOwnName(rule.Host, in.Zones) && intent.OwnDomains:
		case rule.Host != "" && !intent.IsOwnName(rule.Host, in.Zones):
			routes.note(invalidBackend, "the rule for host %q is ignored, because the Ingress has the name %s; leave its host out, make it the first TLS host, or set the annotation %s", rule.Host, intent.Hostname, api.AnnotationOwnDomains)
		case rule.HTTP == nil:
		case rule.Host == "" || api.CanonicalName(rule.Host) == api.CanonicalName(intent.Host):
			forHost = append(forHost, rule.HTTP.Paths...)
		default:
			forAliases = append(forAliases, rule.HTTP.Paths...)
		}
	}
	urlByPath := map[pathKey]string{} // the default backend is not recorded here, because a rule may replace it
	for i, path := range slices.Concat(forAliases, forHost) {
		at := cmp.Or(path.Path, "/")
		key := pathKey{path: at, exact: path.PathType != nil && *path.PathType == networkingv1.PathTypeExact}
		if key.exact && !in.Builtin {
			routes.note("UnsupportedPathTypeExact", "path %.100q is matched as a prefix, since Tailscale's image has no exact match; use the pathType Prefix, or a ProxyClass with the runtime builtin", at)
		}
		if strings.ContainsAny(at, "*(") {
			routes.note(invalidBackend, "path %.100q is matched letter for letter, since the proxy has no patterns; write a prefix", at)
		}
		if !routes.addPath(key, &path.Backend, i >= len(forAliases), ingress, intent, in) {
			continue
		}
		if key.exact = key.exact && in.Builtin; in.Builtin {
			key = key.canonical()
		}
		if earlier := urlByPath[key]; earlier != "" && earlier != routes.Backends[at] {
			routes.note(invalidBackend, "path %.100q has several backends, and only one is served; remove the others", at)
		}
		urlByPath[key] = routes.Backends[at]
	}
	if intent.OwnDomains {
		routes.resolveOwnDomains(ingress, intent, in)
	}
	return routes
}

// Any reports whether any path has a backend.
func (r Routes) Any() bool { return len(r.Services) > 0 }

func (r *Routes) note(event, format string, args ...any) {
	if next := (Note{event, fmt.Sprintf(format, args...)}); len(r.Notes) < 20 && !slices.Contains(r.Notes, next) {
		r.Notes = append(r.Notes, next)
	}
}

// addPath reports whether the path is served. legacyRule is true if Tailscale's operator would also have used the path's rule.
func (r *Routes) addPath(key pathKey, backend *networkingv1.IngressBackend, legacyRule bool, ingress *networkingv1.Ingress, intent api.IngressIntent, in Surroundings) bool {
	path := key.path
	target, err := findTarget(backend, in)
	if err != nil {
		r.note(invalidBackend, "path %.100q is not served: %v", path, err)
		return false
	}
	if len(r.Backends) == maxPaths && r.Backends[path] == "" {
		r.note(invalidBackend, "only the first %d paths are served", maxPaths)
		return false
	}
	if legacy := legacyRule && target.legacy != ""; legacy {
		r.legacy[path] = true
	} else if r.legacy[path] && IsTakenOver(ingress) {
		r.note(invalidBackend, "path %.100q keeps the backend that it had before the upgrade; remove that one to have the Service %s serve it", path, backend.Service.Name)
		return false
	}
	if target.warning != "" {
		r.note(invalidBackend, "%s", target.warning)
	}
	protocol := target.declared
	switch {
	case intent.BackendProtocol == "http" || intent.BackendProtocol == "https":
		protocol = intent.BackendProtocol
	case intent.BackendProtocol == "" && IsTakenOver(ingress) && legacyRule && target.legacy != "" && target.legacy != protocol:
		r.note("BackendProtocolKept", "the Service %s keeps getting %s on port %d, as before the upgrade, although it says %s; set the annotation %s to \"auto\" to follow it, or to %[2]q",
			backend.Service.Name, target.legacy, target.port, target.declared, api.AnnotationBackendProtocol)
		protocol = target.legacy
	}
	// tailscaled strips the mount point, without its final slash, from a request's path. The URL's path adds it back.
	address := url.URL{Scheme: strings.Replace(protocol, "https", "https+insecure", 1), Host: target.address, Path: cmp.Or(strings.TrimSuffix(path, "/"), "/")}
	r.Backends[path], r.Services = address.String(), append(r.Services, backend.Service.Name)
	if protocol == "http" && target.h2c {
		protocol = "h2c"
	}
	r.table[key.canonical()] = protocol + "://" + target.address
	return true
}

// BackendNames lists the Services that an Ingress refers to.
func BackendNames(ingress *networkingv1.Ingress) (names []string) {
	forEachBackend(ingress, func(_, service string) { names = append(names, service) })
	return names
}

// forEachBackend visits each backend that is a Service, whatever the host of its rule. The default backend has the path "/".
func forEachBackend(ingress *networkingv1.Ingress, visit func(path, service string)) {
	if backend := ingress.Spec.DefaultBackend; backend != nil && backend.Service != nil {
		visit("/", backend.Service.Name)
	}
	for _, rule := range ingress.Spec.Rules {
		if rule.HTTP == nil {
			continue
		}
		for _, path := range rule.HTTP.Paths {
			if path.Backend.Service != nil {
				visit(path.Path, path.Backend.Service.Name)
			}
		}
	}
}

// ServesPlainHTTP reports whether an Ingress listens on port 80.
func ServesPlainHTTP(intent api.IngressIntent) bool {
	return intent.HTTPEndpoint || intent.HTTPRedirect || intent.PlainHTTP
}

// Config returns the listeners and handlers for a host name.
func (r Routes) Config(host string, intent api.IngressIntent) *ipn.ServiceConfig {
	proxied, redirected := map[string]*ipn.HTTPHandler{}, map[string]*ipn.HTTPHandler{}
	for path, backend := range r.Backends {
		if !intent.Limited { // Tailscale's image cannot check a grant, and would let everyone in
			proxied[path] = &ipn.HTTPHandler{Proxy: backend}
		}
		redirected[path] = &ipn.HTTPHandler{Redirect: "301:https://${HOST}${REQUEST_URI}"}
	}
	config := &ipn.ServiceConfig{TCP: map[uint16]*ipn.TCPPortHandler{}, Web: map[ipn.HostPort]*ipn.WebServerConfig{}}
	for _, listener := range listeners(intent) {
		server := &ipn.WebServerConfig{Handlers: proxied}
		if listener.Redirect {
			server.Handlers = redirected
		}
		config.TCP[listener.Port] = &ipn.TCPPortHandler{HTTPS: listener.TLS, HTTP: !listener.TLS}
		config.Web[ipn.HostPort(fmt.Sprintf("%s:%d", host, listener.Port))] = server
	}
	return config
}

// Dedicated returns the serve config of an Ingress's dedicated proxy. fqdn is the device's name, if that is known. The proxy
// substitutes ${TS_CERT_DOMAIN} itself, but only in a tailnet that issues certificates.
func (r Routes) Dedicated(intent api.IngressIntent, fqdn string) *ipn.ServeConfig {
	if !intent.PlainHTTP || fqdn == "" {
		fqdn = "${TS_CERT_DOMAIN}"
	}
	service := r.Config(fqdn, intent)
	config := &ipn.ServeConfig{TCP: service.TCP, Web: service.Web}
	if intent.Funnel {
		config.AllowFunnel = map[ipn.HostPort]bool{}
		for hostPort := range config.Web {
			config.AllowFunnel[hostPort] = true
		}
	}
	return config
}
