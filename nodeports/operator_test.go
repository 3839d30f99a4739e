package nodeports

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/lab/rig"
)

// The whole operator runs here, so what this subsystem publishes is followed into configs and status.
func TestEveryKindAdvertisesOrSaysWhyNot(t *testing.T) {
	t.Parallel()
	r := rig.New(t, rig.Options{Flags: []string{"--proxy-default-class=direct"}})
	addresses := []string{"10.1.0.1", "10.1.0.2", "10.1.0.3"}
	for _, address := range addresses {
		node := readyNode(address, map[string]string{"role": "direct"})
		node.Status.Addresses = []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: address}}
		_, err := r.Client.CoreV1().Nodes().Create(t.Context(), node, metav1.CreateOptions{})
		r.Must(err)
	}
	resource := func(kind, name, spec string) *rig.Object {
		return r.Applyf("{apiVersion: tailscale.com/v1alpha1, kind: %s, metadata: {name: %s}, spec: %s}", kind, name, spec)
	}
	ingress := func(name string, forwarding bool) *rig.Object {
		return r.Applyf(`{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: %s, annotations: {%s: "%t"}},
			spec: {ingressClassName: tailscale, defaultBackend: {service: {name: wiki, port: {number: 80}}}}}`, name, api.AnnotationForwardClusterTraffic, forwarding)
	}
	class := resource("ProxyClass", "direct", "{staticEndpoints: {nodePort: {ports: [{port: 30900, endPort: 30909}], selector: {role: direct}}}}")
	group := resource("ProxyGroup", "outbound", "{type: egress}")
	connector := resource("Connector", "way-out", "{exitNode: true, proxyClass: direct}")
	wiki := r.Apply(rig.LoadBalancer("wiki"))
	served := []*rig.Object{group, connector, wiki, ingress("docs", false)}
	refused := []*rig.Object{r.Apply(rig.Egress("ledger")), ingress("both-ways", true), resource("ProxyGroup", "api", "{type: kube-apiserver, kubeAPIServer: {mode: noauth}}")}

	t.Log("The nodes have no ExternalIP. The proxies run all the same.")
	for _, parent := range served {
		parent.Await(api.ConditionStaticEndpointsReady, "False", api.ReasonNoUsableNode, "addressSource")
	}
	group.Await(api.ConditionProxyGroupReady, "True")
	wiki.Await(api.ConditionProxyReady, "True")
	pods := podsOf(r)

	class.Patch("spec: {staticEndpoints: {nodePort: {addressSource: InternalIP}}}")
	for _, parent := range served {
		parent.Await(api.ConditionStaticEndpointsReady, "True")
	}
	for _, parent := range refused {
		parent.Await(api.ConditionStaticEndpointsReady, "False", api.ReasonNotApplied)
		if children := fmt.Sprint(parent.Children()); strings.Contains(children, "-nodeport") {
			t.Errorf("%s has a NodePort: %s", parent, children)
		}
	}
	rig.Await(connector, func(c *api.Connector) error { return advertise(c.Status.Devices, 1, "") })
	before := rig.Await(group, func(g *api.ProxyGroup) error { return advertise(g.Status.Devices, 2, "") }).Status.Devices
	r.AssertQuiet(func() { r.Operators[0].Restart() })

	t.Log("A failed node is replaced, and the other addresses and the ports stay.")
	failed, _, _ := strings.Cut(before[0].StaticEndpoints[0], ":")
	r.Object("v1", "Node", failed).Patch("status: {conditions: [{type: Ready, status: 'False'}]}", "status")
	after := rig.Await(group, func(g *api.ProxyGroup) error { return advertise(g.Status.Devices, 2, failed) }).Status.Devices
	for i, device := range before {
		for _, endpoint := range device.StaticEndpoints {
			if !strings.HasPrefix(endpoint, failed+":") && !slices.Contains(after[i].StaticEndpoints, endpoint) {
				t.Errorf("%s moved from %v to %v", device.Hostname, device.StaticEndpoints, after[i].StaticEndpoints)
			}
		}
	}
	if now := podsOf(r); slices.ContainsFunc(pods, func(pod string) bool { return !slices.Contains(now, pod) }) {
		t.Errorf("the Pods %v became %v", pods, now)
	}

	t.Log("A Service that turns to egress loses its NodePort, as does all that is deleted.")
	wiki.Patch("{metadata: {annotations: {" + api.AnnotationTailnetIP + ": 100.64.0.7}}, spec: {type: ClusterIP, loadBalancerClass: null}}")
	for _, parent := range []*rig.Object{group, connector, served[3]} {
		parent.Delete()
	}
	r.Eventually("the NodePorts to go", func() error {
		if children := fmt.Sprint(r.Children()); strings.Contains(children, "-nodeport") {
			return fmt.Errorf("there are %s", children)
		}
		return nil
	})
}

// advertise checks that there are so many devices, each with two endpoints and none at the address to avoid.
func advertise(devices []api.Device, count int, avoid string) error {
	if len(devices) != count || slices.ContainsFunc(devices, func(device api.Device) bool {
		return len(device.StaticEndpoints) != 2 || avoid != "" && strings.Contains(fmt.Sprint(device.StaticEndpoints), avoid+":")
	}) {
		return fmt.Errorf("the devices are %+v", devices)
	}
	return nil
}

func podsOf(r *rig.Rig) (uids []string) {
	for _, children := range r.Children() {
		for _, child := range children {
			if name, isPod := strings.CutPrefix(child, "Pod/"); isPod {
				pod, err := rig.Read[corev1.Pod](r.Object("v1", "Pod", name))
				r.Must(err)
				uids = append(uids, name+" "+string(pod.UID))
			}
		}
	}
	return uids
}
