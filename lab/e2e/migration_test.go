//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/lab/cluster"
	"github.com/tailbridge/tailbridge/lab/scenario"
	"github.com/tailbridge/tailbridge/lab/tailnet"
	"github.com/tailbridge/tailbridge/lab/tools"
	"github.com/tailbridge/tailbridge/lab/upstream"
)

// TestMigration follows docs/migrating.md there and back. Its first part also
// shows that the lab's tailnet is faithful enough for Tailscale's own operator.
func TestMigration(t *testing.T) {
	s := scenario.Exclusive(t)
	chart, err := upstream.Load(s.Ctx, s.Lab)
	s.Must(err)
	guide := readGuide(s, chart)
	s.Cleanup(func() {
		if s.Failed() {
			s.Log(s.Lab.DescribePods(s.Ctx, cluster.Namespace, ""))
		}
		s.Must(s.Lab.Clear(s.Ctx))
		s.Must(s.Lab.InstallWithDNS(s.Ctx))
	})
	s.Must(s.Lab.Clear(s.Ctx))
	s.Must(upstream.Install(s.Ctx, s.Lab, chart))
	e := newEstate(s)
	e.awaitTraffic()
	e.awaitReady()

	e.switchOver(guide)
	e.editAndDelete()
	e.goBack(guide)
}

// awaitReady waits for the conditions that both operators report.
func (e *estate) awaitReady() {
	e.Helper()
	for _, name := range []string{"out", "in", "kube"} {
		e.custom("ProxyGroup", name).AwaitTrue(api.ConditionProxyGroupReady)
	}
	for _, name := range []string{"exposed", "balanced", "named", "egress"} {
		e.service(name).AwaitTrue(api.ConditionProxyReady)
	}
	e.service("pooled").AwaitTrue(api.ConditionEgressReady, api.ReasonReadyToRoute)
	e.service("db").AwaitTrue(api.ConditionIngressConfigured)
	e.custom("Connector", "router").AwaitTrue(api.ConditionConnectorReady)
	e.custom("DNSConfig", e.ID).AwaitTrue(api.ConditionNameserverReady)
}

func (e *estate) switchOver(guide guide) {
	e.AwaitDevice("abroad-connector")
	e.custom("Recorder", "tapes").AwaitTrue("RecorderReady")
	abroad, records := e.custom("Connector", "abroad"), e.Object("v1", "ConfigMap", cluster.Namespace, "dnsrecords")
	untouched := func() facts {
		return facts{
			"dnsrecords": records.Field(".data"), "abroad": abroad.Child("StatefulSet").Field(".spec"),
			"tapes": e.Object("apps/v1", "StatefulSet", cluster.Namespace, "tapes").Field(".spec"),
		}
	}
	before, specs, pods, left := e.addresses(), e.specs(), e.proxies(), untouched()
	stops := map[string]func() scenario.Traffic{}
	for name, flow := range e.flows {
		stops[name] = e.Steady(flow)
	}

	e.Must(scenario.Contains(guide.follow("1. See what is not served"), "Tailnet", "partner", "abroad", "Recorder", "tapes"))

	written := len(e.ourWrites())
	wroteNothing := func() error { return scenario.Equal(fmt.Sprint(e.ourWrites()[written:]), "[]") }
	guide.follow("2. Install tailbridge beside it")
	e.Eventually("tailbridge says why it waits", func() error {
		log, _ := e.Lab.Kubectl(e.Ctx, "logs", "--namespace", cluster.Namespace, "--selector", scenario.Operators, "--tail=-1")
		return scenario.Contains(log, "changing nothing while Tailscale's operator is running")
	})
	e.Consistently(3*time.Second, "tailbridge writes nothing", wroteNothing)

	guide.follow("3. Stop Tailscale's operator")
	abroad.AwaitFalse(api.ConditionConnectorReady, api.ReasonTailnetNotServed)
	e.custom("DNSConfig", e.ID).AwaitFalse(api.ConditionSettingsApplied, "k8s-nameserver")
	e.Must(e.Lab.AwaitRollout(e.Ctx, cluster.Namespace, api.NameserverName))
	for _, name := range []string{"wiki", "blog", "shop"} {
		e.ingress(name).AwaitTrue(api.ConditionProxyReady)
	}
	e.awaitReady()
	e.Must(scenario.Fails(wroteNothing)())

	guide.follow("4. Check, and retire the old release")
	// Long enough for a proxy to reload its config, and for peers to leave a host that withdrew.
	e.Consistently(20*time.Second, "no proxy restarts", e.NotRestarted(pods...))
	for name, stop := range stops {
		if err := stop().Err(); err != nil {
			e.Errorf("%s: %v", name, err)
		}
	}
	e.Must(before.same(e.addresses()))
	e.Must(specs.same(e.specs()))
	e.Must(left.same(untouched()))
}

