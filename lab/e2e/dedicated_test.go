//go:build e2e

package e2e

import (
	"fmt"
	"net/netip"
	"time"

	"github.com/tailbridge/tailbridge/lab/scenario"
)

// configReloadTimeout is the time limit for a config change to reach a running proxy. Without the operator's help, the kubelet
// takes 60 to 90 s.
const configReloadTimeout = 30 * time.Second

// applyEgress applies the egress example under a name of its own, for the machine s.Name(name).
func applyEgress(s *scenario.Scenario, name string) *scenario.Object {
	s.Helper()
	return s.ApplyExample("egress.yaml", "name: ledger", "name: "+name, "ledger.lab.ts.net", s.FQDN(name))
}

// applyExposed applies the expose example as the Service name, in front of the
// Pod wiki. Its device is s.Name(name), with the scenario's tag.
func applyExposed(s *scenario.Scenario, name string, oldnew ...string) *scenario.Object {
	s.Helper()
	return s.ApplyExample("expose.yaml", append(oldnew, "hostname: wiki", "hostname: "+s.Name(name), " name: wiki", " name: "+name, "tag:k8s", s.Tag)...)
}

// applyPlainService returns a Service in front of the Pod of the same name, which only the cluster reaches.
func applyPlainService(s *scenario.Scenario, name string) *scenario.Object {
	s.Helper()
	return s.Apply(fmt.Sprintf(`
apiVersion: v1
kind: Service
metadata: {name: %[1]s}
spec: {selector: {app: %[1]s}, ports: [{port: 80}]}`, name))
}

// givePublicAddress makes a Service the lab's stand-in for a host on the
// internet, at an address of the range for tests (RFC 2544) that no other has.
func givePublicAddress(service *scenario.Object) string {
	private := netip.MustParseAddr(service.Field(".spec.clusterIP")).As4()
	public := netip.AddrFrom4([4]byte{198, 18, private[2], private[3]}).String()
	service.Patch("spec: {externalIPs: [" + public + "]}")
	return public
}
