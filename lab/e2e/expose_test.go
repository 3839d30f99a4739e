//go:build e2e

package e2e

import (
	"testing"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/lab/scenario"
	"github.com/tailbridge/tailbridge/lab/tailnet"
)

func TestExposeByAnnotationAndAsLoadBalancer(t *testing.T) {
	s := scenario.Shared(t)
	annotated, balancer := applyExposed(s, "wiki"), s.ApplyExample("expose-load-balancer.yaml")
	s.Backend("wiki")
	laptop := s.Machine("laptop")
	balancerName := s.Namespace + "-wiki-lb." + tailnet.Domain
	for service, name := range map[*scenario.Object]string{annotated: s.FQDN("wiki"), balancer: balancerName} {
		service.AwaitTrue(api.ConditionProxyReady, api.ReasonProxyCreated)
		s.Eventually("TCP reaches "+name, laptop.Fetches("http://"+name+"/home", "wiki 8080 /home"))
		s.Eventually("UDP reaches "+name, laptop.Echoes("udp", name+":7"))
	}
	annotated.CheckConfined()
	s.Must(scenario.Equal(annotated.Field(".status.loadBalancer.ingress"), ""))
	device := s.AwaitDevice(balancerName)
	balancer.AwaitField(".status.loadBalancer.ingress[*].hostname", balancerName)
	balancer.AwaitField(".status.loadBalancer.ingress[*].ip", device.Addresses[0].String())

	pods := annotated.AwaitPods(1)
	annotated.Annotate(api.AnnotationHostname, s.Name("handbook"))
	s.Within(configReloadTimeout, "the new host name works", laptop.Fetches("http://"+s.FQDN("handbook"), "wiki 8080"))
	s.Must(s.NotRestarted(pods...)())

	annotated.Annotate(api.AnnotationExpose, "")
	balancer.Patch("spec: {type: ClusterIP, loadBalancerClass: null, allocateLoadBalancerNodePorts: null}")
	annotated.AwaitReleased(s.Name("handbook"))
	balancer.AwaitReleased(device.ID)
	balancer.AwaitField(".status.loadBalancer.ingress", "")
}

func TestExposeFollowsAnExternalName(t *testing.T) {
	s := scenario.Shared(t)
	inCluster := func(name string) string {
		applyPlainService(s, name)
		s.Backend(name)
		return name + "." + s.Namespace + ".svc.cluster.local"
	}
	service := s.ApplyExample("expose-external-name.yaml", "orders.db.example.com", inCluster("old"))
	laptop, url := s.Machine("laptop"), "http://"+s.Namespace+"-orders."+tailnet.Domain
	s.Eventually("the tailnet reaches what the name resolves to", laptop.Fetches(url, "old 80"))
	service.AwaitTrue(api.ConditionProxyReady)

	service.Patch("spec: {externalName: " + inCluster("new") + "}")
	s.Eventually("and then the new name", laptop.Fetches(url, "new 80"))
}
