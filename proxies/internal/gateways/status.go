package gateways

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/proxies/internal/plan"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/gateway"
	"github.com/tailbridge/tailbridge/proxies/internal/workloads"
	"github.com/tailbridge/tailbridge/subsys"
)

// The CRDs allow this many entries, of all controllers together.
const maxParents, maxAncestors = 32, 16

// updateAttachedStatuses writes the status of a Gateway's ListenerSets, and its entries in the status of its routes and policies.
// A route can have several Gateways, so each writes only its own entries, as other controllers do.
func (c *Client) updateAttachedStatuses(ctx context.Context, ref api.Ref) error {
	own := gateway.Parent{Namespace: ref.Namespace, Name: ref.Name}
	object, ours := c.gatewayFor(own)
	if !ours {
		return nil
	}
	in := c.Gather(object, c.Table(ref))
	compiled, parents := gateway.Compile(in, &plan.Timer{Now: time.Now()}), gatewayAndSets(object, in.ListenerSets)
	isOwn := func(parent gateway.Parent) bool { return slices.Contains(parents, parent) }
	var errs []error
	for _, route := range in.Routes {
		errs = append(errs, c.updateRouteStatus(ctx, route, isOwn, compiled.Routes[route.GetUID()]))
	}
	programmed := meta.IsStatusConditionTrue(object.Status.Conditions, string(gatewayv1.GatewayConditionProgrammed))
	for _, set := range in.ListenerSets {
		errs = append(errs, c.updateListenerSetStatus(ctx, set, compiled.ListenerSetStatus(set, programmed)))
	}
	policies := c.policiesByAncestor(keyOf(own))
	for name := range compiled.Policies {
		if policy, exists := c.op.BackendTLSPolicies.Get(name.Namespace, name.Name); exists && !slices.Contains(policies, policy) {
			policies = append(policies, policy)
		}
	}
	for _, policy := range policies {
		var want []gatewayv1.RouteParentStatus
		if conditions := compiled.Policies[types.NamespacedName{Namespace: policy.Namespace, Name: policy.Name}]; conditions != nil {
			want = append(want, gatewayv1.RouteParentStatus{ControllerName: api.GatewayController, Conditions: conditions, ParentRef: gatewayv1.ParentReference{
				Group: new(gatewayv1.Group(gatewayv1.GroupName)), Kind: new(gatewayv1.Kind("Gateway")), Namespace: new(gatewayv1.Namespace(own.Namespace)), Name: gatewayv1.ObjectName(own.Name),
			}})
		}
		errs = append(errs, c.updatePolicyStatus(ctx, policy, isOwn, want))
	}
	return errors.Join(errs...)
}

// mergeParentStatuses replaces with want our entries for the parents that replaces selects. It keeps all other entries, and their
// order.
func mergeParentStatuses(object metav1.Object, entries []gatewayv1.RouteParentStatus, replaces func(gateway.Parent) bool, want []gatewayv1.RouteParentStatus, limit int) []gatewayv1.RouteParentStatus {
	same := func(a gatewayv1.RouteParentStatus) func(gatewayv1.RouteParentStatus) bool {
		return func(b gatewayv1.RouteParentStatus) bool {
			return isOurs(b) && reflect.DeepEqual(a.ParentRef, b.ParentRef)
		}
	}
	entries = slices.DeleteFunc(append([]gatewayv1.RouteParentStatus{}, entries...), func(entry gatewayv1.RouteParentStatus) bool {
		parent, known := gateway.ParentOf(entry.ParentRef, object.GetNamespace())
		return isOurs(entry) && known && replaces(parent) && !slices.ContainsFunc(want, same(entry))
	})
	for _, wanted := range want {
		i := slices.IndexFunc(entries, same(wanted))
		if i < 0 && len(entries) < limit {
			i, entries = len(entries), append(entries, gatewayv1.RouteParentStatus{ParentRef: wanted.ParentRef, ControllerName: wanted.ControllerName})
		}
		if i >= 0 {
			entries[i].Conditions = replaceConditions(entries[i].Conditions, object.GetGeneration(), wanted.Conditions)
		}
	}
	return entries
}

