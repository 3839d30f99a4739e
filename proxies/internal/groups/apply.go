package groups

import (
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/proxies/internal/plan"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/device"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/egress"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/group"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/pod"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/report"
	"github.com/tailbridge/tailbridge/proxies/internal/workloads"
	"github.com/tailbridge/tailbridge/subsys"
)

const (
	parallelWrites = 8
	// memberRetry is the delay before a member is tried again, after a write or a read for it has failed.
	memberRetry = 15 * time.Second
)

// apply makes a plan's writes, beginning with those that move traffic. A failed write stops only the writes that depend
// on it.
func (r *Reconciler) apply(ctx context.Context, in *group.Inputs, p *group.Plan) error {
	current, editErr := r.edit(ctx, in.Group, p.Edit)
	configErr := r.applyConfig(ctx, in, p)
	conflicts, published := r.applyEgress(ctx, in, p)
	errs := r.Workloads.Apply(ctx, in.Workload(), p.Workload, editErr == nil)
	if published && errs.Writes == nil {
		errs.Add(r.openGates(ctx, p.OpenGates))
	}
	conflicts = errors.Join(conflicts, r.applyCertificates(ctx, in, p))
	errs.Add(editErr, configErr, r.deleteUnwanted(ctx, in, p))
	if p.Report != nil {
		errs.Add(r.Reports.Write(ctx, in.Parent, in.ReportConfigMap, *p.Report, p.Names.ReportAnnotations))
	}
	if want := p.Budget; want != nil {
		_, err := r.Operator.DisruptionBudgets.Ensure(ctx, want, func(live *policyv1.PodDisruptionBudget) { live.Spec = want.Spec })
		errs.Add(err)
	}
	if p.Disown {
		errs.Add(r.Workloads.Disown(ctx, in.Parent))
	}
	// The group's status is written even if a write for one member met a conflict.
	return errors.Join(errs.Err(), conflicts, r.writeStatus(ctx, in.Parent, current, p.Status(errs.Outcome())))
}

func (r *Reconciler) edit(ctx context.Context, live *api.ProxyGroup, edit *group.Edit) (*api.ProxyGroup, error) {
	if edit == nil {
		return live, nil
	}
	return r.Operator.ProxyGroups.Edit(ctx, live, func(next *api.ProxyGroup) {
		subsys.SetFinalizers(next, edit.Finalizers...)
		if edit.ServedAs != "" {
			subsys.Annotate(next, api.AnnotationServedAs, edit.ServedAs)
		}
	})
}

func (r *Reconciler) applyConfig(ctx context.Context, in *group.Inputs, p *group.Plan) error {
	switch {
	case p.Config != nil:
		return workloads.Write(ctx, r.Operator.ConfigMaps, in.Config, p.Config, func(next *corev1.ConfigMap) { next.Data, next.BinaryData = nil, p.Config.BinaryData })
	case p.PruneConfig:
		return r.Operator.ConfigMaps.Prune(ctx, in.Parent, func(configMap *corev1.ConfigMap) bool {
			return configMap.Name == report.ConfigMapName(in.Parent.Name) || configMap.Name == device.RecordName(in.Parent)
		})
	}
	return nil
}

// applyEgress writes the Services and EndpointSlices of an egress group's members and machines. published reports
// whether the EndpointSlices of all that already get traffic were written.
func (r *Reconciler) applyEgress(ctx context.Context, in *group.Inputs, p *group.Plan) (conflicts error, published bool) {
	all := p.Egress.Members
	var writes errgroup.Group
	writes.SetLimit(parallelWrites)
	serviceErrs, sliceErrs := make([]error, len(all)), make([]error, len(all))
	for i, children := range all {
		writes.Go(func() error {
			sliceErrs[i] = r.applySlices(ctx, children)
			if children.Service != nil {
				serviceErrs[i] = r.Workloads.ApplyService(ctx, children.Service)
			}
			return nil
		})
	}
	_ = writes.Wait()
	var machinesErr error // Only one error is kept, because hundreds of machines can fail at once.
	published = true
	for i, children := range all {
		published = published && (sliceErrs[i] == nil || !children.Published)
		if err := errors.Join(serviceErrs[i], sliceErrs[i]); !children.IsMachine() {
			conflicts = errors.Join(conflicts, reportWriteError(in, p, children.Member, err))
		} else if err != nil && subsys.Fault(machinesErr) == nil {
			machinesErr = err
		}
	}
	if fault := subsys.Fault(machinesErr); fault != nil && p.Egress.Machines != nil {
		p.Egress.Machines.Fault = fault.Error()
	}
	return errors.Join(conflicts, machinesErr), published
}

func (r *Reconciler) applySlices(ctx context.Context, children egress.MemberChildren) (errs error) {
	for _, want := range children.Slices {
		_, err := r.Operator.EndpointSlices.Ensure(ctx, want, func(next *discoveryv1.EndpointSlice) {
			next.Ports, next.Endpoints = want.Ports, want.Endpoints
			subsys.Annotate(next, api.AnnotationInputsHash, want.Annotations[api.AnnotationInputsHash])
		})
		errs = errors.Join(errs, err)
	}
	return errs
}

