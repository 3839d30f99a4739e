package parent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/proxies/internal/group/report"
	"github.com/tailbridge/tailbridge/proxies/internal/serve"
	"github.com/tailbridge/tailbridge/proxies/internal/site"
	"github.com/tailbridge/tailbridge/proxies/internal/workload"
	"github.com/tailbridge/tailbridge/subsys"
)

func (r *reconciler) watchGroups() {
	r.reports.OnChange(r.queue.Add, nil)
	wakeMember := func(child metav1.Object) {
		if member, ok := api.ParentOf(child); ok && child.GetLabels()[api.LabelProxyGroup] != "" && member.Kind == api.KindService {
			r.queue.Add(member)
		}
	}
	r.Services.OnEach(func(front *corev1.Service) { wakeMember(front) })
	r.EndpointSlices.OnEach(func(slice *discoveryv1.EndpointSlice) { wakeMember(slice) })
	r.ProxyGroups.OnEach(func(changed *api.ProxyGroup) {
		r.each(func(parent api.Ref, _, group string) {
			if group == changed.Name {
				r.queue.Add(parent)
			}
		})
	})
}

// groupsHolding returns the groups that have something for the parent. One that is not served
// never lets go, and so does not count.
func (r *round) groupsHolding() []string {
	groups := r.reports.HoldingFor(r.ref)
	for _, front := range r.Services.ChildrenOf(r.ref) {
		groups = append(groups, front.Labels[api.LabelProxyGroup])
	}
	for _, slice := range r.EndpointSlices.ChildrenOf(r.ref) {
		groups = append(groups, slice.Labels[api.LabelProxyGroup])
	}
	return slices.DeleteFunc(groups, func(name string) bool {
		group, exists := r.ProxyGroups.Get("", name)
		return name == "" || exists && group.Spec.Tailnet != ""
	})
}

func (r *round) groupHolding() string { return cmp.Or(r.groupsHolding()...) }

// membership is where a Service or Ingress stands with the group that it names.
type membership struct {
	report.Member // with no State while the group has not spoken
	group         *api.ProxyGroup
	finalizers    []string
}

// join removes what a member had in another mode, and reads its group's report. While the
// group cannot serve it, a member keeps what it has.
func (r *round) join(ctx context.Context, object metav1.Object, name, groupType, finalizer string) (membership, error) {
	m := membership{finalizers: object.GetFinalizers()}
	group, exists := r.ProxyGroups.Get("", name)
	switch {
	case !exists || group.DeletionTimestamp != nil:
		m.State, m.Message = site.Pending, fmt.Sprintf("waiting for ProxyGroup %s, which does not exist", name)
		return m, nil
	case group.Spec.Type != groupType:
		m.State, m.Message = site.Invalid, fmt.Sprintf("ProxyGroup %s has the type %s; name one of type %s", name, group.Spec.Type, groupType)
		return m, nil
	case group.Spec.Tailnet != "":
		m.State, m.Message = site.Pending, fmt.Sprintf("ProxyGroup %s sets spec.tailnet, which is not served yet, so its members are left as they are", name)
		return m, nil
	case len(r.StatefulSets.OwnedBy(r.ref)) > 0 && !meta.IsStatusConditionTrue(group.Status.Conditions, api.ConditionProxyGroupAvailable):
		m.State, m.Message = site.Pending, fmt.Sprintf("waiting for ProxyGroup %s to have a replica ready; the dedicated proxy serves until then", name)
		return m, nil
	}
	gone, err := r.dedicated.Remove(ctx, r.ref, &r.recheck)
	elsewhere := slices.ContainsFunc(r.groupsHolding(), func(holder string) bool { return holder != name })
	m.group, m.finalizers = group, finalizers(object, finalizer, !gone || elsewhere)
	m.Member = r.reports.Of(name).Members[r.ref.String()]
	if verdict := stuck(err); verdict.State != "" {
		m.State, m.Message = verdict.State, verdict.Message
	}
	return m, err
}

// awaited says what a member waits for when its group has nothing to say of it.
func (m membership) awaited() string {
	if available := meta.FindStatusCondition(m.group.Status.Conditions, api.ConditionProxyGroupAvailable); available != nil && available.Status != metav1.ConditionTrue {
		return "waiting for ProxyGroup " + m.group.Name + ", which has no replica ready"
	}
	return "waiting for the replicas of ProxyGroup " + m.group.Name + " to take this up"
}

// sideConditions adds what the group has noted to the member's own notes.
func (m membership) sideConditions(object metav1.Object, notes ...string) []metav1.Condition {
	if api.ClassOf(object, "") != "" {
		notes = append(notes, api.AnnotationProxyClass+" is not applied: the member of a ProxyGroup has the group's class")
	}
	if m.Note != "" {
		notes = append(notes, m.Note)
	}
	return workload.UnappliedCondition(notes)
}

