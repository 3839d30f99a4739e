package workload_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"tailscale.com/kube/kubetypes"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/proxies/internal/plan"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/device"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/pod"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/remote"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/workload"
	"github.com/tailbridge/tailbridge/proxies/internal/plantest"
)

// connector is the workload of a Connector with two replicas.
type connector struct {
	workload.Inputs
	plantest.World
	spec    workload.Spec
	planner func() workload.Plan
	last    workload.Plan
}

func created() *connector {
	c := &connector{Inputs: plantest.Inputs(api.Ref{Kind: api.KindConnector, Name: "router"})}
	c.spec = workload.Spec{
		Spec:     pod.Spec{Kind: pod.Connector, Parent: c.Parent, Name: "router", ServiceAccount: "router"},
		Replicas: 2, Hostname: func(ordinal int) string { return pod.ReplicaName("router", ordinal) },
		Render: func(_ int, settings device.Config) device.Files { return settings.ForDedicated(nil, false) },
	}
	c.planner = func() workload.Plan { return workload.Run(&c.Inputs, &c.spec) }
	return c
}

func running() *connector {
	c := created()
	settle(c)
	return c
}

func (c *connector) log() []string {
	return c.Reconcile(&c.Inputs, func() {
		c.last = c.planner()
		c.Apply(&c.last)
	})
}

func (c *connector) disruptions() []string { return plantest.Disruptions(c.log()) }

func settle(c *connector)     { c.log() }
func stalled(c *connector)    { c.Stalled = true }
func apiDown(c *connector)    { c.Answers, c.Failing = remote.NewAnswers(), plantest.Every }
func newImage(c *connector)   { c.Settings.ProxyImage = "newer" }
func paused(c *connector)     { c.spec.Pause(c.StatefulSets[0]) }
func onlyBackup(c *connector) { plantest.KeepOnlySecrets(&c.Inputs) }
func notReady(c *connector)   { c.Replicas[1].Pod.Status.Conditions = nil }

func oneReconcile(c *connector) { c.Apply(new(c.planner())) }

func replicas(n int) func(*connector)        { return func(c *connector) { c.spec.Replicas = n } }
func after(d time.Duration) func(*connector) { return func(c *connector) { c.Now = c.Now.Add(d) } }

func class(spec api.ProxyClassSpec) func(*connector) {
	return func(c *connector) { c.spec.Class = plantest.Class(spec).Object }
}

var acceptsRoutes = class(api.ProxyClassSpec{Tailscale: &api.ClassTailscale{AcceptRoutes: true}})

func TestCreation(t *testing.T) {
	row := plantest.Table(t, created, (*connector).log)
	row("keys come first, then Secrets, Pods and the record", "create-key 0; write Secret of 0; create StatefulSet; identify 0; write record", replicas(1))
	row("no Pod is made that has no key", "create-key 0; create-key 1", apiDown)
	row("a restored parent makes nothing while it waits for its Secrets", "", func(c *connector) { c.spec.Restoring = true })
}

func TestASettledWorkloadCostsNoWrite(t *testing.T) {
	row := plantest.Table(t, running, (*connector).log)
	row("as it is", "")
	row("a year later, with an operator that remembers nothing", "", after(365*24*time.Hour), apiDown)
	row("while it is paused", "", acceptsRoutes, settle, paused, newImage)
	row("a lost record is rebuilt from the API", "identify 0; identify 1; write record", func(c *connector) { c.Record, c.Answers = nil, remote.NewAnswers() })
}

func TestALostPodIsDeletedByForce(t *testing.T) {
	nodeDown := func(c *connector) { c.Replicas[1].NodeDown = true }
	lost := func(c *connector) { c.Replicas[1].PodLost = true }
	row := plantest.Table(t, running, (*connector).disruptions)
	row("a node that is not ready is no reason", "", nodeDown, after(time.Hour))
	row("the next Pod is the same device", "delete Pod 1 by force", nodeDown, lost)
	row("also after an invalid edit", "delete Pod 1 by force", nodeDown, lost, func(c *connector) { c.planner = func() workload.Plan { return workload.Leave(&c.Inputs) } })
}

