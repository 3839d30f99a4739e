package group

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/proxies/internal/group/apiserver"
	"github.com/tailbridge/tailbridge/subsys"
)

func (r *reconciler) keys() []api.Ref {
	keys := slices.DeleteFunc(r.Owners(), func(owner api.Ref) bool { return owner.Kind != api.KindProxyGroup })
	for _, group := range r.ProxyGroups.List() {
		keys = append(keys, api.GroupRef(group.Name))
	}
	return keys
}

func (r *reconciler) wake(group string) {
	if _, exists := r.ProxyGroups.Get("", group); exists {
		r.queue.Add(api.GroupRef(group))
	}
}

func (r *reconciler) wakeAll() {
	for _, group := range r.ProxyGroups.List() {
		r.wake(group.Name)
	}
}

// wakeFor wakes the group that a member names, and those that have something of it.
func (r *reconciler) wakeFor(kind api.Kind, member metav1.Object) {
	ref := api.RefTo(kind, member)
	r.wake(api.GroupOf(member))
	for _, group := range r.reports.HoldingFor(ref) {
		r.wake(group)
	}
	for _, front := range r.Services.ChildrenOf(ref) {
		r.wake(front.Labels[api.LabelProxyGroup])
	}
}

func (r *reconciler) watch() {
	r.Pods.OnChange(r.succession.note)
	r.Watch(r.queue, api.KindProxyGroup)
	r.ProxyGroups.OnChange(func(before, after *api.ProxyGroup) {
		r.queue.Add(api.GroupRef(cmp.Or(after, before).Name))
		// Members that name it can now move to it, or have lost their claim to a name.
		if before == nil || after == nil {
			r.wakeAll()
		}
	})
	r.Services.OnChange(func(before, after *corev1.Service) {
		if before != nil && after != nil && asksTheSame(before, after) {
			return
		}
		for _, service := range []*corev1.Service{before, after} {
			if service != nil {
				r.wakeFor(api.KindService, service)
			}
		}
	})
	r.Ingresses.OnEach(func(ingress *networkingv1.Ingress) { r.wakeFor(api.KindIngress, ingress) })
	onRemoval(r, r.Services)
	onRemoval(r, r.Secrets)
	onRemoval(r, r.Pods)
	onRemoval(r, r.EndpointSlices)
	r.reports.OnChange(nil, func(string) { r.wakeAll() })
	r.OnZonesChange(r.wakeAll)
	r.ProxyClasses.OnEach(func(class *api.ProxyClass) {
		for _, group := range r.ProxyGroups.List() {
			if r.classOf(group) == class.Name {
				r.wake(group.Name)
			}
		}
	})
	r.ServiceAccounts.OnEach(func(account *corev1.ServiceAccount) {
		if account.Name == apiserver.ImpersonatingAccount {
			r.wakeAll()
		}
	})
}

// asksTheSame overlooks what the operator writes to a member, which would otherwise cost its group a round.
func asksTheSame(before, after *corev1.Service) bool {
	spec := before.Spec
	spec.ExternalName = after.Spec.ExternalName
	return before.DeletionTimestamp.Equal(after.DeletionTimestamp) && maps.Equal(before.Labels, after.Labels) &&
		maps.Equal(before.Annotations, after.Annotations) && equality.Semantic.DeepEqual(spec, after.Spec)
}

// onRemoval wakes a group when a child has gone that its member had in another mode.
func onRemoval[T subsys.Object](r *reconciler, store *subsys.Store[T]) {
	store.OnChange(func(before, after T) {
		var none T
		if after != none {
			return
		}
		member, _ := api.ParentOf(before)
		if service, exists := r.Services.Get(member.Namespace, member.Name); exists && member.Kind == api.KindService {
			r.wake(api.GroupOf(service))
		}
		if ingress, exists := r.Ingresses.Get(member.Namespace, member.Name); exists && member.Kind == api.KindIngress {
			r.wake(api.GroupOf(ingress))
		}
	})
}
