package ingress

import (
	"cmp"
	"encoding/json"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"tailscale.com/ipn"
	"tailscale.com/kube/ingressservices"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/proxies/internal/plan"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/gateway"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/members"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/report"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/serve"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/table"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/tsservice"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/workload"
	"github.com/tailbridge/tailbridge/proxies/internal/proxyconfig"
)

// member is a Service, an Ingress or a Gateway, with what was read from its annotations and spec.
type member struct {
	members.Member
	action members.Action
	// group and hostname are what the member asks for. hostname is empty if it does not ask for an ingress group.
	group, hostname string
	ports, tags     []string
	// web returns an Ingress's routes for Tailscale's image. hasRoutes says that the member has something to serve.
	web       func(fqdn string) *ipn.ServiceConfig
	hasRoutes bool
	// site returns the member's config for the built-in proxy. losses says which of its traffic each runtime cannot
	// serve.
	site   func(fqdn string) proxyconfig.Site
	losses workload.Losses

	// names are the host names that the group's report lists for the member.
	names []string
	// requested is the member's claim to hostname, or nil if that is refused. former are its claims to the names that
	// it had before.
	requested *tsservice.Claim
	former    []*tsservice.Claim
	refusal   report.Member
	// unchanged says that the member keeps its stored routes, whatever it now asks for.
	unchanged bool
	// stopped, if set, is why a TenantPolicy forbids serving one of the member's names.
	stopped string
}

// readMember reads what a Service, an Ingress or a Gateway asks for, and decides what to do for it.
func readMember(in *members.Inputs, from members.Member) *member {
	m := &member{Member: from}
	switch {
	case m.Service != nil:
		var intent api.ServiceIntent
		intent, m.action = in.ServiceAction(from)
		if intent.Role == api.RoleExpose && intent.Group != "" {
			m.group, m.hostname = intent.Group, intent.Hostname
		}
		m.ports, m.tags, m.hasRoutes = anyPort, in.Settings.TagsOr(intent.Tags), true
		m.site = func(string) proxyconfig.Site { return proxyconfig.Site{Forward: serve.Forward(m.Service, intent)} }
		m.losses = workload.Losses{OnBuiltin: serve.LossOnBuiltin(m.Service, intent), OnTailscale: serve.LossOnTailscale(intent)}
	case m.Ingress != nil && api.IsOurIngress(m.Ingress, in.Settings.IngressClass):
		intent, invalid := serve.ReadIngress(m.Ingress)
		m.action = in.ActionFor(from, intent.Group, api.ProxyGroupTypeIngress, invalid)
		if intent.Group != "" {
			m.group, m.hostname = intent.Group, intent.Hostname
		}
		m.ports, m.tags = []string{"tcp:443"}, in.Settings.TagsOr(intent.Tags)
		if serve.ServesPlainHTTP(intent) {
			m.ports = append(m.ports, "tcp:80")
		}
		routes := serve.Resolve(m.Ingress, intent, serve.Surroundings{Backends: m.Backends, ClusterDomain: in.Settings.ClusterDomain, Zones: in.Rules.Zones})
		m.web, m.hasRoutes = func(fqdn string) *ipn.ServiceConfig { return routes.Config(fqdn, intent) }, routes.Any()
		m.site = func(fqdn string) proxyconfig.Site {
			return proxyconfig.Site{Web: routes.Web(fqdn, intent), Table: serve.TableRef(m.Ingress, intent, fqdn)}
		}
		m.losses = workload.Losses{OnBuiltin: routes.LossOnBuiltin(), OnTailscale: routes.LossOnTailscale()}
	case m.Gateway != nil && api.IsOurGateway(m.Gateway, m.GatewayClass):
		m.readGateway(in)
	case m.Unwatched:
		m.action = members.Keep
	}
	return m
}

// readGateway reads a Gateway's group, host name and tags. The Gateway's own reconcile handles its listeners and
// routes, so that the group's config stays the same when they change.
func (m *member) readGateway(in *members.Inputs) {
	intent, invalid := gateway.Read(m.Gateway, m.GatewayClass)
	m.action = in.ActionFor(m.Member, intent.Group, api.ProxyGroupTypeIngress, invalid)
	if intent.Group != "" {
		m.group, m.hostname = intent.Group, intent.Hostname
	}
	m.ports, m.tags, m.hasRoutes = anyPort, in.Settings.TagsOr(intent.Tags), m.Table != nil
	m.site = func(fqdn string) proxyconfig.Site {
		return proxyconfig.Site{Table: &proxyconfig.TableRef{Secret: table.SecretName(m.Ref), Name: fqdn}}
	}
	m.losses.OnTailscale = "a ProxyGroup serves a Gateway only if its ProxyClass has the runtime builtin"
}