func TestAReplicaReportsAgainWhenItsLostNodeReturns(t *testing.T) {
	lost := func(c *connector) {
		c.Replicas[1].NodeDown, c.Replicas[1].PodLost, c.Replicas[1].LostNodeDown = true, true, true
	}
	returned := func(c *connector) { c.Replicas[1].LostNodeDown = false }
	row := plantest.Table(t, running, func(c *connector) []string {
		lines := c.disruptions()
		for _, r := range c.Replicas {
			if strings.Contains(string(r.Config.Data["cap-107.hujson"]), device.RefreshService) {
				lines = append(lines, fmt.Sprint("refresh ", r.Ordinal))
			}
		}
		return append(lines, strings.Fields(c.Replicas[1].Config.Annotations[device.AnnotationLostNode])...)
	})
	row("not while the node is away", "node", lost, settle, after(time.Hour))
	row("nor before the old Pod has stopped", "node", lost, settle, returned, settle, after(10*time.Second))
	row("then it does, with no restart", "refresh 1; node", lost, settle, returned, settle, after(20*time.Second))
	row("and nothing of that remains", "", lost, settle, returned, settle, after(20*time.Second), settle, after(time.Minute))
}

func TestEdits(t *testing.T) {
	adopted := func(c *connector) {
		set := c.StatefulSets[0]
		clear(set.Annotations)
		clear(set.Spec.Template.Annotations)
		clear(c.Replicas[0].Pod.Annotations)
		clear(c.Replicas[1].Pod.Annotations)
		c.StatefulSets[0].PodSpec = "of Tailscale's operator"
	}
	row := plantest.Table(t, running, (*connector).disruptions)
	row("scaling up restarts nothing", "create-key 2; scale to 3", replicas(3))
	row("scaling up waits for the key", "create-key 2", replicas(3), apiDown)
	row("scaling down stops the Pod, and then deletes its device and Secret", "scale to 1; delete-device device-1 (unwanted); delete Secrets of 1", replicas(1))
	row("scaling down stops the Pod while the API fails", "scale to 1; delete-device device-1 (unwanted)", replicas(1), apiDown)
	row("a new image replaces the template", "replace template", newImage)
	row("a broken Pod of an old template is restarted, and a working one is not", "replace template; restart 1", newImage, notReady, stalled)
	row("a setting that the proxy reloads restarts nothing", "", acceptsRoutes)
	row("a template that someone edited is put back", "replace template", func(c *connector) { c.StatefulSets[0].PodSpec, c.StatefulSets[0].Generation = "edited", 2 })
	row("an adopted template is left as it is", "", adopted)
	row("an adopted template follows a later edit", "replace template", adopted, settle, newImage)
	row("a lost Secret costs only its own replica a device", "restart 1; delete-device device-1 (identity-lost); create-key 1",
		func(c *connector) { c.Replicas[1].State, c.Replicas[1].Config = nil, nil })
	row("restored Secrets keep their devices", "", onlyBackup, func(c *connector) { c.spec.Restoring = true })
}

func TestRemoval(t *testing.T) {
	const stopped = "delete StatefulSet"
	removed := func(reason remote.Reason) string {
		return fmt.Sprintf("delete-device device-0 (%s); delete-device device-1 (%[1]s); delete Secrets of 0; delete Secrets of 1; gone", reason)
	}
	deleted := func(c *connector) {
		c.planner = func() workload.Plan { return workload.Remove(&c.Inputs, remote.ParentDeleted) }
	}
	missing := func(c *connector) { c.planner = func() workload.Plan { return workload.RemoveOrphaned(&c.Inputs) } }
	seen := func(is bool) func(*connector) { return func(c *connector) { c.SeenDeleted = is } }
	row := plantest.Table(t, running, func(c *connector) []string {
		lines := c.disruptions()
		if c.last.State.Gone {
			return append(lines, "gone")
		}
		return lines
	})
	row("Pods stop, and then devices and Secrets are deleted", stopped+"; "+removed(remote.ParentDeleted), deleted)
	row("no device is deleted while its Pod runs", stopped, deleted, stalled)
	row("Secrets stay while the API fails", stopped+"; delete-device device-0 (parent-deleted); delete-device device-1 (parent-deleted)", deleted, apiDown)
	row("the record finds devices whose Secrets were collected", stopped+"; delete-device device-0 (parent-deleted); delete-device device-1 (parent-deleted); gone", deleted, func(c *connector) {
		c.Replicas = []device.Replica{{Name: "router-0"}, {Name: "router-1", Ordinal: 1}}
	})
	row("a parent that was seen being deleted is cleaned up", stopped+"; "+removed(remote.ParentDeleted), missing, seen(true))
	row("the next operator knows that it was", removed(remote.ParentDeleted), missing, seen(true), stalled, settle, seen(false), func(c *connector) { c.Stalled = false })
	row("a parent that is merely missing loses only its Pods", stopped, missing)
	row("Secrets that are restored before their parent are kept", "", onlyBackup, missing, settle, after(plantest.Week-time.Second))
	row("they are removed after a week", removed(remote.Unclaimed), onlyBackup, missing, settle, after(plantest.Week))
	row("they are removed on request", removed(remote.Unclaimed), onlyBackup, missing, settle, func(c *connector) {
		c.Record.Annotations[api.AnnotationRemoveUnclaimed] = c.Record.Annotations[api.AnnotationUnclaimed]
	})
}