// specs are what the custom resources store, as seen through the CRDs of the moment.
func (e *estate) specs() facts {
	found := facts{}
	for kind, names := range map[string][]string{
		"DNSConfig": {e.ID}, "ProxyClass": {upstream.Class, "pinned"}, "ProxyGroup": {"out", "in", "kube"}, "Connector": {"router", "abroad"}, "Tailnet": {"partner"},
	} {
		for _, name := range names {
			found[kind+" "+name] = e.custom(kind, name).Field(".spec")
		}
	}
	return found
}

// ourWrites returns what tailbridge has written since the lab began.
func (e *estate) ourWrites() []cluster.Write {
	writes, err := e.Lab.Writes(0)
	e.Must(err)
	return slices.DeleteFunc(writes, func(write cluster.Write) bool { return !write.Ours() })
}

// editAndDelete shows that adopted objects are ours in full.
func (e *estate) editAndDelete() {
	e.service("egress").Annotate(api.AnnotationTailnetFQDN, cluster.Ledger+"."+tailnet.Domain)
	e.flows["egress"] = e.client.Fetches("https://"+cluster.Ledger+"."+tailnet.Domain, "hello from ledger")
	e.service("exposed").Annotate(api.AnnotationHostname, "renamed")
	e.flows["exposed Service"] = e.laptop.Fetches("http://renamed", "web 80")
	e.service("pooled").Patch("spec: {ports: [{name: https, port: 443}, {name: echo, port: 7}]}")
	e.flows["a port added on the egress group"] = e.client.Echoes("tcp", e.laptop.Name+":7")
	e.ingress("shop").Annotate(api.AnnotationHTTPEndpoint, "enabled")
	e.flows["a port added on the ingress group"] = e.laptop.Fetches("http://shop."+tailnet.Domain, "web 80")

	// Between them these carry every finalizer of Tailscale's but that of a group's Ingress, which the way back needs.
	doomed := map[string]*scenario.Object{
		"Ingress from a Pod": e.ingress("wiki"), "load balancer": e.service("balanced"),
		"Service on a group": e.service("db"), "kube-apiserver's group": e.custom("ProxyGroup", "kube"),
	}
	for flow, object := range doomed {
		delete(e.flows, flow)
		_, err := e.Lab.Kubectl(e.Ctx, "delete", "--wait=false", "--namespace", e.Namespace, object.Kind, object.Name)
		e.Must(err)
	}
	for name, flow := range e.flows {
		e.Eventually(name+" carries traffic after the edits", flow)
	}
	for _, object := range doomed {
		object.AwaitGone()
		object.AwaitNoChildren()
	}
	for _, name := range []string{"wiki", "balanced", "kube-0"} {
		e.Must(e.NoDevice(name)())
	}
	services := e.Tailnet().Services
	e.Must(scenario.Equal(len(services), 1))
	e.Must(scenario.Equal(services[0].Name, "svc:shop"))
}