// replaceConditions returns want, keeping the lastTransitionTime of each condition whose status has not changed.
func replaceConditions(before []metav1.Condition, generation int64, want []metav1.Condition) []metav1.Condition {
	conditions := slices.DeleteFunc(slices.Clone(before), func(condition metav1.Condition) bool { return meta.FindStatusCondition(want, condition.Type) == nil })
	subsys.SetConditions(&conditions, generation, nil, workloads.Conditions(want)...)
	return conditions
}

func (c *Client) updateRouteStatus(ctx context.Context, route gateway.Route, replaces func(gateway.Parent) bool, want []gatewayv1.RouteParentStatus) error {
	entries := mergeParentStatuses(route, route.Status.Parents, replaces, want, maxParents)
	if len(entries)+len(route.Status.Parents) == 0 || reflect.DeepEqual(entries, route.Status.Parents) {
		return nil
	}
	kind := c.routes[slices.IndexFunc(c.routes, func(k routeKind) bool { return k.kind == route.Kind })]
	return kind.editStatus(ctx, route, func(status *gatewayv1.RouteStatus) { status.Parents = entries })
}

func (c *Client) updatePolicyStatus(ctx context.Context, policy *gatewayv1.BackendTLSPolicy, replaces func(gateway.Parent) bool, want []gatewayv1.RouteParentStatus) error {
	var entries []gatewayv1.RouteParentStatus
	for _, ancestor := range policy.Status.Ancestors {
		entries = append(entries, gatewayv1.RouteParentStatus{ParentRef: ancestor.AncestorRef, ControllerName: ancestor.ControllerName, Conditions: ancestor.Conditions})
	}
	_, err := c.op.BackendTLSPolicies.EditStatus(ctx, policy, func(next *gatewayv1.BackendTLSPolicy) {
		next.Status.Ancestors = []gatewayv1.PolicyAncestorStatus{}
		for _, entry := range mergeParentStatuses(policy, entries, replaces, want, maxAncestors) {
			next.Status.Ancestors = append(next.Status.Ancestors, gatewayv1.PolicyAncestorStatus{AncestorRef: entry.ParentRef, ControllerName: entry.ControllerName, Conditions: entry.Conditions})
		}
	})
	return err
}

func (c *Client) updateListenerSetStatus(ctx context.Context, set *gatewayv1.ListenerSet, status gateway.Status) error {
	var before []gatewayv1.ListenerStatus
	for _, listener := range set.Status.Listeners {
		before = append(before, gatewayv1.ListenerStatus(listener))
	}
	_, err := c.op.ListenerSets.EditStatus(ctx, set, func(next *gatewayv1.ListenerSet) {
		subsys.SetConditions(&next.Status.Conditions, next.Generation, nil, workloads.Conditions(status.Conditions)...)
		next.Status.Listeners = nil
		for _, listener := range Listeners(before, next.Generation, status.Listeners) {
			next.Status.Listeners = append(next.Status.Listeners, gatewayv1.ListenerEntryStatus(listener))
		}
	})
	return err
}

// Listeners returns want, keeping the lastTransitionTime of each condition whose status has not changed.
func Listeners(before []gatewayv1.ListenerStatus, generation int64, want []gatewayv1.ListenerStatus) []gatewayv1.ListenerStatus {
	listeners := slices.Clone(want)
	for i, listener := range listeners {
		var conditions []metav1.Condition
		if j := slices.IndexFunc(before, func(was gatewayv1.ListenerStatus) bool { return was.Name == listener.Name }); j >= 0 {
			conditions = before[j].Conditions
		}
		listeners[i].Conditions = replaceConditions(conditions, generation, listener.Conditions)
	}
	return listeners
}