func TestAPlanThatDisruptsSaysSo(t *testing.T) {
	row := plantest.Table(t, running, func(c *connector) []string { return []string{fmt.Sprint(c.planner().Disrupts)} })
	row("a settled workload does not", "false")
	row("scaling up does not", "false", replicas(3))
	row("scaling down does", "true", replicas(1))
	row("asking for a turn does not", "false", newImage)
	row("a new template does", "true", newImage, oneReconcile)
	row("new settings do", "true", acceptsRoutes)
	row("a restart does", "true", func(c *connector) { c.Replicas[0].TargetLost = true })
}

func TestRBACNamesOnlyTheProxiesOwnSecrets(t *testing.T) {
	row := plantest.Table(t, running, func(c *connector) (lines []string) {
		for _, rule := range c.planner().RBAC.Role.Rules {
			lines = append(lines, fmt.Sprint(rule.Verbs, rule.ResourceNames))
		}
		return lines
	})
	row("each replica's", "[get patch update] [router-0 router-1]")
	row("that of a replica that is draining", "[get patch update] [router-0 router-1]", replicas(1))
	row("no rule at all without replicas", "", replicas(0), settle)
}

func TestMetrics(t *testing.T) {
	monitored := class(api.ProxyClassSpec{Metrics: &api.ClassMetrics{Enable: true, ServiceMonitor: &api.ClassServiceMonitor{Enable: true}}})
	row := plantest.Table(t, running, func(c *connector) []string {
		if metrics := c.planner().Metrics; metrics.Service != nil {
			return []string{metrics.Service.Name, metrics.Service.Labels[workload.LabelJob], fmt.Sprint(metrics.ServiceMonitor)}
		}
		return nil
	})
	row("there are none by default", "")
	row("a ServiceMonitor needs its CRD", "router-metrics; ts_connector_router; false", monitored)
	row("with its CRD it is made", "router-metrics; ts_connector_router; true", monitored, func(c *connector) { c.ServiceMonitors = true })
}

func TestStaticEndpoints(t *testing.T) {
	wanted := class(api.ProxyClassSpec{StaticEndpoints: &api.StaticEndpoints{}})
	published := func(c *connector) {
		for i := range 2 {
			c.Services = append(c.Services, &corev1.Service{ObjectMeta: plantest.Meta("tailscale", api.NodePortServiceName("router", i),
				api.AnnotationParent, c.Parent.String(), api.AnnotationStaticEndpoints, fmt.Sprint("192.0.2.1:3000", i))})
		}
	}
	row := plantest.Table(t, running, func(c *connector) []string {
		return slices.Concat(c.disruptions(), []string{c.last.State.Conditions[0].Reason}, c.last.State.Devices()[0].StaticEndpoints)
	})
	row("they wait for NodePorts", api.ReasonEndpointsPending, wanted)
	row("they reach the config without a restart", api.ReasonEndpointsAdvertised+"; 192.0.2.1:30000", wanted, published)
	row("an egress proxy gets none", api.ReasonNotApplied, func(c *connector) { c.spec.Kind = pod.Egress }, replicas(1), settle, wanted, published)
}

