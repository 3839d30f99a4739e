package workload

import (
	"context"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/proxies/internal/device"
	"github.com/tailbridge/tailbridge/proxies/internal/pod"
	"github.com/tailbridge/tailbridge/proxies/internal/site"
	"github.com/tailbridge/tailbridge/subsys"
)

// maxNudges, at intervals that double from a second, outlast the kubelet's own period.
const maxNudges = 6

func (r *Runner) tendPod(ctx context.Context, spec *Spec, set *appsv1.StatefulSet, replica device.Replica, recheck *site.Recheck) error {
	switch {
	case replica.Pod == nil || replica.Pod.DeletionTimestamp != nil || replica.Config == nil:
		return nil
	case superseded(set, replica.Pod) && !pod.Is(replica.Pod, corev1.ContainersReady):
		// The StatefulSet controller waits for a broken Pod to be ready even after its template is mended.
		return r.Pods.Delete(ctx, replica.Pod)
	case spec.Kind == pod.APIServerGroup:
		return nil
	}
	return r.nudge(ctx, spec, replica, recheck)
}

// superseded reports whether a Pod was made from other inputs than the StatefulSet now has. It
// waits for the controller to have seen the template, or the Pod would be made again as it was.
func superseded(set *appsv1.StatefulSet, p *corev1.Pod) bool {
	return set != nil && set.Status.ObservedGeneration == set.Generation && !isCurrent(set, p)
}

func isCurrent(set *appsv1.StatefulSet, p *corev1.Pod) bool {
	return p.Annotations[api.AnnotationInputsHash] == set.Spec.Template.Annotations[api.AnnotationInputsHash]
}

// nudge annotates a Pod whose config has changed. The kubelet then refreshes its mounts at once,
// instead of within a minute.
func (r *Runner) nudge(ctx context.Context, spec *Spec, replica device.Replica, recheck *site.Recheck) error {
	config := replica.Config.Annotations[api.AnnotationConfigChangedAt] + spec.Mounted
	if config == "" {
		return nil
	}
	hash := api.Digest([]byte(config))[:12]
	var (
		nudged  string
		attempt int
		at      int64
	)
	_, _ = fmt.Sscan(replica.Pod.Annotations[api.AnnotationConfigHash], &nudged, &attempt, &at) // absent from a new Pod
	switch {
	case nudged != hash:
		attempt = 0
	case spec.Behind.Has(replica.Ordinal) && attempt >= 0 && attempt < maxNudges && recheck.Reached(time.UnixMilli(at).Add(time.Second<<attempt)):
		attempt++
	default:
		return nil
	}
	_, err := r.Pods.Edit(ctx, replica.Pod, func(next *corev1.Pod) {
		subsys.Annotate(next, api.AnnotationConfigHash, fmt.Sprint(hash, " ", attempt, " ", time.Now().UnixMilli()))
	})
	return err
}
