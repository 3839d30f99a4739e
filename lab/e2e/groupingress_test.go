//go:build e2e

package e2e

import (
	"errors"
	"net"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/lab/cluster"
	"github.com/tailbridge/tailbridge/lab/internal/recovery"
	"github.com/tailbridge/tailbridge/lab/scenario"
)

// applyIngressGroup applies both examples, for the names s.Name("wiki") and s.Name("database").
func applyIngressGroup(s *scenario.Scenario) (group, wiki, database *scenario.Object) {
	s.Helper()
	unique := []string{"inbound", s.Name("inbound"), "tag:k8s", s.Tag}
	wiki = s.ApplyExample("group-ingress.yaml", append(unique, "[wiki]", "["+s.Name("wiki")+"]")...)
	database = s.ApplyExample("group-expose.yaml", append(unique, "hostname: database", "hostname: "+s.Name("database"))...)
	s.Backend("wiki")
	return proxyGroup(s, "inbound"), wiki, database
}

func hostedBy(s *scenario.Scenario, name string, hosts int) func() error {
	return func() error {
		service, _ := s.Tailnet().Service("svc:" + s.Name(name))
		return scenario.Equal(len(service.Hosts), hosts)
	}
}

func noTailscaleService(s *scenario.Scenario, name string) func() error {
	return func() error {
		_, exists := s.Tailnet().Service("svc:" + s.Name(name))
		return scenario.Equal(exists, false)
	}
}

func TestIngressGroupServesIngressesAndServices(t *testing.T) {
	s := scenario.Shared(t)
	group, wiki, database := applyIngressGroup(s)
	laptop, url := s.Machine("laptop"), "https://"+s.FQDN("wiki")+"/home"
	wiki.AwaitTrue(api.ConditionProxyReady)
	wiki.AwaitField(".status.loadBalancer.ingress[*].hostname", s.FQDN("wiki"))
	s.Eventually("the Ingress answers", laptop.Fetches(url, "wiki 8080 /home"))
	database.AwaitTrue(api.ConditionIngressConfigured)
	addresses := strings.Fields(database.Field(".status.loadBalancer.ingress[*].ip"))
	s.Must(scenario.Equal(len(addresses), 2))
	for _, address := range append(addresses, s.FQDN("database")) {
		s.Eventually("TCP reaches "+address, laptop.Echoes("tcp", net.JoinHostPort(address, "5432")))
		s.Eventually("UDP reaches "+address, laptop.Echoes("udp", net.JoinHostPort(address, "7")))
	}
	s.Eventually("both replicas host the Ingress", hostedBy(s, "wiki", 2))
	pods := group.AwaitPods(2)

	// A Pod can reach the name only once an egress Service for it exists.
	s.Must(s.Client().Resolves(s.FQDN("wiki"))())
	outbound, _ := applyEgressGroup(s, "type: egress", "type: egress\n  replicas: 1")
	applyEgressMember(s, "wiki")
	s.Eventually("a Pod uses the same URL", s.Client().Fetches(url, "wiki 8080 /home"))
	outbound.Delete()

	wiki.Annotate(api.AnnotationHTTPEndpoint, "enabled")
	s.Eventually("plain HTTP is served", laptop.Fetches("http://"+s.FQDN("wiki"), "wiki 8080"))
	database.Patch("spec: {selector: {app: absent}}")
	database.AwaitFalse(api.ConditionIngressConfigured, "no ready endpoint")
	s.Eventually("a Service without endpoints is withdrawn", hostedBy(s, "database", 0))
	database.Delete()
	s.Must(errors.Join(noTailscaleService(s, "database")(), s.NotRestarted(pods...)()))

	wiki.Annotate(api.AnnotationProxyGroup, "")
	s.Eventually("the Tailscale Service is deleted", noTailscaleService(s, "wiki"))
	s.Object("v1", "Secret", cluster.Namespace, s.FQDN("wiki")).AwaitGone()
	dedicated := s.AwaitDevice(s.FQDN("wiki"))
	s.Eventually("a dedicated proxy has the same name", laptop.Fetches(url, "wiki 8080 /home"))
	wiki.Annotate(api.AnnotationProxyGroup, group.Name)
	s.Eventually("its device is deleted", s.NoDevice(dedicated.ID))
	s.Eventually("and the group has the name again", func() error {
		return errors.Join(hostedBy(s, "wiki", 2)(), laptop.Fetches(url, "wiki 8080 /home")())
	})

	group.Delete()
	group.AwaitReleased(pods[0].Name, pods[1].Name)
	s.Must(noTailscaleService(s, "wiki")())
}

func TestIngressGroupLosesNoConnection(t *testing.T) {
	s := scenario.Shared(t)
	group, _, _ := applyIngressGroup(s)
	laptop := s.Machine("laptop")
	s.Eventually("both replicas host both names", func() error { return errors.Join(hostedBy(s, "wiki", 2)(), hostedBy(s, "database", 2)()) })
	primary := func() corev1.Pod {
		service, _ := s.Tailnet().Service("svc:" + s.Name("wiki"))
		pods := group.Pods()
		return pods[slices.IndexFunc(pods, func(pod corev1.Pod) bool { return s.AwaitDevice(pod.Name).ID == service.Primary })]
	}
	wiki := recovery.AcrossMoves(s, s.Name("wiki"), laptop.Fetches("https://"+s.FQDN("wiki"), "wiki 8080"))
	database := recovery.AcrossMoves(s, s.Name("database"), laptop.Echoes("tcp", s.FQDN("database")+":5432"))
	disturbGroup(s, group, primary, func() error { return errors.Join(wiki(), database()) })
	issued := 0
	for _, certificate := range s.Tailnet().Certificates {
		if certificate.Domain == s.FQDN("wiki") {
			issued++
		}
	}
	s.Must(scenario.Equal(issued, 1))
}

// Tailscale's image misses a change of its config that arrives while it starts. Draining a replica by hand leaves it in
// the same state, without a race: its config lists a Tailscale Service that it does not advertise.
func TestIngressGroupReplicaGetsBackAServiceThatItMissed(t *testing.T) {
	s := scenario.Shared(t)
	group, _, _ := applyIngressGroup(s)
	s.Eventually("both replicas host both names", func() error { return errors.Join(hostedBy(s, "wiki", 2)(), hostedBy(s, "database", 2)()) })
	pod, service := group.AwaitPods(2)[0], "svc:"+s.Name("wiki")
	tailscale := func(args ...string) (string, error) {
		return s.Lab.Kubectl(s.Ctx, append([]string{"exec", "--namespace", cluster.Namespace, pod.Name, "--", "tailscale"}, args...)...)
	}
	_, err := tailscale("serve", "drain", service)
	s.Must(err)
	s.Eventually("the replica advertises it again", func() error {
		prefs, err := tailscale("debug", "prefs")
		return errors.Join(err, scenario.Contains(prefs, service), hostedBy(s, "wiki", 2)())
	})
	after := group.Pods()[0]
	s.Must(scenario.Equal(after.UID, pod.UID))
	s.Must(scenario.Equal(after.Status.ContainerStatuses[0].RestartCount, 0))
}
