//go:build e2e

package families

import (
	"net"
	"strings"
	"testing"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/lab/scenario"
)

func TestEgressGroupOnEveryLayout(t *testing.T) {
	s := scenario.Shared(t)
	machine, client := s.Machine("ledger"), s.Client()
	service := s.ApplyExample("group-egress.yaml", "ledger.lab.ts.net", machine.Name, "type: egress", "type: egress\n  replicas: 1")
	service.AwaitField(".spec.externalName", service.Ref().ChildName()+".tailscale.svc.corp.internal")
	service.AwaitTrue(api.ConditionEgressReady)
	addresses := strings.Fields(service.Child("Service").Field(".spec.clusterIPs[*]"))
	s.Eventually("the name leads to the Service", client.Resolves(machine.Name, addresses...))
	for _, address := range addresses {
		s.Eventually(address+" carries traffic", client.Echoes("tcp", net.JoinHostPort(address, "5432")))
	}
}

func TestIngressGroupOnEveryLayout(t *testing.T) {
	s := scenario.Shared(t)
	s.Apply(`{apiVersion: tailscale.com/v1alpha1, kind: ProxyGroup, metadata: {name: inbound}, spec: {type: ingress, replicas: 1}}`)
	service := s.ApplyExample("group-expose.yaml")
	s.Backend("wiki")
	laptop := s.Machine("laptop")
	service.AwaitTrue(api.ConditionIngressConfigured)
	addresses := strings.Fields(service.Field(".status.loadBalancer.ingress[*].ip"))
	s.Must(scenario.Equal(len(addresses), len(strings.Fields(service.Field(".spec.clusterIPs[*]")))))
	for _, address := range addresses {
		s.Eventually(address+" carries traffic", laptop.Echoes("tcp", net.JoinHostPort(address, "5432")))
	}
}
