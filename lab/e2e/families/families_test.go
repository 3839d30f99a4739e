//go:build e2e

// Package families runs its scenarios once for each layout of address families
// that the usual lab does not have, and with another cluster domain.
package families

import (
	"fmt"
	"net"
	"net/netip"
	"os"
	"strings"
	"testing"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/lab/apiserver"
	"github.com/tailbridge/tailbridge/lab/cluster"
	"github.com/tailbridge/tailbridge/lab/scenario"
	"github.com/tailbridge/tailbridge/lab/tailnet"
)

func TestMain(m *testing.M) {
	for _, families := range []apiserver.Families{apiserver.IPv4Only, apiserver.IPv6Only, apiserver.DualStackIPv6First} {
		if !cluster.Inside() {
			fmt.Println("A cluster with the Service ranges", families)
		}
		status := scenario.Main(m, cluster.Options{Name: "families", Families: families, Domain: "corp.internal", Lean: true})
		if status != 0 || cluster.Inside() {
			os.Exit(status)
		}
	}
}

func TestEgressByNameOnEveryLayout(t *testing.T) {
	s := scenario.Shared(t)
	service, client, name := s.ApplyExample("egress.yaml"), s.Client(), cluster.Ledger+"."+tailnet.Domain
	service.AwaitField(".spec.externalName", service.Ref().ChildName()+".tailscale.svc.corp.internal")
	service.AwaitTrue(api.ConditionProxyReady)
	addresses := scenario.Addresses(service.AwaitPods(1)[0])
	s.Eventually("the name leads to the proxy", client.Resolves(name, addresses...))
	for _, address := range addresses {
		s.Eventually(address+" carries traffic", client.Echoes("tcp", net.JoinHostPort(address, "5432")))
	}
	s.Eventually("the Service's name works too", client.Fetches("http://ledger."+s.Namespace, name))
}

func TestEgressByAddressOnEveryLayout(t *testing.T) {
	s := scenario.Shared(t)
	client := s.Client()
	for i, target := range s.AwaitDevice(cluster.Ledger).Addresses {
		name := fmt.Sprint("database", i)
		service := s.ApplyExample("egress-ip.yaml", "database", name, "100.64.0.1", `"`+target.String()+`"`)
		family := map[bool]string{true: "IPv4", false: "IPv6"}[target.Is4()]
		if !strings.Contains(fmt.Sprint(s.Lab.ByFamily("IPv4", "IPv6")), family) {
			service.AwaitFalse(api.ConditionProxyReady, family)
			continue
		}
		service.AwaitTrue(api.ConditionProxyReady)
		// The proxy does not translate between families, so only one of its addresses may be published.
		for _, address := range scenario.Addresses(service.AwaitPods(1)[0]) {
			if netip.MustParseAddr(address).Is4() == target.Is4() {
				s.Eventually("the Service leads to "+address, client.Resolves(name+"."+s.Namespace, address))
			}
		}
		s.Eventually("a Pod reaches "+target.String(), client.Echoes("tcp", name+"."+s.Namespace+":5432"))
	}
}

func TestLoadBalancerOnEveryLayout(t *testing.T) {
	s := scenario.Shared(t)
	service := s.ApplyExample("expose-load-balancer.yaml", "  selector:", "  ipFamilyPolicy: PreferDualStack\n  selector:")
	s.Backend("wiki")
	laptop := s.Machine("laptop")
	service.AwaitTrue(api.ConditionProxyReady)
	var addresses []string
	s.Eventually("the status has an address", scenario.Fails(func() error {
		addresses = strings.Fields(service.Field(".status.loadBalancer.ingress[*].ip"))
		return scenario.Equal(len(addresses), 0)
	}))
	for _, address := range addresses {
		s.Eventually(address+" carries traffic", laptop.Fetches("http://"+net.JoinHostPort(address, "80"), "wiki 8080"))
	}
}
