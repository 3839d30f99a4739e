//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"strings"

	"github.com/tailbridge/tailbridge/lab/cluster"
	"github.com/tailbridge/tailbridge/lab/process"
)

// links gives the control plane's node its addresses. The default routes lead nowhere, but without them nothing
// could be sent to a Service. No host has the two neighbours' addresses: see worker.addRoutes.
const links = `link set lo up
link add node0 type veth peer name nowhere0
address add ` + cluster.NodeIPv4 + `/24 dev node0
address add ` + cluster.NodeIPv6 + `/64 dev node0 nodad
link set nowhere0 up
link set node0 up
route add 0.0.0.0/0 dev node0
route add ::/0 dev node0
neighbour add ` + silentIPv4 + ` lladdr 02:00:00:00:00:01 dev node0
neighbour add ` + silentIPv6 + ` lladdr 02:00:00:00:00:01 dev node0
`

const silentIPv4, silentIPv6 = "10.200.0.254", "fd00:10:200::fe"

// workerLinks gives a worker its two addresses, and sends all else to the control plane's node, which routes between the workers.
const workerLinks = `link set lo up
address add %s/32 dev eth0
address add %s/128 dev eth0 nodad
address add fe80::2/64 dev eth0 nodad
link set eth0 up
route add default via ` + cluster.NodeIPv4 + ` dev eth0 onlink
route add ::/0 via fe80::1 dev eth0
`

func (n *node) addresses() (v4, v6 string) {
	if n.number == 0 {
		return cluster.NodeIPv4, cluster.NodeIPv6
	}
	return fmt.Sprint("10.200.0.1", n.number), fmt.Sprint("fd00:10:200::1", n.number)
}

// podRanges returns the node's parts of cluster.PodsIPv4 and cluster.PodsIPv6.
func (n *node) podRanges() (v4, v6 string) {
	return fmt.Sprintf("10.244.%d.0/20", 16*n.number), fmt.Sprintf("fd00:10:244::%d:0/112", n.number)
}

func (n *node) makeNetwork(ctx context.Context) error {
	for name, value := range map[string]string{
		"ipv4/ip_forward":                 "1",
		"ipv4/conf/all/rp_filter":         "0",
		"ipv4/conf/default/rp_filter":     "0",
		"ipv6/conf/all/forwarding":        "1",
		"ipv6/conf/default/accept_dad":    "0",
		"bridge/bridge-nf-call-iptables":  "1",
		"bridge/bridge-nf-call-ip6tables": "1",
	} {
		err := os.WriteFile("/proc/sys/net/"+name, []byte(value), 0o644)
		if errors.Is(err, fs.ErrNotExist) && strings.HasPrefix(name, "bridge/") {
			return fmt.Errorf("Pods cannot reach Services without bridge netfilter, and the lab loads no kernel module itself: run modprobe br_netfilter (%w)", err) //nolint:staticcheck // Pods is a proper name
		} else if err != nil {
			return err
		}
	}
	if n.number == 0 {
		return runIP(ctx, links)
	}
	if err := cluster.Poll(ctx, func(ctx context.Context) error { return runIP(ctx, "link show eth0\n") }); err != nil {
		return err
	}
	v4, v6 := n.addresses()
	return runIP(ctx, fmt.Sprintf(workerLinks, v4, v6))
}

func runIP(ctx context.Context, commands string) error {
	ip := exec.CommandContext(ctx, scratch+"/bin/ip", "-batch", "-")
	ip.Stdin = strings.NewReader(commands)
	_, err := process.Output(ip)
	return err
}
