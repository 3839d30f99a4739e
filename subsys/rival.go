package subsys

import (
	"context"
	"log/slog"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
)

// upstreamName is the name of the Deployment of Tailscale's operator, and its Pods' "app" label.
const upstreamName = "operator"

// rival holds back every reconcile while Tailscale's operator runs in our namespace. It takes
// no Lease, so the two would undo each other's writes.
type rival struct {
	cluster *Cluster
	log     *slog.Logger
	gauge   prometheus.Gauge
	pods    func(app string) []*corev1.Pod

	mu sync.Mutex
	// gone is nil while it is absent, and is closed when it leaves.
	gone chan struct{}
}

func newRival(o *Operator) *rival {
	r := &rival{cluster: o.Cluster, log: o.Telemetry.Log}
	r.gauge = o.instruments.factory.NewGauge(prometheus.GaugeOpts{
		Name: "tailbridge_paused", Help: "1 while Tailscale's own operator is running, which keeps this one from changing anything.",
	})
	r.pods = o.Pods.Index("upstream", func(pod *corev1.Pod) []string {
		if pod.Labels["app"] != upstreamName || pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed {
			return nil
		}
		return []string{upstreamName}
	})
	o.Pods.OnEach(func(pod *corev1.Pod) {
		if pod.Labels["app"] == upstreamName {
			r.check()
		}
	})
	o.Deployments.OnEach(func(*appsv1.Deployment) { r.check() })
	return r
}

func (r *rival) check() {
	r.mu.Lock()
	defer r.mu.Unlock()
	deployment, installed := r.cluster.Deployments.Get(r.cluster.Namespace, upstreamName)
	running := installed && *deployment.Spec.Replicas > 0 || len(r.pods(upstreamName)) > 0
	switch {
	case running && r.gone == nil:
		r.gone = make(chan struct{})
		r.gauge.Set(1)
		r.log.Warn("changing nothing while Tailscale's operator is running; to switch, see docs/migrating.md",
			"fix", "kubectl -n "+r.cluster.Namespace+" scale deployment/operator --replicas=0")
	case !running && r.gone != nil:
		close(r.gone)
		r.gone = nil
		r.gauge.Set(0)
		r.log.Info("Tailscale's operator has stopped; taking over")
	}
}

// waitUntilGone reports whether work may go on.
func (r *rival) waitUntilGone(ctx context.Context) bool {
	r.mu.Lock()
	gone := r.gone
	r.mu.Unlock()
	if gone != nil {
		select {
		case <-gone:
		case <-ctx.Done():
		}
	}
	return ctx.Err() == nil
}
