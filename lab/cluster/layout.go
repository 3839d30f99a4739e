package cluster

import (
	"net/netip"
	"strings"

	"github.com/tailbridge/tailbridge/lab/apiserver"
)

// The lab's fixed names and addresses. None of them is visible on the host.
const (
	Namespace = "tailscale" // the operator's
	NodeName  = "lab-node"  // the control plane's, and the only one in a lab without workers

	NodeIPv4 = "10.200.0.1"
	NodeIPv6 = "fd00:10:200::1"
	PodsIPv4 = "10.244.0.0/16"
	PodsIPv6 = "fd00:10:244::/64"

	// Ledger is the host name of the tailnet machine that every lab starts with.
	Ledger = "ledger"

	// ContainerdSocket is a path in each node's own mount namespace.
	ContainerdSocket = "/run/containerd/containerd.sock"
)

// A Layout is the configuration that the process which starts a lab passes to lab/cmd/node, which runs inside
// the lab's namespaces.
type Layout struct {
	Dir      string // logs and state, on the host
	Families apiserver.Families
	Domain   string // of the cluster's own DNS names
	APIPort  int    // the same inside and on the host's loopback, so one kubeconfig serves both
	Workers  int    // see Options
	// Headscale and Suffix are as in Options.
	Headscale, Suffix string
}

// ByFamily returns v4, v6 or both, according to the cluster's address families. The primary family comes first.
func (l Layout) ByFamily(v4, v6 string) []string {
	var values []string
	for services := range strings.SplitSeq(string(l.Families), ",") {
		if netip.MustParsePrefix(services).Addr().Is4() {
			values = append(values, v4)
		} else {
			values = append(values, v6)
		}
	}
	return values
}

// ClusterDNS returns the address of CoreDNS's Service.
func (l Layout) ClusterDNS() string { return l.ByFamily("10.96.0.10", "fd00:10:96::a")[0] }

// Nameserver returns the address of our nameserver's Service.
func (l Layout) Nameserver() string { return l.ByFamily("10.96.0.53", "fd00:10:96::35")[0] }
