package parents

import (
	"context"
	"maps"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/proxies/internal/plan"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/parent"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/peerrelay"
	"github.com/tailbridge/tailbridge/subsys"
)

func (r *Reconciler) peerRelays() parentKind {
	store := r.Operator.PeerRelays
	hosts := &hostCache{lookups: map[string]lookup{}}
	return &kind[*api.PeerRelay]{
		store:    store,
		concerns: func(*api.PeerRelay) bool { return true },
		classAndGroup: func(object *api.PeerRelay) (class, group string) {
			return api.CanonicalName(object.Spec.ProxyClass), ""
		},
		statefulSet: peerrelay.StatefulSetName,
		planFor: func(in *parent.Inputs, object *api.PeerRelay) parent.Plan {
			name := peerrelay.StatefulSetName(object.Name)
			return peerrelay.Plan(in, object, peerrelay.Inputs{
				Collision: r.Workloads.Collision(in.Parent, name, name),
				Addresses: func(host string) []netip.Addr {
					return hosts.addresses(host, in.Timer, func() { r.queue.Add(in.Parent) })
				},
			})
		},
		setStatus: func(ctx context.Context, object *api.PeerRelay, status parent.Status) (*api.PeerRelay, []metav1.Condition, error) {
			written, err := store.EditStatus(ctx, object, func(next *api.PeerRelay) {
				conditions := next.Status.Conditions
				subsys.SetConditions(&conditions, next.Generation, api.SideConditions(), status.Conditions...)
				if status.PeerRelay != nil {
					next.Status = *status.PeerRelay
				}
				next.Status.Conditions = conditions
			})
			return written, object.Status.Conditions, err
		},
	}
}

const (
	// A load balancer's addresses can change, so its host name is looked up repeatedly: every lookUpSoon while it has
	// no address, and every lookUpAgain after that.
	lookUpSoon, lookUpAgain = 10 * time.Second, time.Minute
	lookUpTimeout           = 5 * time.Second
)

// hostCache resolves the host names of load balancers in the background, so that a slow resolver delays no reconcile.
type hostCache struct {
	mu      sync.Mutex
	lookups map[string]lookup
}

type lookup struct {
	addresses []netip.Addr
	began     time.Time
}

// addresses returns the last answer for a host. If that answer is old, it starts a new lookup, which calls changed if
// the addresses differ.
func (c *hostCache) addresses(host string, timer *plan.Timer, changed func()) []netip.Addr {
	c.mu.Lock()
	defer c.mu.Unlock()
	last, interval := c.lookups[host], lookUpAgain
	if len(last.addresses) == 0 {
		interval = lookUpSoon
	}
	if timer.Reached(last.began.Add(interval)) {
		maps.DeleteFunc(c.lookups, func(_ string, old lookup) bool { return timer.Now.Sub(old.began) > time.Hour })
		c.lookups[host] = lookup{last.addresses, timer.Now}
		timer.Reached(timer.Now.Add(interval))
		go c.lookUp(host, changed)
	}
	return last.addresses
}

func (c *hostCache) lookUp(host string, changed func()) {
	ctx, cancel := context.WithTimeout(context.Background(), lookUpTimeout)
	defer cancel()
	found, err := net.DefaultResolver.LookupNetIP(ctx, "ip4", host)
	if err != nil {
		return // Keep the last answer.
	}
	for i := range found {
		found[i] = found[i].Unmap()
	}
	slices.SortFunc(found, netip.Addr.Compare)
	c.mu.Lock()
	defer c.mu.Unlock()
	if last := c.lookups[host]; !slices.Equal(last.addresses, found) {
		c.lookups[host] = lookup{found, last.began}
		changed()
	}
}
