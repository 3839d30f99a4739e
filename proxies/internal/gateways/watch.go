package gateways

import (
	"cmp"
	"maps"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/gateway"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/table"
	"github.com/tailbridge/tailbridge/subsys"
)

// Register queues in parents each Gateway and Ingress whose table may have changed. It adds a separate queue for the statuses of
// routes, ListenerSets and policies, so that thousands of those writes delay no route, and another for GatewayClasses.
func (c *Client) Register(parents, classes *subsys.Queue) {
	op, statuses := c.op, parents.Beside("gateway-status", c.updateAttachedStatuses)
	statuses.Keys = c.gateways
	enqueue := func(edited bool, named ...gateway.Parent) {
		for _, parent := range named {
			if object, ours := c.gatewayFor(parent); ours {
				if statuses.Add(api.RefTo(api.KindGateway, object)); edited {
					parents.Add(api.RefTo(api.KindGateway, object))
				}
			}
		}
	}
	enqueueAll := func() {
		for _, ref := range c.gateways() {
			statuses.Add(ref)
			parents.Add(ref)
		}
	}
	enqueueUsersOf := func(namespace, service string) {
		for _, kind := range c.routes {
			for _, route := range kind.byBackend(namespace + "/" + service) {
				enqueue(true, parentsOf(route)...)
			}
		}
	}
	for _, kind := range c.routes {
		kind.onChange(func(route gateway.Route, edited bool) { enqueue(edited, parentsOf(route)...) })
	}
	onEdit(op.ListenerSets, func(set *gatewayv1.ListenerSet, edited bool) {
		if parent, known := gateway.GatewayOf(set); known {
			enqueue(edited, parent)
		}
	})
	onEdit(op.BackendTLSPolicies, func(policy *gatewayv1.BackendTLSPolicy, edited bool) {
		enqueue(edited, ancestorsOf(policy)...)
		for service := range gateway.PolicyTargets(policy) {
			enqueueUsersOf(policy.Namespace, service)
		}
	})
	op.Gateways.OnEach(func(object *gatewayv1.Gateway) {
		enqueue(false, gateway.Parent{Namespace: object.Namespace, Name: object.Name})
	})
	op.Services.OnEach(func(service *corev1.Service) { enqueueUsersOf(service.Namespace, service.Name) })
	c.workloads.OnEndpointsChange(func(service *corev1.Service) {
		if service.Spec.ClusterIP == corev1.ClusterIPNone {
			enqueueUsersOf(service.Namespace, service.Name)
		}
	})
	op.GatewayClasses.OnEach(func(*gatewayv1.GatewayClass) { enqueueAll() })
	op.ReferenceGrants.OnEach(func(*gatewayv1.ReferenceGrant) { enqueueAll() })
	op.Namespaces.OnChange(func(before, after *corev1.Namespace) {
		if before == nil || after == nil || !maps.Equal(before.Labels, after.Labels) {
			enqueueAll()
		}
	})
	op.CABundles.OnChange(func(before, after *corev1.ConfigMap) {
		if none := new(corev1.ConfigMap); !maps.Equal(cmp.Or(before, none).Data, cmp.Or(after, none).Data) || (before == nil) != (after == nil) {
			enqueueAll()
		}
	})
	op.TLSSecrets.OnChange(func(before, after *corev1.Secret) {
		enqueueAll()
		c.enqueueIngressesWith(cmp.Or(after, before), parents)
	})
	c.watchTables(parents, statuses)
	c.watchClasses(classes)
}

// gateways lists our Gateways, and former ones that still have our finalizer.
func (c *Client) gateways() (refs []api.Ref) {
	for _, object := range c.op.Gateways.List() {
		if c.op.IsOurGateway(object) || slices.ContainsFunc(object.Finalizers, func(name string) bool { return slices.Contains(api.Finalizers(), name) }) {
			refs = append(refs, api.RefTo(api.KindGateway, object))
		}
	}
	return refs
}

func (c *Client) enqueueIngressesWith(secret *corev1.Secret, parents *subsys.Queue) {
	for _, ingress := range c.ingressesBySecret(secret.Namespace + "/" + secret.Name) {
		parents.Add(api.RefTo(api.KindIngress, ingress))
	}
}

// watchTables queues every parent that uses a changed table's Pod ports, because two shards can pick the same port at once.
func (c *Client) watchTables(parents, statuses *subsys.Queue) {
	c.op.Secrets.OnChange(func(before, after *corev1.Secret) {
		if after == nil || !table.IsSecret(after) || reflect.DeepEqual(table.SummaryOf(before), table.SummaryOf(after)) {
			return
		}
		// The status of a ListenerSet depends on whether a last good certificate is stored.
		statuses.AddOwnerOf(after, api.KindGateway)
		for _, port := range podPortsOf(after) {
			for _, secret := range c.tablesByPodPort(port) {
				parents.AddOwnerOf(secret, api.KindGateway, api.KindIngress)
			}
		}
	})
}
