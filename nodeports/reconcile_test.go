package nodeports

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tailbridge/tailbridge/api"
)

type published = map[string]string

func TestPortsFollowTheReplicasAndTheClass(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.stranger("stranger", 30100)
	s.start()
	s.group("edge", 2)
	s.nodes("2001:db8::1")
	s.class("{port: 30100, endPort: 30109}", "True")
	two := published{"edge-0": "[2001:db8::1]:30101", "edge-1": "[2001:db8::1]:30102"}
	s.awaitEndpoints(two)
	if port := s.service("edge-0-nodeport").Spec.Ports[0]; port.Protocol != "UDP" || port.TargetPort.IntVal != 41641 {
		t.Errorf("the Service forwards %+v", port)
	}

	t.Log("Scaling keeps the ports, although a lower one has become free.")
	s.check(s.server.Client.CoreV1().Services(s.name).Delete(t.Context(), "stranger", metav1.DeleteOptions{}))
	s.await("false", func() string { _, cached := s.operator.Services.Get(s.name, "stranger"); return fmt.Sprint(cached) })
	s.apply("{apiVersion: v1, kind: Pod, metadata: {name: edge-2, labels: %s}, spec: {containers: [{name: c, image: i}]}}", groupLabels("edge"))
	s.await("true", func() string { _, cached := s.operator.Pods.Get(s.name, "edge-2"); return fmt.Sprint(cached) })
	s.group("edge", 4)
	s.await("4", func() string { return fmt.Sprint(strings.Count(fmt.Sprint(s.endpoints()), "]:")) })
	draining := maps.Clone(two)
	draining["edge-2"] = s.endpoints()["edge-2"]

	t.Log("A surplus Service goes once its Pod has.")
	s.group("edge", 2)
	s.awaitEndpoints(draining)
	s.check(s.server.Client.CoreV1().Pods(s.name).Delete(t.Context(), "edge-2", metav1.DeleteOptions{}))
	s.awaitEndpoints(two)

	t.Log("A new range moves only the replica outside it.")
	s.class("{port: 30102}, {port: 30120}", "True")
	s.awaitEndpoints(published{"edge-0": "[2001:db8::1]:30120", "edge-1": "[2001:db8::1]:30102"})

	t.Log("An invalid class moves nothing. The scale-down shows that the edit was seen.")
	s.class("{port: 30130}", "False")
	s.group("edge", 1)
	s.awaitEndpoints(published{"edge-0": "[2001:db8::1]:30120"})
}

func TestServicesGoWithWhatAskedForThem(t *testing.T) {
	t.Parallel()
	const class = "{apiVersion: tailscale.com/v1alpha1, kind: ProxyClass, metadata: {name: %s}, spec: {tailscale: {acceptRoutes: true}}}"
	s := newSite(t)
	s.nodes("192.0.2.1")
	s.start()
	for name, remove := range map[string]func(){
		"the field":     func() { s.apply(class, s.name) },
		"the reference": func() { s.statefulSet("edge", 1, api.AnnotationInputsHash+": x") },
		"the StatefulSet": func() {
			s.check(s.server.Client.AppsV1().StatefulSets(s.name).Delete(t.Context(), "edge", metav1.DeleteOptions{}))
		},
		"the class": func() {
			s.check(s.server.Client.CoreV1().RESTClient().Delete().AbsPath("/apis/tailscale.com/v1alpha1/proxyclasses", s.name).Do(t.Context()).Error())
		},
	} {
		t.Log("Removing", name)
		s.class("{port: 30200}", "True")
		s.group("edge", 1)
		s.awaitEndpoints(published{"edge-0": "192.0.2.1:30200"})
		remove()
		s.awaitEndpoints(nil)
	}
}

func TestFailedNodesAreReplaced(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.class("{port: 30300}", "True")
	s.group("edge", 1)
	s.start()
	s.awaitFault("edge", fmt.Sprintf("NoUsableNode: no Ready node with the labels role=edge,site=%[1]s has an ExternalIP; change selector or addressSource in ProxyClass %[1]s", s.name))
	s.nodes("192.0.2.1")
	s.awaitEndpoints(published{"edge-0": "192.0.2.1:30300"})
	s.awaitFault("edge", "")
	s.nodes("192.0.2.2")
	s.awaitEndpoints(published{"edge-0": "192.0.2.1:30300,192.0.2.2:30300"})

	s.nodes("192.0.2.3")
	s.setReady("192.0.2.1", "False")
	s.awaitEndpoints(published{"edge-0": "192.0.2.2:30300,192.0.2.3:30300"})
	s.setReady("192.0.2.1", "True")
	s.patchNode("192.0.2.3", `{"metadata": {"labels": {"role": "core"}}}`)
	s.awaitEndpoints(published{"edge-0": "192.0.2.2:30300,192.0.2.1:30300"})
	s.check(s.server.Client.CoreV1().Nodes().Delete(t.Context(), s.nodeName("192.0.2.2"), metav1.DeleteOptions{}))
	s.awaitEndpoints(published{"edge-0": "192.0.2.1:30300"})
}

func TestFreedPortWakesWhoeverWaits(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.nodes("192.0.2.1")
	s.stranger("stranger", 30401)
	s.class("{port: 30400, endPort: 30401}", "True")
	s.group("edge", 2)
	s.start()
	s.awaitFault("edge", "PortsExhausted: 1 of 2 replicas have no NodePort, because every port of ProxyClass "+s.name+", [30400-30401], is taken; widen its ranges")
	s.awaitEndpoints(published{"edge-0": "192.0.2.1:30400"})
	s.await("1", func() string {
		return fmt.Sprint(s.metric("tailbridge_static_endpoint_faults", api.ReasonPortsExhausted))
	})

	s.check(s.server.Client.CoreV1().Services(s.name).Delete(t.Context(), "stranger", metav1.DeleteOptions{}))
	s.awaitEndpoints(published{"edge-0": "192.0.2.1:30400", "edge-1": "192.0.2.1:30401"})
	s.awaitFault("edge", "")
}

