// Package group plans a ProxyGroup's replicas and their config. Each plan computes the whole config from all of the
// group's members.
package group

import (
	"cmp"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/proxies/internal/plan"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/apiserver"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/device"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/egress"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/ingress"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/members"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/pod"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/remote"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/report"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/tsservice"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/unapplied"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/workload"
)

// Inputs are all that a group's plan is made from.
type Inputs struct {
	members.Inputs
	Class plan.Class
	// MayImpersonate says that the ServiceAccount for an API server proxy in auth mode exists.
	MayImpersonate bool
	// PartlyAppliedSince is the last plan's egress.Children.PartlyAppliedSince.
	PartlyAppliedSince time.Time
}

// Workload returns the inputs that a group has in common with a dedicated proxy.
func (in *Inputs) Workload() *workload.Inputs { return &in.Inputs.Inputs }

// Plan is what to write for one group. A nil part is left as it is.
type Plan struct {
	// Edit adds the finalizer. It is written before a new StatefulSet, so that the group cannot be deleted unnoticed
	// once it has a device.
	Edit *Edit
	// Disown removes the owner references that format 1 and Tailscale's operator put on a group's Secrets.
	Disown bool

	Config *corev1.ConfigMap
	// PruneConfig deletes the ConfigMap that the replicas mount.
	PruneConfig bool
	Egress      egress.Children
	Names       tsservice.Plan
	Report      *report.Report
	Workload    *workload.Plan
	Budget      *policyv1.PodDisruptionBudget
	// OpenGates are the Pods whose readiness gate to set to true, once the endpoints and the advertisements are
	// written.
	OpenGates []*corev1.Pod

	Withdrawals members.Withdrawals
	// Disrupts has the same meaning as in workload.Plan. It is also set when the plan removes the finalizers.
	Disrupts bool
	// Status gives the group's status, once the outcome of the writes is known.
	Status func(plan.Outcome) Status
}

// Edit is a change of a group's metadata.
type Edit struct {
	// Finalizers are all of the operator's finalizers that the group should have.
	Finalizers []string
	// ServedAs, if set, is the value of api.AnnotationServedAs.
	ServedAs string
}

// New plans for a group, which may not exist.
func New(in *Inputs) Plan {
	newer := in.NewerFormat()
	if in.ReportConfigMap != nil {
		newer = cmp.Or(newer, plan.NewerFormat(in.ReportConfigMap))
	}
	switch {
	case newer != "":
		return Plan{Status: fixedStatus(in, plan.Status{State: plan.Invalid, Message: newer})}
	case in.Group == nil || in.Group.DeletionTimestamp != nil:
		return remove(in)
	}
	spec, notRunnable := specOf(in)
	if spec == nil {
		return Plan{Disown: true, Workload: new(workload.Leave(in.Workload())), Status: fixedStatus(in, notRunnable)}
	}
	return run(in, spec, notRunnable)
}

