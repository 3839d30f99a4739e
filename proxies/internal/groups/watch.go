package groups

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/apiserver"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/group"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/ingress"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/table"
	"github.com/tailbridge/tailbridge/proxies/internal/workloads"
	"github.com/tailbridge/tailbridge/subsys"
)

func (r *Reconciler) keys() []api.Ref {
	keys := r.Workloads.Owners(api.KindProxyGroup)
	for _, group := range r.Operator.ProxyGroups.List() {
		keys = append(keys, api.GroupRef(group.Name))
	}
	return keys
}

func (r *Reconciler) enqueue(group string) {
	if _, exists := r.Operator.ProxyGroups.Get("", group); exists {
		r.queue.Add(api.GroupRef(group))
	}
}

func (r *Reconciler) enqueueAll() {
	for _, group := range r.Operator.ProxyGroups.List() {
		r.enqueue(group.Name)
	}
}

// enqueueFor enqueues the group that a member names, and the groups that still have a child or a Tailscale Service for
// it. Ingress groups share one set of host names, so a member of one enqueues them all.
func (r *Reconciler) enqueueFor(kind api.Kind, member metav1.Object) {
	op, ref := r.Operator, api.RefTo(kind, member)
	r.enqueue(api.GroupOf(member))
	for _, group := range r.Reports.GroupsWithNameFor(ref) {
		r.queue.Add(api.GroupRef(group)) // The report may have outlived its group.
	}
	for _, service := range op.Services.ChildrenOf(ref) {
		r.enqueue(service.Labels[api.LabelProxyGroup])
	}
	if named, exists := op.ProxyGroups.Get("", api.GroupOf(member)); exists && named.Spec.Type == api.ProxyGroupTypeIngress {
		for _, other := range op.ProxyGroups.List() {
			if other.Spec.Type == api.ProxyGroupTypeIngress {
				r.enqueue(other.Name)
			}
		}
	}
}

// enqueueGroupOfParent enqueues the group that a child's parent names.
func (r *Reconciler) enqueueGroupOfParent(child metav1.Object) {
	ref, _ := api.ParentOf(child)
	if member, exists := r.Operator.Parent(ref); exists {
		r.enqueue(api.GroupOf(member))
	}
}

func (r *Reconciler) watch() {
	op := r.Operator
	workloads.FollowParents(r.Workloads, api.KindProxyGroup, op.ProxyGroups)
	r.Workloads.Watch(r.queue, api.KindProxyGroup)
	r.Workloads.OnSettingsChange(r.enqueueAll)
	r.watchMembers()
	r.watchClaims()
	r.Tenants.OnChange(func(ref api.Ref, member metav1.Object) { r.enqueueFor(ref.Kind, member) })
	op.ProxyGroups.OnChange(func(before, after *api.ProxyGroup) {
		r.queue.Add(api.GroupRef(cmp.Or(after, before).Name))
		// Members of other groups may now be able to move to this one, or this one's members may have lost their claims
		// to host names.
		if before == nil || after == nil || before.Generation != after.Generation {
			r.enqueueAll()
		}
	})
	r.Reports.OnChange(nil, func(string) { r.enqueueAll() })
	op.ProxyClasses.OnEach(func(class *api.ProxyClass) {
		for _, one := range op.ProxyGroups.List() {
			if group.ClassOf(one, r.Settings) == class.Name {
				r.enqueue(one.Name)
			}
		}
	})
	op.ServiceAccounts.OnEach(func(serviceAccount *corev1.ServiceAccount) {
		if serviceAccount.Name == apiserver.ImpersonatingServiceAccount {
			r.enqueueAll()
		}
	})
	op.ConfigMaps.OnEach(func(configMap *corev1.ConfigMap) {
		if configMap.Name == api.IdentityConfigMap {
			r.enqueueAll()
		}
	})
}

