package fleet

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/lab/relay"
	"github.com/tailbridge/tailbridge/lab/rig"
	"github.com/tailbridge/tailbridge/lab/tailnet"
)

func TestMain(m *testing.M) { rig.Main(m) }

// briefLeases is for tests that wait for an expiry.
const briefLeases = "--lease-duration=4s"

// longLeases is for tests that a Lease lost on a busy machine would disturb.
const longLeases = "--lease-duration=5m"

func start(t *testing.T, options rig.Options) *rig.Rig {
	t.Parallel()
	return rig.New(t, options)
}

// group applies a ProxyGroup under a name that no other test has. Spec is the inside of a YAML map.
func group(r *rig.Rig, name, spec string) *rig.Object {
	return r.Applyf(`{apiVersion: tailscale.com/v1alpha1, kind: ProxyGroup, metadata: {name: %s-%s}, spec: {%s}}`, name, r.Namespace, spec)
}

func memberOf(group *rig.Object) string { return api.AnnotationProxyGroup + ": " + group.Name }

// A parent is an object and the condition that says it is ready.
type parent struct {
	*rig.Object
	ready string
}

func (p parent) await() { p.Await(p.ready, "True") }

var portBlocks atomic.Int32

// oneOfEach applies a parent of every kind and mode, and waits until all are ready.
func oneOfEach(r *rig.Rig) []parent {
	node := r.Applyf(`{apiVersion: v1, kind: Node, metadata: {name: %s, labels: {edge: %[1]s}}}`, r.Namespace)
	node.Patch(`status: {conditions: [{type: Ready, status: "True"}], addresses: [{type: ExternalIP, address: 203.0.113.7}, {type: ExternalIP, address: 203.0.113.5}]}`, "status")
	firstPort := 30000 + 10*portBlocks.Add(1)
	class := r.Applyf(`{apiVersion: tailscale.com/v1alpha1, kind: ProxyClass, metadata: {name: %s},
  spec: {staticEndpoints: {nodePort: {ports: [{port: %d, endPort: %d}], selector: {edge: %[1]s}}}}}`, r.Namespace, firstPort, firstPort+9)
	r.Apply(`{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {ports: [{port: 80}]}}`)
	ingress := func(name, annotation string) *rig.Object {
		return r.Applyf(`{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: %s, annotations: {%s}},
  spec: {ingressClassName: tailscale, tls: [{hosts: [%[1]s]}], defaultBackend: {service: {name: web, port: {number: 80}}}}}`, name, annotation)
	}
	outbound, inbound := group(r, "outbound", "type: egress, proxyClass: "+class.Name), group(r, "inbound", "type: ingress")
	parents := []parent{
		{class, api.ConditionProxyClassReady},
		{r.Apply(rig.Egress("ledger")), api.ConditionProxyReady},
		{r.Apply(rig.LoadBalancer("wiki", api.AnnotationProxyClass+": "+class.Name)), api.ConditionProxyReady},
		{ingress("login", ""), api.ConditionProxyReady},
		{r.Applyf(`{apiVersion: tailscale.com/v1alpha1, kind: Connector, metadata: {name: %s},
  spec: {replicas: 2, subnetRouter: {advertiseRoutes: [10.40.0.0/14, 10.8.0.0/16]}}}`, r.Namespace), api.ConditionConnectorReady},
		{outbound, api.ConditionProxyGroupReady},
		{inbound, api.ConditionProxyGroupReady},
		{group(r, "kube", "type: kube-apiserver, replicas: 1, kubeAPIServer: {mode: noauth, hostname: kube}"), api.ConditionProxyGroupReady},
		{r.Apply(rig.Egress("books", memberOf(outbound))), api.ConditionEgressReady},
		{r.Apply(rig.Egress("maps", memberOf(outbound))), api.ConditionEgressReady},
		{r.Apply(rig.LoadBalancer("chat", memberOf(inbound))), api.ConditionIngressConfigured},
		{ingress("store", memberOf(inbound)), api.ConditionProxyReady},
	}
	giveEndpoint(r, "chat")
	for _, host := range []string{"kube", "store"} {
		certificate := r.Object("v1", "Secret", host+"."+tailnet.Domain)
		rig.Await[corev1.Secret](certificate, nil)
		certificate.Patch(`{stringData: {tls.crt: issued, tls.key: issued}}`)
	}
	r.Applyf(`{apiVersion: tailscale.com/v1alpha1, kind: DNSConfig, metadata: {name: %s}, spec: {nameserver: {}}}`, r.Namespace)
	for _, p := range parents {
		p.await()
	}
	return parents
}

// giveEndpoint makes a Service look as if a Pod were ready behind it.
func giveEndpoint(r *rig.Rig, service string) {
	r.Applyf(`{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, metadata: {name: %s, labels: {kubernetes.io/service-name: %[1]s}},
  addressType: IPv4, endpoints: [{addresses: [10.244.200.1]}]}`, service)
}

func isCreate(call relay.Call) bool { return call.Method == http.MethodPost && isChange(call) }

// isChange reports whether a call writes anything but a Lease or an Event.
func isChange(call relay.Call) bool { return call.IsWork() && call.Resource != "events" }

func where[T any](all []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(all), func(item T) bool { return !keep(item) })
}

// kindsOf reduces Rig.Children's "Kind/name" to the kinds.
func kindsOf(children []string) []string {
	kinds := make([]string, len(children))
	for i, child := range children {
		kinds[i], _, _ = strings.Cut(child, "/")
	}
	return kinds
}

func countOf(kind string, children []string) int {
	return len(where(kindsOf(children), func(k string) bool { return k == kind }))
}

// awaitMetric waits until the sum of some series over all replicas is at least the given value.
func awaitMetric(r *rig.Rig, least float64, name string, labels ...string) {
	r.Eventually(fmt.Sprint(name, labels, " to reach ", least), func() error {
		if got := r.Metric(name, labels...); got < least {
			return fmt.Errorf("it is %v", got)
		}
		return nil
	})
}