func run(in *Inputs, spec *workload.Spec, notRunnable plan.Status) Plan {
	out, result := Plan{Disown: true, Edit: &Edit{Finalizers: []string{api.Finalizer}}}, members.NewResult()
	replicas := markServing(in.Wanted(spec), device.ReadRecord(in.Record), in.Timer)
	var apiStatus *apiserver.Status
	switch spec.Kind {
	case pod.EgressGroup:
		// An earlier group of this name may have been of another type.
		out.Egress, out.Names = egress.Plan(&in.Inputs, replicas, spec, in.PartlyAppliedSince, result), releaseNames(in, result.Report)
	case pod.IngressGroup:
		out.Egress, out.Names = egress.Remove(&in.Inputs), ingress.Plan(&in.Inputs, replicas, spec, result)
	default:
		apiStatus, out.Egress = new(apiserver.Status), egress.Remove(&in.Inputs)
		out.Names, *apiStatus = apiserver.Plan(&in.Inputs, replicas, spec, result)
		out.Edit.Finalizers = append(out.Edit.Finalizers, api.FinalizerKubeAPIServer)
	}
	spec.Behind = result.Behind
	for _, name := range slices.Sorted(maps.Keys(in.Mounted())) {
		spec.Mounted += api.Digest(in.Mounted()[name])
	}
	for _, certificate := range in.Certificates {
		spec.Certificates = append(spec.Certificates, certificate.Name)
	}
	proxies := workload.Run(in.Workload(), spec)
	proxies.Isolation = new(workload.Isolation)
	if out.Egress.Isolated {
		proxies.Isolation = in.Isolate(spec.Selector, append(out.Egress.Rules, workload.Admit(nil, in.OwnPorts(spec)...))...)
	}
	renewals := tsservice.Renewals(&in.Inputs, replicas)
	proxies.Pods = append(proxies.Pods, renewals...)
	proxies.State.Unapplied = slices.Concat(proxies.State.Unapplied, out.Names.Failures, unapplied.ProxyGroup(in.Group))
	if apiStatus != nil && apiStatus.Note != "" {
		proxies.State.Unapplied = append(proxies.State.Unapplied, apiStatus.Note)
	}
	if result.Files != nil {
		out.Config = &corev1.ConfigMap{ObjectMeta: in.Child(spec, ConfigMapName(in.Group)), BinaryData: result.Files}
	}
	out.Workload, out.Report, out.Budget, out.OpenGates = &proxies, &result.Report, disruptionBudget(in, spec), gatesToOpen(replicas, result)
	if out.Egress.Unfinished { // A ready Pod would let a rollout continue before all machines have their endpoints.
		out.OpenGates = nil
	}
	out.Withdrawals, out.Disrupts = result.Withdrawals, proxies.Disrupts || len(renewals) > 0
	out.Status = func(outcome plan.Outcome) Status {
		status := proxies.State.Status(outcome)
		if spec.Paused && spec.RuntimeNote == "" {
			status.State, status.Message = notRunnable.State, notRunnable.Message
		}
		if status.State == plan.Failed && in.Tailnet.Unavailable != "" {
			status.Reason = api.ReasonProxyGroupTailnetUnavailable
		}
		machines := out.Egress.Machines
		if machines == nil {
			return runningStatus(status, proxies.State, apiStatus)
		}
		return statusWithMachines(in, status, proxies.State, machines)
	}
	// A group stays marked as restored until it is ready. If it has Tailscale Services, the ID that owns them must have
	// been restored too.
	if !spec.Restoring || out.Status(plan.Outcome{}).State == plan.Ready && (in.HasIdentity || len(result.Report.Names) == 0) {
		out.Edit.ServedAs = plan.ServedAs(in.Parent, in.Group)
	}
	return out
}

// releaseNames releases all of a group's Tailscale Services.
func releaseNames(in *Inputs, out report.Report) tsservice.Plan {
	names := tsservice.New(&in.Inputs, out)
	names.Release(nil) // Wait for no replica: they are all being removed, or are of a type that advertises nothing.
	return names.Plan
}

// remove plans for a group that is being deleted or does not exist.
func remove(in *Inputs) Plan {
	out := Plan{Disown: true, PruneConfig: true, Egress: egress.Remove(&in.Inputs), Report: new(report.New())}
	out.Names = releaseNames(in, *out.Report)
	if in.Group == nil {
		out.Workload, out.Status = new(workload.RemoveOrphaned(in.Workload())), fixedStatus(in, plan.Status{})
		out.Disrupts = !out.Workload.State.Gone || len(out.Report.Names) > 0
		return out
	}
	out.Workload = new(workload.Remove(in.Workload(), remote.ParentDeleted))
	state := out.Workload.State
	state.Failures = append(state.Failures, out.Names.Failures...)
	services := slices.DeleteFunc(slices.Clone(in.Services), egress.HoldsOnlyAddresses)
	if state.Gone && in.ReportConfigMap == nil && len(out.Report.Names)+len(in.Mounted())+len(services)+len(in.EndpointSlices) == 0 {
		out.Edit, out.Disrupts = &Edit{}, true
	}
	out.Status = func(outcome plan.Outcome) Status {
		if problem := cmp.Or(state.Problem(outcome), outcome.Note); problem != "" {
			return fixedStatus(in, plan.Status{State: plan.Failed, Message: "cannot remove the group yet: " + problem})(outcome)
		}
		return Status{}
	}
	return out
}

// disruptionBudget lets evictions take one replica at a time, even if it is the only one.
func disruptionBudget(in *Inputs, spec *workload.Spec) *policyv1.PodDisruptionBudget {
	return &policyv1.PodDisruptionBudget{ObjectMeta: in.Child(spec, spec.Name), Spec: policyv1.PodDisruptionBudgetSpec{
		Selector:                   &metav1.LabelSelector{MatchLabels: spec.Selector},
		MaxUnavailable:             new(intstr.FromInt(1)),
		UnhealthyPodEvictionPolicy: new(policyv1.AlwaysAllow),
	}}
}
