// Package recovery puts one of every kind of proxy on one worker, and finds out when traffic through each works again after a fault.
package recovery

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/miekg/dns"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/lab/cluster"
	"github.com/tailbridge/tailbridge/lab/internal/workers"
	"github.com/tailbridge/tailbridge/lab/process"
	"github.com/tailbridge/tailbridge/lab/tailnet"
	"github.com/tailbridge/tailbridge/lab/tailnet/machine"
)

// The names of the flows.
const (
	EgressGroup    = "an egress group"
	IngressGroup   = "an ingress group"
	APIServerGroup = "a kube-apiserver group"
	Egress         = "a dedicated egress proxy"
	Exposed        = "an exposed Service"
	Connector      = "a Connector"
	Nameserver     = "the nameserver"
)

// Policy is what the flows need beyond that of docs/install.md.
const Policy = `
"grants": [
  {"src": ["tag:k8s"], "dst": ["tag:ledger"], "ip": ["tcp:80"]},
  {"src": ["autogroup:member"], "dst": ["10.96.0.0/16"], "ip": ["tcp:80"]},
],
"autoApprovers": {"routes": {"10.96.0.0/16": ["tag:k8s"]}},`

// The manifests suit Tailscale's operator too. $ID makes the names unique.
const (
	firstManifests = `
{apiVersion: tailscale.com/v1alpha1, kind: ProxyClass, metadata: {name: $ID}, spec: {statefulSet: {pod: {tailscaleContainer: {imagePullPolicy: IfNotPresent}}}}}
---
{apiVersion: tailscale.com/v1alpha1, kind: ProxyGroup, metadata: {name: out-$ID}, spec: {type: egress}}
---
{apiVersion: v1, kind: Pod, metadata: {name: web, labels: {app: web}}, spec: {nodeName: ` + cluster.NodeName + `, containers: [{name: probe, image: "` + cluster.ProbeImage + `"}]}}
---
{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {selector: {app: web}, ports: [{port: 80}]}}`

	manifests = `
{apiVersion: tailscale.com/v1alpha1, kind: ProxyGroup, metadata: {name: in-$ID}, spec: {type: ingress}}
---
{apiVersion: tailscale.com/v1alpha1, kind: ProxyGroup, metadata: {name: kube-$ID}, spec: {type: kube-apiserver}}
---
{apiVersion: tailscale.com/v1alpha1, kind: Connector, metadata: {name: router-$ID}, spec: {proxyClass: $ID, subnetRouter: {advertiseRoutes: [$WEB/32]}}}
---
apiVersion: v1
kind: Service
metadata: {name: exposed, annotations: {tailscale.com/expose: "true", tailscale.com/hostname: exposed-$ID}}
spec: {selector: {app: web}, ports: [{port: 80}]}
---
apiVersion: v1
kind: Service
metadata: {name: egress, annotations: {tailscale.com/tailnet-ip: $LEDGER}}
spec: {type: ExternalName, externalName: placeholder, ports: [{port: 80}]}
---
apiVersion: v1
kind: Service
metadata: {name: member, annotations: {tailscale.com/proxy-group: out-$ID, tailscale.com/tailnet-fqdn: ` + Record + `}}
spec: {type: ExternalName, externalName: placeholder, ports: [{name: http, port: 80}]}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: shop, annotations: {tailscale.com/proxy-group: in-$ID}}
spec: {ingressClassName: tailscale, tls: [{hosts: [shop-$ID]}], defaultBackend: {service: {name: web, port: {number: 80}}}}`
)

// Record is the name that the flow Nameserver looks up.
const Record = cluster.Ledger + "." + tailnet.Domain

// A Setup runs one proxy of each kind. Its lab must have workers, an operator, and a nameserver with two replicas.
type Setup struct {
	Lab *cluster.Lab
	// ID is the namespace's name, and the suffix of every name outside the namespace.
	ID string
	// Laptop must accept routes.
	Laptop *machine.Machine
	// Apply applies YAML in the namespace.
	Apply func(text string) error

	// Victim is the worker that the fault hits. It runs the dedicated proxies, the Connector, a replica of the
	// nameserver, and replica 0 of each group, which gets the peers' traffic. With our operator, it also runs the
	// replica that owns the egress group's shard, which is the worst case. Start sets Victim and Flows.
	Victim string
	Flows  map[string]func(context.Context) error
}

