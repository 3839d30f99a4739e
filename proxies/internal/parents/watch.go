package parents

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/proxies/internal/workloads"
)

// each visits the parents that ask for a proxy or once had one, with the names of their ProxyClass and ProxyGroup.
func (r *Reconciler) each(visit func(parent api.Ref, class, group string)) {
	for _, kind := range workloads.KindsOf(subsystem) {
		r.kinds[kind].each(kind, visit)
	}
}

func (r *Reconciler) keys() []api.Ref {
	keys := r.Workloads.Owners(workloads.KindsOf(subsystem)...)
	r.each(func(parent api.Ref, _, _ string) { keys = append(keys, parent) })
	return keys
}

func (r *Reconciler) watch() {
	op := r.Operator
	r.Workloads.Watch(r.queue, workloads.KindsOf(subsystem)...)
	r.Workloads.OnSettingsChange(func() { r.each(func(parent api.Ref, _, _ string) { r.queue.Add(parent) }) })
	r.watchRecords()
	r.watchGroups()
	r.Tenants.OnChange(func(ref api.Ref, _ metav1.Object) { r.queue.Add(ref) })
	enqueueIngressesOf := func(backend *corev1.Service) {
		for _, ingress := range r.Workloads.IngressesOf(backend) {
			r.queue.Add(api.RefTo(api.KindIngress, ingress))
		}
	}
	op.Services.OnEach(enqueueIngressesOf)
	r.Workloads.OnEndpointsChange(func(backend *corev1.Service) {
		enqueueIngressesOf(backend)
		if r.concernsService(backend) {
			r.queue.Add(api.RefTo(api.KindService, backend))
		}
	})
	op.ProxyClasses.OnEach(func(changed *api.ProxyClass) {
		r.each(func(parent api.Ref, class, _ string) {
			if class == changed.Name {
				r.queue.Add(parent)
			}
		})
	})
}

// watchRecords enqueues every parent that claims a DNS name when the Service with the oldest claim to that name is
// created, changed or deleted.
func (r *Reconciler) watchRecords() {
	r.Operator.Services.OnEach(func(changed *corev1.Service) {
		claimants := r.Workloads.Claimants(r.Workloads.ClaimedName(changed))
		if slices.ContainsFunc(claimants, func(other *corev1.Service) bool { return api.OlderClaim(other, changed) }) {
			return // The nameserver answers from an older Service, so nothing changes for the others.
		}
		for _, other := range claimants {
			if parent, ok := api.ParentOf(other); ok {
				r.queue.Add(parent)
			}
		}
	})
}

func (r *Reconciler) watchGroups() {
	op := r.Operator
	// A kube-apiserver group's report names the group itself as a member.
	enqueue := func(member api.Ref) {
		if r.kinds[member.Kind] != nil {
			r.queue.Add(member)
		}
	}
	enqueueMemberOf := func(child metav1.Object) {
		if member, ok := api.ParentOf(child); ok && groupOf(child) != "" {
			enqueue(member)
		}
	}
	r.Reports.OnChange(enqueue, nil)
	op.Services.OnEach(func(service *corev1.Service) { enqueueMemberOf(service) })
	op.EndpointSlices.OnEach(func(slice *discoveryv1.EndpointSlice) { enqueueMemberOf(slice) })
	op.ProxyGroups.OnEach(func(changed *api.ProxyGroup) {
		r.each(func(parent api.Ref, _, group string) {
			if group == changed.Name {
				r.queue.Add(parent)
			}
		})
	})
}
