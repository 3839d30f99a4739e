package election

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/util/wait"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"

	"github.com/tailbridge/tailbridge/api"
)

// replica is this process's side of every election.
type replica struct {
	self           member
	leaseName      string           // of the member Lease
	groups         map[string]Group // by name
	leases         coordinationclient.LeaseInterface
	disconnect     func() // closes the connections under leases
	exits          Exits  // may be nil
	timing         timing
	view           *view
	log            *slog.Logger
	warnings       rate.Sometimes
	metrics        electionMetrics
	replanRequests chan struct{}
	hasJoined      atomic.Bool

	// These belong to the loop in run.
	leaseVersion string
	members      []member
	plan         plan

	mu        sync.Mutex
	campaigns map[api.Shard]*campaign
	running   sync.WaitGroup
}

func (r *replica) requestReplan() {
	select {
	case r.replanRequests <- struct{}{}:
	default:
	}
}

// run sends heartbeats from the loop that applies the plan, so that a replica
// which has stopped campaigning also stops being given shards.
func (r *replica) run(ctx context.Context) {
	if r.exits != nil {
		r.exits.Announce(r.self.identity)
	}
	var watching sync.WaitGroup
	defer watching.Wait()
	watching.Go(func() { wait.UntilWithContext(ctx, r.watch, tick) })

	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	var nextHeartbeat time.Time
	for ctx.Err() == nil {
		if now := time.Now(); now.After(nextHeartbeat) {
			nextHeartbeat = now.Add(r.timing.heartbeat())
			if err := r.heartbeat(); err != nil {
				r.logFailure("renewing the member Lease", err)
				nextHeartbeat = now.Add(tick)
			} else if len(r.members) > 0 && r.members[0] == r.self {
				r.deleteAbandonedLeases(ctx)
			}
		}
		if r.exits != nil && r.view.noteExits(r.exits) {
			nextHeartbeat = time.Time{} // to delete its member Lease now, which a new replica could take for a live one
		}
		r.replan()
		r.applyPlan(ctx)
		select {
		case <-ctx.Done():
		case <-r.replanRequests:
		case <-ticker.C:
		}
	}
	// The terms are ending already, since their contexts descend from ctx.
	r.leave()
	r.awaitCampaigns()
}

func (r *replica) watch(ctx context.Context) {
	if err := r.view.follow(ctx, r.leases, r.timing.call()+2*tick); err != nil && ctx.Err() == nil {
		r.logFailure("watching Leases", err)
	}
}

func (r *replica) replan() {
	members := r.view.members()
	if slices.Equal(members, r.members) {
		return
	}
	r.members, r.plan = members, makePlan(members)
	r.metrics.planned(r.plan, len(members))
	if len(members) > 0 {
		r.log.Info("The set of replicas changed", "replicas", len(members), "shards", members[0].shards)
	}
}

// applyPlan ends the campaigns that the plan no longer wants, and starts those
// that it wants and that can be won now.
func (r *replica) applyPlan(ctx context.Context) {
	me, holders := r.self.identity, r.view.holders()
	r.mu.Lock()
	defer r.mu.Unlock()
	for shard, c := range r.campaigns {
		if r.plan[shard] != me {
			c.resign()
		}
	}
	for shard, planned := range r.plan {
		if planned == me && r.campaigns[shard] == nil && winnable(shard, me, holders) {
			r.start(ctx, shard, (*campaign).run)
		}
	}
	// A release failed, or a write arrived after we had given up on it.
	for shard, holder := range holders {
		if holder == me && r.plan[shard] != me && r.campaigns[shard] == nil {
			r.start(ctx, shard, (*campaign).release)
		}
	}
}

func winnable(shard api.Shard, me string, holders map[api.Shard]string) bool {
	for other, holder := range holders {
		if other == shard && holder != me || overlaps(shard, other) {
			return false
		}
	}
	return true
}

// overlaps reports whether two shards with different Leases can contain the same object.
func overlaps(a, b api.Shard) bool { return a.Subsystem == b.Subsystem && a.Count != b.Count }

// start runs a job for a shard. No other starts until a tick after it ends,
// which paces the retries of one that keeps failing.
func (r *replica) start(ctx context.Context, shard api.Shard, job func(*campaign)) {
	c := newCampaign(ctx, r, shard)
	r.campaigns[shard] = c
	r.running.Go(func() {
		job(c)
		c.resign()
		time.AfterFunc(tick, func() {
			r.mu.Lock()
			defer r.mu.Unlock()
			delete(r.campaigns, shard)
			r.requestReplan()
		})
	})
}

// awaitCampaigns gives up on workers that will not stop. Their writes are
// fenced by then, and their Leases expire.
func (r *replica) awaitCampaigns() {
	done := make(chan struct{})
	go func() {
		r.running.Wait()
		close(done)
	}()
	select {
	case <-done:
	case <-time.After(r.timing.lease):
		r.log.Warn("Leaving Leases to expire, because their workers have not stopped")
	}
}

// workersStop is a liveness check. If the workers of a shard never stop,
// this replica cannot hold that shard again until it restarts.
func (r *replica) workersStop() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	for shard, c := range r.campaigns {
		if c.stuck.Load() {
			return fmt.Errorf("the workers of %s have not stopped", shard.LeaseName())
		}
	}
	return nil
}
