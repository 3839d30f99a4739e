//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strings"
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

// estateManifests are one of every kind, as a user of Tailscale's operator writes them.
const estateManifests = `
apiVersion: tailscale.com/v1alpha1
kind: DNSConfig
metadata: {name: $ID}
spec: {nameserver: {image: {repo: tailscale/k8s-nameserver, tag: $VERSION}, service: {clusterIP: "$NAMESERVER"}}}
---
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
# The lab has no image for its Pod.
apiVersion: tailscale.com/v1alpha1
kind: Recorder
metadata: {name: tapes}
spec: {enableUI: true, statefulSet: {pod: {container: {imagePullPolicy: Never}}}}
`

// An estate is a cluster that uses every kind of proxy.
type estate struct {
	*scenario.Scenario
	client *scenario.Pod
	laptop *scenario.Machine
	// flows are the traffic through each kind, by name.
	flows map[string]func() error
}

func newEstate(s *scenario.Scenario) *estate {
	addEdgeNode(s)
	s.Backend("web")
	web := s.Apply(`{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {selector: {app: web}, ports: [{port: 80}]}}`).Field(".spec.clusterIP")
	books, client := s.Machine("books"), s.Client()
	laptop := s.MachineWith(machine.Spec{Hostname: s.Name("laptop"), AcceptRoutes: true})
	_, err := s.Lab.Manifests.Apply(s.Ctx, s.Namespace, []byte(strings.NewReplacer(
		"$ID", s.ID, "$NAMESPACE", s.Namespace, "$DOMAIN", tailnet.Domain, "$WEB", web, "$NAMESERVER", s.Lab.Nameserver(), "$VERSION", tools.TailscaleVersion,
		"$LOGIN", cluster.LoginServer, "$CLIENT", tailnet.ClientID, "$SECRET", tailnet.ClientSecret).Replace(estateManifests)))
	s.Must(err)
	return &estate{s, client, laptop, map[string]func() error{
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

// awaitTraffic waits until every flow works. Tailscale's operator leaves each
// step of that to the kubelet's next sync, a minute away, so this hurries the
// kubelet along by touching the Pods.
func (e *estate) awaitTraffic() {
	e.Helper()
	var touched time.Time
	for name, flow := range e.flows {
		e.Within(5*time.Minute, name+" carries traffic", func() error {
			if time.Since(touched) > 5*time.Second {
				touched = time.Now()
				_, _ = e.Lab.Kubectl(e.Ctx, "annotate", "pods", "--all", "--namespace", cluster.Namespace, "--overwrite", fmt.Sprint("lab.test/touched=", touched.Unix())) // Pods come and go
			}
			return flow()
		})
	}
}

// proxies returns every proxy's Pod.
func (e *estate) proxies() []corev1.Pod {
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

// identities are what the tailnet knows the estate by.
func (e *estate) identities() facts {
	state, found := e.Tailnet(), facts{}
	for _, device := range state.Devices {
		found["device "+device.Name] = fmt.Sprint(device.ID, device.Addresses, device.Tags, slices.SortedFunc(slices.Values(device.Routes), netip.Prefix.Compare))
	}
	for _, service := range state.Services {
		found[service.Name] = fmt.Sprint(service.Addrs, service.Ports, service.Tags, service.Annotations)
	}
	return found
}

// addresses are the identities, and each name, port and address in the cluster.
func (e *estate) addresses() facts {
	e.Helper()
	found := facts{"auth keys made": fmt.Sprint(len(e.Tailnet().Keys))}
	maps.Copy(found, e.identities())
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

func (e *estate) service(name string) *scenario.Object {
	return e.Object("v1", "Service", e.Namespace, name)
}

func (e *estate) ingress(name string) *scenario.Object {
	return e.Object("networking.k8s.io/v1", "Ingress", e.Namespace, name)
}

func (e *estate) custom(kind, name string) *scenario.Object {
	return e.Object(api.GroupVersion.String(), kind, "", name)
}
