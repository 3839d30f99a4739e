//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"net"
	"testing"
	"time"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/lab/cluster"
	"github.com/tailbridge/tailbridge/lab/scenario"
	"github.com/tailbridge/tailbridge/lab/tailnet/machine"
)

func TestStaticEndpointsTurnARelayedPathDirect(t *testing.T) {
	s := scenario.Shared(t)
	className := s.Name("direct")
	class := s.Apply(`{apiVersion: tailscale.com/v1alpha1, kind: ProxyClass, metadata: {name: direct-$ID}, spec: {}}`)
	wiki := s.ApplyExample("expose.yaml", "hostname: wiki", "hostname: "+s.Name("wiki")+"\n    "+api.AnnotationProxyClass+": "+className)
	group := s.Apply(`{apiVersion: tailscale.com/v1alpha1, kind: ProxyGroup, metadata: {name: edge-$ID}, spec: {type: ingress, replicas: 1, proxyClass: direct-$ID}}`)
	s.Backend("wiki")
	laptop := s.MachineWith(machine.Spec{Hostname: s.Name("laptop"), Isolated: true})
	wiki.AwaitTrue(api.ConditionProxyReady)
	group.AwaitTrue(api.ConditionProxyGroupReady)
	pods := append(wiki.AwaitPods(1), group.AwaitPods(1)...)

	// pathsAre sends traffic, which makes the laptop look for direct paths, and reads its own status.
	pathsAre := func(toWiki, toGroup string) func() error {
		return func() error {
			errs := []error{laptop.Fetches("http://"+s.FQDN("wiki"), "wiki 8080")()}
			for peer, want := range map[string]string{s.Name("wiki"): toWiki, s.Name("edge") + "-0": toGroup} {
				_, pingErr := laptop.Tailscale(s.Ctx, "ping", "--c=1", "--until-direct=false", peer)
				path, err := laptop.Path(s.Ctx, peer)
				errs = append(errs, pingErr, err, scenario.Equal(peer+" at "+path, peer+" at "+want))
			}
			return errors.Join(errs...)
		}
	}
	s.Eventually("the laptop gets through the relay", pathsAre("", ""))
	s.Consistently(5*time.Second, "and finds no better path", pathsAre("", ""))

	t.Log("The lab's node has no ExternalIP.")
	s.ApplyExample("static-endpoints.yaml", "name: direct", "name: "+className)
	wiki.AwaitFalse(api.ConditionStaticEndpointsReady, api.ReasonNoUsableNode, "addressSource")
	s.Eventually("the relay carries on", pathsAre("", ""))

	class.Patch("spec: {staticEndpoints: {nodePort: {addressSource: InternalIP}}}")
	wiki.AwaitTrue(api.ConditionStaticEndpointsReady)
	group.AwaitTrue(api.ConditionStaticEndpointsReady)
	nodePortOf := func(parent *scenario.Object) *scenario.Object {
		return s.Object("v1", "Service", cluster.Namespace, api.NodePortServiceName(parent.Child("StatefulSet").Name, 0))
	}
	endpointOf := func(parent *scenario.Object) string {
		return net.JoinHostPort(cluster.NodeIPv4, nodePortOf(parent).Field(".spec.ports[0].nodePort"))
	}
	s.Eventually(fmt.Sprint("the laptop connects at ", endpointOf(wiki), " and ", endpointOf(group)), pathsAre(endpointOf(wiki), endpointOf(group)))
	s.Must(scenario.Contains(group.Field(".status.devices[0].staticEndpoints"), endpointOf(group)))

	class.Patch("spec: {staticEndpoints: null}")
	nodePortOf(wiki).AwaitGone()
	nodePortOf(group).AwaitGone()
	s.Must(s.NotRestarted(pods...)())
}
