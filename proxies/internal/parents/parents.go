// Package parents is the "proxies" subsystem: the only writer of users' Services, Ingresses, Gateways,
// Connectors, Recorders and PeerRelays. It gathers the inputs of their plans, and applies those plans.
package parents

import (
	"context"
	"errors"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/proxies/internal/gateways"
	"github.com/tailbridge/tailbridge/proxies/internal/plan"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/device"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/parent"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/pod"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/report"
	"github.com/tailbridge/tailbridge/proxies/internal/reports"
	"github.com/tailbridge/tailbridge/proxies/internal/tailscale"
	"github.com/tailbridge/tailbridge/proxies/internal/tenants"
	"github.com/tailbridge/tailbridge/proxies/internal/workloads"
	"github.com/tailbridge/tailbridge/subsys"
)

const (
	subsystem = "proxies"
	// maxPasses bounds how often one reconcile plans again with new answers. Removing a proxy takes four.
	maxPasses = 8
)

// Reconciler reconciles every kind of parent except ProxyGroups.
type Reconciler struct {
	Operator  *subsys.Operator
	Settings  *plan.Settings
	Workloads *workloads.Client
	Tailnet   *tailscale.Tailnets
	Reports   *reports.Store
	Tenants   *tenants.Evaluator
	Gateways  *gateways.Client

	queue     *subsys.Queue
	collector *workloads.Collector
	kinds     map[api.Kind]parentKind
}

// Register adds the subsystem to the operator, and returns its queue.
func (r *Reconciler) Register(resync time.Duration) (*subsys.Queue, error) {
	r.queue = r.Operator.Register(subsys.Subsystem{Name: subsystem, Sharded: true, Keys: r.keys, Reconcile: r.reconcile, Resync: resync})
	r.collector = workloads.NewCollector(r.Operator.Telemetry.Registry, r.queue)
	r.kinds = map[api.Kind]parentKind{
		api.KindService: r.services(), api.KindIngress: r.ingresses(), api.KindGateway: r.gateways(),
		api.KindConnector: r.connectors(), api.KindRecorder: r.recorders(), api.KindPeerRelay: r.peerRelays(),
	}
	for _, kind := range workloads.KindsOf(subsystem) {
		if r.kinds[kind] == nil {
			return nil, fmt.Errorf("the kind %s is registered, but the subsystem %s cannot plan for it", kind, subsystem)
		}
		r.kinds[kind].watch(r, kind)
	}
	r.watch()
	return r.queue, nil
}

// A pass is one plan, and what it was made from.
type pass struct {
	in   *parent.Inputs
	plan parent.Plan
	// statefulSet is the name that a new StatefulSet of the parent would get.
	statefulSet string
	// object is nil if the parent does not exist.
	object parentObject
}

// reconcile makes a plan's calls to Tailscale after its writes, and then plans again with the
// answers. A dedicated proxy has no failover that they could delay.
func (r *Reconciler) reconcile(ctx context.Context, ref api.Ref) error {
	// Skip objects in unwatched namespaces, where a cache miss does not mean deletion.
	if r.kinds[ref.Kind] == nil || ref.Namespace != "" && !r.Operator.Serves(ref.Namespace) {
		return nil
	}
	refresher := r.Workloads.NewRefresher()
	var callsErr error
	for passes := 1; ; passes++ {
		p, err := r.freshPlan(ctx, ref, refresher)
		if err != nil {
			return errors.Join(err, callsErr)
		}
		errs := r.apply(ctx, p)
		status, last := p.plan.Status(errs.Outcome()), len(p.in.Calls) == 0 || callsErr != nil || passes == maxPasses
		if p.object != nil && (last || status.State == plan.Ready) {
			errs.Add(p.object.writeStatus(ctx, status))
		}
		if last {
			// Retry in a second, so that the backoff of a failed call delays neither the other calls nor a failed
			// write.
			if len(p.in.Calls) > 0 || callsErr != nil && errs.Err() != nil {
				p.in.Reached(p.in.Now.Add(time.Second))
			}
			r.finish(ref, p, status)
			return errors.Join(errs.Err(), callsErr)
		}
		callsErr = r.Tailnet.Run(ctx, ref, p.in.Requests)
	}
}

func (r *Reconciler) finish(ref api.Ref, p pass, status parent.Status) {
	if p.in.Recheck > 0 {
		r.queue.AddAfter(ref, p.in.Recheck)
	}
	removing := p.object == nil || status.Clear || p.object.deleting()
	if removing && status.State == "" {
		r.collector.Forget(ref)
	}
	if removing && p.plan.Workload != nil && p.plan.Workload.State.Gone && len(p.in.Answers.AuthKeys) == 0 {
		r.Tailnet.Forget(ref)
	}
}

