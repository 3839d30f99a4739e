package workloads

import (
	"maps"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/device"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/rollout"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/workload"
)

// Rollout returns the progress of rollouts, and the ConfigMap that holds it, which may be nil.
func (c *Client) Rollout() (rollout.State, *corev1.ConfigMap) {
	configMap, _ := c.op.ConfigMaps.Get(c.op.Namespace, rollout.ConfigMapName)
	return rollout.Read(configMap), configMap
}

// AwaitingTurn returns the StatefulSets that have asked for a turn to restart.
func (c *Client) AwaitingTurn() []*appsv1.StatefulSet { return c.byRolloutRequest(requested) }

const requested = "requested"

func indexRequest(set *appsv1.StatefulSet) []string {
	if set.Annotations[rollout.AnnotationRequest] == "" || !api.IsManaged(set) {
		return nil
	}
	return []string{requested}
}

// Progress describes a StatefulSet to the planner of rollouts.
func (c *Client) Progress(set *appsv1.StatefulSet, turn rollout.Turn) rollout.Workload {
	parent, _ := api.ParentOf(set)
	return workload.Progress(c.statefulSet(set), c.replicas(parent, device.ReadRecord(c.record(parent))), turn)
}

// watchRollout enqueues the StatefulSets that have or had a turn. When a rollout halts or resumes, it also enqueues all
// that are waiting for one.
func (c *Client) watchRollout(enqueue func(metav1.Object)) {
	c.op.ConfigMaps.OnChange(func(before, after *corev1.ConfigMap) {
		if (before == nil || before.Name != rollout.ConfigMapName) && (after == nil || after.Name != rollout.ConfigMapName) {
			return
		}
		had, has, all := rollout.Read(before).Turns, rollout.Read(after).Turns, map[string]rollout.Turn{}
		maps.Copy(all, had)
		maps.Copy(all, has)
		faultsDiffer := false
		for name := range all {
			faultsDiffer = faultsDiffer || had[name].Fault != has[name].Fault
			if set, exists := c.op.StatefulSets.Get(c.op.Namespace, name); exists {
				enqueue(set)
			}
		}
		if faultsDiffer {
			for _, set := range c.AwaitingTurn() {
				enqueue(set)
			}
		}
	})
}
