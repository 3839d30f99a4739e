//go:build e2e

package e2e

import (
	"net"
	"testing"

	"github.com/tailbridge/tailbridge/lab/cluster"
	"github.com/tailbridge/tailbridge/lab/scenario"
	"github.com/tailbridge/tailbridge/lab/tailnet"
)

// The other scenarios rely on this: the cluster's network and the tailnet each work, and no traffic passes
// between them without a proxy.
func TestLabKeepsClusterAndTailnetApart(t *testing.T) {
	s := scenario.Shared(t)
	s.Backend("web")
	service := s.Apply(`
apiVersion: v1
kind: Service
metadata: {name: web}
spec: {ipFamilyPolicy: PreferDualStack, selector: {app: web}, ports: [{port: 80}]}`)
	client, laptop := s.Client(), s.Machine("laptop")
	s.Eventually("a Pod reaches a Service by name", client.Fetches("http://web."+s.Namespace, "web 80 /"))
	s.Eventually("and by its last address", client.Fetches("http://"+net.JoinHostPort(service.Field(".spec.clusterIPs[-1]"), "80"), "web 80 /"))
	s.Eventually("a machine reaches another", laptop.Fetches("https://"+cluster.Ledger+"."+tailnet.Domain, "hello from ledger"))

	s.Must(scenario.Fails(client.Fetches("http://" + laptop.Addresses[0].String()))())
	s.Must(scenario.Fails(laptop.Fetches("http://" + service.Field(".spec.clusterIP")))())
}
