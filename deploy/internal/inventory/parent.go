package inventory

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/deploy/internal/stored"
)

// A Parent is an object of a kind in api.Kinds, reduced to what status and doctor need.
type Parent struct {
	Ref        api.Ref
	Object     metav1.Object
	Generation int64
	// AsksFor says what it wants, and is empty if it wants no proxy.
	AsksFor string
	Invalid error
	// MayBeOurs is set for a Gateway that no controller serves yet, and whose class the user may not read.
	MayBeOurs bool
	// DeletedAt is set while one of our finalizers keeps it from being deleted.
	DeletedAt *metav1.Time

	Class, Group, GroupType string
	// Tailnet is its spec.tailnet.
	Tailnet string
	// Replicas is how many Pods it asks for, if it is cluster-scoped.
	Replicas int
	// Egress is the user's Service, if it leads to the tailnet.
	Egress   *corev1.Service
	Target   string // the MagicDNS name that it leads to, if it names one
	TargetIP netip.Addr
	// Backends are the Services that the tailnet reaches through it.
	Backends []Backend
	// Ports are those that a Service lists, or that an Ingress or a Gateway listens on.
	Ports []int32
	// Domains are the own domains of a Gateway or an Ingress. Routes and ListenerFaults are a Gateway's.
	Domains        []string
	Routes         []Attachment
	ListenerFaults []string
	// Hostname is the name that a Service, an Ingress or a Gateway asks for.
	Hostname string
	// Hostnames and Addresses are those that its status gives.
	Hostnames, Addresses []string

	Conditions []metav1.Condition
	// required are the condition types that must be true, causes first. The last is always reported.
	required []string
}

// A Backend names a Service.
type Backend struct{ Namespace, Name string }

// Workload is whose Pods carry the parent's traffic.
func (p *Parent) Workload() api.Ref {
	if p.Group != "" {
		return api.GroupRef(p.Group)
	}
	return p.Ref
}

// Complaint is the operator's reason why the parent is not ready, if it is not.
func (p *Parent) Complaint() string { return Complaint(p.Conditions, p.Generation, p.required...) }

// ReadyCondition returns the condition that says whether the parent is ready, or nil.
func (p *Parent) ReadyCondition() *metav1.Condition {
	if len(p.required) == 0 {
		return nil
	}
	return meta.FindStatusCondition(p.Conditions, p.required[len(p.required)-1])
}

// deviceName matches a MagicDNS name at the end of a text.
var deviceName = regexp.MustCompile(` ([a-z0-9-]+(\.[a-z0-9-]+)+)$`)

// NameInMessage returns the MagicDNS name that ends the ready message of an exposed Service, or "".
// Unless that is a load balancer, a user who may not read the proxy's Secret has no other source.
func (p *Parent) NameInMessage() string {
	if ready := p.ReadyCondition(); ready != nil && ready.Reason == api.ReasonProxyCreated && p.Hostname != "" {
		if match := deviceName.FindStringSubmatch(ready.Message); match != nil {
			return match[1]
		}
	}
	return ""
}

// Listed reports whether tailbridge status has a row for the parent. An ordinary Service has none.
func (p *Parent) Listed() bool {
	return p.AsksFor != "" || p.Invalid != nil || p.MayBeOurs || p.DeletedAt != nil
}

// Refusal says why a TenantPolicy has refused or stopped the parent, if one has. What a policy only reports is among the SideNotes.
func (p *Parent) Refusal() string {
	switch c := meta.FindStatusCondition(p.Conditions, api.ConditionPolicyAllowed); {
	case c == nil || c.Status != metav1.ConditionFalse || c.Reason == api.ReasonWouldBeRefused:
		return ""
	case c.Reason == api.ReasonStopped:
		return "stopped: " + c.Message
	default:
		return "refused: " + c.Message
	}
}

// The complaints that the operator did not write itself.
const (
	Unreported       = "no operator has reported on it"
	ChangeUnreported = "no operator has reported on its latest change"
)

// IsUnreported reports whether a complaint is only that the operator has not caught up.
func IsUnreported(complaint string) bool {
	return complaint == Unreported || complaint == ChangeUnreported
}