func invalidMember(intent api.ServiceIntent, message string) serviceStatus {
	if intent.Role == api.RoleEgress {
		return serviceStatus{kind: kindGroupEgress, state: site.Invalid, conditions: []metav1.Condition{
			subsys.Condition(api.ConditionEgressValid, false, api.ReasonEgressInvalid, message),
			subsys.Condition(api.ConditionEgressReady, false, api.ReasonEgressInvalid, message),
		}}
	}
	return serviceStatus{kind: kindGroupExpose, state: site.Invalid, conditions: []metav1.Condition{
		subsys.Condition(api.ConditionIngressValid, false, api.ReasonIngressInvalid, message),
		subsys.Condition(api.ConditionIngressConfigured, false, api.ReasonIngressInvalid, message),
	}}
}

func (r *round) memberService(ctx context.Context, service *corev1.Service, intent api.ServiceIntent) (*corev1.Service, serviceStatus, error) {
	if intent.Role == api.RoleEgress {
		return r.egressMember(ctx, service, intent)
	}
	m, err := r.join(ctx, service, intent.Group, api.ProxyGroupTypeIngress, api.FinalizerGroupService)
	service, editErr := r.Services.Edit(ctx, service, func(next *corev1.Service) { subsys.SetFinalizers(next, m.finalizers...) })
	switch err = errors.Join(err, editErr); {
	case editErr != nil, m.State == "" && r.adopting(service):
		return service, serviceStatus{}, err
	case m.State == site.Invalid:
		status := invalidMember(intent, m.Message)
		status.setsAddresses = intent.LoadBalancer && m.group != nil
		return service, status, err
	case m.State == "":
		m.State, m.Message = site.Pending, m.awaited()
	}
	configured := subsys.Condition(api.ConditionIngressConfigured, true, api.ReasonIngressConfigured, "")
	if m.State != site.Ready {
		configured = subsys.Condition(api.ConditionIngressConfigured, false, api.ReasonIngressNoBackends, m.Message)
	}
	status := serviceStatus{
		kind: kindGroupExpose, state: m.State, setsAddresses: intent.LoadBalancer && r.speaksFor(m, intent.Group),
		conditions: append([]metav1.Condition{configured, subsys.Condition(api.ConditionIngressValid, true, api.ReasonIngressValid, "")}, m.sideConditions(service)...),
	}
	name := r.reports.Of(intent.Group).Names[m.Name]
	for _, address := range name.Addresses {
		if slices.Contains(service.Spec.IPFamilies, workload.FamilyOf(address)) {
			status.addresses = append(status.addresses, corev1.LoadBalancerIngress{IP: address.String(), IPMode: new(corev1.LoadBalancerIPModeVIP)})
			status.addresses[0].Hostname = name.FQDN
		}
	}
	return service, status, err
}

// speaksFor reports whether the named group's report decides a member's address. It does not
// while something else still serves the member.
func (r *round) speaksFor(m membership, name string) bool {
	if m.group != nil {
		return true
	}
	group, exists := r.ProxyGroups.Get("", name)
	return (!exists || group.Spec.Tailnet == "") && len(r.Found(r.ref)) == 0 && r.groupHolding() == ""
}

// adopting reports whether an object's status was written by Tailscale's operator for a group
// that has yet to report. Blanking its address meanwhile would reach whatever follows it.
func (r *round) adopting(object metav1.Object) bool {
	group, exists := r.ProxyGroups.Get("", api.GroupOf(object))
	if !exists {
		return false
	}
	available := meta.FindStatusCondition(group.Status.Conditions, api.ConditionProxyGroupAvailable)
	return available != nil && available.ObservedGeneration == 0
}

func (r *round) memberIngress(ctx context.Context, ingress *networkingv1.Ingress, intent api.IngressIntent, routes serve.Routes) (*networkingv1.Ingress, ingressStatus, error) {
	m, err := r.join(ctx, ingress, intent.Group, api.ProxyGroupTypeIngress, api.FinalizerGroupIngress)
	ingress, editErr := r.Ingresses.Edit(ctx, ingress, func(next *networkingv1.Ingress) { subsys.SetFinalizers(next, m.finalizers...) })
	switch err = errors.Join(err, editErr); {
	case editErr != nil, m.State == "" && r.adopting(ingress):
		return ingress, ingressStatus{}, err
	case m.State == "":
		m.State, m.Message = site.Pending, m.awaited()
	}
	side := m.sideConditions(ingress, slices.Concat(intent.Ignored, noteTexts(routes.Notes))...)
	status := ingressStatus{
		Verdict:       workload.Verdict{State: m.State, Message: m.Message, Side: side},
		setsAddresses: r.speaksFor(m, intent.Group),
	}
	if m.Name != "" {
		status.addresses = ingressAddresses(r.reports.Of(intent.Group).Names[m.Name].FQDN, m.HTTPS, serve.ServesPlainHTTP(intent))
	}
	return ingress, status, err
}
