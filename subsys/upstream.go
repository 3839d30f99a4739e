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

// upstream holds back every reconcile while Tailscale's operator runs in our namespace. It takes
// no Lease, so the two would undo each other's writes.
type upstream struct {
	cluster *Cluster
	log     *slog.Logger
	gauge   prometheus.Gauge
	pods    func(app string) []*corev1.Pod

	mu sync.Mutex
	// gone is nil while Tailscale's operator is not running, and is closed when that operator stops.
	gone chan struct{}
}

func newUpstream(o *Operator) *upstream {
	u := &upstream{cluster: o.Cluster, log: o.Telemetry.Log}
	u.gauge = o.instruments.factory.NewGauge(prometheus.GaugeOpts{
		Name: "tailbridge_paused", Help: "1 while Tailscale's own operator is running, which keeps this one from changing anything.",
	})
	u.pods = o.Pods.Index("upstream", func(pod *corev1.Pod) []string {
		if pod.Labels["app"] != upstreamName || pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed {
			return nil
		}
		return []string{upstreamName}
	})
	o.Pods.OnEach(func(pod *corev1.Pod) {
		if pod.Labels["app"] == upstreamName {
			u.check()
		}
	})
	o.Deployments.OnEach(func(*appsv1.Deployment) { u.check() })
	return u
}

func (u *upstream) check() {
	u.mu.Lock()
	defer u.mu.Unlock()
	deployment, installed := u.cluster.Deployments.Get(u.cluster.Namespace, upstreamName)
	running := installed && *deployment.Spec.Replicas > 0 || len(u.pods(upstreamName)) > 0
	switch {
	case running && u.gone == nil:
		u.gone = make(chan struct{})
		u.gauge.Set(1)
		u.log.Warn("changing nothing while Tailscale's operator is running; to switch, see docs/migrating.md",
			"fix", "kubectl -n "+u.cluster.Namespace+" scale deployment/operator --replicas=0")
	case !running && u.gone != nil:
		close(u.gone)
		u.gone = nil
		u.gauge.Set(0)
		u.log.Info("Tailscale's operator has stopped; taking over")
	}
}

func (u *upstream) goneChannel() chan struct{} {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.gone
}

// waitUntilGone blocks while Tailscale's operator runs. It returns false if ctx has ended.
func (u *upstream) waitUntilGone(ctx context.Context) bool {
	if gone := u.goneChannel(); gone != nil {
		select {
		case <-gone:
		case <-ctx.Done():
		}
	}
	return ctx.Err() == nil
}