// anyPort tells the Tailscale API not to check which ports the hosts of a Tailscale Service serve.
var anyPort = []string{"do-not-validate"}

// keptRoutes returns the stored routes, without those that the Ingress has since revoked.
func (m *member) keptRoutes(stored json.RawMessage) json.RawMessage {
	var config ipn.ServiceConfig
	if m.Ingress == nil || m.Unwatched || json.Unmarshal(stored, &config) != nil || !serve.RevokeRoutes(config.Web, m.Ingress, m.Backends) {
		return stored
	}
	return plan.Encode(config)
}

// keptSite is keptRoutes for the built-in proxy.
func (m *member) keptSite(stored proxyconfig.Site) proxyconfig.Site {
	if m.Ingress == nil || m.Unwatched {
		return stored
	}
	return serve.Revoke(stored, m.Ingress, m.Backends)
}

func (m *member) isExternalName() bool {
	return m.Service != nil && m.Service.Spec.Type == corev1.ServiceTypeExternalName
}

// needsBuiltin reports whether Tailscale's image could serve nothing for the member.
func (m *member) needsBuiltin() bool { return m.isExternalName() || m.Ref.Kind == api.KindGateway }

// claims returns the member's claims, beginning with the name that it asks for.
func (m *member) claims() []*tsservice.Claim {
	if m.requested == nil {
		return m.former
	}
	return append([]*tsservice.Claim{m.requested}, m.former...)
}

func (m *member) claim(in *members.Inputs, hostname string, live files) *tsservice.Claim {
	claim := &tsservice.Claim{
		Member: m.Ref, Hostname: hostname, Ports: m.ports, Tags: m.tags, Certificate: m.Ref.Kind == api.KindIngress,
		Frozen: m.unchanged || hostname != m.hostname, Configured: live.has(tsservice.Prefix + hostname),
	}
	// A Gateway keeps a certificate that it no longer needs, because the certificate authority issues only a few for
	// one name.
	if m.Ref.Kind == api.KindGateway {
		claim.Certificate = table.SummaryOf(m.Table).Certify || cmp.Or(live.sites[claim.Service()].Table, &proxyconfig.TableRef{}).Certify
	}
	if !claim.Frozen {
		claim.Share, _ = api.Switch(m.Object().GetAnnotations(), api.AnnotationShareService) // An invalid value counts as false.
		claim.Restoring = in.Settings.Restoring(m.Ref, m.Object(), in.Timer)
	}
	return claim
}

// assignMembers finds the member for each name that has none in the report. That happens after a switch from
// Tailscale's operator, or if the report was lost.
func assignMembers(names map[string]report.Name, all []*member, group string, live files) {
	for hostname, name := range names {
		if name.Member != "" {
			continue
		}
		forwarded := live.forwarded[tsservice.Prefix+hostname]
		i := slices.IndexFunc(all, func(m *member) bool { return m.Service != nil && forwardsTo(forwarded, m.Service.Spec.ClusterIPs) })
		if i < 0 {
			i = slices.IndexFunc(all, func(m *member) bool { return m.group == group && m.hostname == hostname })
		}
		if i >= 0 {
			name.Member = all[i].Ref.String()
			names[hostname] = name
		}
	}
}

func mappingsOf(config ingressservices.Config) []*ingressservices.Mapping {
	return slices.DeleteFunc([]*ingressservices.Mapping{config.IPv4Mapping, config.IPv6Mapping}, func(mapping *ingressservices.Mapping) bool { return mapping == nil })
}

func forwardsTo(config ingressservices.Config, clusterIPs []string) bool {
	return slices.ContainsFunc(mappingsOf(config), func(mapping *ingressservices.Mapping) bool {
		return slices.Contains(clusterIPs, mapping.ClusterIP.String())
	})
}

// forwarding maps a Tailscale Service's addresses to a Service's cluster IPs. While the Tailscale Service's addresses
// are unknown, it uses those in the stored config.
func forwarding(addresses []netip.Addr, clusterIPs []string, live ingressservices.Config) (config ingressservices.Config) {
	if len(addresses) == 0 {
		for _, mapping := range mappingsOf(live) {
			addresses = append(addresses, mapping.TailscaleServiceIP)
		}
	}
	for _, text := range clusterIPs {
		clusterIP, err := netip.ParseAddr(text)
		for _, address := range addresses {
			switch mapping := (&ingressservices.Mapping{TailscaleServiceIP: address, ClusterIP: clusterIP}); {
			case err != nil || address.Is4() != clusterIP.Is4():
			case address.Is4():
				config.IPv4Mapping = mapping
			default:
				config.IPv6Mapping = mapping
			}
		}
	}
	return config
}
