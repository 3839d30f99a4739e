package fleet

import (
	"context"
	"fmt"
	"net"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/tailbridge/tailbridge/lab/process"
	"github.com/tailbridge/tailbridge/lab/rig"
	"github.com/tailbridge/tailbridge/lab/tailnet"
	"github.com/tailbridge/tailbridge/lab/tools"
)

// nameserver is the binary's other mode, on the rig's API server.
type nameserver struct {
	rig                   *rig.Rig
	address, metrics, log string
}

func startNameserver(t *testing.T, r *rig.Rig, environment ...string) *nameserver {
	program, err := tools.Tailbridge(t.Context())
	r.Must(err)
	freeAddress := func() string {
		port, err := process.FreePort()
		r.Must(err)
		return fmt.Sprint("127.0.0.1:", port)
	}
	n := &nameserver{rig: r, address: freeAddress(), metrics: freeAddress(), log: filepath.Join(t.TempDir(), "nameserver.log")}
	cmd := exec.Command(program, "--mode=nameserver", "--kubeconfig="+r.Server.Kubeconfig, "--namespace="+r.OperatorNamespace,
		"--dns-listen="+n.address, "--metrics-listen="+n.metrics, "--log-level=debug", "--query-trace-ratio=1")
	cmd.Env = append([]string{}, environment...)
	p, err := process.Start(cmd, n.log)
	r.Must(err)
	t.Cleanup(p.Kill)
	return n
}

// publish does for a dedicated proxy what the EndpointSlice controller would.
func (n *nameserver) publish(service *rig.Object) {
	n.rig.Applyf(`{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, addressType: IPv4, endpoints: [{addresses: [10.244.0.9], conditions: {ready: true}}],
  metadata: {name: %s, namespace: %s, labels: {kubernetes.io/service-name: %[1]s}}}`, service.Ref().ChildName(), n.rig.OperatorNamespace)
}

func (n *nameserver) resolves(host string) func() error {
	resolver := net.Resolver{PreferGo: true, Dial: func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, n.address)
	}}
	return func() error {
		_, err := resolver.LookupHost(context.Background(), host+"."+tailnet.Domain+".")
		return err
	}
}
