//go:build e2e

package e2e

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/lab/cluster"
	"github.com/tailbridge/tailbridge/lab/internal/recorder"
	"github.com/tailbridge/tailbridge/lab/scenario"
	"github.com/tailbridge/tailbridge/lab/upstream"
)

// upstreamManifests add Tailscale's nameserver, and the kinds that our last release lacks.
const upstreamManifests = `
apiVersion: tailscale.com/v1alpha1
kind: DNSConfig
metadata: {name: $ID}
spec: {nameserver: {image: {repo: tailscale/k8s-nameserver, tag: $VERSION}, service: {clusterIP: "$NAMESERVER"}}}
---
apiVersion: v1
kind: Secret
metadata: {name: partner, namespace: tailscale}
stringData: {client_id: $CLIENT, client_secret: $SECRET}
---
apiVersion: tailscale.com/v1alpha1
kind: Tailnet
metadata: {name: partner}
spec: {loginUrl: "$LOGIN", credentials: {secretName: partner}}
---
apiVersion: tailscale.com/v1alpha1
kind: Connector
metadata: {name: abroad}
spec: {proxyClass: lab, tailnet: partner, appConnector: {}}
---
apiVersion: tailscale.com/v1alpha1
kind: Recorder
metadata: {name: tapes}
spec: {enableUI: true, statefulSet: {pod: {labels: {team: audit}}}}
---
apiVersion: tailscale.com/v1alpha1
kind: PeerRelay
metadata: {name: edge}
spec: {proxyClass: lab}
---
apiVersion: tailscale.com/v1alpha1
kind: ProxyGroupPolicy
metadata: {name: groups, namespace: default}
spec: {egress: [out]}
`

// TestMigration follows docs/migrating.md there and back, as an administrator who has no other way in than
// the API server proxy. Its first part also shows that the lab's tailnet is faithful enough for Tailscale's own operator.
func TestMigration(t *testing.T) {
	s := beginWithoutOperator(t)
	s.Must(s.CheckStatus(0)) // Tailscale's operator writes the status until the switch
	chart, err := upstream.Load(s.Ctx, s.Lab)
	s.Must(err)
	s.Must(recorder.Load(s.Ctx, s.Lab))
	s.Must(upstream.InstallWith(s.Ctx, s.Lab, chart, "--set-string", "apiServerProxyConfig.mode=true"))
	e, admin := newEveryKind(s, upstreamManifests), newAdministrator(s, "tailscale-operator")
	guide := readMigrationGuide(s, chart).as(admin)
	e.awaitUpstreamTraffic()
	e.awaitReady()
	e.logInUpstreamsRelay()

	admin.checkEverything()
	e.switchOver(guide, admin)
	s.Must(s.CheckStatus(35 * time.Second))
	e.editAndDelete()
	s.Must(s.CheckStatus(0))
	e.goBack(guide)
	admin.checkEverything()
}

func readMigrationGuide(s *scenario.Scenario, chart string) guide {
	build, err := s.Lab.Build()
	s.Must(err)
	repository, tag, _ := strings.Cut(build.Image, ":")
	return readGuide(s, "migrating.md", "RELEASE="+upstream.Release, "THEIR_CHART="+chart, "CHART="+build.Chart, "REPOSITORY="+repository, "TAG="+tag)
}

// awaitUpstreamTraffic waits until every flow works. Tailscale's operator leaves each
// step of that to the kubelet's next sync, a minute away, so this hurries the
// kubelet along by touching the Pods.
func (e *everyKind) awaitUpstreamTraffic() {
	e.Helper()
	ctx, stop := context.WithCancel(e.Context())
	defer stop()
	go wait.UntilWithContext(ctx, func(ctx context.Context) {
		_, _ = e.Lab.Kubectl(ctx, "annotate", "pods", "--all", "--namespace", cluster.Namespace, "--overwrite", fmt.Sprint("lab.test/touched=", time.Now().Unix())) // Pods come and go
	}, 5*time.Second)
	e.awaitTraffic()
}

