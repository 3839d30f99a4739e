package workload_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/pod"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/rollout"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/workload"
	"github.com/tailbridge/tailbridge/proxies/internal/plantest"
)

func noTurn(c *connector) { c.TurnWithheld = true }

var labelled = class(api.ProxyClassSpec{StatefulSet: &api.ClassStatefulSet{Pod: &api.ClassPod{Labels: api.Labels{"team": "shop"}}}})

func restartAt(value string) func(*connector) {
	return func(c *connector) { c.StatefulSets[0].Annotations[api.AnnotationRestart] = value }
}

// madeByTheRelease takes away what format 1 did not write.
func madeByTheRelease(c *connector) {
	set := c.StatefulSets[0]
	delete(set.Annotations, "tailbridge/made-from")
	delete(set.Spec.Template.Annotations, api.AnnotationHangProbes)
}

func TestWhatWaitsForATurn(t *testing.T) {
	row := plantest.Table(t, running, func(c *connector) []string {
		lines := c.disruptions()
		if request := rollout.RequestOf(c.StatefulSets[0]); request != nil {
			return append(lines, request.Sources()...)
		}
		return lines
	})
	row("a new image", rollout.SourceSettings, noTurn, newImage)
	row("a class", "ProxyClass class", noTurn, labelled)
	row("both", "ProxyClass class; "+rollout.SourceSettings, noTurn, labelled, newImage)
	row("the removal of a class", "the choice of no ProxyClass", labelled, settle, noTurn, func(c *connector) { c.spec.Class = nil })
	row("a request to restart", rollout.SourceRestart, noTurn, restartAt("now"))
	row("a new image for a proxy of the release", rollout.SourceSettings, madeByTheRelease, noTurn, newImage)
	row("not a change that was undone", "", noTurn, newImage, settle, func(c *connector) { c.Settings.ProxyImage = "tailscale" })
	row("not an edit of the parent", "replace template", noTurn, func(c *connector) { c.spec.ServiceAccount = "another" })
	row("not scaling", "create-key 2; scale to 3; "+rollout.SourceSettings, noTurn, newImage, replicas(3))
	row("not a workload without Pods", "replace template", replicas(0), settle, noTurn, newImage)
	row("the turn for one image does not serve for the next", rollout.SourceSettings, newImage, oneReconcile, noTurn, func(c *connector) { c.Settings.ProxyImage = "newest" })
}

func TestARequestToRestart(t *testing.T) {
	row := plantest.Table(t, running, (*connector).disruptions)
	row("restarts", "replace template", restartAt("now"))
	row("does so once", "", restartAt("now"), settle, restartAt(" now\n"))
	row("does so again with another value", "replace template", restartAt("now"), settle, restartAt("later"))
	row("is not made by removing the annotation", "", restartAt("now"), settle, restartAt(""))
}

func TestAMissedTurnIsAskedForAgain(t *testing.T) {
	missed := func(c *connector) {
		c.Rollout.Turns = map[string]rollout.Turn{"router": {Request: *rollout.RequestOf(c.StatefulSets[0]), Missed: true}}
	}
	row := plantest.Table(t, running, func(c *connector) []string {
		return append(c.disruptions(), rollout.RequestOf(c.StatefulSets[0]).Since.Sub(plantest.Start).String())
	})
	row("a request that waits keeps its time", "0s", noTurn, newImage, settle, after(time.Minute))
	row("one whose turn was missed gets a new time", "1m0s", noTurn, newImage, settle, missed, after(time.Minute))
}

func TestTheRolledOutCondition(t *testing.T) {
	failed := func(name string) func(*connector) {
		return func(c *connector) {
			c.Rollout.Turns = map[string]rollout.Turn{name: {Holds: []string{rollout.SourceSettings}, Fault: "of a typo"}}
		}
	}
	row := plantest.Table(t, running, func(c *connector) (lines []string) {
		settle(c)
		for _, condition := range c.last.State.Conditions {
			lines = append(lines, condition.Type+" "+condition.Reason)
		}
		return lines
	})
	row("is absent after a rollout", "", newImage)
	row("says that a proxy waits", "RolledOut WaitingForTurn", noTurn, newImage)
	row("says that another proxy has stopped the rollout", "RolledOut RolloutStopped", noTurn, newImage, failed("other"))
	row("ignores the rollout of another change", "RolledOut WaitingForTurn", noTurn, labelled, failed("other"))
	row("says that this proxy has stopped it", "RolledOut RolloutStopped", failed("router"))
}

