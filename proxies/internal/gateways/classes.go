package gateways

import (
	"context"
	"errors"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/proxies/internal/plan"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/gateway"
	"github.com/tailbridge/tailbridge/subsys"
)

// orphanDelay lets one reconcile cover a burst of changes, and lets the caches of the different kinds catch up with each other.
const orphanDelay = time.Second

// allClasses is the only item in the queue for GatewayClasses.
var allClasses = api.Ref{Kind: "gatewayclass"}

// watchClasses adds a queue under the Lease of the classes subsystem. It writes the status of our GatewayClasses, and clears the
// statuses that a deleted Gateway has left on other objects.
func (c *Client) watchClasses(classes *subsys.Queue) {
	queue := classes.Beside("gateway-classes", func(ctx context.Context, _ api.Ref) error {
		return errors.Join(c.updateClassStatuses(ctx), c.clearOrphans(ctx))
	})
	queue.Keys = func() []api.Ref { return []api.Ref{allClasses} }
	enqueueIf := func(orphaned bool) {
		if orphaned {
			queue.AddAfter(allClasses, orphanDelay)
		}
	}
	c.op.GatewayClasses.OnEach(func(*gatewayv1.GatewayClass) { queue.Add(allClasses) })
	onEdit(c.op.Gateways, func(_ *gatewayv1.Gateway, edited bool) { enqueueIf(edited) })
	onEdit(c.op.ListenerSets, func(set *gatewayv1.ListenerSet, edited bool) { enqueueIf(edited || c.isOrphanedSet(set)) })
	c.op.BackendTLSPolicies.OnEach(func(policy *gatewayv1.BackendTLSPolicy) {
		enqueueIf(slices.ContainsFunc(ancestorsOf(policy), c.isGone))
	})
	for _, kind := range c.routes {
		kind.onChange(func(route gateway.Route, _ bool) {
			enqueueIf(slices.ContainsFunc(route.Status.Parents, isOurs) && slices.ContainsFunc(parentsOf(route), c.isGone))
		})
	}
}

func (c *Client) updateClassStatuses(ctx context.Context) (errs error) {
	for _, class := range c.op.GatewayClasses.List() {
		if class.Spec.ControllerName != api.GatewayController {
			continue
		}
		_, err := c.op.GatewayClasses.EditStatus(ctx, class, func(next *gatewayv1.GatewayClass) {
			accepted, features := gateway.ClassStatus(class)
			subsys.SetConditions(&next.Status.Conditions, next.Generation, nil, accepted)
			next.Status.SupportedFeatures = features
		})
		errs = errors.Join(errs, err)
	}
	return errs
}

// isGone reports whether a parent no longer exists or is no longer ours. It is false in an unwatched namespace, which another
// installation may serve.
func (c *Client) isGone(parent gateway.Parent) bool {
	_, ours := c.gatewayFor(parent)
	return !ours && c.op.Serves(parent.Namespace)
}

// isOrphanedSet reports whether a ListenerSet says that a Gateway of ours serves it, although none does.
func (c *Client) isOrphanedSet(set *gatewayv1.ListenerSet) bool {
	parent, _ := gateway.GatewayOf(set)
	accepted := meta.FindStatusCondition(set.Status.Conditions, string(gatewayv1.ListenerSetConditionAccepted))
	return accepted != nil && accepted.Message == gateway.ListenerSetAcceptedMessage && c.isGone(parent)
}

func (c *Client) clearOrphans(ctx context.Context) (errs error) {
	for _, kind := range c.routes {
		for _, route := range kind.withOurStatus() {
			errs = errors.Join(errs, c.updateRouteStatus(ctx, route, c.isGone, nil))
		}
	}
	for _, policy := range c.op.BackendTLSPolicies.List() {
		if slices.ContainsFunc(ancestorsOf(policy), c.isGone) {
			errs = errors.Join(errs, c.updatePolicyStatus(ctx, policy, c.isGone, nil))
		}
	}
	const reason, message = string(gatewayv1.ListenerSetReasonParentNotAccepted), "its Gateway no longer exists, or has another controller"
	for _, set := range c.op.ListenerSets.List() {
		if c.isOrphanedSet(set) {
			errs = errors.Join(errs, c.updateListenerSetStatus(ctx, set, gateway.Status{Conditions: []metav1.Condition{
				plan.Condition(string(gatewayv1.ListenerSetConditionAccepted), false, reason, message), plan.Condition(string(gatewayv1.ListenerSetConditionProgrammed), false, reason, message),
			}}))
		}
	}
	return errs
}