const relayAddress = "203.0.113.9"

// logInUpstreamsRelay logs a relay in, because Tailscale's operator gives a relay no login server. A device
// remembers its login server once it has joined.
func (e *everyKind) logInUpstreamsRelay() {
	provision(e.Scenario, "edge", relayAddress)
	e.custom("PeerRelay", "edge").AwaitTrue(api.ConditionPeerRelayReady)
	operator := e.Pods(cluster.Namespace, upstream.Pods)[0]
	e.Must(e.Lab.Signal(e.Ctx, &operator, syscall.SIGSTOP))
	secret, err := e.Lab.Client.CoreV1().Secrets(cluster.Namespace).Get(e.Ctx, "peerrelay-edge-0-config", metav1.GetOptions{})
	e.Must(err)
	for name, config := range secret.Data {
		secret.Data[name] = bytes.Replace(config, []byte("{"), fmt.Appendf(nil, `{"ServerURL":%q,`, cluster.LoginServer), 1)
	}
	_, err = e.Lab.Client.CoreV1().Secrets(cluster.Namespace).Update(e.Ctx, secret, metav1.UpdateOptions{})
	e.Must(err)
	e.Must(e.Lab.Client.CoreV1().Pods(cluster.Namespace).Delete(e.Ctx, "peerrelay-edge-0", *metav1.NewDeleteOptions(1)))
	e.AwaitDevice("edge-0")
	e.Must(e.Lab.Signal(e.Ctx, &operator, syscall.SIGCONT))
	e.custom("PeerRelay", "edge").AwaitPods(1)
}

func (e *everyKind) switchOver(guide guide, admin administrator) {
	e.AwaitDevice("abroad-connector")
	e.AwaitDevice("tapes-0")
	abroad, records := e.custom("Connector", "abroad"), e.Object("v1", "ConfigMap", cluster.Namespace, "dnsrecords")
	admission := e.Object("admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicy", "", "ts-egress-default")
	untouched := func() facts {
		return facts{
			"dnsrecords": records.Field(".data"), "abroad": abroad.Child("StatefulSet").Field(".spec.template"), "admission": admission.Field(".metadata.uid"),
			"tapes":                e.Object("apps/v1", "StatefulSet", cluster.Namespace, "tapes").Field(".spec.template"),
			"edge":                 e.Object("apps/v1", "StatefulSet", cluster.Namespace, "peerrelay-edge").Field(".spec.template"),
			"edge's load balancer": e.Object("v1", "Service", cluster.Namespace, "peerrelay-edge-0").Field(".spec"),
		}
	}
	before, specs, left := e.addresses(), e.specs(), untouched()
	pods := append(e.proxies(), e.Pods(cluster.Namespace, "app.kubernetes.io/name=recorder")...)
	stop := e.steadyTraffic()

	e.Must(scenario.Contains(guide.follow("1. Check what a switch needs"), "tailbridge is not installed", "APISERVER_PROXY"))

	written := len(e.ourWrites())
	wroteNothing := func() error { return scenario.Equal(fmt.Sprint(e.ourWrites()[written:]), "[]") }
	guide.follow("2. Install tailbridge beside it")
	e.Eventually("tailbridge says why it waits", func() error {
		log, _ := e.Lab.Kubectl(e.Ctx, "logs", "--namespace", cluster.Namespace, "--selector", scenario.Operators, "--tail=-1")
		return scenario.Contains(log, "changing nothing while Tailscale's operator is running")
	})
	e.Consistently(3*time.Second, "tailbridge writes nothing", wroteNothing)
	admin.checkEverything()
	e.Must(scenario.Equal(e.Object("v1", "Pod", cluster.Namespace, api.APIServerProxyName+"-0").Field(".status.phase"), "Pending"))

	guide.follow("3. Stop Tailscale's operator")
	admin.checkEverything()
	e.custom("Tailnet", "partner").AwaitTrue(api.ConditionTailnetReady, "accepts the credentials")
	abroad.AwaitTrue(api.ConditionConnectorReady, "abroad-connector")
	e.custom("Recorder", "tapes").AwaitTrue(api.ConditionRecorderReady, "tapes-0")
	e.custom("PeerRelay", "edge").AwaitTrue(api.ConditionPeerRelayReady, "edge-0")
	e.custom("PeerRelay", "edge").AwaitField(".status.endpoints[*].address", relayAddress)
	e.Object(api.GroupVersion.String(), "ProxyGroupPolicy", "default", "groups").AwaitTrue(api.ConditionProxyGroupPolicyReady)
	e.Eventually("admission still refuses a group", admissionRefuses(e.Scenario, tenantEgress.in("default", "db", "proxy-group=in"), "they allow out"))
	e.custom("DNSConfig", e.ID).AwaitFalse(api.ConditionSettingsApplied, "k8s-nameserver")
	e.Must(e.Lab.AwaitRollout(e.Ctx, cluster.Namespace, api.NameserverName))
	e.custom("DNSConfig", e.ID).AwaitTrue(api.ConditionClusterDNSReady)
	for _, name := range []string{"wiki", "blog", "shop"} {
		e.ingress(name).AwaitTrue(api.ConditionProxyReady)
	}
	e.awaitReady()
	e.Must(scenario.Fails(wroteNothing)())

	guide.follow("4. Check, and retire the old release")
	admin.checkEverything()
	e.Consistently(withdrawalDelay, "no proxy restarts", e.NotRestarted(pods...))
	stop()
	e.Must(before.same(e.addresses()))
	e.Must(specs.same(e.specs()))
	e.Must(left.same(untouched()))
}