// Each operator watches only its own namespace, so only the API server stands between them.
func TestGroupsRaceForOneRange(t *testing.T) {
	t.Parallel()
	racers := []*site{newSite(t), newSite(t)}
	for _, s := range racers {
		s.nodes("192.0.2.1")
		s.start(s.name)
		for i := range 5 {
			s.group(fmt.Sprint("edge", i), 3)
		}
	}
	for _, s := range racers {
		s.class("{port: 30500, endPort: 30529}", "True")
	}
	var want []string
	for port := 30500; port <= 30529; port++ {
		want = append(want, fmt.Sprint("192.0.2.1:", port))
	}
	racers[0].await(fmt.Sprint(want), func() string {
		got := slices.AppendSeq(slices.Collect(maps.Values(racers[0].endpoints())), maps.Values(racers[1].endpoints()))
		slices.Sort(got)
		return fmt.Sprint(got)
	})
	for _, s := range racers {
		if failed := s.metric("tailbridge_reconciles_total", "error"); failed != 0 || s.metric("tailbridge_reconciles_total", "success") == 0 {
			t.Errorf("%v reconciles failed; a lost race is no error", failed)
		}
	}
}

// Not parallel: it counts the ports of every class, and the reconciles that any event causes.
func TestSettledGroupsAreQuiet(t *testing.T) {
	s := newSite(t)
	s.nodes("192.0.2.1", "192.0.2.2")
	s.class("{port: 30600, endPort: 30609}", "True")
	s.group("edge", 2)
	s.group("other", 1)
	s.start()
	s.await("6", func() string { return fmt.Sprint(strings.Count(fmt.Sprint(s.endpoints()), "192.0.2.")) })
	if used, free := s.metric("tailbridge_nodeports", "used"), s.metric("tailbridge_nodeports", "free"); used != 3 || free < 7 {
		t.Errorf("%v ports count as used and %v as free", used, free)
	}
	before := s.endpoints()
	s.stop()

	s.writes.Store(0)
	s.start()
	reconciles := func() string { return fmt.Sprint(s.metric("tailbridge_reconciles_total", "nodeports")) }
	s.await("2", reconciles)
	for second := range 50 {
		s.patchNode("192.0.2.1", fmt.Sprintf(`{"status": {"conditions": [{"type": "Ready", "status": "True", "lastHeartbeatTime": "2026-01-01T00:00:%02dZ"}]}}`, second), "status")
	}
	// One watch delivers these in order: the new node wakes each group once, after every heartbeat.
	s.nodes("192.0.2.3")
	s.await("true", func() string {
		_, cached := s.operator.Nodes.Get("", s.nodeName("192.0.2.3"))
		return fmt.Sprint(cached)
	})
	s.await("4", reconciles)
	if writes := s.writes.Load(); writes != 0 || !maps.Equal(s.endpoints(), before) {
		t.Errorf("%d writes turned %v into %v", writes, before, s.endpoints())
	}
}

func TestDamagedServiceIsRepaired(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.nodes("192.0.2.1")
	s.class("{port: 30700}", "True")
	s.group("1st", 1) // no Service can be named like this
	s.start()
	want, name := published{"1st-0": "192.0.2.1:30700"}, api.NodePortServiceName("1st", 0)
	s.awaitEndpoints(want)
	services := s.server.Client.CoreV1().Services(s.name)
	_, err := services.Patch(t.Context(), name, types.MergePatchType, []byte(`{"metadata": {"labels": {"team": "net"}},
		"spec": {"type": "ClusterIP", "selector": null, "ports": [{"port": 1}]}}`), metav1.PatchOptions{})
	s.check(err)
	s.awaitEndpoints(want)
	if repaired := s.service(name); repaired.Spec.Ports[0].NodePort != 30700 || repaired.Labels["team"] != "net" {
		t.Errorf("repaired to %+v", repaired)
	}
	s.check(services.Delete(t.Context(), name, metav1.DeleteOptions{}))
	s.awaitEndpoints(want)
}

func TestUpstreamsEndpointsAreAdoptedAsFound(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.nodes("192.0.2.1", "192.0.2.2", "192.0.2.3", "192.0.2.4", "192.0.2.5")
	s.class("{port: 30800, endPort: 30809}", "True")
	s.statefulSet("edge", 1, "")
	s.apply(`{apiVersion: v1, kind: Service, metadata: {name: edge-0-nodeport, labels: %s}, spec: {type: NodePort, selector: {statefulset.kubernetes.io/pod-name: edge-0},
		ports: [{name: static-endpoint-port, protocol: UDP, port: 41641, nodePort: 30807}]}}`, groupLabels("edge"))
	s.apply(`{apiVersion: v1, kind: Secret, metadata: {name: edge-0-config, labels: %s},
		stringData: {cap-106.hujson: '{"StaticEndpoints": ["192.0.2.5:30807", "192.0.2.2:30807"]}'}}`, groupLabels("edge"))
	found := s.service("edge-0-nodeport")
	s.start()
	s.await("true", func() string { return fmt.Sprint(s.metric("tailbridge_reconciles_total", "nodeports") > 0) })

	s.group("edge", 1)
	s.awaitEndpoints(published{"edge-0": "192.0.2.5:30807,192.0.2.2:30807"})
	if s.service("edge-0-nodeport").UID != found.UID {
		t.Error("the Service was replaced")
	}
}
