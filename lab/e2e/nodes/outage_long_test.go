//go:build e2e && long

package nodes

import (
	"errors"
	"fmt"
	"net/http"
	"os/exec"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/lab/cluster"
	"github.com/tailbridge/tailbridge/lab/internal/recovery"
	"github.com/tailbridge/tailbridge/lab/internal/workers"
	"github.com/tailbridge/tailbridge/lab/process"
	"github.com/tailbridge/tailbridge/lab/scenario"
	"github.com/tailbridge/tailbridge/lab/tailnet"
	"github.com/tailbridge/tailbridge/lab/tools"
)

// outageLength is twice --node-loss-wait. An outage lasts this long after the operator could first have mistaken it
// for a lost node.
const outageLength = 30 * time.Second

// steady keeps these flows busy until stop is called, which returns their failures.
func (e everyKind) steady(names ...string) (stop func() error) {
	var stops []func() scenario.Traffic
	for _, name := range names {
		attempt := func() error { return e.Flows[name](e.Ctx) }
		if service := e.Services()[name]; service != "" {
			attempt = recovery.AcrossMoves(e.Scenario, service, attempt)
		}
		stops = append(stops, e.Steady(attempt))
	}
	return func() (errs error) {
		for _, stop := range stops {
			errs = errors.Join(errs, stop().Err())
		}
		return errs
	}
}

// The outages share one scenario, which ends with a drain, because starting every kind of proxy is slow.
func TestLongOutagesRestartNothingAndADrainMovesAll(t *testing.T) {
	e := beginWithEveryKind(t)
	// Tailscale's k8s-proxy exits by itself when the API server that it leads to is down.
	before, undisturbed := e.identities(), e.NotRestarted(e.Pods(cluster.Namespace, api.LabelParentName+"!="+e.Name("kube"))...)
	inject := func(fault tailnet.Fault) (end func()) {
		end, err := e.Admin.Inject(e.Ctx, fault)
		e.Must(err)
		e.Cleanup(end)
		return end
	}
	// Kubernetes itself takes a dedicated egress proxy on a node that is not ready out of DNS.
	flows := []string{recovery.EgressGroup, recovery.IngressGroup, recovery.Exposed, recovery.Connector, recovery.Nameserver}
	stop := e.steady(flows...)

	e.Log("The operators cannot reach the Pods of any other node")
	e.scaleOperators(3) // an operator that sees only one other node cannot tell which of the two is cut off
	reconnect := e.cutOffOperators()
	e.Consistently(10*time.Second, "every Pod stays ready", func() error {
		return scenario.Equal(slices.ContainsFunc(e.Pods(cluster.Namespace, ""), func(pod corev1.Pod) bool { return !api.IsPodReady(&pod) }), false)
	})
	reconnect()
	e.scaleOperators(2)

	e.Log("The API server is down for longer than Kubernetes waits for a kubelet")
	if !cluster.Builtin() { // in Tailscale's image, replica 0 reads its certificate from the API server for each handshake
		e.Must(e.Admin.SetPrimary(e.Ctx, "svc:"+e.Services()[recovery.IngressGroup], e.AwaitDevice(e.Name("in")+"-1").ID))
		time.Sleep(3 * time.Second)
		e.Eventually("replica 1 has read it once", func() error { return recovery.Attempt(e.Ctx, e.Flows[recovery.IngressGroup]) })
	}
	restore := e.do(cluster.NodeName, workers.FreezeAPIServer)
	time.Sleep(time.Minute)
	// When the API server returns, Kubernetes treats every node as not ready for some seconds, and removes the
	// endpoints of cluster DNS and of the backend.
	failures := stop()
	restore()
	e.Must(failures)
	e.Consistently(outageLength, "nothing restarts", undisturbed)
	e.Eventually("everything works", func() error { return e.Works(e.Ctx) })
	undisturbed, stop = e.NotRestarted(e.Pods(cluster.Namespace, "")...), e.steady(append(flows, recovery.APIServerGroup)...)

	e.Log("A kubelet stops, and its proxies go on working")
	restore = e.do(e.Victim, workers.FreezeKubelet)
	e.service("exposed").AwaitFalse(api.ConditionProxyReady, "is on node "+e.Victim)
	e.Consistently(outageLength, "nothing restarts", undisturbed)
	e.Must(stop())

	e.Log("So does the coordination server")
	stop = e.steady(recovery.EgressGroup, recovery.Exposed, recovery.Connector)
	endOutage := inject(tailnet.Fault{Op: tailnet.OpConnect, Tag: "tag:k8s", Status: http.StatusServiceUnavailable})
	e.Eventually("the proxies are offline", func() error { return scenario.Equal(e.online(), 0) })
	e.Consistently(outageLength, "nothing restarts", undisturbed)

	e.Log("The coordination server returns, and the proxies reconnect one by one")
	endOutage()
	e.Eventually("the proxies are online", func() error { return scenario.Equal(e.online(), 9) })
	restore()
	e.Must(stop())
	e.Eventually("everything works", func() error { return e.Works(e.Ctx) })
	e.Must(undisturbed())

	e.Log("The node is cut off while the Tailscale API is down")
	unmoved := e.NotRestarted(e.proxies()...)
	endOutage = inject(tailnet.Fault{Op: tailnet.OpListDevices, Status: http.StatusBadGateway})
	restore = e.do(e.Victim, workers.Partition)
	e.service("exposed").AwaitFalse(api.ConditionProxyReady, "is on node "+e.Victim)
	e.Eventually("its proxies are offline", func() error { return scenario.Equal(e.online(), 3) })
	e.Consistently(outageLength, "no Pod is deleted", unmoved)
	restore()
	endOutage()
	e.Within(3*time.Minute, "everything works", func() error { return e.Works(e.Ctx) })

	e.Log("The node is drained")
	stop = e.steady(recovery.EgressGroup, recovery.IngressGroup, recovery.APIServerGroup, recovery.Nameserver)
	drained := time.Now()
	e.Drain(e.Victim)
	e.awaitFlows(drained)
	e.Eventually("every replica is back", func() error { return e.Works(e.Ctx) })
	e.Must(errors.Join(stop(), scenario.Equal(e.identities(), before)))
}