// reportWriteError puts a failed write into the status of the member that it was for, and schedules a retry. It returns
// the error instead if that is only a conflict, or if the write was for the group itself.
func reportWriteError(in *group.Inputs, p *group.Plan, member api.Ref, err error) (conflict error) {
	fault := subsys.Fault(err)
	if fault == nil {
		return err
	}
	status := report.Member{State: plan.Failed, Message: fault.Error()}
	switch taken, isTaken := errors.AsType[*subsys.TakenError](fault); {
	case member == in.Parent:
		return err
	case isTaken && taken.Owner.Kind != "":
		status = report.Member{State: plan.Pending, Message: "waiting for its former proxy to be removed: " + taken.Error()}
	case p.Report.Members[member.String()].Name != "":
		status = p.Report.Members[member.String()]
		status.Note = fault.Error() // The member keeps its state, because its traffic still flows.
	}
	p.Report.SetMemberStatus(member, status)
	in.Reached(in.Now.Add(memberRetry))
	return nil
}

func (r *Reconciler) applyCertificates(ctx context.Context, in *group.Inputs, p *group.Plan) (errs error) {
	for _, certificate := range p.Names.Certificates {
		_, err := r.Operator.Secrets.Ensure(ctx, certificate.Want, nil)
		errs = errors.Join(errs, reportWriteError(in, p, certificate.Member, err))
	}
	return errs
}

func (r *Reconciler) deleteUnwanted(ctx context.Context, in *group.Inputs, p *group.Plan) error {
	op := r.Operator
	var deletions errgroup.Group
	deletions.SetLimit(parallelWrites)
	errs := make([]error, len(p.Egress.DeleteSlices))
	for i, slice := range p.Egress.DeleteSlices {
		deletions.Go(func() error {
			errs[i] = op.EndpointSlices.Delete(ctx, slice)
			return nil
		})
	}
	_ = deletions.Wait()
	for _, service := range p.Egress.DeleteServices {
		errs = append(errs, r.Workloads.RemoveService(ctx, service))
	}
	for _, secret := range p.Names.DeleteCertificates {
		// Tailscale's operator creates a Role and a RoleBinding for each certificate. They are found by the Secret's
		// name, so the Secret is deleted last.
		err := errors.Join(
			op.RoleBindings.Prune(ctx, in.Parent, func(binding *rbacv1.RoleBinding) bool { return binding.Name != secret.Name }),
			op.Roles.Prune(ctx, in.Parent, func(role *rbacv1.Role) bool { return role.Name != secret.Name }))
		if err == nil {
			err = op.Secrets.Delete(ctx, secret)
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

// openGates sets the condition of the Pods' readiness gate to true.
func (r *Reconciler) openGates(ctx context.Context, pods []*corev1.Pod) error {
	var errs []error
	for _, planned := range pods {
		// Read the Pod from the cache again, because this reconcile may just have annotated it.
		if current, exists := r.Operator.Pods.Get(planned.Namespace, planned.Name); exists && current.UID == planned.UID && !pod.Is(current, pod.Gate) {
			_, err := r.Operator.Pods.EditStatus(ctx, current, func(next *corev1.Pod) {
				others := slices.DeleteFunc(next.Status.Conditions, func(condition corev1.PodCondition) bool { return condition.Type == pod.Gate })
				next.Status.Conditions = append(others, corev1.PodCondition{Type: pod.Gate, Status: corev1.ConditionTrue, LastTransitionTime: metav1.Now()})
			})
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

func (r *Reconciler) writeStatus(ctx context.Context, ref api.Ref, live *api.ProxyGroup, status group.Status) error {
	if live == nil || live.DeletionTimestamp != nil && status.State == "" {
		r.collector.Forget(ref)
	}
	if live == nil || status.State == "" {
		return nil
	}
	conditions := workloads.Conditions(status.Conditions)
	_, err := r.Operator.ProxyGroups.EditStatus(ctx, live, func(next *api.ProxyGroup) {
		subsys.SetConditions(&next.Status.Conditions, next.Generation, api.SideConditions(), conditions...)
		if status.SetsDevices {
			next.Status.Devices, next.Status.URL, next.Status.Machines = status.Devices, status.URL, status.Machines
		}
	})
	// An admission policy that refuses other writes to the group may refuse its status too. The failure is then
	// reported only in an event and in the metric.
	if err != nil && (status.State != plan.Failed || subsys.Fault(err) == nil) {
		return err
	}
	changed := r.collector.Set(ref, string(api.KindProxyGroup), status.State)
	if (err == nil || changed) && (status.State == plan.Invalid || status.State == plan.Failed) {
		r.Operator.WarnIfNew(live, live.Status.Conditions, conditions[0], conditions[0].Reason)
	}
	return err
}
