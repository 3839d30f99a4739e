package gateway

import (
	"cmp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/tailbridge/tailbridge/proxies/internal/plan"
)

// Status is the status of a Gateway or a ListenerSet. For a Gateway it lacks Programmed, which depends on the proxies.
type Status struct {
	Conditions   []metav1.Condition
	Listeners    []gatewayv1.ListenerStatus
	AttachedSets int32
}

// Status returns the Gateway's status. invalid is the error from Read or from a policy, and programmed says whether the proxies
// serve the table.
func (r *Result) Status(invalid error, programmed bool) Status {
	own := r.parents[0]
	accepted, unresolved := condition(gatewayv1.GatewayConditionAccepted, asProblem(invalid, gatewayv1.GatewayReasonInvalid), "the Gateway is valid"), r.clientCertificate
	if unserved := own.unserved(); invalid == nil && unserved != "" {
		accepted = plan.Condition(accepted.Type, len(r.Web.Listeners) > 0, string(gatewayv1.GatewayReasonListenersNotValid), unserved)
	}
	if i := slices.IndexFunc(own.listeners, func(l *listener) bool { return l.unresolved != nil }); i >= 0 && unresolved == nil {
		unresolved = problemf(gatewayv1.GatewayReasonListenersNotResolved, "listener %s: %v", own.listeners[i].Name, own.listeners[i].unresolved)
	}
	status := Status{Conditions: []metav1.Condition{accepted, condition(gatewayv1.GatewayConditionResolvedRefs, unresolved, "all references were found")}, Listeners: own.listenerStatuses(programmed)}
	if r.insecureFrontend {
		status.Conditions = append(status.Conditions, plan.Condition(string(gatewayv1.GatewayConditionInsecureFrontendValidationMode), true,
			string(gatewayv1.GatewayReasonConfigurationChanged), "callers without a valid certificate are let in"))
	}
	for _, set := range r.parents[1:] {
		if set.servesAny() {
			status.AttachedSets++
		}
	}
	return status
}

// Unserved says why listeners of the Gateway are not served, or is empty.
func (r *Result) Unserved() string { return r.parents[0].unserved() }

// ListenerSetAcceptedMessage identifies a ListenerSet's status as ours, because that status has no controller name.
const ListenerSetAcceptedMessage = "tailbridge has added the listeners to the Gateway"

// ListenerSetStatus returns the status of one of the Gateway's ListenerSets.
func (r *Result) ListenerSetStatus(set *gatewayv1.ListenerSet, programmed bool) Status {
	p := r.parents[slices.IndexFunc(r.parents, func(p *parent) bool { return p.Parent == Parent{set.Namespace, set.Name, true} })]
	rejection := p.notAllowed
	if rejection == nil && !p.servesAny() {
		rejection = problemf(gatewayv1.ListenerSetReasonListenersNotValid, "%s", p.unserved())
	}
	return Status{Listeners: p.listenerStatuses(programmed), Conditions: []metav1.Condition{
		condition(gatewayv1.ListenerSetConditionAccepted, rejection, ListenerSetAcceptedMessage),
		condition(gatewayv1.ListenerSetConditionProgrammed, cmp.Or(rejection, pendingUnless(programmed)), "the Gateway serves the listeners"),
	}}
}

func pendingUnless(programmed bool) *problem {
	if programmed {
		return nil
	}
	return problemf(gatewayv1.ListenerReasonPending, "the Gateway is not ready; its condition Programmed says why")
}

func (p *parent) servesAny() bool {
	return slices.ContainsFunc(p.listeners, func(l *listener) bool { return l.served })
}

func (p *parent) unserved() string {
	var all []string
	for _, l := range p.listeners {
		if !l.served {
			all = append(all, "the listener "+string(l.Name)+" is not served, because "+cmp.Or(l.rejection, l.unresolved).message)
		}
	}
	return strings.Join(all, "; ")
}

func (p *parent) listenerStatuses(programmed bool) (all []gatewayv1.ListenerStatus) {
	for _, l := range p.listeners {
		unprogrammed, conflicted := pendingUnless(programmed), plan.Condition(string(gatewayv1.ListenerConditionConflicted), false, string(gatewayv1.ListenerReasonNoConflicts), "no other listener is in its way")
		if l.conflict != nil {
			unprogrammed, conflicted = l.conflict, plan.Condition(conflicted.Type, true, l.conflict.reason, l.conflict.message)
		} else if !l.served {
			unprogrammed = problemf(gatewayv1.ListenerReasonInvalid, "%v", cmp.Or(l.rejection, l.unresolved))
		}
		status := gatewayv1.ListenerStatus{Name: l.Name, AttachedRoutes: l.attached, Conditions: []metav1.Condition{
			condition(gatewayv1.ListenerConditionAccepted, l.rejection, "the listener is valid"), condition(gatewayv1.ListenerConditionProgrammed, unprogrammed, "the listener is served"),
			condition(gatewayv1.ListenerConditionResolvedRefs, l.unresolved, "all references were found"), conflicted,
		}}
		for _, kind := range l.kinds {
			status.SupportedKinds = append(status.SupportedKinds, gatewayv1.RouteGroupKind{Group: new(gatewayv1.Group(gatewayv1.GroupName)), Kind: gatewayv1.Kind(kind)})
		}
		all = append(all, status)
	}
	return all
}

// supportedFeatures are those whose conformance tests pass. The suite takes its list from the GatewayClass.
const supportedFeatures = `
	BackendTLSPolicy BackendTLSPolicySANValidation GRPCRoute GRPCRouteNamedRouteRule Gateway GatewayAddressEmpty GatewayBackendClientCertificate
	GatewayFrontendClientCertificateValidation GatewayFrontendClientCertificateValidationInsecureFallback GatewayHTTPListenerIsolation
	GatewayHTTPSListenerDetectMisdirectedRequests GatewayPort8080 HTTPRoute HTTPRoute303RedirectStatusCode HTTPRoute307RedirectStatusCode
	HTTPRoute308RedirectStatusCode HTTPRouteBackendProtocolH2C HTTPRouteBackendProtocolWebSocket HTTPRouteBackendRequestHeaderModification
	HTTPRouteBackendTimeout HTTPRouteCORS HTTPRouteDestinationPortMatching HTTPRouteHostRewrite HTTPRouteMethodMatching HTTPRouteNamedRouteRule
	HTTPRouteParentRefPort HTTPRoutePathRedirect HTTPRoutePathRewrite HTTPRoutePortRedirect HTTPRouteQueryParamMatching HTTPRouteRequestMirror
	HTTPRouteRequestMultipleMirrors HTTPRouteRequestPercentageMirror HTTPRouteRequestTimeout HTTPRouteResponseHeaderModification
	HTTPRouteSchemeRedirect ListenerSet ReferenceGrant TCPRoute TLSRoute TLSRouteModeMixed TLSRouteModeTerminate UDPRoute`

// ClassStatus returns the status of one of our GatewayClasses.
func ClassStatus(class *gatewayv1.GatewayClass) (accepted metav1.Condition, features []gatewayv1.SupportedFeature) {
	_, err := Read(&gatewayv1.Gateway{}, class)
	for name := range strings.FieldsSeq(supportedFeatures) {
		features = append(features, gatewayv1.SupportedFeature{Name: gatewayv1.FeatureName(name)})
	}
	return condition(gatewayv1.GatewayClassConditionStatusAccepted, asProblem(err, gatewayv1.GatewayClassReasonInvalidParameters), "tailbridge serves the Gateways of this class"), features
}
