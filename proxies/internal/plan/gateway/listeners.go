package gateway

import (
	"cmp"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/table"
	"github.com/tailbridge/tailbridge/proxies/internal/proxyconfig"
)

// maxListeners limits the listeners of a Gateway and its ListenerSets together.
const maxListeners = 1024

// A parent is the Gateway or one of its ListenerSets.
type parent struct {
	Parent
	kind      string
	listeners []*listener
	limit     table.Limit
	// notAllowed is set for a ListenerSet that the Gateway's allowedListeners excludes.
	notAllowed *problem
}

type listener struct {
	gatewayv1.Listener
	parent *parent
	// kinds are the kinds of route that it allows.
	kinds    []string
	attached int32
	// index is its place among the table's listeners, if it is served.
	index  int
	served bool

	rejection, conflict, unresolved *problem
}

var routeKinds = map[gatewayv1.ProtocolType][]string{
	gatewayv1.HTTPProtocolType: {KindHTTPRoute, KindGRPCRoute}, gatewayv1.HTTPSProtocolType: {KindHTTPRoute, KindGRPCRoute},
	gatewayv1.TLSProtocolType: {KindTLSRoute}, gatewayv1.TCPProtocolType: {KindTCPRoute}, gatewayv1.UDPProtocolType: {KindUDPRoute},
}

func (l *listener) host() string { return string(ptr.Deref(l.Hostname, "")) }

func (l *listener) hasTLS() bool {
	return l.Protocol == gatewayv1.HTTPSProtocolType || l.Protocol == gatewayv1.TLSProtocolType
}

// addListeners gives the Gateway's own listeners precedence over those of its ListenerSets, and an older set precedence over a newer
// one.
func (c *compiler) addListeners() {
	own := &parent{Parent: Parent{Namespace: c.Gateway.Namespace, Name: c.Gateway.Name}, kind: kindGateway, limit: table.LimitOf(c.Gateway)}
	// A grant on the class would disappear with the class while the Gateway keeps running, so it refuses every caller instead.
	if c.Class != nil && table.LimitOf(c.Class).IsSet() {
		own.limit.Err = fmt.Errorf("every caller is refused, because the GatewayClass has %s; move that annotation to the Gateway", api.AnnotationRequiredGrant)
	}
	c.parents = []*parent{own}
	accepted := c.accept(own, c.Gateway.Spec.Listeners, nil)
	allowed := cmp.Or(cmp.Or(c.Gateway.Spec.AllowedListeners, &gatewayv1.AllowedListeners{}).Namespaces, &gatewayv1.ListenerNamespaces{})
	for _, set := range c.ListenerSets {
		p := &parent{Parent: Parent{Namespace: set.Namespace, Name: set.Name, IsListenerSet: true}, kind: kindListenerSet, limit: own.limit.And(table.LimitOf(set))}
		if c.parents = append(c.parents, p); !c.allowsNamespace(ptr.Deref(allowed.From, gatewayv1.NamespacesFromNone), allowed.Selector, own.Namespace, set.Namespace) {
			p.notAllowed = problemf(gatewayv1.ListenerSetReasonNotAllowed, "spec.allowedListeners of the Gateway does not admit the namespace %s", set.Namespace)
			c.commitSources(false)
			continue
		}
		var specs []gatewayv1.Listener
		for _, entry := range set.Spec.Listeners {
			specs = append(specs, gatewayv1.Listener(entry))
		}
		before := len(accepted)
		accepted = c.accept(p, specs, accepted)
		c.pendingSources.Add(ResourceListenerSets, set)
		c.commitSources(len(accepted) > before)
	}
	c.HasAcceptedListener = len(accepted) > 0
	for _, l := range accepted {
		if l.TLS != nil && len(l.TLS.CertificateRefs) == 1 && l.host() != "" {
			ref := l.TLS.CertificateRefs[0]
			c.Certificates.RequireHosts(namespaceOr(ref.Namespace, l.parent.Namespace), string(ref.Name), l.host())
		}
	}
	for _, l := range accepted {
		c.addListener(l)
	}
}

// accept appends a parent's valid listeners to accepted. If two listeners of one object conflict, the specification rejects both.
func (c *compiler) accept(p *parent, specs []gatewayv1.Listener, accepted []*listener) []*listener {
	for _, spec := range specs {
		l := &listener{Listener: spec, parent: p}
		p.listeners = append(p.listeners, l)
		if routeKinds[spec.Protocol] == nil {
			l.rejection = problemf(gatewayv1.ListenerReasonUnsupportedProtocol, "the protocol %s is not HTTP, HTTPS, TLS, TCP or UDP, in capitals", spec.Protocol)
		}
		l.readKinds()
		for _, earlier := range accepted {
			l.conflict = cmp.Or(l.conflict, l.conflictWith(earlier))
		}
		if routes := l.AllowedRoutes; routes != nil && routes.Namespaces != nil {
			if _, err := metav1.LabelSelectorAsSelector(routes.Namespaces.Selector); err != nil {
				c.Notes = append(c.Notes, fmt.Sprintf("the selector of the listener %s admits no namespace: %.200v", l.Name, err))
			}
		}
	}
	candidates := slices.DeleteFunc(slices.Clone(p.listeners), func(l *listener) bool { return l.conflict != nil })
	for _, l := range p.listeners {
		for _, other := range candidates {
			l.conflict = cmp.Or(l.conflict, l.conflictWith(other))
		}
		if l.rejection = cmp.Or(l.rejection, l.conflict); l.rejection == nil && len(accepted) == maxListeners {
			l.rejection = problemf(gatewayv1.ListenerEntryReasonTooManyListeners, "a Gateway has at most %d listeners", maxListeners)
		}
		if l.rejection == nil {
			accepted = append(accepted, l)
		}
	}
	return accepted
}

