//go:build e2e

package e2e

import (
	"errors"
	"net"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/lab/cluster"
	"github.com/tailbridge/tailbridge/lab/image"
	"github.com/tailbridge/tailbridge/lab/nameserver"
	"github.com/tailbridge/tailbridge/lab/scenario"
	"github.com/tailbridge/tailbridge/lab/tools"
)

func labDNSConfig(s *scenario.Scenario) *scenario.Object {
	return s.Object("tailscale.com/v1alpha1", "DNSConfig", "", "ts-dns")
}

// awaitEveryNameserver waits for every replica, because an answer through cluster DNS comes from only one. Call it
// before lookups that must all work.
func awaitEveryNameserver(s *scenario.Scenario, name string, addresses ...string) {
	s.Helper()
	s.Eventually("every nameserver replica has "+name, func() (errs error) {
		for _, pod := range s.Pods(cluster.Namespace, "app="+api.NameserverName) {
			errs = errors.Join(errs, nameserver.Answers(net.JoinHostPort(pod.Status.PodIP, "1053"), name, addresses...)())
		}
		return errs
	})
}

func TestNameserverRollsOutInAStrictClusterWithNoFailedLookup(t *testing.T) {
	s := scenario.Exclusive(t)
	const private = "private.lab.test/tailbridge:next"
	binary, err := tools.Tailbridge(s.Ctx)
	s.Must(errors.Join(err, s.Lab.LoadImage(s.Ctx, private, image.Tailbridge(binary))))
	config, deployment := labDNSConfig(s), s.Object("apps/v1", "Deployment", cluster.Namespace, api.NameserverName)
	rollOut := func(settings, image string) {
		config.Patch("spec: {nameserver: " + settings + "}")
		deployment.AwaitField(".spec.template.spec.containers[0].image", image)
		s.Must(s.Lab.AwaitRollout(s.Ctx, cluster.Namespace, api.NameserverName))
	}
	usual := deployment.Field(".spec.template.spec.containers[0].image")
	s.Cleanup(func() { rollOut("{image: null, pod: null}", usual) })

	node, namespace := s.Object("v1", "Node", "", cluster.NodeName), s.Object("v1", "Namespace", "", cluster.Namespace)
	node.Patch("spec: {taints: [{key: infra, effect: NoSchedule}]}")
	s.Cleanup(func() { node.Patch("spec: {taints: null}") })
	if !cluster.Builtin() { // that lab always enforces it
		namespace.Patch("metadata: {labels: {pod-security.kubernetes.io/enforce: restricted}}")
		s.Cleanup(func() { namespace.Patch("metadata: {labels: {pod-security.kubernetes.io/enforce: null}}") })
	}

	applyRecord(s, "steady", "192.0.2.4")
	awaitEveryNameserver(s, s.FQDN("steady"), "192.0.2.4")
	stopPod := s.Steady(s.Client().Resolves(s.FQDN("steady"), "192.0.2.4"))
	// A Pod's resolver would hide a failure by asking again. This asks once.
	stopOnce := s.Steady(nameserver.Answers(net.JoinHostPort(s.Lab.ClusterDNS(), "53"), s.FQDN("steady"), "192.0.2.4"))
	rollOut("{image: {repo: private.lab.test/tailbridge, tag: next}, pod: {tolerations: [{key: infra, operator: Exists}], imagePullSecrets: [{name: registry}]}}", private)
	byPod, once := stopPod(), stopOnce()
	s.Must(errors.Join(byPod.Err(), once.Err()))
	s.Logf("%d lookups by a Pod and %d without retries, none failed", byPod.Attempts, once.Attempts)

	privileged := s.Apply(`{apiVersion: tailscale.com/v1alpha1, kind: ProxyClass, metadata: {name: privileged-$ID}, spec: {runtime: tailscale}}`)
	refused := applyExposed(s, "refused", withClass(privileged.Name)...)
	refused.AwaitFalse(api.ConditionProxyReady, "violates PodSecurity")
	expectFault(s, s.Namespace+"/refused", "Pod", "violates PodSecurity", "enforce=privileged")
	refused.Delete()
}

