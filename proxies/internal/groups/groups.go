// Package groups is the "groups" subsystem. It gathers the inputs of a ProxyGroup's plan, and applies that plan.
package groups

import (
	"context"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/proxies/internal/plan"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/group"
	"github.com/tailbridge/tailbridge/proxies/internal/reports"
	"github.com/tailbridge/tailbridge/proxies/internal/tailscale"
	"github.com/tailbridge/tailbridge/proxies/internal/tenants"
	"github.com/tailbridge/tailbridge/proxies/internal/workloads"
	"github.com/tailbridge/tailbridge/subsys"
)

// Reconciler reconciles ProxyGroups.
type Reconciler struct {
	Operator  *subsys.Operator
	Settings  *plan.Settings
	Workloads *workloads.Client
	Tailnet   *tailscale.Tailnets
	Reports   *reports.Store
	Tenants   *tenants.Evaluator

	// Calls to Tailscale have their own queue, so that they never delay a failover.
	queue, calls *subsys.Queue
	collector    *workloads.Collector
	// These indexes find the objects that name a group.
	servicesByGroup  func(group string) []*corev1.Service
	ingressesByGroup func(group string) []*networkingv1.Ingress
	gatewaysByGroup  func(group string) []*gatewayv1.Gateway
	// partlyAppliedSince maps a group's name to its group.Inputs.PartlyAppliedSince.
	partlyAppliedSince sync.Map
}

// Register adds the subsystem to the operator, and returns its queue.
func (r *Reconciler) Register(resync time.Duration) *subsys.Queue {
	r.queue = r.Operator.Register(subsys.Subsystem{Name: "groups", Sharded: true, Keys: r.keys, Reconcile: r.reconcile, Resync: resync})
	r.calls = r.queue.Beside("tailscale", r.call)
	r.collector = workloads.NewCollector(r.Operator.Telemetry.Registry, r.queue)
	r.watch()
	return r.queue
}

// reconcile makes a plan's writes to Kubernetes.
func (r *Reconciler) reconcile(ctx context.Context, ref api.Ref) error {
	in, p, err := r.freshPlan(ctx, ref)
	if err != nil {
		return err
	}
	err = r.apply(ctx, in, &p)
	if p.Egress.PartlyAppliedSince.IsZero() {
		r.partlyAppliedSince.Delete(ref.Name)
	} else {
		// Start the wait now, and not at the time of the plan. The writes may have taken seconds, and only the last of
		// them make the kubelet refresh the replicas' config.
		r.partlyAppliedSince.LoadOrStore(ref.Name, time.Now())
	}
	if len(in.Calls) > 0 {
		r.calls.Add(ref)
	} else if in.Group == nil && !p.Disrupts && len(in.Answers.AuthKeys) == 0 {
		r.Tailnet.Forget(ref)
	}
	if in.Recheck > 0 {
		r.queue.AddAfter(ref, in.Recheck)
	}
	return err
}

// call makes a plan's calls to Tailscale, and enqueues the group to be reconciled with the answers. It makes a new
// plan, because the group may have changed while it was queued.
func (r *Reconciler) call(ctx context.Context, ref api.Ref) error {
	in := r.gather(ctx, ref)
	group.New(in) // Planning adds the calls to in.Calls. The rest of the plan is not needed.
	if len(in.Calls) == 0 {
		return nil
	}
	err := r.Tailnet.Run(ctx, ref, in.Requests)
	// If the only call met a conflict, there is no new answer to reconcile with, and this queue retries with a backoff.
	if err == nil || subsys.Fault(err) != nil || len(in.Calls) > 1 {
		r.queue.Add(ref)
	}
	return err
}

// freshPlan plans from the caches. If the plan would withdraw something, it reads the objects concerned from the API
// server and plans again.
func (r *Reconciler) freshPlan(ctx context.Context, ref api.Ref) (*group.Inputs, group.Plan, error) {
	refresher := r.Workloads.NewRefresher()
	// While many members are being deleted, each new plan withdraws another one. This limit makes sure that a plan is
	// applied.
	const maxRefreshes = 4
	for refreshes := 0; ; refreshes++ {
		in := r.gather(ctx, ref)
		for i, m := range in.Members {
			if err := refresher.Unconfirmed(m.Ref); err != nil {
				r.Operator.Telemetry.Log.WarnContext(ctx, "leaving a member of a group as it is for now", "member", m.Ref.String(), "error", err)
				in.Members[i].Unwatched = true
				in.Reached(in.Now.Add(memberRetry))
			}
		}
		p := group.New(in)
		if refreshes == maxRefreshes {
			return in, p, nil
		}
		r.addEvidence(refresher, in, p)
		if again, err := refresher.Run(ctx); !again || err != nil {
			return in, p, err
		}
	}
}
