package ingress

import (
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"tailscale.com/ipn"
	"tailscale.com/kube/ingressservices"
	"tailscale.com/tailcfg"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/proxies/internal/group/hosting"
	"github.com/tailbridge/tailbridge/proxies/internal/group/round"
	"github.com/tailbridge/tailbridge/proxies/internal/serve"
	"github.com/tailbridge/tailbridge/subsys"
)

// member is a Service or an Ingress, and its claim to a name.
type member struct {
	hosting.Claim
	object   metav1.Object
	standing round.Standing

	// Of an Ingress.
	web func(host string) *ipn.ServiceConfig
	// Of a Service.
	clusterIPs   []string
	hasEndpoints bool
}

func (m *member) service() string { return hosting.Prefix + m.Hostname }

// read describes a Service or Ingress that is, or was, a member.
func (g *Groups) read(r *round.Round, ref api.Ref) *member {
	m := &member{Claim: hosting.Claim{Member: ref, Certificate: ref.Kind == api.KindIngress}}
	switch ref.Kind {
	case api.KindService:
		g.readService(r, m)
	case api.KindIngress:
		readIngress(r, m)
	default:
	}
	if m.object != nil {
		m.Share, _ = api.Switch(m.object.GetAnnotations(), api.AnnotationShareService) // anything unclear is no opt-in
	}
	m.Frozen = m.standing == round.Frozen
	return m
}

func (g *Groups) readService(r *round.Round, m *member) {
	service, intent, standing := r.ServiceStanding(m.Member, api.ServiceRules{DefaultLoadBalancer: r.DefaultLoadBalancer})
	if m.standing, m.hasEndpoints = standing, true; service == nil {
		return
	}
	m.object, m.Hostname, m.clusterIPs = service, intent.Hostname, service.Spec.ClusterIPs
	// Packets are forwarded whatever their port, and this is how the API is told so.
	m.Ports, m.Tags = []string{"do-not-validate"}, r.TagsOr(intent.Tags)
	m.hasEndpoints = slices.ContainsFunc(g.slicesOf(service.Namespace+"/"+service.Name), hasReadyEndpoint)
}

func hasReadyEndpoint(slice *discoveryv1.EndpointSlice) bool {
	return slice != nil && slices.ContainsFunc(slice.Endpoints, subsys.IsReadyEndpoint)
}

func readIngress(r *round.Round, m *member) {
	ingress, exists := r.Ingresses.Get(m.Member.Namespace, m.Member.Name)
	if !r.Serves(m.Member.Namespace) {
		m.standing = round.Frozen
	}
	if !exists || !api.IsOurIngress(ingress, r.IngressClass) {
		return
	}
	intent, invalid := api.ReadIngress(ingress)
	m.object, m.standing = ingress, r.StandingOf(ingress, intent.Group, api.ProxyGroupTypeIngress, invalid)
	m.Hostname, m.Ports, m.Tags = intent.Hostname, []string{"tcp:443"}, r.TagsOr(intent.Tags)
	if serve.ServesPlainHTTP(intent) {
		m.Ports = append(m.Ports, "tcp:80")
	}
	routes := serve.Resolve(ingress, intent, r.Services.Get)
	m.web = func(host string) *ipn.ServiceConfig { return routes.Config(host, intent) }
	if _, held := r.Report.Names[m.Hostname]; len(routes.Backends) == 0 && !held && m.standing == round.Present {
		m.standing = round.Absent
	}
}

// configure adds the member to the replicas' files. One that cannot be served as it asks keeps what it had.
func (m *member) configure(next, live files) {
	name := tailcfg.ServiceName(m.service())
	asIs := m.Frozen || m.FQDN == "" || len(m.Addresses) == 0
	switch mapping, forwarded := live.forwarded[m.service()]; {
	case !m.Held:
	case asIs && live.web[name] != nil:
		next.web[name] = live.web[name]
	case asIs && forwarded:
		next.forwarded[m.service()] = mapping
	case asIs:
	case m.web != nil:
		next.web[name] = m.web(m.FQDN)
	default:
		next.forwarded[m.service()] = mappings(m.Addresses, m.clusterIPs)
	}
}

func mappings(addresses []netip.Addr, clusterIPs []string) (config ingressservices.Config) {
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

// hostnameOfService is the name that a Service asks an ingress group for, or "".
func hostnameOfService(service *corev1.Service, defaultLoadBalancer bool) string {
	if api.GroupOf(service) == "" {
		return ""
	}
	intent, _ := api.ReadService(service, api.ServiceRules{DefaultLoadBalancer: defaultLoadBalancer})
	if intent.Role != api.RoleExpose {
		return ""
	}
	return intent.Hostname
}