func (l *listener) readKinds() {
	if l.AllowedRoutes == nil || len(l.AllowedRoutes.Kinds) == 0 {
		l.kinds = routeKinds[l.Protocol]
		return
	}
	for _, asked := range l.AllowedRoutes.Kinds {
		if kind := string(asked.Kind); ptr.Deref(asked.Group, gatewayv1.GroupName) != gatewayv1.GroupName || !slices.Contains(routeKinds[l.Protocol], kind) {
			l.unresolved = problemf(gatewayv1.ListenerReasonInvalidRouteKinds, "a listener of the protocol %s takes no %s", l.Protocol, kind)
		} else if !slices.Contains(l.kinds, kind) {
			l.kinds = append(l.kinds, kind)
		}
	}
}

// conflictWith lets HTTPS and TLS share a port, since SNI tells them apart.
func (l *listener) conflictWith(other *listener) *problem {
	switch {
	case l == other || l.Port != other.Port || routeKinds[l.Protocol] == nil || routeKinds[other.Protocol] == nil:
	case (l.Protocol == gatewayv1.UDPProtocolType) != (other.Protocol == gatewayv1.UDPProtocolType):
	case l.Protocol != other.Protocol && (!l.hasTLS() || !other.hasTLS()):
		return problemf(gatewayv1.ListenerReasonProtocolConflict, "another listener has the protocol %s on port %d", other.Protocol, l.Port)
	case l.host() == other.host():
		return problemf(gatewayv1.ListenerReasonHostnameConflict, "another listener has the same host name on port %d", l.Port)
	}
	return nil
}

// addListener adds a listener to the table, unless it lacks its certificates.
func (c *compiler) addListener(l *listener) {
	out := proxyconfig.Listener{Port: uint16(l.Port), Host: l.host(), TLS: l.hasTLS()}
	switch l.Protocol {
	case gatewayv1.TCPProtocolType, gatewayv1.TLSProtocolType:
		out.Protocol = proxyconfig.TCP
	case gatewayv1.UDPProtocolType:
		out.Protocol = proxyconfig.UDP
	default:
	}
	tls := cmp.Or(l.TLS, &gatewayv1.ListenerTLSConfig{})
	out.Passthrough = ptr.Deref(tls.Mode, "") == gatewayv1.TLSModePassthrough
	for option := range tls.Options {
		if option != OptionTailnetCertificate && !slices.Contains(c.Notes, unknownOptions) {
			c.Notes = append(c.Notes, unknownOptions)
		}
	}
	if out.TLS && !out.Passthrough && !c.configureTermination(l, tls.CertificateRefs, &out) {
		return
	}
	l.index, l.served, c.Web.Listeners = len(c.Web.Listeners), true, append(c.Web.Listeners, out)
}

// OptionTailnetCertificate has no effect. It exists because the CRD requires an option or a certificate in a listener's tls.
const OptionTailnetCertificate = "tailbridge/tailnet-certificate"

const unknownOptions = "a listener's tls.options have no effect, but for " + OptionTailnetCertificate

// configureTermination adds a listener's certificates and client CAs to out, and reports whether the listener can terminate TLS.
func (c *compiler) configureTermination(l *listener, refs []gatewayv1.SecretObjectReference, out *proxyconfig.Listener) bool {
	for _, ref := range refs {
		key, p := c.certificate(l.parent.kind, l.parent.Namespace, ref, string(gatewayv1.ListenerReasonInvalidCertificateRef))
		if l.unresolved = cmp.Or(l.unresolved, p); key != "" {
			out.Certificates = append(out.Certificates, key)
		}
	}
	if validation := c.frontendValidation(l.Port); validation != nil {
		bundle, p := c.caBundle(kindGateway, c.Gateway.Namespace, validation.CACertificateRefs, string(gatewayv1.ListenerReasonInvalidCACertificateKind))
		if l.unresolved = cmp.Or(l.unresolved, p); bundle == "" {
			l.rejection = problemf(gatewayv1.ListenerReasonNoValidCACertificate, "callers' certificates cannot be checked, because none of the CA certificates can be used")
			return false
		}
		if len(bundle) > c.caBytesLeft {
			l.rejection = problemf(gatewayv1.ListenerEntryReasonTooManyListeners, "the CA certificates of all listeners together may take %d KiB; use fewer listeners or a smaller bundle", maxClientCAs>>10)
			return false
		}
		c.caBytesLeft -= len(bundle)
		out.ClientCAs, out.ClientOptional = bundle, validation.Mode == gatewayv1.AllowInsecureFallback
		c.insecureFrontend = c.insecureFrontend || out.ClientOptional
	}
	if len(refs) > 0 && len(out.Certificates) == 0 {
		return false
	}
	c.Certificates.CheckHost(l.host(), out.Certificates, "tls.certificateRefs of the listener "+string(l.Name))
	c.NeedsTailnetCertificate = c.NeedsTailnetCertificate || len(refs) == 0
	c.Certify = c.Certify || len(refs) == 0 || out.Host == "" || proxyconfig.HostMatches("*."+api.DefaultZone, out.Host)
	return true
}

func (c *compiler) frontendValidation(port gatewayv1.PortNumber) *gatewayv1.FrontendTLSValidation {
	tls := c.Gateway.Spec.TLS
	if tls == nil || tls.Frontend == nil {
		return nil
	}
	for _, override := range tls.Frontend.PerPort {
		if override.Port == port {
			return override.TLS.Validation
		}
	}
	return tls.Frontend.Default.Validation
}
