//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/lab/scenario"
)

const onEgressGroup = ", tailscale.com/proxy-group: outbound-$ID"

// applyEchoEgress applies an egress Service, and returns a check that its target echoes.
func applyEchoEgress(s *scenario.Scenario, name, annotations string) (*scenario.Object, func() error) {
	s.Helper()
	return s.Apply(fmt.Sprintf(`{apiVersion: v1, kind: Service, metadata: {name: %s, annotations: {%s}},
  spec: {type: ExternalName, externalName: pending.invalid, ports: [{port: 5432}]}}`, name, annotations)), s.Client().Echoes("tcp", name+"."+s.Namespace+":5432")
}

func TestEgressFollowsANameToATailscaleService(t *testing.T) {
	s := scenario.Shared(t)
	machine, named := s.Machine("database"), "tailscale.com/tailnet-fqdn: "+s.FQDN("database")
	// With tag:k8s, the proxy would see other scenarios' Tailscale Services. Tailscale's image misses the removal of a
	// peer if it arrives together with a change to one of those Services.
	group := s.Apply(`{apiVersion: tailscale.com/v1alpha1, kind: ProxyGroup, metadata: {name: outbound-$ID}, spec: {type: egress, replicas: 1, tags: [$TAG]}}`)
	member, throughGroup := applyEchoEgress(s, "member", named+onEgressGroup)
	byAddress, _ := applyEchoEgress(s, "by-address", "tailscale.com/tailnet-ip: "+machine.Addresses[0].String()+onEgressGroup)
	s.Eventually("the group reaches the machine", throughGroup)
	byAddress.AwaitTrue(api.ConditionEgressReady)
	pods := group.AwaitPods(1)

	machine.Close()
	member.AwaitFalse(api.ConditionEgressReady, "cannot see", machine.Name)
	byAddress.AwaitFalse(api.ConditionTargetFound, machine.Addresses[0].String())

	_, _, database := applyIngressGroup(s)
	database.AwaitTrue(api.ConditionIngressConfigured)
	s.Eventually("the group reaches the Tailscale Service", throughGroup)
	_, throughOwnProxy := applyEchoEgress(s, "dedicated", named)
	both := func() error { return errors.Join(throughGroup(), throughOwnProxy()) }
	s.Eventually("a dedicated proxy does too", both)
	s.Consistently(12*time.Second, "it lasts while the operator checks the tailnet twice", both)

	before, _ := s.Tailnet().Service("svc:" + s.Name("database"))
	s.Must(s.Admin.DeleteService(s.Ctx, before.Name))
	s.Eventually("the Tailscale Service is made again", hostedBy(s, "database", 2))
	after, _ := s.Tailnet().Service(before.Name)
	s.Must(scenario.Equal(after.Addrs[0] == before.Addrs[0], false))
	s.Within(rollout, "both follow it to its new address", both)
	s.Must(s.NotRestarted(pods...)())
}
