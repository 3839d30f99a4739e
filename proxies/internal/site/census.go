package site

import (
	"sync"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/subsys"
)

// State sums up a parent's status.
type State string

// The states.
const (
	Ready   State = "ready"
	Pending State = "pending"
	Invalid State = "invalid"
	Failed  State = "failed"
)

// Census counts parents by kind and state, as the metric tailbridge_proxies.
type Census struct {
	queue *subsys.Queue

	mu      sync.Mutex
	entries map[api.Ref]entry
}

type entry struct {
	kind  string
	state State
}

// NewCensus exports a series for each of these kinds in each state.
func NewCensus(registry *prometheus.Registry, queue *subsys.Queue, kinds ...string) *Census {
	c := &Census{queue: queue, entries: map[api.Ref]entry{}}
	for _, kind := range kinds {
		for _, state := range []State{Ready, Pending, Invalid, Failed} {
			registry.MustRegister(prometheus.NewGaugeFunc(prometheus.GaugeOpts{
				Name:        "tailbridge_proxies",
				Help:        "Services, Ingresses, Connectors and ProxyGroups in this replica's shards, by kind and state.",
				ConstLabels: prometheus.Labels{"kind": kind, "state": string(state)},
			}, func() float64 { return c.count(entry{kind, state}) }))
		}
	}
	return c
}

// Set records a parent's state. An empty kind forgets the parent.
func (c *Census) Set(parent api.Ref, kind string, state State) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.entries[parent] = (entry{kind, state}); kind == "" {
		delete(c.entries, parent)
	}
}

func (c *Census) count(wanted entry) (n float64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for parent, e := range c.entries {
		switch {
		case e != wanted:
		case c.queue.Holds(parent):
			n++
		default:
			delete(c.entries, parent)
		}
	}
	return n
}