func TestClusterDNSIsCheckedAndWired(t *testing.T) {
	s := scenario.Exclusive(t)
	config, coreDNS := labDNSConfig(s), s.Object("v1", "ConfigMap", "kube-system", "coredns")
	// These save waiting for the operator's next check, and for the kubelet's next sync.
	hurry := func(o *scenario.Object) { o.Annotate("lab.test/hurry", time.Now().Format(time.RFC3339Nano)) }
	reload := func() {
		for _, pod := range s.Pods("kube-system", "k8s-app=kube-dns") {
			hurry(s.Object("v1", "Pod", pod.Namespace, pod.Name))
		}
	}
	applyRecord(s, "wired", "192.0.2.4")
	resolves := s.Client().Resolves(s.FQDN("wired"), "192.0.2.4")
	config.AwaitTrue(api.ConditionClusterDNSReady)

	original := coreDNS.Field(".data.Corefile")
	bare := regexp.MustCompile(`(?s)ts\.net:53 \{.*?\}\n`).ReplaceAllString(original, "")
	s.Cleanup(func() {
		hurry(config)
		config.AwaitTrue(api.ConditionClusterDNSReady)
		config.Annotate("lab.test/hurry", "")
	})
	s.EditCorefile(func(string) string { return bare })
	s.Upgrade("--set", "clusterDNS.configMap=kube-system/coredns")
	hurry(config)
	config.AwaitFalse(api.ConditionClusterDNSReady, api.ReasonClusterDNSNotForwarding, "forward . "+s.Lab.Nameserver())
	config.AwaitTrue(api.ConditionNameserverReady)
	s.Must(scenario.Fails(resolves)())
	expectFault(s, "", "cluster DNS", "ts.net:53 {", "forward . "+s.Lab.Nameserver())

	config.Patch("spec: {clusterDNS: {configure: true}}")
	s.Cleanup(func() { config.Patch("spec: {clusterDNS: null}") })
	config.AwaitTrue(api.ConditionClusterDNSConfigured)
	reload()
	s.Eventually("a Pod resolves the name", resolves)
	config.AwaitTrue(api.ConditionClusterDNSReady)

	config.Patch("spec: {clusterDNS: null}")
	coreDNS.AwaitField(".data.Corefile", bare)
}

func TestRecordOfAGroupIsSharedRebuiltAndRenamed(t *testing.T) {
	s := scenario.Shared(t)
	ledger, books, client := s.Machine("ledger"), s.Machine("books"), s.Client()
	group := s.Apply(`{apiVersion: tailscale.com/v1alpha1, kind: ProxyGroup, metadata: {name: $ID}, spec: {type: egress, replicas: 1}}`)
	s.Apply(`{apiVersion: v1, kind: Namespace, metadata: {name: $ID-depot}}`)
	member := func(namespace, ports string) *scenario.Object {
		service := s.Apply(`{apiVersion: v1, kind: Service, spec: {type: ExternalName, externalName: pending.invalid, ports: [` + ports + `]},
  metadata: {name: ledger, namespace: ` + namespace + `, annotations: {tailscale.com/proxy-group: $ID, tailscale.com/tailnet-fqdn: ledger-$ID.$DOMAIN}}}`)
		service.AwaitTrue(api.ConditionEgressReady)
		return service
	}
	leadsTo := func(name string, service *scenario.Object) {
		var addresses []string
		s.Eventually(name+" has the addresses of "+service.String(), func() error {
			front := s.Object("v1", "Service", cluster.Namespace, service.Ref().ChildName())
			addresses = slices.Compact([]string{front.Field(".spec.clusterIPs[0]"), front.Field(".spec.clusterIPs[-1]")})
			return errors.Join(scenario.Equal(len(addresses), 2), client.Resolves(name, addresses...)())
		})
		for _, address := range addresses {
			s.Eventually(address+" accepts the port", client.Echoes("tcp", net.JoinHostPort(address, "5432")))
		}
	}
	first := member("$ID-depot", "{name: sql, port: 5432}")
	second := member("$NAMESPACE", "{name: sql, port: 5432}, {name: http, port: 80}")
	second.AwaitFalse(api.ConditionDNSRecordPublished, api.ReasonPortsDiffer, "only the ports", "5432")
	leadsTo(ledger.Name, first)
	stop := s.Steady(func() error {
		_, err := client.Probe("lookup", ledger.Name)
		return err
	})
	first.Delete()
	leadsTo(ledger.Name, second)
	s.Must(stop().Err())
	second.AwaitNoCondition(api.ConditionDNSRecordPublished)

	for _, derived := range []func() *scenario.Object{
		func() *scenario.Object { return second.Children("EndpointSlice")[0] },
		func() *scenario.Object { return second.Child("Service") },
		func() *scenario.Object {
			return s.Object("v1", "ConfigMap", cluster.Namespace, group.Name+"-egress-config")
		},
	} {
		object := derived()
		object.Delete()
		s.Eventually(object.String()+" is rebuilt", object.Exists)
		leadsTo(ledger.Name, second)
	}

	second.Annotate(api.AnnotationTailnetFQDN, books.Name)
	leadsTo(books.Name, second)
	s.Eventually("the new name reaches the new machine", client.Fetches("http://"+books.Name, books.Name))
	s.Must(client.Resolves(ledger.Name)())
	expectChain(s, books.Name, "annotation target group class Pod device endpoints status nameserver record cluster DNS")
}
