//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/lab/cluster"
	"github.com/tailbridge/tailbridge/lab/scenario"
	"github.com/tailbridge/tailbridge/lab/tailnet"
	"github.com/tailbridge/tailbridge/lab/tailnet/machine"
	"github.com/tailbridge/tailbridge/lab/tools"
)

// everyKindManifests are one of every kind of proxy, written so that Tailscale's operator and ours both serve them.
const everyKindManifests = `
apiVersion: tailscale.com/v1alpha1
kind: ProxyClass
metadata: {name: pinned}
spec:
  statefulSet: {pod: {labels: {team: shop}, tailscaleContainer: {imagePullPolicy: IfNotPresent}}}
  staticEndpoints: {nodePort: {ports: [{port: 31900, endPort: 31909}], selector: {lab.test/scenario: $ID}}}
---
apiVersion: tailscale.com/v1alpha1
kind: ProxyGroup
metadata: {name: out}
spec: {type: egress, proxyClass: pinned}
---
apiVersion: tailscale.com/v1alpha1
kind: ProxyGroup
metadata: {name: in}
spec: {type: ingress}
---
apiVersion: tailscale.com/v1alpha1
kind: ProxyGroup
metadata: {name: kube}
spec: {type: kube-apiserver, replicas: 1}
---
apiVersion: tailscale.com/v1alpha1
kind: Connector
metadata: {name: router}
spec: {proxyClass: lab, exitNode: true, subnetRouter: {advertiseRoutes: [$WEB/32]}}
---
apiVersion: v1
kind: Service
metadata: {name: exposed, annotations: {tailscale.com/expose: "true", tailscale.com/hostname: exposed}}
spec: {selector: {app: web}, ports: [{port: 80}]}
---
apiVersion: v1
kind: Service
metadata: {name: balanced, annotations: {tailscale.com/hostname: balanced}}
spec: {type: LoadBalancer, loadBalancerClass: tailscale, selector: {app: web}, ports: [{port: 7, protocol: UDP}]}
---
apiVersion: v1
kind: Service
metadata: {name: named, annotations: {tailscale.com/expose: "true", tailscale.com/hostname: named}}
spec: {type: ExternalName, externalName: web.$NAMESPACE.svc.cluster.local}
---
apiVersion: v1
kind: Service
metadata: {name: egress, annotations: {tailscale.com/tailnet-fqdn: books-$ID.$DOMAIN}}
spec: {type: ExternalName, externalName: placeholder}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: wiki, annotations: {tailscale.com/experimental-forward-cluster-traffic-via-ingress: "true"}}
spec: {ingressClassName: tailscale, tls: [{hosts: [wiki]}], defaultBackend: {service: {name: web, port: {number: 80}}}}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: blog}
spec: {ingressClassName: tailscale, tls: [{hosts: [blog]}], defaultBackend: {service: {name: web, port: {number: 80}}}}
---
apiVersion: v1
kind: Service
metadata: {name: pooled, annotations: {tailscale.com/proxy-group: out, tailscale.com/tailnet-fqdn: laptop-$ID.$DOMAIN}}
spec: {type: ExternalName, externalName: placeholder, ports: [{name: https, port: 443}]}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: shop, annotations: {tailscale.com/proxy-group: in}}
spec: {ingressClassName: tailscale, tls: [{hosts: [shop]}], defaultBackend: {service: {name: web, port: {number: 80}}}}
---
apiVersion: v1
kind: Service
metadata: {name: db, annotations: {tailscale.com/proxy-group: in, tailscale.com/hostname: db}}
spec: {type: LoadBalancer, loadBalancerClass: tailscale, selector: {app: web}, ports: [{port: 5432}]}
`

// everyKind is a scenario that uses every kind of proxy.
type everyKind struct {
	*scenario.Scenario
	client *scenario.Pod
	laptop *scenario.Machine
	// flows are the traffic through each kind, by name.
	flows map[string]func() error
}

// beginWithoutOperator begins a scenario in a lab that has no operator, and installs ours again at its end.
func beginWithoutOperator(t *testing.T) *scenario.Scenario {
	s := scenario.Exclusive(t)
	s.Cleanup(func() {
		if s.Failed() {
			s.Log(s.Lab.DescribePods(s.Ctx, cluster.Namespace, ""))
		}
		s.Must(s.Lab.Clear(s.Ctx))
		s.Must(s.Lab.InstallWithDNS(s.Ctx))
	})
	s.Must(s.Lab.Clear(s.Ctx))
	return s
}

