package parent

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/proxies/internal/dedicated"
	"github.com/tailbridge/tailbridge/proxies/internal/site"
	"github.com/tailbridge/tailbridge/proxies/internal/workload"
	"github.com/tailbridge/tailbridge/subsys"
)

var connectorReasons = workload.Reasons{
	site.Ready: api.ReasonConnectorCreated, site.Pending: api.ReasonConnectorCreating,
	site.Invalid: api.ReasonConnectorInvalid, site.Failed: api.ReasonConnectorCreationFailed,
}

func (r *round) connector(ctx context.Context, connector *api.Connector) error {
	if connector.DeletionTimestamp != nil {
		gone, err := r.vacate(ctx)
		if gone {
			_, err = r.Connectors.Edit(ctx, connector, func(next *api.Connector) { subsys.SetFinalizers(next) })
			return err
		}
		return errors.Join(err, r.reportConnector(ctx, connector, stuck(err), connectorReasons, nil))
	}
	if name := connector.Spec.Tailnet; name != "" {
		verdict := workload.Invalid(fmt.Errorf("spec.tailnet (%.253q) is not served yet, so this Connector's proxies are left as they are", name))
		return r.reportConnector(ctx, connector, verdict, workload.Reasons{site.Invalid: api.ReasonTailnetNotServed}, nil)
	}
	spec, err := dedicated.ConnectorSpec(connector)
	if err != nil {
		return r.reportConnector(ctx, connector, workload.Invalid(err), connectorReasons, nil)
	}
	if connector, err = r.Connectors.Edit(ctx, connector, func(next *api.Connector) { subsys.SetFinalizers(next, api.Finalizer) }); err != nil {
		return err
	}
	result, verdict, err := r.ensure(ctx, connector, spec, api.CanonicalName(connector.Spec.ProxyClass))
	if verdict.State == site.Ready && spec.Replicas == 0 {
		verdict.State, verdict.Message = site.Pending, "spec.replicas is 0"
	}
	return errors.Join(err, r.reportConnector(ctx, connector, verdict, connectorReasons, &result.State))
}

// reportConnector leaves the roles and devices as they are unless there is a workload to describe.
func (r *round) reportConnector(ctx context.Context, connector *api.Connector, verdict workload.Verdict, reasons workload.Reasons, state *workload.State) error {
	if verdict.State == "" {
		return nil
	}
	conditions := verdict.Conditions(api.ConditionConnectorReady, reasons)
	_, err := r.Connectors.EditStatus(ctx, connector, func(next *api.Connector) {
		subsys.SetConditions(&next.Status.Conditions, next.Generation, api.SideConditions(), conditions...)
		if state == nil || !state.Exists {
			return
		}
		status := api.ConnectorStatus{
			Conditions: next.Status.Conditions, Devices: state.Devices(),
			IsExitNode: next.Spec.ExitNode, IsAppConnector: next.Spec.AppConnector != nil,
		}
		if router := next.Spec.SubnetRouter; router != nil {
			status.SubnetRoutes = strings.Join(router.AdvertiseRoutes, ",")
		}
		if len(status.Devices) > 0 {
			status.Hostname, status.TailnetIPs = status.Devices[0].Hostname, status.Devices[0].TailnetIPs
		}
		next.Status = status
	})
	if err == nil {
		r.announce(connector, kindConnector, verdict.State, connector.Status.Conditions, conditions[0], conditions[0].Reason)
	}
	return err
}
