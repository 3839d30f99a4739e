//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"net/netip"
	"testing"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/lab/scenario"
	"github.com/tailbridge/tailbridge/lab/tailnet"
	"github.com/tailbridge/tailbridge/lab/tailnet/machine"
)

func TestConnectorRoutesASubnet(t *testing.T) {
	s := scenario.Shared(t)
	address := applyPlainService(s, "wiki").Field(".spec.clusterIP")
	s.Must(s.Admin.SetPolicy(s.Ctx, s.Tag, tailnet.Policy{ManualRoutes: true}))
	connector := s.ApplyExample("connector-subnet-router.yaml", ": services", ": "+s.Name("router"), "tag:k8s", s.Tag, "10.96.0.0/16", address+"/32")
	s.Backend("wiki")
	laptop := s.MachineWith(machine.Spec{Hostname: s.Name("laptop"), AcceptRoutes: true})
	connector.AwaitTrue(api.ConditionConnectorReady)
	first, second := s.AwaitDevice(s.Name("router")+"-0"), s.AwaitDevice(s.Name("router")+"-1")
	connector.AwaitField(".status.devices[*].hostname", first.Name+" "+second.Name)
	connector.AwaitField(".status.subnetRoutes", address+"/32")

	reached := laptop.Fetches("http://"+address, "wiki 80")
	s.Must(scenario.Fails(reached)())
	for _, device := range []tailnet.Device{first, second} {
		s.Must(s.Admin.ApproveRoutes(s.Ctx, device.ID, []netip.Prefix{netip.MustParsePrefix(address + "/32")}))
	}
	s.Eventually("the approved route carries traffic", reached)

	pods := connector.AwaitPods(2)
	connector.Patch("spec: {replicas: 1}")
	s.Eventually("the second device is deleted", s.NoDevice(second.ID))
	connector.AwaitField(".status.devices[*].hostname", first.Name)
	s.Eventually("the first carries on", reached)
	s.Must(s.NotRestarted(pods[0])())

	connector.Patch("spec: {replicas: 0}")
	s.Eventually("the last device is deleted", s.NoDevice(first.ID))
	s.Must(scenario.Equal(len(connector.Pods()), 0))
	connector.AwaitField(".status.devices", "")
}

func TestConnectorIsAnExitNode(t *testing.T) {
	s := scenario.Shared(t)
	connector := s.ApplyExample("connector-exit-node.yaml", ": way-out", ": "+s.Name("exit"))
	website := givePublicAddress(applyPlainService(s, "website"))
	s.Backend("website")
	laptop := s.Machine("laptop")
	connector.AwaitTrue(api.ConditionConnectorReady)
	connector.AwaitField(".status.isExitNode", "true")
	reached := laptop.Fetches("http://"+website, "website 80")
	s.Must(scenario.Fails(reached)())
	s.Eventually("the laptop picks the exit node", func() error { return laptop.UseExitNode(s.Ctx, s.Name("exit")) })
	s.Eventually("and gets out through it", reached)

	// The proxy merges its config into its stored settings, so it would keep a route that the config only omits.
	pods := connector.AwaitPods(1)
	connector.Patch("spec: {exitNode: false, appConnector: {}}")
	s.Within(configReloadTimeout, "the default routes are withdrawn", func() error {
		device := s.AwaitDevice(s.Name("exit"))
		return errors.Join(scenario.Equal(fmt.Sprint(device.AdvertisedRoutes), "[]"), scenario.Equal(device.AppConnector, headscale == "")) // Headscale's API does not show it
	})
	connector.AwaitField(".status.isExitNode", "false")
	s.Must(s.NotRestarted(pods...)())
}

func TestConnectorRoutesAnApp(t *testing.T) {
	s := scenario.Shared(t)
	domain := "app." + s.Namespace + ".svc.cluster.local"
	s.Must(s.Admin.SetPolicy(s.Ctx, s.Tag, tailnet.Policy{AppDomains: []string{domain}}))
	known := givePublicAddress(applyPlainService(s, "app"))
	connector := s.ApplyExample("connector-app.yaml", "name: saas", "name: "+s.Name("saas"), "tag:saas-connector", s.Tag, "203.0.113.0/24", known+"/32")
	neighbour := applyExposed(s, "neighbour")
	s.Backend("app")
	laptop := s.MachineWith(machine.Spec{Hostname: s.Name("laptop"), AcceptRoutes: true})
	connector.AwaitTrue(api.ConditionConnectorReady)
	connector.AwaitField(".status.isAppConnector", "true")
	s.Eventually("an address from the spec is routed", laptop.Fetches("http://"+known, "app 80"))
	s.Eventually("and one that the connector learns from a lookup", laptop.Fetches("http://"+domain, "app 80"))
	neighbour.Child("Secret")
	connector.CheckConfined()
}

func TestConnectorWaitsForItsTailnet(t *testing.T) {
	s := scenario.Shared(t)
	connector := s.ApplyExample("connector-exit-node.yaml", ": way-out", ": "+s.Name("exit"), "exitNode: true", "exitNode: true\n  tailnet: other")
	connector.AwaitFalse(api.ConditionConnectorReady, "Tailnet other, which does not exist")
	s.Must(scenario.Equal(connector.Field(".spec.tailnet"), "other"))
	s.Must(scenario.Equal(len(connector.Children()), 0))
}
