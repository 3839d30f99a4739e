// Package group is the "groups" subsystem. A ProxyGroup's owner runs its replicas, and computes
// their config whole from all of its members.
package group

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/proxies/internal/group/apiserver"
	"github.com/tailbridge/tailbridge/proxies/internal/group/egress"
	"github.com/tailbridge/tailbridge/proxies/internal/group/hosting"
	"github.com/tailbridge/tailbridge/proxies/internal/group/ingress"
	"github.com/tailbridge/tailbridge/proxies/internal/group/report"
	"github.com/tailbridge/tailbridge/proxies/internal/group/round"
	"github.com/tailbridge/tailbridge/proxies/internal/pod"
	"github.com/tailbridge/tailbridge/proxies/internal/site"
	"github.com/tailbridge/tailbridge/proxies/internal/workload"
	"github.com/tailbridge/tailbridge/subsys"
)

const censusKind = "proxygroup"

type reconciler struct {
	*workload.Runner
	reports *report.Board
	queue   *subsys.Queue
	census  *site.Census

	succession succession

	host    hosting.Host
	egress  egress.Groups
	ingress *ingress.Groups
}

// Register adds the subsystem to the operator, and returns its queue.
func Register(runner *workload.Runner, reports *report.Board) *subsys.Queue {
	r := &reconciler{Runner: runner, reports: reports}
	r.queue = runner.Register(subsys.Subsystem{Name: "groups", Sharded: true, Keys: r.keys, Reconcile: r.reconcile})
	r.census = site.NewCensus(runner.Telemetry.Registry, r.queue, censusKind)
	r.egress.Members = runner.Services.Index("group", func(service *corev1.Service) []string {
		if group := api.GroupOf(service); group != "" && runner.Serves(service.Namespace) {
			return []string{group}
		}
		return nil
	})
	r.ingress = ingress.New(runner.Site, reports, &r.host, r.egress.Members, r.wake)
	r.watch()
	return r.queue
}

func (r *reconciler) reconcile(ctx context.Context, ref api.Ref) error {
	one := &round.Round{
		Runner: r.Runner, Reports: r.reports, Ref: ref, Carrying: sets.New[int](),
		Report: report.Report{Members: map[string]report.Member{}, Names: map[string]report.Name{}},
	}
	defer one.Recheck.Schedule(r.queue, ref)
	group, exists := r.ProxyGroups.Get("", ref.Name)
	switch {
	case !exists || group.DeletionTimestamp != nil:
		return r.remove(ctx, one, group)
	case group.Spec.Tailnet != "":
		verdict := workload.Invalid(fmt.Errorf("spec.tailnet (%.253q) is not served yet, so this group's proxies are left as they are", group.Spec.Tailnet))
		return r.reportVerdict(ctx, group, verdict, workload.Reasons{site.Invalid: api.ReasonTailnetNotServed})
	}
	spec, objection := r.specOf(group)
	if spec == nil {
		return r.reportVerdict(ctx, group, objection, groupReasons)
	}
	finalizers := []string{api.Finalizer}
	if spec.Kind == pod.APIServerGroup {
		finalizers = append(finalizers, api.FinalizerKubeAPIServer)
	}
	group, err := r.ProxyGroups.Edit(ctx, group, func(next *api.ProxyGroup) { subsys.SetFinalizers(next, finalizers...) })
	if err != nil {
		return err
	}
	one.Group, one.Spec = group, spec
	for ordinal := range spec.Replicas {
		one.Replicas = append(one.Replicas, r.Replica(ref, spec.Kind, spec.Name, ordinal))
	}
	one.Resting = r.succession.resting(one)
	return r.converge(ctx, one, objection)
}

func (r *reconciler) converge(ctx context.Context, one *round.Round, objection workload.Verdict) error {
	var (
		apiStatus  *apiserver.Status
		membersErr error
	)
	switch one.Spec.Kind {
	case pod.EgressGroup:
		hosting.Recall(one) // an earlier group of this name may have been of another type
		membersErr = errors.Join(r.egress.Converge(ctx, one), r.host.Release(ctx, one, nil))
	case pod.IngressGroup:
		membersErr = errors.Join(r.ingress.Converge(ctx, one), egress.Release(ctx, one))
	default:
		status, err := apiserver.Converge(ctx, one, &r.host)
		apiStatus, membersErr = &status, errors.Join(err, egress.Release(ctx, one))
	}
	state, err := r.Ensure(ctx, one.Spec, &one.Recheck)
	err = errors.Join(err, r.reports.Write(ctx, one.Ref.Name, one.Report), r.openGates(ctx, one, state), r.ensureBudget(ctx, one.Spec))
	// A race lost over one member must not hold the group's status back.
	verdict := state.Verdict(errors.Join(err, subsys.Fault(membersErr)))
	if one.Spec.Held {
		objection.Side = verdict.Side
		verdict = objection
	}
	return errors.Join(membersErr, err, r.reportState(ctx, one.Group, verdict, state, apiStatus))
}

// remove takes down what a deleted group has left. The group is nil once it has gone.
func (r *reconciler) remove(ctx context.Context, one *round.Round, group *api.ProxyGroup) error {
	r.census.Set(one.Ref, "", "")
	one.Replicas = r.Found(one.Ref)
	hosting.Recall(one)
	one.Replicas = nil // they are going, so no name waits for them to withdraw it
	err := errors.Join(egress.Release(ctx, one), r.host.Release(ctx, one, nil))
	err = errors.Join(err, r.reports.Write(ctx, one.Ref.Name, one.Report))
	gone, removeErr := r.Remove(ctx, one.Ref, &one.Recheck)
	if err = errors.Join(err, removeErr); gone && err == nil {
		err = r.ConfigMaps.Prune(ctx, one.Ref, nil)
	}
	switch fault := subsys.Fault(err); {
	case group == nil:
	case fault != nil:
		verdict := workload.Verdict{State: site.Failed, Message: "cannot remove the group yet: " + fault.Error()}
		err = errors.Join(err, r.reportVerdict(ctx, group, verdict, groupReasons))
	case gone && err == nil:
		_, err = r.ProxyGroups.Edit(ctx, group, func(next *api.ProxyGroup) { subsys.SetFinalizers(next) })
	}
	return err
}
