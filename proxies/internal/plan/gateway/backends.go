package gateway

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/tailbridge/tailbridge/proxies/internal/plan"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/table"
	"github.com/tailbridge/tailbridge/proxies/internal/proxyconfig"
)

// backend resolves a backendRef. If that cannot be used, the result has a Status in place of a URL.
func (r *routeCompiler) backend(ref gatewayv1.BackendObjectReference) proxyconfig.Backend {
	service, port, p := r.findService(ref)
	if p != nil {
		r.unresolved = cmp.Or(r.unresolved, p)
		return proxyconfig.Backend{Status: r.failureStatus()}
	}
	scheme := "http"
	switch {
	case table.DeclaresTLS(port):
		scheme = "https"
	case table.DeclaresH2C(port) || r.route.Kind == KindGRPCRoute:
		scheme = "h2c"
	}
	var out proxyconfig.Backend
	if r.attached && r.route.Kind != KindTCPRoute && r.route.Kind != KindUDPRoute {
		if policy := r.policyFor(service, port); policy != nil {
			if scheme, out.TLS = "https", r.usePolicy(policy); out.TLS == "" {
				return proxyconfig.Backend{Status: r.failureStatus()}
			}
		}
	}
	out.URL = scheme + "://" + table.BackendAddress(service, port, r.ClusterDomain)
	return out
}

func (r *routeCompiler) findService(ref gatewayv1.BackendObjectReference) (*corev1.Service, corev1.ServicePort, *problem) {
	var none corev1.ServicePort
	to := reference{r.route.Kind, r.route.GetNamespace(), string(ptr.Deref(ref.Kind, kindService)), namespaceOr(ref.Namespace, r.route.GetNamespace()), string(ref.Name)}
	if ptr.Deref(ref.Group, "") != "" || to.kind != kindService {
		return nil, none, problemf(gatewayv1.RouteReasonInvalidKind, "the backend %s is not a Service; leave its group and kind out, or write the kind as Service", ref.Name)
	}
	if p := r.checkReferenceGrant(to); p != nil {
		return nil, none, p
	}
	service := r.Service(to.namespace, to.name)
	if service == nil {
		return nil, none, problemf(gatewayv1.RouteReasonBackendNotFound, "the Service %s/%s does not exist", to.namespace, to.name)
	}
	// The specification advises against ExternalName backends (CVE-2021-25740).
	if service.Spec.Type == corev1.ServiceTypeExternalName {
		return nil, none, problemf(gatewayv1.RouteReasonInvalidKind, "the Service %s is of type ExternalName, which could lead into a namespace that has given no ReferenceGrant; name the Service behind it, or use an Ingress", to.name)
	}
	protocol := corev1.ProtocolTCP
	if r.route.Kind == KindUDPRoute {
		protocol = corev1.ProtocolUDP
	}
	for _, port := range service.Spec.Ports {
		if port.Port == ptr.Deref(ref.Port, 0) && cmp.Or(port.Protocol, corev1.ProtocolTCP) == protocol {
			return service, port, nil
		}
	}
	return nil, none, problemf(gatewayv1.RouteReasonBackendNotFound, "the Service %s has no %s port %d; give the Service's port, not its Pods': %.200s", to.name, protocol, ptr.Deref(ref.Port, 0),
		joinFunc(service.Spec.Ports, func(port corev1.ServicePort) string { return fmt.Sprint(port.Port, "/", port.Protocol) }))
}

// PolicyTargets maps each Service that a policy targets to the names of the targeted ports. An empty name means all ports.
func PolicyTargets(policy *gatewayv1.BackendTLSPolicy) map[string][]string {
	targets := map[string][]string{}
	for _, ref := range policy.Spec.TargetRefs {
		if ref.Group == "" && ref.Kind == kindService {
			targets[string(ref.Name)] = append(targets[string(ref.Name)], string(ptr.Deref(ref.SectionName, "")))
		}
	}
	return targets
}

