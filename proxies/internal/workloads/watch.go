package workloads

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/proxies/internal/plan"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/nodeloss"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/parent"
	"github.com/tailbridge/tailbridge/subsys"
)

// rememberDeletions is how long a parent's deletion is remembered, for children that a watch reports late.
const rememberDeletions = time.Hour

// FollowParents lets the Client refresh the parents of a kind and notice their deletion. Call it before adding other
// listeners to the store.
func FollowParents[T subsys.Object](c *Client, kind api.Kind, store *subsys.Store[T]) {
	c.refreshParent[kind] = store.Refresh
	store.OnChange(func(before, after T) {
		var none T
		latest := cmp.Or(after, before)
		switch ref, now := api.RefTo(kind, latest), time.Now(); {
		case after != none && after.GetDeletionTimestamp() == nil:
			c.deleted.Delete(ref)
		// Ignore the deletion of an object that the operator never served. It says nothing about restored state that
		// has the same name.
		case plan.FromBackup(ref, latest), before != none && plan.FromBackup(ref, before):
		case parent.HasOurFinalizer(latest) || latest.GetAnnotations()[api.AnnotationServedAs] != "" || c.SeenDeleted(ref):
			c.deleted.Store(ref, now)
			time.AfterFunc(rememberDeletions, func() { c.deleted.CompareAndDelete(ref, now) })
		}
	})
}

// SeenDeleted reports whether a watch has recently reported a parent's deletion, and the parent has not been created
// again.
func (c *Client) SeenDeleted(ref api.Ref) bool {
	_, deleted := c.deleted.Load(ref)
	return deleted
}

// Watch enqueues the owner of any child that changes, if the owner is of one of these kinds.
func (c *Client) Watch(queue *subsys.Queue, kinds ...api.Kind) {
	op, enqueue := c.op, func(child metav1.Object) { queue.AddOwnerOf(child, kinds...) }
	watch(op.StatefulSets, enqueue)
	watch(op.Pods, enqueue)
	watch(op.Secrets, enqueue)
	watch(op.Services, enqueue)
	watch(op.ServiceAccounts, enqueue)
	watch(op.Roles, enqueue)
	watch(op.RoleBindings, enqueue)
	watch(op.ServiceMonitors, enqueue)
	watch(op.DisruptionBudgets, enqueue)
	watch(op.ConfigMaps, enqueue)
	watch(op.NetworkPolicies, enqueue)
	watch(op.EndpointSlices, func(slice metav1.Object) {
		// Skip the EndpointSlices that Kubernetes manages. They look like children because it copies a Service's labels
		// to them.
		if slice.GetLabels()[api.LabelProxyGroup] != "" {
			enqueue(slice)
		}
	})
	c.watchRollout(enqueue)
	c.tailnet.OnChange(func(name string) {
		for _, parent := range slices.Concat(op.ClusterParents(), ownersIn(op.Secrets), ownersIn(op.ConfigMaps)) {
			if slices.Contains(kinds, parent.Kind) && c.tailnet.NameOf(parent) == name {
				queue.Add(parent)
			}
		}
	})
	op.Rejections.OnEach(func(event *corev1.Event) {
		if set, exists := op.StatefulSets.Get(op.Namespace, event.InvolvedObject.Name); exists {
			enqueue(set)
		}
	})
	op.Nodes.OnChange(func(before, after *corev1.Node) {
		if nodeloss.IsDown(before) != nodeloss.IsDown(after) {
			for _, pod := range c.tailnet.PodsOn(cmp.Or(after, before).Name) {
				enqueue(pod)
			}
		}
	})
}

func watch[T subsys.Object](store *subsys.Store[T], enqueue func(metav1.Object)) {
	store.OnEach(func(child T) { enqueue(child) })
}

// OnSettingsChange calls listener when something in the cluster changes that every plan may depend on.
func (c *Client) OnSettingsChange(listener func()) {
	zones := func(config *api.DNSConfig) []string {
		if config == nil {
			config = &api.DNSConfig{}
		}
		return slices.Concat(config.Spec.Nameserver.Zones, []string{""}, config.Spec.Nameserver.Domains)
	}
	c.op.DNSConfigs.OnChange(func(before, after *api.DNSConfig) {
		if !slices.Equal(zones(before), zones(after)) {
			listener()
		}
	})
	watch(c.op.ServiceMonitorCRD, func(metav1.Object) { listener() })
}

// Owners lists the owners of all children, if they are of these kinds. It may list an owner more than once. It includes
// owners that no longer exist, so that their children are cleaned up.
func (c *Client) Owners(kinds ...api.Kind) []api.Ref {
	op := c.op
	owners := slices.Concat(ownersIn(op.StatefulSets), ownersIn(op.Pods), ownersIn(op.Secrets), ownersIn(op.Services), ownersIn(op.ServiceAccounts),
		ownersIn(op.Roles), ownersIn(op.RoleBindings), ownersIn(op.ConfigMaps), ownersIn(op.DisruptionBudgets), ownersIn(op.EndpointSlices), ownersIn(op.NetworkPolicies))
	return slices.DeleteFunc(owners, func(owner api.Ref) bool { return !slices.Contains(kinds, owner.Kind) })
}

func ownersIn[T subsys.Object](store *subsys.Store[T]) (owners []api.Ref) {
	for _, child := range store.List() {
		if owner, managed := api.OwnerOf(child); managed {
			owners = append(owners, owner)
		}
	}
	return owners
}

// KindsOf lists the kinds of parent that a subsystem reconciles.
func KindsOf(subsystem string) (kinds []api.Kind) {
	for _, info := range api.Kinds() {
		if info.Subsystem == subsystem {
			kinds = append(kinds, info.Kind)
		}
	}
	return kinds
}