func TestStatus(t *testing.T) {
	container := func(c *connector) *corev1.ContainerStatus { return &c.Replicas[1].Pod.Status.ContainerStatuses[0] }
	for name, tc := range map[string]struct {
		given   func(*connector)
		outcome plan.Outcome
		state   plan.State
		says    string
	}{
		"a refused write fails it":           {settle, plan.Outcome{Fault: "quota"}, plan.Failed, "quota"},
		"a conflict leaves it as it is":      {settle, plan.Outcome{Conflict: true}, "", ""},
		"a refused record is only noted":     {settle, plan.Outcome{Note: "quota"}, plan.Ready, "quota"},
		"a failed retagging is only noted":   {given: func(c *connector) { apiDown(c); c.spec.Tags = []string{"tag:new"} }, state: plan.Ready, says: "the API is down"},
		"a key that cannot be made fails it": {given: func(c *connector) { apiDown(c); c.spec.Replicas = 3 }, state: plan.Failed, says: "the API is down"},
		"a name that was not granted":        {given: func(c *connector) { c.Replicas[1].State.Data[kubetypes.KeyDeviceFQDN] = []byte("other.ts.net") }, state: plan.Ready, says: "has other.ts.net"},
		"a Pod that was not admitted":        {given: func(c *connector) { c.Replicas[1].Pod, c.StatefulSets[0].Rejection = nil, "privileged" }, state: plan.Pending, says: "not admitted: privileged"},
		"a node that is not ready":           {given: func(c *connector) { c.Replicas[1].NodeDown = true }, state: plan.Pending, says: "which is not ready"},
		"a LimitRange with a minimum": {given: func(c *connector) {
			c.Replicas[1].Pod, c.StatefulSets[0].Rejection = nil, "minimum cpu usage per Container is 10m, but request is 1m"
		}, state: plan.Pending, says: "spec.statefulSet.pod.tailscaleContainer.resources.requests"},
		"a container that exits": {given: func(c *connector) {
			notReady(c)
			*container(c) = corev1.ContainerStatus{Name: "tailscale", RestartCount: 1}
		}, state: plan.Pending, says: "has exited"},
		"a broken replica beside one that awaits the same rollout": {given: func(c *connector) {
			newImage(c)
			notReady(c)
			*container(c) = corev1.ContainerStatus{Name: "tailscale", RestartCount: 1}
			oneReconcile(c)
			oneReconcile(c)
			c.Replicas[1].Pod.Annotations[api.AnnotationInputsHash] = c.StatefulSets[0].Annotations[api.AnnotationInputsHash]
		}, state: plan.Pending, says: "kubectl -n tailscale logs router-1 -c tailscale"},
		"a device that is locked out": {given: func(c *connector) { c.Replicas[1].Obstacle = "is locked out" }, state: plan.Pending, says: "router-1 has a device that is locked out"},
		"a login that takes long":     {given: notReady, state: plan.Pending, says: "has not logged in"},
		"a Secret that is yet to be restored": {
			given: func(c *connector) { c.spec.Restoring, c.spec.Replicas = true, 3 }, state: plan.Pending, says: "restored from a backup, and waits up to 10m0s for Secret router-2",
		},
	} {
		c := running()
		stalled(c)
		tc.given(c)
		settle(c)
		if status := c.last.State.Status(tc.outcome); status.State != tc.state || !strings.Contains(fmt.Sprint(status), tc.says) {
			t.Errorf("%s: got %v, want %q with %q", name, status, tc.state, tc.says)
		}
	}
}

func TestAPodIsAnnotatedWhenItsConfigChanges(t *testing.T) {
	behind := func(c *connector) { c.spec.Behind = sets.New(1) }
	row := plantest.Table(t, running, func(c *connector) []string { return plantest.Only(c.log(), "annotate Pod") })
	row("once", "annotate Pod 0; annotate Pod 1", acceptsRoutes)
	row("not again at once", "", acceptsRoutes, settle, behind)
	row("again while its replica is behind", "annotate Pod 1", acceptsRoutes, settle, behind, after(time.Second))
	row("not for ever", "", acceptsRoutes, settle, behind, func(c *connector) {
		for range 10 {
			settle(c)
			after(time.Hour)(c)
		}
	})
}
