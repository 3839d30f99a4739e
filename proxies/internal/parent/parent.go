// Package parent is the "proxies" subsystem: the only writer of users' Services, Ingresses and
// Connectors. It runs their dedicated proxies, and relays what a group says of its members.
package parent

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/proxies/internal/dedicated"
	"github.com/tailbridge/tailbridge/proxies/internal/group/report"
	"github.com/tailbridge/tailbridge/proxies/internal/site"
	"github.com/tailbridge/tailbridge/proxies/internal/workload"
	"github.com/tailbridge/tailbridge/subsys"
)

// The kinds in the metric tailbridge_proxies.
const (
	kindExpose       = "expose"
	kindEgress       = "egress"
	kindIngress      = "ingress"
	kindConnector    = "connector"
	kindGroupEgress  = "group-egress"
	kindGroupExpose  = "group-expose"
	kindGroupIngress = "group-ingress"
)

var proxyReasons = workload.Reasons{
	site.Ready: api.ReasonProxyCreated, site.Pending: api.ReasonProxyPending, site.Invalid: api.ReasonProxyInvalid, site.Failed: api.ReasonProxyFailed,
}

type reconciler struct {
	*workload.Runner
	dedicated dedicated.Proxies
	reports   *report.Board
	queue     *subsys.Queue
	census    *site.Census
	// claimants finds the child Services that are records of a DNS name.
	claimants func(name string) []*corev1.Service
}

// A round is one reconcile of one parent.
type round struct {
	*reconciler
	ref     api.Ref
	recheck site.Recheck
}

// Register adds the subsystem to the operator, and returns its queue.
func Register(runner *workload.Runner, reports *report.Board) *subsys.Queue {
	r := &reconciler{Runner: runner, dedicated: dedicated.Proxies{Runner: runner}, reports: reports}
	r.queue = runner.Register(subsys.Subsystem{Name: "proxies", Sharded: true, Keys: r.keys, Reconcile: r.reconcile})
	r.census = site.NewCensus(runner.Telemetry.Registry, r.queue,
		kindExpose, kindEgress, kindIngress, kindConnector, kindGroupEgress, kindGroupExpose, kindGroupIngress)
	r.watch()
	return r.queue
}

func (r *reconciler) reconcile(ctx context.Context, ref api.Ref) error {
	// A parent that we cannot see is not a parent that has gone. Nor is a kube-apiserver
	// group, which its own report names as a member.
	if !slices.Contains(kinds, ref.Kind) || ref.Kind != api.KindConnector && !r.Serves(ref.Namespace) {
		return nil
	}
	one := &round{reconciler: r, ref: ref}
	defer one.recheck.Schedule(r.queue, ref)
	if service, exists := r.Services.Get(ref.Namespace, ref.Name); exists && ref.Kind == api.KindService && !r.isChild(service) {
		return one.service(ctx, service)
	}
	if ingress, exists := r.Ingresses.Get(ref.Namespace, ref.Name); exists && ref.Kind == api.KindIngress {
		return one.ingress(ctx, ingress)
	}
	if connector, exists := r.Connectors.Get(ref.Namespace, ref.Name); exists && ref.Kind == api.KindConnector {
		return one.connector(ctx, connector)
	}
	_, err := one.vacate(ctx)
	return err
}

func (r *reconciler) isChild(service *corev1.Service) bool {
	return service.Namespace == r.Namespace && api.IsManaged(service)
}

// vacate removes what a parent that wants nothing still has, and reports whether its finalizers can go.
func (r *round) vacate(ctx context.Context) (gone bool, err error) {
	r.census.Set(r.ref, "", "")
	gone, err = r.dedicated.Remove(ctx, r.ref, &r.recheck)
	return gone && r.groupHolding() == "", err
}

// ensure runs a dedicated proxy, once its class can be used and no group has its name.
func (r *round) ensure(ctx context.Context, object metav1.Object, spec *workload.Spec, className string, notes ...string) (dedicated.Result, workload.Verdict, error) {
	var err error
	if spec.Class, err = r.Class(className); err != nil {
		return dedicated.Result{}, workload.WithoutClass(err), nil
	}
	if group := r.groupHolding(); group != "" {
		return dedicated.Result{}, workload.Verdict{State: site.Pending, Message: "waiting for ProxyGroup " + group + " to release this object"}, nil
	}
	result, err := r.dedicated.Ensure(ctx, spec, object.GetUID(), &r.recheck)
	result.Unapplied = append(result.Unapplied, notes...)
	result.Conditions = append(result.Conditions, r.recordCondition(result.Front)...)
	return result, result.Verdict(err), err
}

// finalizers returns those that a parent needs: the one of its mode, and all that it has while
// something of another mode remains.
func finalizers(object metav1.Object, mode string, othersRemain bool) []string {
	if othersRemain {
		return append(slices.Clone(object.GetFinalizers()), mode)
	}
	return []string{mode}
}

// stuck is the verdict on a parent whose proxy cannot be removed yet.
func stuck(err error) workload.Verdict {
	if fault := subsys.Fault(err); fault != nil {
		return workload.Verdict{State: site.Failed, Message: "cannot remove the proxy yet: " + fault.Error()}
	}
	return workload.Verdict{}
}

// announce records a parent's state once its status is written, with an event for a new problem.
func (r *round) announce(object runtime.Object, kind string, state site.State, before []metav1.Condition, main metav1.Condition, invalidEvent string) {
	r.census.Set(r.ref, kind, state)
	switch state {
	case site.Invalid:
		r.WarnIfNew(object, before, main, invalidEvent)
	case site.Failed:
		r.WarnIfNew(object, before, main, main.Reason)
	default:
	}
}
