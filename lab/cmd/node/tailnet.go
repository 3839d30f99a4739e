//go:build linux

package main

import (
	"context"
	"net/netip"
	"os"

	"github.com/tailbridge/tailbridge/lab/apiserver"
	"github.com/tailbridge/tailbridge/lab/cluster"
	"github.com/tailbridge/tailbridge/lab/tailnet/control"
	"github.com/tailbridge/tailbridge/lab/tailnet/machine"
)

// startTailnet starts the coordination server and the tailnet's first machine.
func (n *node) startTailnet(ctx context.Context) error {
	ca, err := cluster.Authority()
	if err != nil {
		return err
	}
	log, err := os.Create(n.Path("control.log"))
	if err != nil {
		return err
	}
	config := control.Config{Addr: netip.MustParseAddr(cluster.NodeIPv4), CA: ca, Log: log}
	if n.Families == apiserver.IPv6Only {
		config.Addr6 = netip.MustParseAddr(cluster.NodeIPv6)
	}
	if _, err := control.Start(ctx, config); err != nil {
		return err
	}
	ledger, err := n.StartMachine(ctx, machine.Spec{Hostname: cluster.Ledger})
	if err != nil {
		return err
	}
	return ledger.Serve()
}