// specs returns the specs of the custom resources, as read through the CRDs that are installed now.
func (e *everyKind) specs() facts {
	found := facts{}
	for kind, names := range map[string][]string{
		"DNSConfig": {e.ID}, "ProxyClass": {upstream.Class, "pinned"}, "ProxyGroup": {"out", "in", "kube"}, "Connector": {"router", "abroad"}, "Tailnet": {"partner"},
		"Recorder": {"tapes"}, "PeerRelay": {"edge"},
	} {
		for _, name := range names {
			found[kind+" "+name] = e.custom(kind, name).Field(".spec")
		}
	}
	return found
}

// ourWrites returns what tailbridge has written since the lab began.
func (e *everyKind) ourWrites() []cluster.Write {
	writes, err := e.Lab.Writes(0)
	e.Must(err)
	return slices.DeleteFunc(writes, func(write cluster.Write) bool { return !write.Ours() })
}

func (e *everyKind) goBack(guide guide) {
	// Tailscale's operator must also take over the proxies that tailbridge created.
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
	before, recorders := e.identities(), e.Pods(cluster.Namespace, "app.kubernetes.io/name=recorder")

	guide.follow("Going back")
	e.custom("Connector", "abroad").AwaitTrue(api.ConditionConnectorReady)
	e.Eventually("every proxy runs on Tailscale's template", e.rolledBack)
	e.Must(e.Lab.AwaitRollout(e.Ctx, cluster.Namespace, api.NameserverName))
	e.Must(scenario.Contains(e.Object("apps/v1", "Deployment", cluster.Namespace, api.NameserverName).Field(".spec.template.spec.containers[0].image"), "k8s-nameserver"))
	e.awaitUpstreamTraffic()
	e.Must(errors.Join(before.same(e.identities()), e.NotRestarted(recorders...)()))

	e.ingress("shop").Delete()
	e.Must(scenario.Equal(len(e.Tailnet().Services), 0))
}

// rolledBack is a check that all proxies are up to date, and that none has the probes that tailbridge adds.
func (e *everyKind) rolledBack() error {
	sets, err := e.Lab.Client.AppsV1().StatefulSets(cluster.Namespace).List(e.Ctx, metav1.ListOptions{LabelSelector: api.LabelManaged + "=true"})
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