func (e *estate) goBack(guide guide) {
	// What tailbridge made goes back too.
	e.Apply(`
apiVersion: v1
kind: Service
metadata: {name: member, annotations: {tailscale.com/proxy-group: out, tailscale.com/tailnet-ip: ` + e.laptop.Addresses[0].String() + `}}
spec: {type: ExternalName, externalName: placeholder, ports: [{port: 80}]}`).AwaitTrue(api.ConditionEgressReady)
	e.flows["a member that tailbridge added"] = e.client.Fetches("http://member."+e.Namespace, "hello from laptop")
	e.Apply(`
apiVersion: v1
kind: Service
metadata: {name: newcomer, annotations: {tailscale.com/expose: "true", tailscale.com/hostname: newcomer}}
spec: {selector: {app: web}, ports: [{port: 80}]}`).AwaitTrue(api.ConditionProxyReady)
	e.flows["a proxy that tailbridge made"] = e.laptop.Fetches("http://newcomer", "web 80")
	before := e.identities()

	guide.follow("Going back")
	e.custom("Connector", "abroad").AwaitTrue(api.ConditionConnectorReady)
	e.Eventually("every proxy runs on Tailscale's template", e.rolledBack)
	e.Must(e.Lab.AwaitRollout(e.Ctx, cluster.Namespace, api.NameserverName))
	e.Must(scenario.Contains(e.Object("apps/v1", "Deployment", cluster.Namespace, api.NameserverName).Field(".spec.template.spec.containers[0].image"), "k8s-nameserver"))
	e.awaitTraffic()
	e.Must(before.same(e.identities()))

	e.ingress("shop").Delete()
	e.Must(scenario.Equal(len(e.Tailnet().Services), 0))
}

// rolledBack is a check that no proxy has a probe, as ours do, and that all are up to date.
func (e *estate) rolledBack() error {
	sets, err := e.Lab.Client.AppsV1().StatefulSets(cluster.Namespace).List(e.Ctx, metav1.ListOptions{LabelSelector: api.LabelManaged + "=true", FieldSelector: "metadata.name!=tapes"})
	if err != nil {
		return err
	}
	for _, set := range sets.Items {
		status := set.Status
		if set.Spec.Template.Spec.Containers[0].StartupProbe != nil || status.ObservedGeneration < set.Generation ||
			status.UpdatedReplicas != *set.Spec.Replicas || status.ReadyReplicas != *set.Spec.Replicas {
			return fmt.Errorf("%s has the account %s and the status %v", set.Name, set.Spec.Template.Spec.ServiceAccountName, status.String())
		}
	}
	return nil
}

// A guide runs the shell commands of docs/migrating.md, a section at a time.
type guide struct {
	s         *scenario.Scenario
	text, dir string
	variables []string
}

// readGuide gives the variables of the guide's first section the lab's values.
func readGuide(s *scenario.Scenario, theirChart string) guide {
	root, err := tools.Root()
	s.Must(err)
	text, err := os.ReadFile(filepath.Join(root, "docs", "migrating.md"))
	s.Must(err)
	build, err := s.Lab.Build()
	s.Must(err)
	binary, err := tools.Tailbridge(s.Ctx)
	s.Must(err)
	dir := s.TempDir()
	for _, program := range []string{binary, tools.Must(s.T, "helm"), tools.Must(s.T, "kubectl")} {
		s.Must(os.Symlink(program, filepath.Join(dir, filepath.Base(program))))
	}
	repository, tag, _ := strings.Cut(build.Image, ":")
	return guide{s, string(text), dir, []string{
		"PATH=" + dir + ":" + os.Getenv("PATH"), "HOME=" + dir, "KUBECONFIG=" + s.Lab.Kubeconfig,
		"NAMESPACE=" + cluster.Namespace, "RELEASE=" + upstream.Release, "THEIR_CHART=" + theirChart,
		"CHART=" + build.Chart, "REPOSITORY=" + repository, "TAG=" + tag,
	}}
}

// follow returns what the section's commands printed.
func (g guide) follow(heading string) string {
	g.s.Helper()
	g.s.Log(heading)
	_, section, _ := strings.Cut(g.text, "\n## "+heading+"\n")
	section, _, _ = strings.Cut(section, "\n## ")
	var script string
	for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(section, -1) {
		script += block[1]
	}
	if script == "" {
		g.s.Fatalf("docs/migrating.md has no commands under %q", heading)
	}
	shell := exec.CommandContext(g.s.Ctx, "sh", "-euc", script)
	shell.Dir, shell.Env = g.dir, g.variables
	output, err := shell.CombinedOutput()
	if err != nil {
		g.s.Must(fmt.Errorf("%s: %w\n%s", heading, err, output))
	}
	return string(output)
}
