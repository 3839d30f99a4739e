package workloads

import (
	"slices"
	"strconv"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/proxies/internal/plan"
	"github.com/tailbridge/tailbridge/subsys"
)

// Conditions returns planned conditions as they are stored, each with a message on one line of bounded length.
func Conditions(planned []metav1.Condition) []metav1.Condition {
	conditions := make([]metav1.Condition, len(planned))
	for i, condition := range planned {
		conditions[i] = subsys.Condition(condition.Type, false, condition.Reason, condition.Message)
		conditions[i].Status = condition.Status
	}
	return conditions
}

// A Collector counts the parents of one subsystem by kind and state, as the metric tailbridge_proxies.
type Collector struct {
	queue *subsys.Queue

	mu      sync.Mutex
	entries map[api.Ref]entry
}

type entry struct {
	kind  string
	state plan.State
}

// NewCollector exports a series for each of the subsystem's kinds in each state.
func NewCollector(registry *prometheus.Registry, queue *subsys.Queue) *Collector {
	c := &Collector{queue: queue, entries: map[api.Ref]entry{}}
	for _, info := range api.Kinds() {
		if info.Subsystem != queue.Name {
			continue
		}
		for _, kind := range info.MetricKinds {
			for _, state := range []plan.State{plan.Ready, plan.Pending, plan.Invalid, plan.Failed} {
				registry.MustRegister(prometheus.NewGaugeFunc(prometheus.GaugeOpts{
					Name:        "tailbridge_proxies",
					Help:        "Services, Ingresses, Gateways, Connectors, ProxyGroups, Recorders and PeerRelays in this replica's shards, by kind and state.",
					ConstLabels: prometheus.Labels{"kind": kind, "state": string(state)},
				}, func() float64 { return c.count(entry{kind, state}) }))
			}
		}
	}
	return c
}

// Set records a parent's state, and reports whether that has changed.
func (c *Collector) Set(parent api.Ref, kind string, state plan.State) (changed bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	changed = c.entries[parent].state != state
	c.entries[parent] = entry{kind, state}
	return changed
}

// Forget stops counting a parent.
func (c *Collector) Forget(parent api.Ref) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.entries, parent)
}

func (c *Collector) count(wanted entry) (n float64) {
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

// ExportUnclaimed registers the metric of unclaimed state in this replica's shards. queues has each subsystem's queue,
// by name.
func (c *Client) ExportUnclaimed(queues map[string]*subsys.Queue) {
	listing := c.op.ConfigMaps.Index("unclaimed", func(configMap *corev1.ConfigMap) []string {
		switch {
		case configMap.Annotations[api.AnnotationUnclaimed] == "":
			return nil
		case configMap.Labels[api.LabelDeviceRecord] != "":
			return []string{"device"}
		}
		return []string{"service"}
	})
	for _, kind := range []string{"device", "service"} {
		c.op.Telemetry.Registry.MustRegister(prometheus.NewGaugeFunc(prometheus.GaugeOpts{
			Name:        "tailbridge_unclaimed",
			Help:        "Devices and Tailscale Services in this replica's shards that are kept although their parent does not exist.",
			ConstLabels: prometheus.Labels{"kind": kind},
		}, func() (n float64) {
			for _, configMap := range listing(kind) {
				owner, _ := api.OwnerOf(configMap)
				if info, err := owner.Kind.Info(); err == nil && queues[info.Subsystem].Holds(owner) {
					n += float64(len(api.UnclaimedIn(configMap)))
				}
			}
			return n
		}))
	}
}

// ExportReadiness registers a metric that counts the objects of a kind without proxies, by whether a condition is true.
func ExportReadiness[T subsys.Object](op *subsys.Operator, store *subsys.Store[T], kind, condition string, conditions func(T) []metav1.Condition) {
	for _, ready := range []bool{true, false} {
		op.Telemetry.Registry.MustRegister(prometheus.NewGaugeFunc(prometheus.GaugeOpts{
			Name:        "tailbridge_resources",
			Help:        "Tailnets, ProxyGroupPolicies and TenantPolicies, by kind and by whether they are ready. Each replica reports the same.",
			ConstLabels: prometheus.Labels{"kind": kind, "ready": strconv.FormatBool(ready)},
		}, func() float64 {
			return float64(len(slices.DeleteFunc(store.List(), func(object T) bool { return meta.IsStatusConditionTrue(conditions(object), condition) != ready })))
		}))
	}
}
