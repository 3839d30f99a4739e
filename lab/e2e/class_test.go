//go:build e2e

package e2e

import (
	"fmt"
	"testing"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/lab/cluster"
	"github.com/tailbridge/tailbridge/lab/scenario"
	"github.com/tailbridge/tailbridge/lab/tailnet/machine"
)

const serviceMonitorDefinition = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: servicemonitors.monitoring.coreos.com}
spec:
  group: monitoring.coreos.com
  scope: Namespaced
  names: {kind: ServiceMonitor, plural: servicemonitors}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]`

func applyClass(s *scenario.Scenario) *scenario.Object {
	s.Helper()
	return s.ApplyExample("proxy-class.yaml", "name: production", "name: "+s.Name("production"))
}

func TestClassShapesAProxyAndItsMetrics(t *testing.T) {
	s := scenario.Shared(t)
	service := applyExposed(s, "wiki", "tags: tag:k8s", "proxy-class: "+s.Name("production"))
	service.AwaitFalse(api.ConditionProxyReady, s.Name("production"))
	class := applyClass(s)
	class.AwaitTrue(api.ConditionProxyClassReady)
	s.Backend("wiki")
	s.Eventually("the proxy carries traffic", s.Machine("laptop").Fetches("http://"+s.FQDN("wiki"), "wiki 8080"))
	pod := service.Child("Pod")
	for path, want := range map[string]string{
		".metadata.labels.tier":                                  "network",
		`.metadata.annotations.example\.com/owner`:               "platform",
		`.spec.nodeSelector.kubernetes\.io/os`:                   "linux",
		`.spec.tolerations[?(@.key=="dedicated")].value`:         "network",
		`.spec.containers[0].env[?(@.name=="GOMEMLIMIT")].value`: "200MiB",
		".spec.containers[0].resources.requests.memory":          "64Mi",
	} {
		pod.AwaitField(path, want)
	}
	service.Child("StatefulSet").AwaitField(".metadata.labels.team", "platform")
	name := service.Ref().ChildName() + "-metrics"
	s.Eventually("its metrics can be scraped", s.Client().Fetches("http://"+name+".tailscale:9002/metrics", "tailscaled_inbound_packets_total"))

	class.Patch("spec: {metrics: {serviceMonitor: {enable: true, labels: {release: mine}}}}")
	class.AwaitFalse(api.ConditionProxyClassReady, "servicemonitors.monitoring.coreos.com is not installed")
	definition := s.Apply(serviceMonitorDefinition)
	definition.AwaitTrue("Established")
	class.AwaitTrue(api.ConditionProxyClassReady)
	monitor := s.Object("monitoring.coreos.com/v1", "ServiceMonitor", cluster.Namespace, name)
	monitor.AwaitField(".metadata.labels.release", "mine")
	monitor.AwaitField(".spec.endpoints[0].port", "metrics")

	class.Patch("spec: {metrics: null, statefulSet: {labels: null, pod: {labels: {tier: edge}}}}")
	pod.AwaitField(".metadata.labels.tier", "edge")
	service.Child("StatefulSet").AwaitField(".metadata.labels.team", "")
	monitor.AwaitGone()
	s.Object("v1", "Service", cluster.Namespace, name).AwaitGone()
}

func TestClassLetsEgressReachASubnet(t *testing.T) {
	s := scenario.Shared(t)
	remote := givePublicAddress(applyPlainService(s, "remote"))
	router := s.ApplyExample("connector-subnet-router.yaml", ": services", ": "+s.Name("router"), "replicas: 2", "replicas: 1", "10.96.0.0/16", remote+"/32")
	class := applyClass(s)
	service := s.ApplyExample("egress-ip.yaml", append(withClass(class.Name), "100.64.0.1", remote)...)
	s.Backend("remote")
	s.AddPolicy(`"grants": [{"src": ["tag:k8s"], "dst": ["` + remote + `"], "ip": ["tcp:80"]}]`)
	witness := s.MachineWith(machine.Spec{Hostname: s.Name("witness"), AcceptRoutes: true})
	s.Eventually("the subnet is routed", witness.Fetches("http://"+remote, "remote 80"))
	pods := service.AwaitPods(1)
	reached := s.Client().Fetches("http://database."+s.Namespace, "remote 80")
	s.Must(scenario.Fails(reached)())

	class.Patch("spec: {tailscale: {acceptRoutes: true}}")
	s.Within(configReloadTimeout, "the proxy accepts the route", reached)
	service.AwaitNoCondition(api.ConditionTargetFound)

	router.Patch("spec: {subnetRouter: {advertiseRoutes: [192.0.2.200/32]}}")
	service.AwaitFalse(api.ConditionTargetFound, "no subnet router", remote)
	s.Must(s.NotRestarted(pods...)())
}

func TestClassByDefaultReachesEveryKind(t *testing.T) {
	s := scenario.Exclusive(t)
	s.Upgrade("--set", "proxyConfig.defaultProxyClass="+s.Name("production"), "--set", "operatorConfig.extraArgs={--default-load-balancer}")
	s.Machine("ledger")
	classless := s.ApplyExample("expose-load-balancer.yaml", "  loadBalancerClass: tailscale\n", "")
	parents := []*scenario.Object{applyEgress(s, "ledger"), classless, s.ApplyExample("ingress.yaml", "[wiki]", "["+s.Name("wiki")+"]")}
	for _, parent := range parents {
		parent.AwaitFalse(api.ConditionProxyReady, s.Name("production"))
	}
	class := applyClass(s)
	for _, tier := range []string{"network", "edge"} {
		class.Patch(fmt.Sprintf("spec: {statefulSet: {pod: {labels: {tier: %s}}}}", tier))
		for _, parent := range parents {
			parent.Child("Pod").AwaitField(".metadata.labels.tier", tier)
			parent.AwaitTrue(api.ConditionProxyReady)
		}
	}
}