// Start returns once every flow works.
func (s *Setup) Start(ctx context.Context) (err error) {
	all := workers.Names(s.Lab.Workers)
	if _, err := s.Lab.Kubectl(ctx, append([]string{"cordon"}, all...)...); err != nil {
		return err
	}
	defer func() {
		_, uncordonErr := s.Lab.Kubectl(ctx, append([]string{"uncordon"}, all...)...)
		err = errors.Join(err, uncordonErr)
	}()
	if err := s.create(ctx); err != nil {
		return err
	}
	if _, err := s.Lab.Kubectl(ctx, "delete", "pods", "--namespace", cluster.Namespace, "--selector", "app="+api.NameserverName, "--wait=false"); err != nil {
		return err
	}
	var touched time.Time
	return cluster.Poll(ctx, func(ctx context.Context) error {
		// Tailscale's operator leaves each step to the kubelet's next sync, unless the Pod changes.
		if time.Since(touched) > 5*time.Second {
			touched = time.Now()
			_, _ = s.Lab.Kubectl(ctx, "annotate", "pods", "--all", "--namespace", cluster.Namespace, "--overwrite", fmt.Sprint("lab.test/touched=", touched.Unix())) // Pods come and go
		}
		if err := s.placePods(ctx); err != nil {
			return err
		}
		return s.Works(ctx)
	})
}

// Services returns, by flow, the name of the Tailscale Service that it goes to.
func (s *Setup) Services() map[string]string {
	return map[string]string{IngressGroup: "shop-" + s.ID, APIServerGroup: "kube-" + s.ID}
}

