package group

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/proxies/internal/plan"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/apiserver"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/device"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/egress"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/workload"
)

var reasons = plan.Reasons{
	plan.Ready: api.ReasonProxyGroupReady, plan.Pending: api.ReasonProxyGroupCreating,
	plan.Invalid: api.ReasonProxyGroupInvalid, plan.Failed: api.ReasonProxyGroupCreationFailed,
}

// Status is what a group's status should say.
type Status struct {
	// State is empty if the status stays as it is.
	State plan.State
	// Conditions begin with ProxyGroupReady.
	Conditions []metav1.Condition
	// Devices, URL and Machines replace the present ones if SetsDevices.
	SetsDevices bool
	Devices     []api.Device
	URL         string
	Machines    *api.MachineCounts
}

// fixedStatus returns a Plan.Status that does not depend on the outcome of the writes. It sets ProxyGroupReady and the
// side conditions, and corrects ProxyGroupAvailable only if that has become wrong.
func fixedStatus(in *Inputs, status plan.Status) func(plan.Outcome) Status {
	switch available := slices.ContainsFunc(in.Replicas, device.Replica.Ready); {
	case in.Group == nil:
	case available && meta.IsStatusConditionFalse(in.Group.Status.Conditions, api.ConditionProxyGroupAvailable):
		status.Side = append(status.Side, plan.Condition(api.ConditionProxyGroupAvailable, true, api.ReasonProxyGroupAvailable, "at least one replica is ready"))
	case !available && meta.IsStatusConditionTrue(in.Group.Status.Conditions, api.ConditionProxyGroupAvailable):
		status.Side = append(status.Side, plan.Condition(api.ConditionProxyGroupAvailable, false, reasons[status.State], "no replica is ready"))
	}
	return func(plan.Outcome) Status {
		return Status{State: status.State, Conditions: status.Conditions(api.ConditionProxyGroupReady, reasons)}
	}
}

// runningStatus returns the status of a group that has replicas to run. apiStatus is nil unless its type is
// kube-apiserver.
func runningStatus(status plan.Status, state workload.State, apiStatus *apiserver.Status) Status {
	if status.State == "" || apiStatus != nil && apiStatus.Unsettled && status.State != plan.Failed {
		return Status{}
	}
	wanted, reason := len(state.Replicas), api.ReasonProxyGroupCreating
	switch {
	case state.Ready == wanted && wanted > 0:
		reason = api.ReasonProxyGroupAvailable
	case state.Ready == 0 && slices.ContainsFunc(state.Replicas, func(r device.Replica) bool { return r.Obstacle != "" }):
		reason = api.ReasonLockedOut
	case state.Failing:
		reason = api.ReasonReplicaFailing
	}
	status.Side = append(status.Side, plan.Condition(api.ConditionProxyGroupAvailable, state.Ready > 0, reason, fmt.Sprintf("%d/%d replicas are ready", state.Ready, wanted)))
	if status.State == plan.Ready && wanted == 0 {
		status.State, status.Message = plan.Pending, "spec.replicas is 0"
	}
	out := Status{SetsDevices: true, Devices: state.Devices()}
	if apiStatus != nil {
		out.URL, status.Side = apiStatus.URL, append(status.Side, apiStatus.Valid, apiStatus.Configured)
		switch {
		case apiStatus.Valid.Status != metav1.ConditionTrue:
			status.State, status.Message = plan.Invalid, apiStatus.Valid.Message
		case status.State == plan.Ready && apiStatus.Configured.Status != metav1.ConditionTrue:
			status.State, status.Message = plan.Pending, apiStatus.Configured.Message
		}
	}
	if status.State == plan.Pending && state.Failing && status.Message == state.Waiting {
		status.Reason = api.ReasonReplicaFailing
	}
	out.State, out.Conditions = status.State, status.Conditions(api.ConditionProxyGroupReady, reasons)
	return out
}

// statusWithMachines is runningStatus for a group that has spec.machines. After a change of leader, the status of the
// machines stays as it is until the new leader has listed the tailnet.
func statusWithMachines(in *Inputs, status plan.Status, state workload.State, machines *egress.MachineStatus) Status {
	condition, counts := machines.Condition(in.Machines), &machines.Counts
	before := meta.FindStatusCondition(in.Group.Status.Conditions, api.ConditionMachinesReady)
	if !in.Machines.Listed && in.Machines.Problem == "" && before != nil && before.ObservedGeneration == in.Group.Generation {
		condition, counts = *before, in.Group.Status.Machines
	}
	status.Side = append(status.Side, condition)
	out := runningStatus(status, state, nil)
	out.Machines = counts
	return out
}