func (r *Reconciler) watchMembers() {
	op := r.Operator
	r.servicesByGroup = op.Services.Index("group", func(service *corev1.Service) []string {
		if !op.Serves(service.Namespace) || api.IsManaged(service) {
			return nil
		}
		return strings.Fields(api.GroupOf(service))
	})
	r.ingressesByGroup = op.Ingresses.Index("group", func(ingress *networkingv1.Ingress) []string { return strings.Fields(api.GroupOf(ingress)) })

	op.Ingresses.OnEach(func(ingress *networkingv1.Ingress) { r.enqueueFor(api.KindIngress, ingress) })
	r.watchGateways()
	op.Services.OnChange(func(before, after *corev1.Service) {
		if before != nil && after != nil && sameRequest(before, after) {
			return
		}
		for _, service := range []*corev1.Service{before, after} {
			if service != nil {
				r.enqueueFor(api.KindService, service)
			}
		}
		for _, ingress := range r.Workloads.IngressesOf(cmp.Or(after, before)) {
			r.enqueueFor(api.KindIngress, ingress)
		}
	})
	r.Workloads.OnEndpointsChange(func(service *corev1.Service) {
		r.enqueueFor(api.KindService, service)
		if service.Spec.ClusterIP == corev1.ClusterIPNone {
			for _, ingress := range r.Workloads.IngressesOf(service) {
				r.enqueueFor(api.KindIngress, ingress)
			}
		}
	})
	onRemoval(r, op.Services)
	onRemoval(r, op.Secrets)
	onRemoval(r, op.Pods)
	onRemoval(r, op.EndpointSlices)
}

// watchGateways ignores changes of a Gateway's status, which happen with every route.
func (r *Reconciler) watchGateways() {
	op := r.Operator
	r.gatewaysByGroup = op.Gateways.Index("group", func(gateway *gatewayv1.Gateway) []string { return strings.Fields(api.GroupOf(gateway)) })
	op.Gateways.OnChange(func(before, after *gatewayv1.Gateway) {
		if before != nil && after != nil && before.UID == after.UID && before.Generation == after.Generation && slices.Equal(before.Finalizers, after.Finalizers) &&
			maps.Equal(before.Annotations, after.Annotations) && maps.Equal(before.Labels, after.Labels) {
			return
		}
		for _, gateway := range []*gatewayv1.Gateway{before, after} {
			if gateway != nil {
				r.enqueueFor(api.KindGateway, gateway)
			}
		}
	})
	op.GatewayClasses.OnEach(func(*gatewayv1.GatewayClass) { r.enqueueAll() })
	op.Secrets.OnChange(func(before, after *corev1.Secret) {
		if after == nil || !table.IsSecret(after) || before != nil && table.SummaryOf(before).Certify == table.SummaryOf(after).Certify {
			return
		}
		r.enqueueGroupOfParent(after)
	})
}

// sameRequest reports whether two versions of a Service ask the same of a group. It ignores what the operator itself
// writes to an egress member, which would otherwise cost the group a reconcile.
func sameRequest(before, after *corev1.Service) bool {
	spec, annotations := before.Spec, maps.Clone(before.Annotations)
	spec.ExternalName = after.Spec.ExternalName
	if servedAs, marked := after.Annotations[api.AnnotationServedAs]; marked && annotations != nil && annotations[api.AnnotationServedAs] == "" {
		annotations[api.AnnotationServedAs] = servedAs
	}
	return before.UID == after.UID && before.DeletionTimestamp.Equal(after.DeletionTimestamp) && ingress.HasFinalizer(before.Finalizers) == ingress.HasFinalizer(after.Finalizers) &&
		maps.Equal(before.Labels, after.Labels) && maps.Equal(annotations, after.Annotations) && equality.Semantic.DeepEqual(spec, after.Spec)
}

// onRemoval enqueues a member's group when one of the member's children is deleted. The group may be waiting for the
// children of a dedicated proxy, or of another group, to be removed.
func onRemoval[T subsys.Object](r *Reconciler, store *subsys.Store[T]) {
	store.OnChange(func(before, after T) {
		var none T
		if after == none {
			r.enqueueGroupOfParent(before)
		}
	})
}
