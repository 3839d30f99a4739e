package subsys

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// instruments are the worker loop's metrics.
type instruments struct {
	factory    promauto.Factory
	reconciles *prometheus.CounterVec
	duration   *prometheus.HistogramVec
	wait       *prometheus.HistogramVec
	repairs    prometheus.Counter
}

func newInstruments(registry prometheus.Registerer) *instruments {
	factory, buckets := promauto.With(registry), prometheus.ExponentialBuckets(0.001, 4, 9)
	return &instruments{
		factory: factory,
		repairs: factory.NewCounter(prometheus.CounterOpts{
			Name: "tailbridge_resync_repairs_total", Help: "Reconciles that wrote although only the periodic resync had triggered them. Each is a missing watch.",
		}),
		reconciles: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "tailbridge_reconciles_total", Help: "Reconciles by result: success, conflict, interrupted or error.",
		}, []string{"subsystem", "result"}),
		duration: factory.NewHistogramVec(prometheus.HistogramOpts{
			Name: "tailbridge_reconcile_duration_seconds", Help: "Time that a reconcile took.", Buckets: buckets,
		}, []string{"subsystem"}),
		wait: factory.NewHistogramVec(prometheus.HistogramOpts{
			Name: "tailbridge_queue_wait_seconds", Help: "Time that an object waited for a worker.", Buckets: buckets,
		}, []string{"subsystem"}),
	}
}

// add exports a subsystem's series from the start, so that a rate sees its first error.
func (i *instruments) add(q *Queue) {
	for _, result := range []string{"success", "conflict", "interrupted", "error"} {
		i.reconciles.WithLabelValues(q.Name, result)
	}
	labels := prometheus.Labels{"subsystem": q.Name}
	i.factory.NewGaugeFunc(prometheus.GaugeOpts{Name: "tailbridge_queue_depth", Help: "Objects that wait for a worker.", ConstLabels: labels},
		func() float64 { depth, _ := q.backlog(); return float64(depth) })
	i.factory.NewGaugeFunc(prometheus.GaugeOpts{Name: "tailbridge_queue_age_seconds", Help: "Age of the oldest object that waits or is being reconciled.", ConstLabels: labels},
		func() float64 { _, age := q.backlog(); return age.Seconds() })
	i.factory.NewGaugeFunc(prometheus.GaugeOpts{Name: "tailbridge_reconciles_in_progress", Help: "Objects that are being reconciled.", ConstLabels: labels},
		func() float64 {
			q.mu.RLock()
			defer q.mu.RUnlock()
			return float64(len(q.running))
		})
}

func (i *instruments) observe(subsystem, result string, wait, duration time.Duration) {
	i.reconciles.WithLabelValues(subsystem, result).Inc()
	i.wait.WithLabelValues(subsystem).Observe(wait.Seconds())
	i.duration.WithLabelValues(subsystem).Observe(duration.Seconds())
}

func (q *Queue) backlog() (depth int, age time.Duration) {
	q.mu.RLock()
	defer q.mu.RUnlock()
	for _, t := range q.terms {
		waiting, oldest := t.order.backlog()
		depth, age = depth+waiting, max(age, oldest)
	}
	for _, began := range q.running {
		age = max(age, time.Since(began))
	}
	return depth, age
}
