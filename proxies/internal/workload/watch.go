package workload

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/subsys"
)

// Watch wakes the owner, if it is of one of these kinds, of any child that changes.
func (r *Runner) Watch(queue *subsys.Queue, kinds ...api.Kind) {
	wake := func(child metav1.Object) { queue.AddOwnerOf(child, kinds...) }
	watch(r.StatefulSets, wake)
	watch(r.Pods, wake)
	watch(r.Secrets, wake)
	watch(r.Services, wake)
	watch(r.ServiceAccounts, wake)
	watch(r.Roles, wake)
	watch(r.RoleBindings, wake)
	watch(r.ServiceMonitors, wake)
	watch(r.DisruptionBudgets, wake)
	watch(r.ConfigMaps, wake)
	watch(r.EndpointSlices, func(slice metav1.Object) {
		// Kubernetes copies a headless Service's labels to its slices, which are not ours.
		if slice.GetLabels()[api.LabelProxyGroup] != "" {
			wake(slice)
		}
	})
	r.Rejections.OnEach(func(event *corev1.Event) {
		if set, exists := r.StatefulSets.Get(r.Namespace, event.InvolvedObject.Name); exists {
			wake(set)
		}
	})
}

func watch[T subsys.Object](store *subsys.Store[T], wake func(metav1.Object)) {
	store.OnEach(func(child T) { wake(child) })
}

// Owners lists the owners of every child, some more than once. Those that no longer exist have left something behind.
func (r *Runner) Owners() []api.Ref {
	var owners []api.Ref
	collect(r.StatefulSets, &owners)
	collect(r.Secrets, &owners)
	collect(r.Services, &owners)
	collect(r.ServiceAccounts, &owners)
	collect(r.Roles, &owners)
	collect(r.RoleBindings, &owners)
	collect(r.ConfigMaps, &owners)
	collect(r.DisruptionBudgets, &owners)
	collect(r.EndpointSlices, &owners)
	return owners
}

func collect[T subsys.Object](store *subsys.Store[T], owners *[]api.Ref) {
	for _, child := range store.List() {
		if owner, managed := api.OwnerOf(child); managed {
			*owners = append(*owners, owner)
		}
	}
}