func policyKey(policy *gatewayv1.BackendTLSPolicy) types.NamespacedName {
	return types.NamespacedName{Namespace: policy.Namespace, Name: policy.Name}
}

// policyFor returns the oldest policy for a port, or else the oldest for the whole Service, or nil. It records a status for the
// policies that conflict or name a missing port.
func (c *compiler) policyFor(service *corev1.Service, port corev1.ServicePort) *gatewayv1.BackendTLSPolicy {
	winners := map[string]*gatewayv1.BackendTLSPolicy{}
	for _, policy := range slices.SortedFunc(slices.Values(c.BackendTLSPolicies(service.Namespace, service.Name)), compareByAge) {
		for _, section := range PolicyTargets(policy)[service.Name] {
			switch {
			case section != "" && !slices.ContainsFunc(service.Spec.Ports, func(one corev1.ServicePort) bool { return one.Name == section }):
				c.rejectPolicy(policy, problemf(gatewayv1.PolicyReasonTargetNotFound, "the Service %s has no port named %s", service.Name, section))
			case winners[section] != nil:
				c.rejectPolicy(policy, problemf(gatewayv1.PolicyReasonConflicted, "the older BackendTLSPolicy %s has the same target", winners[section].Name))
			default:
				winners[section] = policy
			}
		}
	}
	return cmp.Or(winners[port.Name], winners[""])
}

// rejectPolicy does not overwrite the status of a policy that is in use for another target.
func (c *compiler) rejectPolicy(policy *gatewayv1.BackendTLSPolicy, why *problem) {
	if c.Policies[policyKey(policy)] == nil {
		c.Policies[policyKey(policy)] = []metav1.Condition{condition(gatewayv1.PolicyConditionAccepted, why, "")}
	}
}

// usePolicy adds a policy to the table and returns its key there, or "" if the policy cannot be used.
func (c *compiler) usePolicy(policy *gatewayv1.BackendTLSPolicy) string {
	key, validation := policyKey(policy), policy.Spec.Validation
	c.pendingSources.Add(ResourceBackendTLSPolicies, policy)
	if _, added := c.Web.BackendTLS[key.String()]; added {
		return key.String()
	}
	var refs []gatewayv1.ObjectReference
	for _, ref := range validation.CACertificateRefs {
		refs = append(refs, gatewayv1.ObjectReference{Group: ref.Group, Kind: ref.Kind, Name: ref.Name})
	}
	check := proxyconfig.BackendTLS{ServerName: string(validation.Hostname)}
	for _, name := range validation.SubjectAltNames {
		check.Names = append(check.Names, cmp.Or(string(name.Hostname), string(name.URI)))
	}
	var unresolved, rejection *problem
	check.CAs, unresolved = c.caBundle("BackendTLSPolicy", policy.Namespace, refs, string(gatewayv1.BackendTLSPolicyReasonInvalidKind))
	switch size := len(check.CAs); {
	case size == 0 && ptr.Deref(validation.WellKnownCACertificates, "") != gatewayv1.WellKnownCACertificatesSystem:
		rejection = problemf(gatewayv1.BackendTLSPolicyReasonNoValidCACertificate, "none of the CA certificates can be used, so requests for the backend fail")
	case size > c.bytesLeft:
		rejection = problemf(gatewayv1.PolicyReasonInvalid, tableFullMessage)
	default:
		c.Web.BackendTLS[key.String()], c.bytesLeft = check, c.bytesLeft-size
	}
	conditions := []metav1.Condition{
		condition(gatewayv1.PolicyConditionAccepted, rejection, "the Gateway checks the backend's certificate"), condition(gatewayv1.BackendTLSPolicyConditionResolvedRefs, unresolved, "all CA certificates were found"),
	}
	if len(policy.Spec.Options) > 0 {
		conditions = append(conditions, plan.Unapplied([]string{"spec.options has no effect; remove it"})...)
	}
	if c.Policies[key] = conditions; rejection != nil {
		return ""
	}
	return key.String()
}
