// Package proxies runs Tailscale's proxies for Services, Ingresses, Connectors and ProxyGroups.
package proxies

import (
	"context"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/proxies/internal/class"
	"github.com/tailbridge/tailbridge/proxies/internal/group"
	"github.com/tailbridge/tailbridge/proxies/internal/group/report"
	"github.com/tailbridge/tailbridge/proxies/internal/parent"
	"github.com/tailbridge/tailbridge/proxies/internal/site"
	"github.com/tailbridge/tailbridge/proxies/internal/workload"
	"github.com/tailbridge/tailbridge/proxies/tailnet"
	"github.com/tailbridge/tailbridge/subsys"
)

// Register adds the subsystems for proxies and their classes to an operator. Until ctx ends, it
// also checks the tailnet for deleted devices.
func Register(ctx context.Context, op *subsys.Operator, options Options) error {
	settings, err := options.settings(op.Namespace)
	if err != nil {
		return err
	}
	client, err := tailnet.New(options.Tailnet, op.Transport("tailscale"))
	if err != nil {
		return err
	}
	runner := workload.NewRunner(&site.Site{Operator: op, Settings: settings, Tailnet: client})
	reports := report.NewBoard(runner.Site)
	class.Register(op)
	parents := parent.Register(runner, reports)
	queues := map[api.Kind]*subsys.Queue{
		api.KindService: parents, api.KindIngress: parents, api.KindConnector: parents,
		api.KindProxyGroup: group.Register(runner, reports),
	}
	go runner.Devices.Patrol(ctx, options.DeviceCheckInterval, func(owner api.Ref) *subsys.Queue { return queues[owner.Kind] })
	return nil
}
