//go:build e2e

package e2e

import (
	"errors"
	"net"
	"testing"
	"time"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/lab/cluster"
	"github.com/tailbridge/tailbridge/lab/scenario"
)

func TestEgressByName(t *testing.T) {
	s := scenario.Shared(t)
	ledger, client := s.Machine("ledger"), s.Client()
	service := applyEgress(s, "ledger")
	service.AwaitTrue(api.ConditionProxyReady)
	reached := client.Fetches("https://"+ledger.Name, "hello from "+ledger.Name)
	s.Eventually("a Pod reaches the machine by its name", reached)
	s.Eventually("and by the Service's", client.Fetches("http://ledger."+s.Namespace, "hello from "+ledger.Name))
	proxy := service.AwaitPods(1)[0]
	s.Eventually("the name leads to the proxy", client.Resolves(ledger.Name, scenario.Addresses(proxy)...))
	for _, address := range scenario.Addresses(proxy) {
		s.Eventually("TCP passes "+address, client.Echoes("tcp", net.JoinHostPort(address, "5432")))
		s.Eventually("UDP passes "+address, client.Echoes("udp", net.JoinHostPort(address, "7")))
	}

	device := s.AwaitDevice(s.Namespace + "-ledger")
	s.Object("v1", "Pod", cluster.Namespace, proxy.Name).Delete()
	s.Eventually("the name follows the next Pod", client.Resolves(ledger.Name, scenario.Addresses(service.AwaitPods(1)[0])...))
	s.Eventually("which carries traffic", reached)
	s.Must(scenario.Equal(s.AwaitDevice(device.Name).ID, device.ID))

	service.Annotate(api.AnnotationTailnetFQDN, "")
	service.AwaitReleased(device.ID)
	service.AwaitNoCondition(api.ConditionProxyReady)
	s.Eventually("the record is gone", client.Resolves(ledger.Name))
}

func TestEgressByAddressFollowsItsTarget(t *testing.T) {
	s := scenario.Shared(t)
	first, second, client := s.Machine("first"), s.Machine("second"), s.Client()
	service := s.ApplyExample("egress-ip.yaml", "100.64.0.1", first.Addresses[0].String())
	neighbour := applyEgress(s, "second")
	url := "http://database." + s.Namespace
	s.Eventually("a Pod reaches the address", client.Fetches(url, first.Name))
	neighbour.Child("Secret")
	service.CheckConfined()

	device := s.AwaitDevice(s.Namespace + "-database")
	service.Annotate(api.AnnotationTailnetIP, second.Addresses[0].String())
	s.Eventually("and then the new one", client.Fetches(url, second.Name))
	s.Must(scenario.Equal(s.AwaitDevice(device.Name).ID, device.ID))
	service.Delete()
	service.AwaitReleased(device.ID)
}

func TestEgressSaysWhatIsWrongAndRecovers(t *testing.T) {
	s := scenario.Shared(t)
	service := s.ApplyExample("egress.yaml", "ledger.lab.ts.net", "just-ledger")
	service.AwaitFalse(api.ConditionProxyReady, api.ReasonProxyInvalid, `"just-ledger"`, "<machine>.<tailnet>.ts.net")
	service.AwaitEvent(`"just-ledger"`, "<machine>.<tailnet>.ts.net")
	s.Must(scenario.Equal(len(service.Children()), 0))

	// The name is written as a person might type it, and its machine does not exist yet.
	service.Annotate(api.AnnotationTailnetFQDN, " Late-"+s.ID+".Lab.ts.net. ")
	s.AwaitDevice(s.Namespace + "-ledger")
	service.AwaitFalse(api.ConditionProxyReady, s.FQDN("late"))
	s.Must(s.Client().Resolves(s.FQDN("late"))())

	late := s.Machine("late")
	service.AwaitTrue(api.ConditionProxyReady)
	s.Eventually("a Pod reaches the machine", s.Client().Fetches("https://"+late.Name, late.Name))
}

func TestEgressFollowsAMachineThatIsRebuilt(t *testing.T) {
	s := scenario.Shared(t)
	first := s.Machine("ledger")
	// With tag:k8s, the proxy would see other scenarios' Tailscale Services. Tailscale's image misses the removal of a
	// peer if it arrives together with a change to one of those Services.
	service := s.ApplyExample("egress.yaml", "ledger.lab.ts.net", first.Name, "  annotations:", "  annotations:\n    "+api.AnnotationTags+": "+s.Tag)
	reached := s.Client().Fetches("https://"+first.Name, first.Name)
	s.Eventually("a Pod reaches the machine", reached)
	proxy := service.AwaitPods(1)[0]
	first.Close()
	s.Eventually("the proxy has given up on the name", func() error {
		if pods := service.Pods(); len(pods) == 0 || pods[0].UID != proxy.UID {
			return nil // it has been replaced already
		}
		// Headscale's policy here shows the proxy every other scenario's changes, so the image may miss the removal.
		if headscale != "" && !isBuiltin(proxy) && service.Field(`.status.conditions[?(@.type=="`+api.ConditionTargetFound+`")].status`) == "False" {
			return nil
		}
		log, err := s.Lab.Kubectl(s.Ctx, "logs", "--namespace", cluster.Namespace, proxy.Name, "--container", "tailscale")
		return errors.Join(err, scenario.Contains(log, map[bool]string{false: "could not find Tailscale node", true: "cannot see"}[isBuiltin(proxy)]))
	})
	second := s.Machine("ledger")
	s.Must(scenario.Equal(second.Name == first.Name && second.Addresses[0] != first.Addresses[0], true))
	s.Eventually("and its successor, at another address", reached)
	service.AwaitTrue(api.ConditionProxyReady)
}

func TestEgressSurvivesASyncTool(t *testing.T) {
	s := scenario.Shared(t)
	ledger := s.Machine("ledger")
	service := applyEgress(s, "ledger")
	stable := service.Ref().ChildName() + ".tailscale.svc.cluster.local"
	pods := service.AwaitPods(1)
	awaitEveryNameserver(s, ledger.Name, scenario.Addresses(pods[0])...)
	stop := s.Steady(s.Client().Fetches("https://"+ledger.Name, ledger.Name))
	for range 3 {
		applyEgress(s, "ledger")
		service.AwaitField(".spec.externalName", stable)
	}

	commit := func() { s.ApplyExample("egress.yaml", "ledger.lab.ts.net", ledger.Name, "pending.invalid", stable) }
	commit()
	service.AwaitTrue(api.ConditionProxyReady)
	version := service.Field(".metadata.resourceVersion")
	s.Consistently(3*time.Second, "neither side writes", func() error {
		commit()
		return scenario.Equal(service.Field(".metadata.resourceVersion"), version)
	})
	s.Must(stop().Err())
	s.Must(s.NotRestarted(pods...)())
}