// freshPlan plans from the caches. If the plan would withdraw something, it reads the objects concerned from the API
// server and plans again.
func (r *Reconciler) freshPlan(ctx context.Context, ref api.Ref, refresher *workloads.Refresher) (pass, error) {
	for {
		p := r.kinds[ref.Kind].plan(ctx, r, ref)
		if p.plan.Disrupts {
			r.addEvidence(refresher, p)
		}
		if p.plan.Table != nil {
			r.Gateways.AddEvidence(refresher, p.plan.Table.Doubts)
		}
		if again, err := refresher.Run(ctx); !again || err != nil {
			return p, err
		}
	}
}

// addEvidence makes the refresher read again every object whose stale copy could have caused the plan to withdraw or
// restart something.
func (r *Reconciler) addEvidence(refresher *workloads.Refresher, p pass) {
	ref, op := p.in.Parent, r.Operator
	refresher.Parent(ref)
	r.Tenants.AddEvidence(refresher, p.in.Tenancy)
	switch proxies := p.plan.Workload; {
	case proxies.Prune == nil:
		refresher.Class(p.in.Class.Name)
		for _, replica := range proxies.Replicas {
			refresher.Replica(replica.Replica)
		}
	case proxies.State.Gone && p.object != nil:
		// The finalizers are about to be removed, so look for children that the caches do not show yet.
		workloads.RefreshIfPossible(refresher, op.Secrets, op.Namespace, pod.ReplicaName(p.statefulSet, 0))
		workloads.RefreshIfPossible(refresher, op.ConfigMaps, op.Namespace, device.RecordName(ref))
		if p.in.Group != nil && p.in.Group.Spec.Type == api.ProxyGroupTypeIngress {
			workloads.RefreshIfPossible(refresher, op.ConfigMaps, op.Namespace, report.ConfigMapName(p.in.Group.Name))
		}
	}
}

func (r *Reconciler) apply(ctx context.Context, p pass) workloads.Errors {
	var serviceErr, editErr error
	tableErr := r.Workloads.ApplyTable(ctx, p.in.Table.Secret, p.plan.Table)
	if p.plan.Service != nil {
		serviceErr = r.Workloads.ApplyService(ctx, p.plan.Service)
	}
	if edit := p.plan.Edit; edit != nil {
		if serviceErr != nil {
			edit.ExternalName = ""
		}
		// Clear the status first, because nothing enqueues the parent again once it has no finalizer.
		if status := p.plan.Status(plan.Outcome{}); status.Clear {
			editErr = p.object.writeStatus(ctx, status)
		}
		if editErr == nil {
			editErr = p.object.edit(ctx, edit)
		}
	}
	errs := r.Workloads.Apply(ctx, &p.in.Inputs, p.plan.Workload, serviceErr == nil && editErr == nil)
	errs.Add(tableErr, serviceErr, editErr)
	if p.plan.Disown {
		errs.Add(r.Workloads.Disown(ctx, p.in.Parent))
	}
	return errs
}

// gather reads every input except the parent itself. class and group are the names that the parent gives, and are empty
// if it does not exist.
func (r *Reconciler) gather(ctx context.Context, ref api.Ref, class, group string) *parent.Inputs {
	op := r.Operator
	in := &parent.Inputs{Inputs: r.Workloads.Gather(ctx, ref), Class: r.Workloads.Class(class), ServingGroups: r.Reports.GroupsWithNameFor(ref)}
	if ref.Kind == api.KindGateway || ref.Kind == api.KindIngress {
		in.Table = r.Gateways.Table(ref)
		if len(in.ServingGroups) > 0 {
			in.ServingReport, _ = r.Reports.Of(in.ServingGroups[0])
		}
	}
	if group != "" {
		in.Group, _ = op.ProxyGroups.Get("", group)
		in.Report, _ = r.Reports.Of(group)
		in.Tailnet.Targets = r.Tailnet.Targets(group)
	}
	for _, service := range op.Services.ChildrenOf(ref) {
		if name := parent.RecordOf(service); name != "" {
			in.Claimants = append(in.Claimants, r.Workloads.Claimants(name)...)
		}
		if servingGroup := groupOf(service); servingGroup != "" {
			in.GroupServices, in.ServingGroups = append(in.GroupServices, service), append(in.ServingGroups, servingGroup)
		}
	}
	for _, slice := range op.EndpointSlices.ChildrenOf(ref) {
		if servingGroup := groupOf(slice); servingGroup != "" {
			in.GroupSlices, in.ServingGroups = append(in.GroupSlices, slice), append(in.ServingGroups, servingGroup)
		}
	}
	return in
}

func groupOf(child metav1.Object) string { return child.GetLabels()[api.LabelProxyGroup] }
