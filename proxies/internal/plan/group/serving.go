package group

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/tailbridge/tailbridge/proxies/internal/plan"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/device"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/members"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/pod"
)

// trustUDPAddrDuration is how long Tailscale keeps sending only to one address after the last answer from it. During
// that time, a handshake with a replica's new Pod can go to the old Pod's address, and WireGuard tries again only after
// 5 s.
const trustUDPAddrDuration = 6500 * time.Millisecond

// markServing decides which replicas may get traffic. It leaves out a running replica only while another one is ready,
// because a replica that may not work is better than none.
func markServing(replicas []device.Replica, record device.Record, timer *plan.Timer) []members.Replica {
	// A Pod is created once its predecessor is gone. The extra second is there because its creation time is rounded
	// down.
	tooNew := func(r device.Replica) bool {
		first := record[record.Current(r)].FirstPod
		return first != "" && first != r.Pod.UID && !pod.Is(r.Pod, pod.Gate) && !timer.Reached(r.Pod.CreationTimestamp.Add(time.Second+trustUDPAddrDuration))
	}
	anyReady := slices.ContainsFunc(replicas, func(r device.Replica) bool { return r.Ready() && !tooNew(r) })
	out := make([]members.Replica, len(replicas))
	for i, r := range replicas {
		out[i] = members.Replica{Replica: r, Serving: r.Running() && (!anyReady || !r.NodeDown && r.Obstacle == "" && !tooNew(r))}
	}
	return out
}

// gatesToOpen returns the Pods that have applied the group's config and still wait for their readiness gate. Once such
// a Pod is ready, a rollout or a drain can move on to the next. A gate is never closed again, because each new member
// would then make every replica unready.
func gatesToOpen(replicas []members.Replica, result *members.Result) (pods []*corev1.Pod) {
	for i, r := range replicas {
		// A StatefulSet creates no Pod while an earlier one is not ready, and a replica may be locked out of the
		// tailnet for a long time.
		blocksLaterPods := r.Obstacle != "" && r.Running() && slices.ContainsFunc(replicas[i:], func(later members.Replica) bool { return later.Pod == nil })
		if (result.Applied.Has(r.Ordinal) || blocksLaterPods) && !pod.Is(r.Pod, pod.Gate) && slices.Contains(r.Pod.Spec.ReadinessGates, corev1.PodReadinessGate{ConditionType: pod.Gate}) {
			pods = append(pods, r.Pod)
		}
	}
	return pods
}