func TestProgress(t *testing.T) {
	cannotPull := func(c *connector) {
		notReady(c)
		c.Replicas[1].Pod.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "tailscale", Image: "typo", State: corev1.ContainerState{
			Waiting: &corev1.ContainerStateWaiting{Reason: "ImagePullBackOff"},
		}}}
	}
	row := plantest.Table(t, running, func(c *connector) []string {
		progress := workload.Progress(c.StatefulSets[0], c.Replicas, rollout.Turn{Given: c.Now})
		return slices.DeleteFunc([]string{fmt.Sprint("ready ", progress.Ready, ", current ", progress.Current), progress.Fault}, func(line string) bool { return line == "" })
	})
	row("settled", "ready true, current true")
	row("the Pods are those of the old template", "ready true, current false", stalled, newImage, settle)
	row("a Pod starts", "ready false, current true", notReady)
	row("a Pod cannot start", "ready false, current true; Pod tailscale/router-1 cannot pull the image typo", cannotPull)
	row("an old Pod is no fault of the new template", "ready false, current false", newImage, oneReconcile, oneReconcile, cannotPull)
	row("nor is one that is being deleted", "ready false, current true", cannotPull, func(c *connector) { c.Replicas[1].Pod.DeletionTimestamp = new(metav1.NewTime(c.Now)) })
	row("a Pod is refused", "ready false, current false; Pod tailscale/router-1 was not admitted: privileged", refused)
	row("a Pod was refused before this turn", "ready false, current false", refused, after(time.Minute))
}

func refused(c *connector) {
	c.Replicas[1].Pod, c.StatefulSets[0].Rejection, c.StatefulSets[0].RejectedAt = nil, "privileged", c.Now
}

func TestWhichOldPodsAreDeleted(t *testing.T) {
	firstFalters := func(c *connector) { c.Replicas[0].Pod.Status.Conditions[0].Status = corev1.ConditionFalse }
	secondIsNew := func(c *connector) {
		c.Replicas[1].Pod.Annotations[api.AnnotationInputsHash] = c.StatefulSets[0].Annotations[api.AnnotationInputsHash]
	}
	gateStaysShut := func(c *connector) {
		p := c.Replicas[1].Pod
		p.Spec.ReadinessGates = []corev1.PodReadinessGate{{ConditionType: pod.Gate}}
		p.Status.Conditions = []corev1.PodCondition{{Type: corev1.ContainersReady, Status: corev1.ConditionTrue, LastTransitionTime: metav1.NewTime(c.Now)}}
	}
	rolling := func() *connector {
		c := running()
		stalled(c)
		newImage(c)
		settle(c)
		return c
	}
	row := plantest.Table(t, rolling, (*connector).disruptions)
	row("one that falters beside a new Pod that works", "restart 0", secondIsNew, firstFalters)
	row("not beside one that does not", "", secondIsNew, notReady, firstFalters)
	row("nor while new Pods are refused", "", refused, firstFalters)
	row("not one whose gate is about to open", "", gateStaysShut)
	row("one whose gate stays shut", "restart 1", gateStaysShut, after(time.Minute))
}

func TestAProxyThatPinsItsImageProvesNothingOfANewOne(t *testing.T) {
	version := func(given ...func(*connector)) string {
		c := running()
		for _, change := range append(given, settle, noTurn, newImage, settle) {
			change(c)
		}
		return rollout.RequestOf(c.StatefulSets[0]).Changes[0].Version
	}
	pinned := class(api.ProxyClassSpec{StatefulSet: &api.ClassStatefulSet{Pod: &api.ClassPod{TailscaleContainer: &api.ClassContainer{Image: "pinned"}}}})
	if version(pinned) == version() || version(labelled) != version() {
		t.Errorf("the versions are %s without a class, %s with a label and %s with an image", version(), version(labelled), version(pinned))
	}
}

func TestHangProbes(t *testing.T) {
	withoutMetrics := class(api.ProxyClassSpec{StatefulSet: &api.ClassStatefulSet{Pod: &api.ClassPod{
		TailscaleContainer: &api.ClassContainer{Env: []api.ClassEnv{{Name: "TS_ENABLE_METRICS", Value: "false"}}},
	}}})
	row := plantest.Table(t, running, func(c *connector) []string {
		return append(c.disruptions(), "probes: "+c.StatefulSets[0].Spec.Template.Annotations[api.AnnotationHangProbes])
	})
	row("a new proxy has them", "probes: true")
	row("a proxy of the release is not restarted for them", "probes: ", madeByTheRelease)
	row("it gets them with its next template", "replace template; probes: true", madeByTheRelease, settle, restartAt("now"))
	row("a class can prevent them", "replace template; probes: false", withoutMetrics)
}
