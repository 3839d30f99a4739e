package serve

import (
	"maps"
	"slices"

	networkingv1 "k8s.io/api/networking/v1"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/proxies/internal/plan"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/table"
	"github.com/tailbridge/tailbridge/proxies/internal/proxyconfig"
)

// maxHosts is the most own domains that one Ingress can have.
const maxHosts = 100

// ReadIngress wraps api.ReadIngress, and also treats a misspelt required-grant annotation as requiring a grant.
func ReadIngress(ingress *networkingv1.Ingress) (api.IngressIntent, error) {
	intent, err := api.ReadIngress(ingress)
	intent.Limited = table.LimitOf(ingress).IsSet()
	return intent, err
}

// NeedsTable reports whether an Ingress uses a feature that needs a route table in its own Secret.
func NeedsTable(intent api.IngressIntent) bool {
	return intent.OwnDomains || intent.InCluster || intent.Limited
}

// resolveOwnDomains resolves the rules of each host separately. Rules without a host apply to all hosts. The other fields of Routes
// describe only the tailnet name.
func (r *Routes) resolveOwnDomains(ingress *networkingv1.Ingress, intent api.IngressIntent, in Surroundings) {
	rules := map[string][]networkingv1.IngressRule{}
	for _, rule := range ingress.Spec.Rules {
		if host := api.CanonicalName(rule.Host); host != intent.Hostname {
			rules[host] = append(rules[host], networkingv1.IngressRule{IngressRuleValue: rule.IngressRuleValue})
		}
	}
	rules[""], intent.OwnDomains, r.byHost = append(rules[""], networkingv1.IngressRule{}), false, map[string][]proxyconfig.Route{}
	for _, host := range slices.Sorted(maps.Keys(rules)) {
		if len(r.byHost) > maxHosts {
			r.note(invalidBackend, "only the first %d hosts are served", maxHosts)
			return
		}
		only := &networkingv1.Ingress{ObjectMeta: ingress.ObjectMeta, Spec: networkingv1.IngressSpec{Rules: rules[host]}}
		if host == "" {
			only.Spec.DefaultBackend = ingress.Spec.DefaultBackend
		}
		routes := Resolve(only, intent, in)
		r.byHost[host], r.Services = routes.routes(), append(r.Services, routes.Services...)
		for _, note := range routes.Notes {
			r.note(note.Event, "%s", note.Text)
		}
	}
}

// Certificates returns an empty collection for an Ingress's table, which knows the hosts that each TLS Secret must cover.
func Certificates(ingress *networkingv1.Ingress, in table.Inputs, timer *plan.Timer) *table.Certificates {
	certificates := table.NewCertificates(in.Source, in.Secret, timer)
	for _, tls := range ingress.Spec.TLS {
		certificates.RequireHosts(ingress.Namespace, tls.SecretName, tls.Hosts...)
	}
	return certificates
}

// Table compiles an Ingress that NeedsTable.
func (r Routes) Table(ingress *networkingv1.Ingress, intent api.IngressIntent, certificates *table.Certificates) table.Table {
	web := &proxyconfig.Web{Listeners: listeners(intent), Routes: r.routes()}
	if intent.OwnDomains {
		on := func(host string, routes []proxyconfig.Route) []proxyconfig.Route {
			for i := range routes {
				routes[i].On = map[int][]string{0: {host}, len(web.Listeners) - 1: {host}}
			}
			return routes
		}
		on(proxyconfig.TailnetName, web.Routes)
		for _, host := range slices.Sorted(maps.Keys(r.byHost)) {
			web.Routes = append(web.Routes, on(host, r.byHost[host])...)
		}
		for _, tls := range ingress.Spec.TLS {
			if tls.SecretName == "" || intent.PlainHTTP {
				continue
			}
			// Certificates.Condition reports the error.
			if key, _ := certificates.Add(ingress.Namespace, tls.SecretName); key != "" {
				web.Listeners[0].Certificates = append(web.Listeners[0].Certificates, key)
			}
		}
		for _, host := range slices.Sorted(maps.Keys(r.byHost)) {
			if !intent.PlainHTTP {
				certificates.CheckHost(host, web.Listeners[0].Certificates, "spec.tls")
			}
		}
	}
	limit := table.LimitOf(ingress)
	for i := range web.Routes {
		limit.Apply(&web.Routes[i])
	}
	return table.Table{Web: web, Certificates: certificates, Certify: !intent.PlainHTTP}
}

// TableRef returns how a proxy's config refers to the table of an Ingress, or nil.
func TableRef(ingress *networkingv1.Ingress, intent api.IngressIntent, name string) *proxyconfig.TableRef {
	if !NeedsTable(intent) {
		return nil
	}
	return &proxyconfig.TableRef{Secret: table.SecretName(api.RefTo(api.KindIngress, ingress)), Name: name, Certify: !intent.PlainHTTP}
}

// RevokeTable removes the paths of deleted Services from a stored table, and applies the grant that the Ingress requires now.
func RevokeTable(web *proxyconfig.Web, ingress *networkingv1.Ingress, backends Backends) {
	isDeleted, limit := backendDeleted(ingress, backends), table.LimitOf(ingress)
	web.Routes = slices.DeleteFunc(web.Routes, func(route proxyconfig.Route) bool { return isDeleted(route.Path) })
	for i := range web.Routes {
		limit.Apply(&web.Routes[i])
	}
}
