//go:build e2e

package e2e

import (
	"errors"
	"testing"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/lab/cluster"
	"github.com/tailbridge/tailbridge/lab/scenario"
	"github.com/tailbridge/tailbridge/lab/tailnet/machine"
)

// provision acts as the cloud's load balancer controller for the first replica of a PeerRelay. kube-proxy then
// forwards the address to the Pod.
func provision(s *scenario.Scenario, relay, address string) *scenario.Object {
	s.Helper()
	balancer := s.Object("v1", "Service", cluster.Namespace, "peerrelay-"+relay+"-0")
	s.Eventually("the relay has a load balancer", balancer.Exists)
	balancer.Patch("status: {loadBalancer: {ingress: [{ip: "+address+"}]}}", "status")
	return balancer
}

func TestPeerRelayCarriesTrafficBetweenMachines(t *testing.T) {
	const address = "203.0.113.7"
	s := scenario.Shared(t)
	s.AddPolicy(`"grants": [{"src": ["$ID@lab.example"], "dst": ["$TAG"], "app": {"tailscale.com/cap/relay": []}}],`)
	relay := s.ApplyExample("peer-relay.yaml", "name: relay", "name: "+s.Name("relay"), "tag:k8s-relay", s.Tag)
	laptop := s.MachineWith(machine.Spec{Hostname: s.Name("laptop"), Isolated: true})
	printer := s.MachineWith(machine.Spec{Hostname: s.Name("printer"), Isolated: true})
	// The traffic makes each machine look for a better path than DERP.
	relayed := func() error {
		errs := []error{laptop.Fetches("http://"+printer.Name, "hello from "+printer.Name)()}
		for from, to := range map[*scenario.Machine]*scenario.Machine{laptop: printer, printer: laptop} {
			pong, pingErr := from.Tailscale(s.Ctx, "ping", "--c=1", "--timeout=1s", "--until-direct=false", to.Name)
			peer, err := from.Peer(s.Ctx, to.Name)
			if err != nil {
				return err
			}
			errs = append(errs, pingErr, scenario.Contains(pong, "peer-relay("+address), scenario.Contains(peer.PeerRelay, address+":41641"), scenario.Equal(peer.CurAddr, ""))
		}
		return errors.Join(errs...)
	}
	relay.AwaitFalse(api.ConditionPeerRelayReady, api.ReasonEndpointsPending)
	s.Must(scenario.Fails(relayed)())

	balancer := provision(s, relay.Name, address)
	relay.AwaitTrue(api.ConditionPeerRelayReady)
	relay.AwaitField(".status.endpoints[*].address", address)
	s.Eventually("both machines use the relay", relayed)
	first, uid := s.AwaitDevice(relay.Name+"-0"), balancer.Field(".metadata.uid")

	t.Log("A relay whose device is deleted joins again behind the same load balancer.")
	s.Must(s.Admin.DeleteDevice(s.Ctx, first.ID))
	second := s.AwaitDevice(relay.Name + "-0")
	relay.AwaitTrue(api.ConditionPeerRelayReady)

	t.Log("The built-in proxy relays too, as the same device.")
	class := s.ApplyExample("builtin-class.yaml", "unprivileged", s.Name("unprivileged"))
	relay.Patch("spec: {proxyClass: " + class.Name + "}")
	s.Eventually("the relay has that runtime", func() error { return scenario.Equal(isBuiltin(relay.AwaitPods(1)[0]), true) })
	relay.AwaitTrue(api.ConditionPeerRelayReady)
	s.Eventually("both machines use it again", relayed)
	s.Must(errors.Join(scenario.Equal(s.AwaitDevice(second.Name).ID, second.ID), scenario.Equal(balancer.Field(".metadata.uid"), uid)))

	relay.Delete()
	relay.AwaitReleased(second.ID)
	s.Eventually("the machines fall back to DERP", laptop.Fetches("http://"+printer.Name, "hello"))
}
