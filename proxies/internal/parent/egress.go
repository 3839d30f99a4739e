package parent

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/proxies/internal/group/report"
	"github.com/tailbridge/tailbridge/proxies/internal/site"
	"github.com/tailbridge/tailbridge/subsys"
)

// settling is how long a new member's status waits for its group to act. Most are ready by then,
// which saves each a write.
const settling = 3 * time.Second

// egressMember reads a Service's state from the children that its group has made for it.
func (r *round) egressMember(ctx context.Context, service *corev1.Service, intent api.ServiceIntent) (*corev1.Service, serviceStatus, error) {
	m, err := r.join(ctx, service, intent.Group, api.ProxyGroupTypeEgress, api.Finalizer)
	fronts := slices.DeleteFunc(r.Services.ChildrenOf(r.ref), func(front *corev1.Service) bool { return front.Labels[api.LabelProxyGroup] != intent.Group })
	var front *corev1.Service
	if len(fronts) > 0 && m.group != nil {
		front = fronts[0]
		var editErr error
		if service, editErr = r.Services.Edit(ctx, service, func(next *corev1.Service) {
			subsys.SetFinalizers(next, m.finalizers...)
			r.pointAt(front)(next)
		}); editErr != nil {
			return service, serviceStatus{}, errors.Join(err, editErr)
		}
	}
	if m.State == site.Invalid {
		return service, invalidMember(intent, m.Message), err
	}
	valid := subsys.Condition(api.ConditionEgressValid, true, api.ReasonEgressValid, "")
	configured := subsys.Condition(api.ConditionEgressConfigured, true, "ConfiguredFor:ProxyGroup:"+conditionWord(intent.Group), "")
	ready, state := r.egressReadiness(service, intent, m, front)
	switch {
	case m.group == nil:
		valid = metav1.Condition{Type: api.ConditionEgressValid, Status: metav1.ConditionUnknown, Reason: api.ReasonProxyGroupNotReady, Message: m.Message}
		fallthrough
	case front == nil:
		configured = subsys.Condition(api.ConditionEgressConfigured, false, "ConfigurationFailed:ProxyGroup:"+conditionWord(intent.Group), ready.Message)
	}
	unexplained := state == site.Pending && m.State == ""
	if unexplained && (r.adopting(service) || !hasOurCondition(service) && !r.recheck.Reached(service.CreationTimestamp.Add(settling))) {
		return service, serviceStatus{}, err
	}
	conditions := slices.Concat([]metav1.Condition{ready, valid, configured}, m.sideConditions(service), r.recordCondition(front))
	return service, serviceStatus{kind: kindGroupEgress, state: state, conditions: conditions}, err
}

func (r *round) egressReadiness(service *corev1.Service, intent api.ServiceIntent, m membership, front *corev1.Service) (metav1.Condition, site.State) {
	unready := func(reason, message string) metav1.Condition {
		return subsys.Condition(api.ConditionEgressReady, false, reason, message)
	}
	if m.State != "" && m.State != site.Ready {
		if front == nil {
			return unready(api.ReasonClusterResourcesNotReady, m.Message), m.State
		}
		return unready(api.ReasonNotReadyToRoute, m.Message), m.State
	}
	// A slice says which target and ports its endpoints forward, so an edit is never taken for applied.
	routing, wanted := 0, m.group.ReplicaCount()
	for _, slice := range r.EndpointSlices.ChildrenOf(r.ref) {
		if slice.Labels[api.LabelProxyGroup] == intent.Group && slice.Annotations[api.AnnotationInputsHash] == report.EgressHash(service, intent) {
			routing = max(routing, len(slice.Endpoints))
		}
	}
	switch {
	case wanted == 0:
		return unready(api.ReasonNoProxiesConfigured, "ProxyGroup "+intent.Group+" has no replicas"), site.Pending
	case front == nil || routing == 0:
		return unready(api.ReasonNotReadyToRoute, m.awaited()), site.Pending
	case routing < wanted:
		return subsys.Condition(api.ConditionEgressReady, true, api.ReasonPartiallyReadyToRoute, fmt.Sprintf("%d of %d replicas route this Service", routing, wanted)), site.Ready
	}
	return subsys.Condition(api.ConditionEgressReady, true, api.ReasonReadyToRoute, ""), site.Ready
}

// conditionWord fits a name into the reason of a condition.
func conditionWord(name string) string { return strings.NewReplacer("-", "_", ".", "_").Replace(name) }
