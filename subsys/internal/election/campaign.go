package election

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/util/retry"

	"github.com/tailbridge/tailbridge/api"
)

// campaign is one attempt to win a shard, and the term that follows it.
type campaign struct {
	replica *replica
	shard   api.Shard
	term    *term
	// work carries the term. It ends when the term is lost or we resign.
	work   context.Context
	resign context.CancelFunc
	stuck  atomic.Bool // the workers have outlived their term
}

func newCampaign(ctx context.Context, r *replica, shard api.Shard) *campaign {
	ctx, resign := context.WithCancel(ctx)
	t := &term{validFor: r.timing.renewDeadline(), stopWork: resign, refused: r.metrics.fenced}
	return &campaign{replica: r, shard: shard, term: t, work: context.WithValue(ctx, termKey{}, t), resign: resign}
}

// run hands over in the only safe order: the workers stop, then the elector,
// and then the Lease is released. ReleaseOnCancel would not wait for workers.
func (c *campaign) run() {
	won := make(chan struct{})
	stopElector, err := c.startElector(won)
	if err != nil {
		c.replica.log.Error("Cannot campaign", "lease", c.shard.LeaseName(), "error", err)
		return
	}
	select {
	case <-c.work.Done():
	case <-won:
		if c.noOverlappingShardHeld() {
			c.lead(stopElector)
		}
	}
	c.term.end()
	stopElector()
	c.release()
}

// startElector returns a function that stops the elector and waits for it.
func (c *campaign) startElector(won chan struct{}) (stop func(), err error) {
	t := c.replica.timing
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Name:          c.shard.LeaseName(),
		Lock:          &lock{replica: c.replica, shard: c.shard, term: c.term},
		LeaseDuration: t.lease,
		RenewDeadline: t.renewDeadline(),
		RetryPeriod:   t.renewal(),
		Callbacks: leaderelection.LeaderCallbacks{
			OnStartedLeading: func(context.Context) { close(won) },
			OnStoppedLeading: func() { c.term.end() },
		},
	})
	if err != nil {
		return nil, err
	}
	// The elector logs a conflict as an error. The lock reports real failures.
	ctx, cancel := context.WithCancel(logr.NewContext(context.Background(), logr.Discard()))
	done := make(chan struct{})
	go func() {
		defer close(done)
		elector.Run(ctx)
	}()
	return func() { cancel(); <-done }, nil
}

// noOverlappingShardHeld asks the API server whether anybody holds a shard of this
// subsystem under another count. Both sides win their Lease before they ask,
// so at least one of them sees the other.
func (c *campaign) noOverlappingShardHeld() bool {
	r := c.replica
	if !r.groups[c.shard.Subsystem].Sharded {
		return true
	}
	ctx, cancel := context.WithTimeout(c.work, r.timing.call())
	defer cancel()
	list, err := r.leases.List(ctx, metav1.ListOptions{LabelSelector: api.LabelSubsystem + "=" + c.shard.Subsystem})
	if err != nil {
		if c.work.Err() == nil {
			r.logFailure("listing Leases", err)
		}
		return false
	}
	for _, lease := range list.Items {
		if other, ok := api.ShardOfLease(lease.Labels); ok && overlaps(c.shard, other) && !r.view.vacant(&lease) {
			return false
		}
	}
	return true
}

// lead runs the term's work and returns when that has stopped.
func (c *campaign) lead(stopElector func()) {
	r, name := c.replica, c.shard.Subsystem
	log := r.log.With("subsystem", name, "shard", c.shard.Index, "shards", c.shard.Count)
	since := time.Now()
	if !c.term.valid() {
		return
	}
	log.Info("Term began", "since", since)
	r.metrics.began(name)

	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		defer c.resign()
		r.groups[name].Lead(c.work, c.shard.Index, c.shard.Count)
	}()
	<-c.work.Done()
	// While the Lease is still ours, work in progress may finish its writes.
	select {
	case <-stopped:
	case <-time.After(r.timing.renewDeadline()):
		c.stuck.Store(true)
		c.term.end()
	}
	outcome := outcomeLost
	if c.term.valid() {
		outcome = outcomeReleased
	}
	until := c.term.end()
	stopElector()
	r.metrics.ended(name, outcome)
	log.Info("Term ended", "outcome", outcome, "since", since, "until", until)
	<-stopped
}

// release clears the Lease's holder if that is still this process.
func (c *campaign) release() {
	r := c.replica
	ctx, cancel := context.WithTimeout(context.Background(), r.timing.call())
	defer cancel()
	err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
		lease, err := r.leases.Get(ctx, c.shard.LeaseName(), metav1.GetOptions{})
		if err != nil || holderOf(lease) != r.self.identity {
			return err
		}
		lease.Spec.HolderIdentity = nil
		_, err = r.leases.Update(ctx, lease, metav1.UpdateOptions{})
		return err
	})
	if err != nil && !apierrors.IsNotFound(err) {
		r.logFailure("releasing "+c.shard.LeaseName(), err)
	}
}
