package gateways

import (
	"cmp"
	"context"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/gateway"
	"github.com/tailbridge/tailbridge/subsys"
)

// A routeKind is the cache of one kind of route.
type routeKind struct {
	kind string
	// byParents finds the routes that name any of these parents, in their spec or in one of our status entries.
	byParents func([]gateway.Parent) []gateway.Route
	// byBackend finds the routes that use a Service, by "<namespace>/<name>".
	byBackend func(service string) []gateway.Route
	// withOurStatus lists the routes that have one of our status entries.
	withOurStatus func() []gateway.Route
	// onChange is onEdit for this kind of route.
	onChange   func(listener func(route gateway.Route, edited bool))
	editStatus func(context.Context, gateway.Route, func(*gatewayv1.RouteStatus)) error
}

func addRoutes[T subsys.Object](c *Client, store *subsys.Store[T], kind string, read func(T) gateway.Route) {
	readAll := func(objects []T) []gateway.Route {
		routes := make([]gateway.Route, len(objects))
		for i, object := range objects {
			routes[i] = read(object)
		}
		return routes
	}
	byParent := store.Index("gateway", func(object T) []string { return keysOf(parentsOf(read(object))) })
	byService := store.Index("backend", func(object T) (keys []string) {
		for _, service := range read(object).Services() {
			keys = append(keys, service.String())
		}
		return keys
	})
	k := routeKind{kind: kind, byBackend: func(service string) []gateway.Route { return readAll(byService(service)) }}
	k.byParents = func(parents []gateway.Parent) []gateway.Route {
		found := map[types.UID]T{}
		for _, parent := range parents {
			for _, object := range byParent(keyOf(parent)) {
				found[object.GetUID()] = object
			}
		}
		return readAll(slices.Collect(maps.Values(found)))
	}
	k.withOurStatus = func() []gateway.Route {
		return slices.DeleteFunc(readAll(store.List()), func(route gateway.Route) bool { return !slices.ContainsFunc(route.Status.Parents, isOurs) })
	}
	k.onChange = func(listener func(gateway.Route, bool)) {
		onEdit(store, func(object T, edited bool) { listener(read(object), edited) })
	}
	k.editStatus = func(ctx context.Context, route gateway.Route, change func(*gatewayv1.RouteStatus)) error {
		_, err := store.EditStatus(ctx, route.Object.(T), func(next T) { change(read(next).Status) })
		return err
	}
	c.routes = append(c.routes, k)
	addSource(c, gateway.RouteResource(kind), store)
}

// onEdit calls listener for each change of an object. edited is false if only the status has changed. After an edit, it calls
// listener with both the new and the old version.
func onEdit[T subsys.Object](store *subsys.Store[T], listener func(object T, edited bool)) {
	store.OnChange(func(before, after T) {
		var none T
		edited := before == none || after == none || !sameSpecAndMetadata(before, after)
		if listener(cmp.Or(after, before), edited); edited && before != none && after != none {
			listener(before, edited)
		}
	})
}

func sameSpecAndMetadata(a, b metav1.Object) bool {
	return a.GetUID() == b.GetUID() && a.GetGeneration() == b.GetGeneration() && maps.Equal(a.GetAnnotations(), b.GetAnnotations()) && maps.Equal(a.GetLabels(), b.GetLabels())
}

func isOurs(entry gatewayv1.RouteParentStatus) bool {
	return entry.ControllerName == api.GatewayController
}

func parentsOf(route gateway.Route) (parents []gateway.Parent) {
	refs := slices.Clone(route.ParentRefs)
	for _, entry := range route.Status.Parents {
		if isOurs(entry) {
			refs = append(refs, entry.ParentRef)
		}
	}
	for _, ref := range refs {
		if parent, known := gateway.ParentOf(ref, route.GetNamespace()); known {
			parents = append(parents, parent)
		}
	}
	return parents
}

// ancestorsOf returns the Gateways in our entries of a policy's status.
func ancestorsOf(policy *gatewayv1.BackendTLSPolicy) (parents []gateway.Parent) {
	for _, entry := range policy.Status.Ancestors {
		if parent, known := gateway.ParentOf(entry.AncestorRef, policy.Namespace); known && entry.ControllerName == api.GatewayController {
			parents = append(parents, parent)
		}
	}
	return parents
}

// gatewayFor returns the Gateway that a parent is or belongs to, if that is one of ours and is not being deleted.
func (c *Client) gatewayFor(parent gateway.Parent) (*gatewayv1.Gateway, bool) {
	if parent.IsListenerSet {
		set, known := c.op.ListenerSets.Get(parent.Namespace, parent.Name)
		if known {
			parent, known = gateway.GatewayOf(set)
		}
		if !known {
			return nil, false
		}
	}
	object, exists := c.op.Gateways.Get(parent.Namespace, parent.Name)
	return object, exists && object.DeletionTimestamp == nil && c.op.IsOurGateway(object)
}
