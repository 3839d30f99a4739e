// Package subsys owns what all reconcilers share: the caches, the functions that write to Kubernetes,
// the Leases, the queues and the only worker loop. A reconciler never sees a Lease.
package subsys

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/record"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/metrics"
	"github.com/tailbridge/tailbridge/subsys/internal/election"
)

// Options are the flags that apply to all subsystems.
type Options struct {
	Shards          int           `default:"4" help:"Number of shards for each busy subsystem."`
	LeaseDuration   time.Duration `default:"15s" help:"How long a silent replica keeps its shards."`
	WatchNamespaces []string      `placeholder:"NAME" help:"Serve Services, Ingresses, Gateways and routes only in these namespaces (default: all)."`
	PodName         string        `env:"POD_NAME" placeholder:"NAME" help:"Name of this replica in Leases (default: the host name)."`

	CertificateNamespaces []string `placeholder:"NAME" help:"Read TLS Secrets and CA ConfigMaps for Gateways and Ingresses in these namespaces, besides the operator's own."`
}

// Operator is one replica.
type Operator struct {
	*Cluster
	Telemetry *metrics.Telemetry
	Events    record.EventRecorder

	election    election.Config
	broadcaster record.EventBroadcaster
	instruments *instruments
	upstream    *upstream
	queues      []*Queue
	terms       atomic.Uint64 // the number of terms that have begun
	activity    activity
}

// New prepares a replica. It makes no call until Run.
func New(options Options, config *rest.Config, namespace string, telemetry *metrics.Telemetry) (*Operator, error) {
	if options.PodName == "" {
		options.PodName, _ = os.Hostname() // the election adds a random token, which is enough alone
	}
	elect := election.Config{
		REST: config, Namespace: namespace, Identity: options.PodName,
		Shards: options.Shards, LeaseDuration: options.LeaseDuration, Telemetry: telemetry,
	}
	if err := elect.Validate(); err != nil {
		return nil, err
	}
	served, servedErr := readNamespaces("--watch-namespaces", options.WatchNamespaces)
	withCertificates, certificatesErr := readNamespaces("--certificate-namespaces", options.CertificateNamespaces)
	err := errors.Join(servedErr, certificatesErr)
	if err != nil {
		return nil, err
	}
	o := &Operator{Telemetry: telemetry, election: elect, instruments: newInstruments(telemetry.Registry)}

	// The workers bound how many calls are in flight, and the API server's own priority
	// and fairness does the rest, so this client has no rate limit.
	work := rest.CopyConfig(config)
	work.QPS = -1
	work.Wrap(o.Transport("kubernetes"))
	if o.Cluster, err = newCluster(work, namespace, served, withCertificates); err != nil {
		return nil, err
	}
	o.election.Exits = podExits{pods: o.Pods, namespace: namespace, log: telemetry.Log}
	o.broadcaster = record.NewBroadcaster()
	o.Events = o.broadcaster.NewRecorder(o.scheme, corev1.EventSource{Component: "tailscale-operator"})
	o.upstream = newUpstream(o)
	return o, nil
}

func readNamespaces(flag string, names []string) ([]string, error) {
	var served []string
	for _, typed := range names {
		name := strings.ToLower(strings.TrimSpace(typed))
		if name == "" || slices.Contains(served, name) {
			continue
		}
		if len(validation.IsDNS1123Label(name)) > 0 {
			return nil, fmt.Errorf("%s: %q is not the name of a namespace", flag, typed)
		}
		served = append(served, name)
	}
	return served, nil
}

// Transport wraps a client of an API, "kubernetes" or "tailscale": its calls are measured and
// traced, and its writes are refused once the term that they belong to has lapsed.
func (o *Operator) Transport(name string) func(http.RoundTripper) http.RoundTripper {
	return func(next http.RoundTripper) http.RoundTripper {
		return election.Fence(o.Telemetry.Transport(name, progress{next}))
	}
}

// NodeName returns the node of this replica's Pod, or "" if it does not run in one.
func (o *Operator) NodeName() string {
	if self, exists := o.Pods.Get(o.Namespace, o.election.Identity); exists {
		return self.Spec.NodeName
	}
	return ""
}

// Paused reports whether Tailscale's own operator is running. Nothing may be written then.
func (o *Operator) Paused() bool { return o.upstream.goneChannel() != nil }

// Register adds a subsystem. Call it before Run.
func (o *Operator) Register(subsystem Subsystem) *Queue {
	q := o.newQueue(subsystem)
	o.queues = append(o.queues, q)
	return q
}

func (o *Operator) newQueue(subsystem Subsystem) *Queue {
	q := &Queue{Subsystem: subsystem, operator: o, terms: map[int]*term{}, running: map[api.Ref]time.Time{}}
	o.instruments.add(q)
	o.Telemetry.Alive(subsystem.Name, q.stalled)
	return q
}

// Run fills the caches, then reconciles the shards that this replica wins until ctx ends.
func (o *Operator) Run(ctx context.Context) error {
	// Readiness never depends on holding a shard, or a rolling upgrade would wait for itself.
	var synced atomic.Bool
	o.Telemetry.Ready("caches", func() error {
		if !synced.Load() {
			return errors.New("not synced yet")
		}
		return nil
	})
	o.broadcaster.StartRecordingToSink(&typedcorev1.EventSinkImpl{Interface: o.Client.CoreV1().Events("")})
	defer o.broadcaster.Shutdown()
	if !o.sync(ctx) {
		return nil
	}
	synced.Store(true)

	groups := make([]election.Group, len(o.queues))
	for i, q := range o.queues {
		groups[i] = election.Group{Name: q.Name, Sharded: q.Sharded, Lead: q.lead}
	}
	return election.Run(ctx, o.election, groups)
}
