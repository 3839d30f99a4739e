package election

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// What can happen to a shard on this replica.
const (
	outcomeAcquired = "acquired"
	outcomeReleased = "released" // handed over in good order
	outcomeLost     = "lost"     // the Lease could not be renewed in time
)

type electionMetrics struct {
	replicas      prometheus.Gauge
	shards, owned *prometheus.GaugeVec
	handovers     *prometheus.CounterVec
	fenced        prometheus.Counter
}

func newElectionMetrics(registry prometheus.Registerer, groups []Group) electionMetrics {
	factory := promauto.With(registry)
	m := electionMetrics{
		replicas: factory.NewGauge(prometheus.GaugeOpts{
			Name: "tailbridge_operator_replicas",
			Help: "Live operator replicas, as this one sees them.",
		}),
		shards: factory.NewGaugeVec(prometheus.GaugeOpts{
			Name: "tailbridge_shards",
			Help: "Shards that a subsystem is split into.",
		}, []string{"subsystem"}),
		owned: factory.NewGaugeVec(prometheus.GaugeOpts{
			Name: "tailbridge_shards_owned",
			Help: "Shards that this replica works on.",
		}, []string{"subsystem"}),
		handovers: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "tailbridge_shard_handovers_total",
			Help: "Shards that this replica acquired, released in good order, or lost by failing to renew.",
		}, []string{"subsystem", "outcome"}),
		fenced: factory.NewCounter(prometheus.CounterOpts{
			Name: "tailbridge_fenced_writes_total",
			Help: "Writes that were not sent, because the shard's Lease had lapsed.",
		}),
	}
	for _, group := range groups {
		m.shards.WithLabelValues(group.Name).Set(1)
		m.owned.WithLabelValues(group.Name)
		for _, outcome := range []string{outcomeAcquired, outcomeReleased, outcomeLost} {
			m.handovers.WithLabelValues(group.Name, outcome)
		}
	}
	return m
}

func (m electionMetrics) planned(p plan, replicas int) {
	m.replicas.Set(float64(replicas))
	for shard := range p {
		m.shards.WithLabelValues(shard.Subsystem).Set(float64(shard.Count))
	}
}

func (m electionMetrics) began(subsystem string) {
	m.owned.WithLabelValues(subsystem).Inc()
	m.handovers.WithLabelValues(subsystem, outcomeAcquired).Inc()
}

func (m electionMetrics) ended(subsystem, outcome string) {
	m.owned.WithLabelValues(subsystem).Dec()
	m.handovers.WithLabelValues(subsystem, outcome).Inc()
}