// newEveryKind applies everyKindManifests, and then more, which must include a DNSConfig named $ID.
func newEveryKind(s *scenario.Scenario, more string) *everyKind {
	addEdgeNode(s)
	s.Backend("web")
	web := s.Apply(`{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {selector: {app: web}, ports: [{port: 80}]}}`).Field(".spec.clusterIP")
	books, client := s.Machine("books"), s.Client()
	laptop := s.MachineWith(machine.Spec{Hostname: s.Name("laptop"), AcceptRoutes: true})
	_, err := s.Lab.Manifests.Apply(s.Ctx, s.Namespace, []byte(strings.NewReplacer(
		"$ID", s.ID, "$NAMESPACE", s.Namespace, "$DOMAIN", tailnet.Domain, "$WEB", web, "$NAMESERVER", s.Lab.Nameserver(), "$VERSION", tools.TailscaleVersion,
		"$LOGIN", cluster.LoginServer, "$CLIENT", tailnet.ClientID, "$SECRET", tailnet.ClientSecret).Replace(everyKindManifests+"---"+more)))
	s.Must(err)
	return &everyKind{s, client, laptop, map[string]func() error{
		"exposed Service":        laptop.Fetches("http://exposed", "web 80"),
		"load balancer":          laptop.Echoes("udp", "balanced:7"),
		"exposed ExternalName":   laptop.Fetches("http://named", "web 80"),
		"egress":                 client.Fetches("https://"+books.Name, "hello from books"),
		"Ingress":                laptop.Fetches("https://blog."+tailnet.Domain, "web 80"),
		"Ingress from a Pod":     client.Fetches("https://wiki."+tailnet.Domain, "web 80"),
		"Connector":              laptop.Fetches("http://"+net.JoinHostPort(web, "80"), "web 80"),
		"egress group":           client.Fetches("https://"+laptop.Name, "hello from laptop"),
		"Ingress on a group":     laptop.Fetches("https://shop."+tailnet.Domain, "web 80"),
		"Service on a group":     laptop.Echoes("tcp", "db:5432"),
		"kube-apiserver's group": laptop.Fetches("https://kube."+tailnet.Domain+"/version", "gitVersion"),
	}}
}

// addEdgeNode keeps a Node with an ExternalIP ready, since Tailscale's operator takes
// static endpoints from no other kind of address. The lab's kubelet would remove one from its own.
func addEdgeNode(s *scenario.Scenario) {
	node := s.Apply(`{apiVersion: v1, kind: Node, metadata: {name: edge-$ID}}`)
	const status = `{"status": {"addresses": [{"type": "ExternalIP", "address": %q}], "conditions": [{"type": "Ready", "status": "True", "lastHeartbeatTime": %q}]}}`
	beat := func(ctx context.Context) error {
		_, err := s.Lab.Client.CoreV1().Nodes().PatchStatus(ctx, node.Name, fmt.Appendf(nil, status, cluster.NodeIPv4, time.Now().UTC().Format(time.RFC3339)))
		return err
	}
	s.Must(beat(s.Ctx))
	go wait.UntilWithContext(s.Context(), func(ctx context.Context) { _ = beat(ctx) }, 5*time.Second) // a few may fail
}

// awaitTraffic waits until every flow works.
func (e *everyKind) awaitTraffic() {
	e.Helper()
	for name, flow := range e.flows {
		e.Within(5*time.Minute, name+" carries traffic", flow)
	}
}

// steadyTraffic keeps every flow busy until stop is called, which fails the scenario if a request has failed.
func (e *everyKind) steadyTraffic() (stop func()) {
	e.Helper()
	stops := map[string]func() scenario.Traffic{}
	for name, flow := range e.flows {
		stops[name] = e.Steady(flow)
	}
	return func() {
		e.Helper()
		for name, stop := range stops {
			if err := stop().Err(); err != nil {
				e.Errorf("%s: %v", name, err)
			}
		}
	}
}

