package group

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/proxies/internal/group/apiserver"
	"github.com/tailbridge/tailbridge/proxies/internal/site"
	"github.com/tailbridge/tailbridge/proxies/internal/workload"
	"github.com/tailbridge/tailbridge/subsys"
)

var groupReasons = workload.Reasons{
	site.Ready: api.ReasonProxyGroupReady, site.Pending: api.ReasonProxyGroupCreating,
	site.Invalid: api.ReasonProxyGroupInvalid, site.Failed: api.ReasonProxyGroupCreationFailed,
}

func (r *reconciler) reportState(ctx context.Context, group *api.ProxyGroup, verdict workload.Verdict, state workload.State, apiStatus *apiserver.Status) error {
	if verdict.State == "" {
		return nil
	}
	wanted := len(state.Replicas)
	reason := api.ReasonProxyGroupCreating
	if state.Ready == wanted && wanted > 0 {
		reason = api.ReasonProxyGroupAvailable
	}
	verdict.Side = append(verdict.Side, subsys.Condition(api.ConditionProxyGroupAvailable, state.Ready > 0, reason, fmt.Sprintf("%d/%d replicas are ready", state.Ready, wanted)))
	if verdict.State == site.Ready && wanted == 0 {
		verdict.State, verdict.Message = site.Pending, "spec.replicas is 0"
	}
	url := ""
	if apiStatus != nil {
		url, verdict.Side = apiStatus.URL, append(verdict.Side, apiStatus.Valid, apiStatus.Configured)
		switch {
		case apiStatus.Valid.Status != metav1.ConditionTrue:
			verdict.State, verdict.Message = site.Invalid, apiStatus.Valid.Message
		case verdict.State == site.Ready && apiStatus.Configured.Status != metav1.ConditionTrue:
			verdict.State, verdict.Message = site.Pending, apiStatus.Configured.Message
		}
	}
	return r.writeStatus(ctx, group, verdict, groupReasons, func(status *api.ProxyGroupStatus) { status.Devices, status.URL = state.Devices(), url })
}

// reportVerdict changes only ProxyGroupReady and the side conditions.
func (r *reconciler) reportVerdict(ctx context.Context, group *api.ProxyGroup, verdict workload.Verdict, reasons workload.Reasons) error {
	if verdict.State == "" {
		return nil
	}
	return r.writeStatus(ctx, group, verdict, reasons, func(*api.ProxyGroupStatus) {})
}

func (r *reconciler) writeStatus(ctx context.Context, group *api.ProxyGroup, verdict workload.Verdict, reasons workload.Reasons, describe func(*api.ProxyGroupStatus)) error {
	conditions := verdict.Conditions(api.ConditionProxyGroupReady, reasons)
	if _, err := r.ProxyGroups.EditStatus(ctx, group, func(next *api.ProxyGroup) {
		subsys.SetConditions(&next.Status.Conditions, next.Generation, api.SideConditions(), conditions...)
		describe(&next.Status)
	}); err != nil {
		return err
	}
	r.census.Set(api.GroupRef(group.Name), censusKind, verdict.State)
	if verdict.State == site.Invalid || verdict.State == site.Failed {
		r.WarnIfNew(group, group.Status.Conditions, conditions[0], conditions[0].Reason)
	}
	return nil
}