// Works sends the Tailscale Services' traffic to replica 0, and then tries every flow once.
func (s *Setup) Works(ctx context.Context) error {
	state, err := s.Lab.Admin().State(ctx)
	if err != nil {
		return err
	}
	for service, group := range map[string]string{"shop-": "in-", "kube-": "kube-"} {
		first, _ := state.Device(group + s.ID + "-0")
		if hosted, _ := state.Service("svc:" + service + s.ID); len(hosted.Hosts) != 2 {
			return fmt.Errorf("the Tailscale Service of %s has the hosts %q", group+s.ID, hosted.Hosts)
		} else if hosted.Primary != first.ID {
			return errors.Join(errors.New("peers send to replica 1"), s.Lab.Admin().SetPrimary(ctx, hosted.Name, first.ID))
		}
	}
	if out, err := s.Lab.Kubectl(ctx, "get", "service", "member", "--namespace", s.ID, "-o", "jsonpath={.status.conditions[*].reason}"); !slices.Contains(strings.Fields(out), api.ReasonReadyToRoute) {
		return errors.Join(fmt.Errorf("not every replica of the egress group routes: %s", out), err)
	}
	for name, flow := range s.Flows {
		if err := Attempt(ctx, flow); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}

func (s *Setup) create(ctx context.Context) error {
	if err := s.Apply(strings.ReplaceAll(firstManifests, "$ID", s.ID)); err != nil {
		return err
	}
	web, webErr := s.Lab.Client.CoreV1().Services(s.ID).Get(ctx, "web", metav1.GetOptions{})
	client, clientErr := s.Lab.Client.CoreV1().Pods("default").Get(ctx, "client", metav1.GetOptions{})
	state, stateErr := s.Lab.Admin().State(ctx)
	if err := errors.Join(webErr, clientErr, stateErr, cluster.Poll(ctx, s.chooseVictim)); err != nil {
		return err
	}
	fromPod := func(target string) func(context.Context) error {
		return get(direct, "http://"+net.JoinHostPort(client.Status.PodIP, "9000")+"/run?"+url.Values{"arg": {"get", target}}.Encode())
	}
	laptop, suffix := s.Laptop.HTTPClient(), "-"+s.ID+"."+tailnet.Domain
	s.Flows = map[string]func(context.Context) error{
		EgressGroup:    fromPod("http://member." + s.ID),
		Egress:         fromPod("http://egress." + s.ID),
		IngressGroup:   get(laptop, "https://shop"+suffix),
		APIServerGroup: get(laptop, "https://kube"+suffix+"/version"),
		Exposed:        get(laptop, "http://exposed"+suffix),
		Connector:      get(laptop, "http://"+web.Spec.ClusterIP),
		Nameserver:     s.askNameserver,
	}
	ledger, _ := state.Device(cluster.Ledger)
	return s.Apply(strings.NewReplacer("$ID", s.ID, "$WEB", web.Spec.ClusterIP, "$LEDGER", ledger.Addresses[0].String()).Replace(manifests))
}

var direct = &http.Client{Transport: &http.Transport{}}

func get(client *http.Client, url string) func(context.Context) error {
	return func(ctx context.Context) error {
		_, err := process.Get(ctx, client, url)
		return err
	}
}

// askNameserver asks its Service once, from a new port.
func (s *Setup) askNameserver(ctx context.Context) error {
	answer, err := dns.ExchangeContext(ctx, new(dns.Msg).SetQuestion(Record+".", dns.TypeA), net.JoinHostPort(s.Lab.Nameserver(), "53"))
	if err == nil && len(answer.Answer) == 0 {
		return fmt.Errorf("no address for %s: %s", Record, dns.RcodeToString[answer.Rcode])
	}
	return err
}

var countsAGroup = regexp.MustCompile(`(?m)^tailbridge_proxies\{kind="proxygroup".*\} 1$`)

// chooseVictim sets Victim, and must run while the egress group is the only group. It avoids the node of
// Tailscale's operator, which has only one replica.
func (s *Setup) chooseVictim(ctx context.Context) error {
	pods, err := s.Lab.Client.CoreV1().Pods(cluster.Namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	for _, pod := range pods.Items {
		if pod.Labels["app"] == "operator" {
			s.Victim = s.otherThan(pod.Spec.NodeName)
			return nil
		}
		if !strings.HasPrefix(pod.Name, cluster.Release) || !api.IsPodReady(&pod) {
			continue
		}
		if metrics, _ := process.Get(ctx, direct, "http://"+net.JoinHostPort(pod.Status.PodIP, "8080")+"/metrics"); countsAGroup.MatchString(metrics) {
			s.Victim = pod.Spec.NodeName
			return nil
		}
	}
	return errors.New("no operator has taken up the egress group")
}

func (s *Setup) otherThan(node string) string {
	return slices.DeleteFunc(workers.Names(s.Lab.Workers), func(name string) bool { return name == node })[0]
}

// placePods does the scheduler's work while the workers are cordoned, and fails until every Pod is ready.
func (s *Setup) placePods(ctx context.Context) (errs error) {
	pods := s.Lab.Client.CoreV1().Pods(cluster.Namespace)
	list, err := pods.List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	isNameserver := func(pod corev1.Pod) bool {
		return pod.Labels["app"] == api.NameserverName && pod.DeletionTimestamp == nil
	}
	for i, pod := range list.Items {
		if pod.Spec.NodeName == "" {
			node := s.otherThan(s.Victim)
			if strings.HasSuffix(pod.Name, "-0") || isNameserver(pod) && !slices.ContainsFunc(list.Items, func(other corev1.Pod) bool { return isNameserver(other) && other.Spec.NodeName == s.Victim }) {
				node = s.Victim
			}
			list.Items[i].Spec.NodeName = node
			errs = errors.Join(errs, pods.Bind(ctx, &corev1.Binding{ObjectMeta: metav1.ObjectMeta{Name: pod.Name}, Target: corev1.ObjectReference{Kind: "Node", Name: node}}, metav1.CreateOptions{}))
		}
		if !api.IsPodReady(&pod) {
			errs = errors.Join(errs, fmt.Errorf("the Pod %s is not ready", pod.Name))
		}
	}
	return errs
}