// Complaint returns the message of the first of the required conditions that is not true, or "".
func Complaint(conditions []metav1.Condition, generation int64, required ...string) string {
	for i, kind := range required {
		switch c := meta.FindStatusCondition(conditions, kind); {
		case c == nil && i == len(required)-1:
			return Unreported
		case c == nil:
		case c.ObservedGeneration != 0 && c.ObservedGeneration < generation:
			return ChangeUnreported
		case c.Status != metav1.ConditionTrue:
			return cmp.Or(c.Message, kind+" is "+string(c.Status))
		}
	}
	return ""
}

func connectorParent(c *api.Connector, _ parentDefaults) *Parent {
	p := &Parent{
		Ref: api.RefTo(api.KindConnector, c), Generation: c.Generation, AsksFor: "routes from the tailnet", Class: c.Spec.ProxyClass,
		Replicas: int(ptr.Deref(c.Spec.Replicas, 1)), Conditions: c.Status.Conditions, required: []string{api.ConditionConnectorReady},
	}
	for _, device := range c.Status.Devices {
		p.addName(device.Hostname, device.TailnetIPs...)
	}
	return p
}

func groupParent(g *api.ProxyGroup, defaults parentDefaults) *Parent {
	p := &Parent{
		Ref: api.GroupRef(g.Name), Generation: g.Generation, AsksFor: "shared " + g.Spec.Type + " proxies", GroupType: g.Spec.Type,
		Class: cmp.Or(g.Spec.ProxyClass, defaults.proxyClass), Replicas: g.ReplicaCount(), Conditions: g.Status.Conditions,
		required: []string{api.ConditionKubeAPIServerProxyValid, api.ConditionProxyGroupReady},
	}
	if address, err := url.Parse(g.Status.URL); err == nil {
		p.addName(address.Hostname())
	}
	for _, device := range g.Status.Devices {
		p.addName(device.Hostname, device.TailnetIPs...)
	}
	if g.Spec.Type == api.ProxyGroupTypeKubeAPIServer {
		p.required = append(p.required, api.ConditionKubeAPIServerProxyConfigured)
	}
	return p
}

func recorderParent(r *api.Recorder, _ parentDefaults) *Parent {
	p := &Parent{
		Ref: api.RefTo(api.KindRecorder, r), Generation: r.Generation, AsksFor: "a session recorder",
		Replicas: int(ptr.Deref(r.Spec.Replicas, 1)), Conditions: r.Status.Conditions, required: []string{api.ConditionRecorderReady},
	}
	for _, device := range r.Status.Devices {
		p.addName(device.Hostname, device.TailnetIPs...)
	}
	return p
}

func relayParent(r *api.PeerRelay, _ parentDefaults) *Parent {
	return &Parent{
		Ref: api.RefTo(api.KindPeerRelay, r), Generation: r.Generation, AsksFor: "a peer relay", Class: api.CanonicalName(r.Spec.ProxyClass),
		Replicas: int(ptr.Deref(r.Spec.Replicas, 1)), Conditions: r.Status.Conditions, required: []string{api.ConditionPeerRelayReady},
	}
}

// addName leaves out what is empty.
func (p *Parent) addName(name string, addresses ...string) {
	if name != "" {
		p.Hostnames = append(p.Hostnames, api.CanonicalName(name))
	}
	for _, address := range addresses {
		if address != "" {
			p.Addresses = append(p.Addresses, address)
		}
	}
}

// rulesFor assumes, of the settings that are hidden, those under which the Service is valid. The operator's conditions say if it is not.
func (d parentDefaults) rulesFor(service *corev1.Service) api.ServiceRules {
	rules := d.rules
	if annotated, _ := api.Switch(service.Annotations, api.AnnotationExpose); d.settingsHidden && !annotated {
		rules.DefaultLoadBalancer = slices.ContainsFunc([]string{api.ConditionProxyReady, api.ConditionIngressConfigured}, func(kind string) bool {
			return meta.FindStatusCondition(service.Status.Conditions, kind) != nil
		})
	}
	if zone := stored.DomainOf(service.Annotations[api.AnnotationTailnetFQDN]); d.zonesHidden && zone != "" {
		rules.Zones = []string{zone}
	}
	return rules
}

