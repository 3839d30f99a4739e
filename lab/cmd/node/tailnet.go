//go:build linux

package main

import (
	"context"
	"errors"
	"net/netip"
	"os"

	"github.com/tailbridge/tailbridge/lab/apiserver"
	"github.com/tailbridge/tailbridge/lab/cluster"
	"github.com/tailbridge/tailbridge/lab/internal/headscale"
	"github.com/tailbridge/tailbridge/lab/internal/policy"
	"github.com/tailbridge/tailbridge/lab/tailnet"
	"github.com/tailbridge/tailbridge/lab/tailnet/control"
	"github.com/tailbridge/tailbridge/lab/tailnet/machine"
)

// startTailnet starts the coordination server, set up as docs/install.md says, and the tailnet's first machine.
func (n *node) startTailnet(ctx context.Context) error {
	start := n.startStandIn
	if n.Headscale != "" {
		start = n.startHeadscale
	}
	text, scopes, err := policy.FromManual()
	if err != nil {
		return err
	}
	if err := start(ctx, text, scopes); err != nil {
		return err
	}
	ledger, err := n.StartMachine(ctx, machine.Spec{Hostname: cluster.Ledger, Tags: []string{"tag:ledger"}})
	if err != nil {
		return err
	}
	return ledger.Serve()
}

func (n *node) startStandIn(ctx context.Context, policy string, scopes []string) error {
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
	server, err := control.Start(ctx, config)
	if err != nil {
		return err
	}
	admin := server.Admin()
	_, err = admin.AddPolicy(ctx, policy)
	return errors.Join(err, admin.RequireApproval(ctx), admin.PutClient(ctx, tailnet.Client{ID: tailnet.ClientID, Secret: tailnet.ClientSecret, Scopes: scopes}))
}

// startHeadscale ignores the scopes of docs/install.md, because its OAuth client gets those of docs/headscale.md.
func (n *node) startHeadscale(ctx context.Context, policy string, _ []string) error {
	server, err := headscale.Start(ctx, headscale.Options{
		Program: n.Headscale, Dir: n.Path("headscale"), Log: n.Path("control.log"), Suffix: n.Suffix,
		Address: netip.AddrPortFrom(netip.MustParseAddr(cluster.NodeIPv4), tailnet.Port),
	})
	if err != nil {
		return err
	}
	n.exitWith(server.Process)
	if _, err := tailnet.NewAdmin(cluster.LoginServer, nil).AddPolicy(ctx, policy); err != nil {
		return err
	}
	client, err := server.CreateClient(ctx)
	return errors.Join(err, os.WriteFile(n.Path("client_id"), []byte(client.ID), 0o600), os.WriteFile(n.Path("client_secret"), []byte(client.Secret), 0o600))
}
