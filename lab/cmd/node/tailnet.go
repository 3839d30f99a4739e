//go:build linux

package main

import (
	"context"
	"net/netip"
	"os"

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
	if _, err := control.Start(ctx, control.Config{Addr: netip.MustParseAddr(cluster.NodeIPv4), CA: ca, Log: log}); err != nil {
		return err
	}
	ledger, err := n.StartMachine(ctx, machine.Spec{Hostname: cluster.Ledger})
	if err != nil {
		return err
	}
	return ledger.Serve()
}