func serviceParent(service *corev1.Service, defaults parentDefaults) *Parent {
	intent, err := api.ReadService(service, defaults.rulesFor(service))
	p := &Parent{
		Ref: api.RefTo(api.KindService, service), Generation: service.Generation, Invalid: err, Class: api.ClassOf(service, defaults.proxyClass), Group: intent.Group,
		Conditions: service.Status.Conditions, required: []string{api.ConditionProxyReady},
	}
	for _, port := range service.Spec.Ports {
		p.Ports = append(p.Ports, port.Port)
	}
	switch intent.Role {
	case api.RoleEgress:
		p.Egress, p.Target, p.GroupType = service, api.CanonicalName(service.Annotations[api.AnnotationTailnetFQDN]), api.ProxyGroupTypeEgress
		if p.AsksFor, p.TargetIP = "egress to "+p.Target, intent.TargetIP; intent.TargetIP.IsValid() {
			p.AsksFor = "egress to " + intent.TargetIP.String()
		}
		if p.Group != "" {
			p.required = []string{api.ConditionEgressValid, api.ConditionEgressConfigured, api.ConditionEgressReady}
		}
	case api.RoleExpose:
		p.AsksFor, p.Backends, p.GroupType = "the tailnet name "+intent.Hostname, []Backend{{service.Namespace, service.Name}}, api.ProxyGroupTypeIngress
		if p.Hostname = intent.Hostname; p.Group != "" {
			p.required = []string{api.ConditionIngressValid, api.ConditionIngressConfigured}
		}
		for _, address := range service.Status.LoadBalancer.Ingress {
			if intent.LoadBalancer { // otherwise they are those of another controller's load balancer
				p.addName(address.Hostname, address.IP)
			}
		}
	}
	return p
}

func ingressParent(ingress *networkingv1.Ingress, defaults parentDefaults) *Parent {
	className := defaults.ingressClass
	if defaults.settingsHidden && api.IngressConditions(ingress) != nil {
		className = ptr.Deref(ingress.Spec.IngressClassName, className)
	}
	p := &Parent{Ref: api.RefTo(api.KindIngress, ingress), Generation: ingress.Generation}
	if !api.IsOurIngress(ingress, className) {
		if ingress.Annotations["kubernetes.io/ingress.class"] == className {
			p.Invalid = errors.New("the annotation kubernetes.io/ingress.class has no effect; set spec.ingressClassName to " + className)
		}
		return p
	}
	intent, err := api.ReadIngress(ingress)
	p.AsksFor, p.Invalid, p.Class = fmt.Sprintf("HTTPS under the tailnet name %s", intent.Hostname), err, api.ClassOf(ingress, defaults.proxyClass)
	p.Group, p.GroupType, p.Hostname = intent.Group, api.ProxyGroupTypeIngress, intent.Hostname
	p.Conditions, p.required = api.IngressConditions(ingress), []string{api.ConditionProxyReady}
	for _, address := range ingress.Status.LoadBalancer.Ingress {
		p.addName(address.Hostname, address.IP)
		for _, port := range address.Ports {
			p.Ports = append(p.Ports, port.Port)
		}
	}
	if name := ingress.Annotations[api.AnnotationTailnetName]; name != "" {
		p.Hostnames = []string{name}
	}
	add := func(backend *networkingv1.IngressBackend) {
		if backend != nil && backend.Service != nil {
			p.Backends = append(p.Backends, Backend{ingress.Namespace, backend.Service.Name})
		}
	}
	add(ingress.Spec.DefaultBackend)
	for _, rule := range ingress.Spec.Rules {
		if intent.OwnDomains {
			p.Domains = append(p.Domains, rule.Host)
		}
		if rule.HTTP != nil && (rule.Host == "" || rule.Host == intent.Host || intent.OwnDomains) {
			for _, path := range rule.HTTP.Paths {
				add(&path.Backend)
			}
		}
	}
	return p
}

// SideNotes returns the messages of the false conditions that do not decide whether an object is ready.
func SideNotes(conditions []metav1.Condition) (notes []string) {
	for _, kind := range append(api.SideConditions(), api.ConditionClusterDNSConfigured) {
		if meta.IsStatusConditionFalse(conditions, kind) {
			notes = append(notes, meta.FindStatusCondition(conditions, kind).Message)
		}
	}
	return notes
}