// online counts the proxies that are connected to the coordination server.
func (e everyKind) online() int {
	return len(slices.DeleteFunc(e.Tailnet().Devices, func(d tailnet.Device) bool { return !d.Online || !d.Is("tag:k8s") }))
}

// cutOffOperators lets each operator reach only the API server and the Pods of its own node.
func (e everyKind) cutOffOperators() (reconnect func()) {
	change := func(verb string) {
		for _, pod := range e.Pods(cluster.Namespace, scenario.Operators) {
			dir, err := e.Setup.Lab.ProcDir(e.Ctx, &pod)
			e.Must(err)
			e.Must(process.InNetwork(dir+"/ns/net", func() error {
				_, err := process.Output(exec.Command(tools.Must(e.T, "ip"), "route", verb, "blackhole", cluster.PodsIPv4))
				return err
			}))
		}
	}
	change("add")
	return func() { change("delete") }
}

// scaleOperators returns once each replica has a node of its own, and has had time to probe the others.
func (e everyKind) scaleOperators(replicas int) {
	e.Object("apps/v1", "Deployment", cluster.Namespace, "tailbridge").Patch(fmt.Sprint("spec: {replicas: ", replicas, "}"))
	e.Must(e.Setup.Lab.AwaitRollout(e.Ctx, cluster.Namespace, "tailbridge"))
	e.Eventually("the operators are spread", func() error {
		nodes := map[string]bool{}
		for _, pod := range e.Pods(cluster.Namespace, scenario.Operators) {
			nodes[pod.Spec.NodeName] = true
		}
		return scenario.Equal(len(nodes), replicas)
	})
	time.Sleep(3 * time.Second)
}