// awaitReady waits for the conditions that both operators report.
func (e *everyKind) awaitReady() {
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

// editAndDelete shows that the operator is in full control of objects that it did not set up itself.
func (e *everyKind) editAndDelete() {
	e.service("egress").Annotate(api.AnnotationTailnetFQDN, cluster.Ledger+"."+tailnet.Domain)
	e.flows["egress"] = e.client.Fetches("https://"+cluster.Ledger+"."+tailnet.Domain, "hello from ledger")
	e.service("exposed").Annotate(api.AnnotationHostname, "renamed")
	e.flows["exposed Service"] = e.laptop.Fetches("http://renamed", "web 80")
	e.service("pooled").Patch("spec: {ports: [{name: https, port: 443}, {name: echo, port: 7}]}")
	e.flows["a port added on the egress group"] = e.client.Echoes("tcp", e.laptop.Name+":7")
	e.ingress("shop").Annotate(api.AnnotationHTTPEndpoint, "enabled")
	e.flows["a port added on the ingress group"] = e.laptop.Fetches("http://shop."+tailnet.Domain, "web 80")

	// Together, these objects have every finalizer of Tailscale's operator except that of a group's Ingress. That
	// Ingress is needed for the switch back.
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

// proxies returns every proxy's Pod.
func (e *everyKind) proxies() []corev1.Pod {
	return e.Pods(cluster.Namespace, api.LabelManaged+"=true,statefulset.kubernetes.io/pod-name")
}

// facts are descriptions of things, by what they describe.
type facts map[string]string

func (f facts) same(now facts) error {
	if diff := cmp.Diff(f, now); diff != "" {
		return fmt.Errorf("something changed (-before +now):\n%s", diff)
	}
	return nil
}

// identities returns what identifies each proxy on the tailnet.
func (e *everyKind) identities() facts {
	state, found := e.Tailnet(), facts{}
	for _, device := range state.Devices {
		found["device "+device.Name] = fmt.Sprint(device.ID, device.Addresses, device.Tags, slices.SortedFunc(slices.Values(device.Routes), netip.Prefix.Compare))
	}
	for _, service := range state.Services {
		found[service.Name] = fmt.Sprint(service.Addrs, service.Ports, service.Tags, service.Annotations)
	}
	return found
}

// identitiesAndCounts are the identities, and counts that a new identity or certificate would raise.
func (e *everyKind) identitiesAndCounts() facts {
	found, state := e.identities(), e.Tailnet()
	found["auth keys made"], found["certificates issued"] = fmt.Sprint(len(state.Keys)), fmt.Sprint(len(state.Certificates))
	return found
}

// addresses are the identities and counts, and each name, port and address in the cluster.
func (e *everyKind) addresses() facts {
	e.Helper()
	found := e.identitiesAndCounts()
	for _, namespace := range []string{cluster.Namespace, e.Namespace} {
		services, err := e.Lab.Client.CoreV1().Services(namespace).List(e.Ctx, metav1.ListOptions{})
		e.Must(err)
		for _, service := range services.Items {
			if service.Spec.Type == corev1.ServiceTypeNodePort {
				service.Spec.ClusterIPs = service.Spec.ClusterIPs[:1] // it gains the second family, for nodes' IPv6 addresses
			}
			found["Service "+service.Name] = fmt.Sprint(service.UID, service.Spec.ClusterIPs, service.Spec.ExternalName)
			for _, port := range service.Spec.Ports {
				found[fmt.Sprint("Service ", service.Name, " ", port.Protocol, port.Port)] = fmt.Sprint(port.TargetPort.String(), " ", port.NodePort)
			}
			for i, address := range service.Status.LoadBalancer.Ingress {
				found[fmt.Sprint("Service ", service.Name, " status ", i)] = address.Hostname + " " + address.IP
			}
		}
	}
	for _, name := range []string{"wiki", "blog", "shop"} {
		found["Ingress "+name] = e.ingress(name).Field(".status.loadBalancer")
	}
	found["URL"] = e.custom("ProxyGroup", "kube").Field(".status.url")
	found["static endpoints"] = e.custom("ProxyGroup", "out").Field(".status.devices[*].staticEndpoints")
	return found
}

func (e *everyKind) service(name string) *scenario.Object {
	return e.Object("v1", "Service", e.Namespace, name)
}

func (e *everyKind) ingress(name string) *scenario.Object {
	return e.Object("networking.k8s.io/v1", "Ingress", e.Namespace, name)
}

func (e *everyKind) custom(kind, name string) *scenario.Object {
	return e.Object(api.GroupVersion.String(), kind, "", name)
}
