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

// links gives the node its addresses and the Pods their bridge. The default
// routes lead nowhere, but without them nothing could be sent to a Service.
const links = `link set lo up
link add node0 type veth peer name nowhere0
address add ` + cluster.NodeIPv4 + `/24 dev node0
address add ` + cluster.NodeIPv6 + `/64 dev node0 nodad
link set nowhere0 up
link set node0 up
route add 0.0.0.0/0 dev node0
route add ::/0 dev node0
`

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
	ip := exec.CommandContext(ctx, scratch+"/bin/ip", "-batch", "-")
	ip.Stdin = strings.NewReader(links)
	_, err := process.Output(ip)
	return err
}
