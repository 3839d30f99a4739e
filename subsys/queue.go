package subsys

import (
	"cmp"
	"context"
	"math"
	"slices"
	"strconv"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/workqueue"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/subsys/internal/election"
)

// Subsystem is one reconciler, elected on Leases of its own.
type Subsystem struct {
	Name string
	// Sharded spreads the objects over --shards Leases instead of one.
	Sharded bool
	// Keys lists the objects to reconcile when this replica gains a shard, including deleted parents
	// whose children remain. It may list an object more than once.
	Keys func() []api.Ref
	// Reconcile never runs twice at once for one object. A conflict is retried at once. Any other error is logged,
	// and retried with backoff or after the delay that its method RetryAfter() time.Duration returns.
	Reconcile func(context.Context, api.Ref) error
	// Timeout bounds one reconcile. Zero means two minutes.
	Timeout time.Duration
	// Resync is how often all objects are reconciled although nothing has changed. Zero means never.
	Resync time.Duration
}

// Queue holds the objects that a subsystem has to reconcile. It drops those in shards that this replica
// does not hold, because the replica that holds them sees the same events.
type Queue struct {
	Subsystem
	operator    *Operator
	secondaries []*Queue

	mu     sync.RWMutex
	terms  map[int]*term // by shard
	shards int
	// running is when each reconcile in progress began.
	running map[api.Ref]time.Time
}

// term is one unbroken period in which this replica holds a shard.
type term struct {
	shard, shards int
	order         *priorityQueue
	resync        *resync
	queue         workqueue.TypedRateLimitingInterface[api.Ref]
	// conflicts slows the retries of an object whose writes keep conflicting, as they do if a webhook answers 409.
	conflicts workqueue.TypedRateLimiter[api.Ref]
}

// Add enqueues an object.
func (q *Queue) Add(ref api.Ref) { q.AddAfter(ref, 0) }

// AddAfter enqueues an object after a delay.
func (q *Queue) AddAfter(ref api.Ref, delay time.Duration) {
	if t := q.termOf(ref); t != nil {
		if delay > 0 {
			t.resync.expect(ref, delay)
		} else {
			q.operator.activity.note()
		}
		t.queue.AddAfter(ref, delay)
	}
}

// AddOwnerOf enqueues the owner of a child, if the owner is of one of these kinds.
func (q *Queue) AddOwnerOf(child metav1.Object, kinds ...api.Kind) {
	owner, ok := api.OwnerOf(child)
	for _, kind := range kinds {
		if ok && owner.Kind == kind {
			q.Add(owner)
		}
	}
}

// Holds reports whether this replica holds the shard of an object.
func (q *Queue) Holds(ref api.Ref) bool { return q.termOf(ref) != nil }

func (q *Queue) termOf(ref api.Ref) *term {
	q.mu.RLock()
	defer q.mu.RUnlock()
	if len(q.terms) == 0 {
		return nil
	}
	return q.terms[election.ShardOf(ref.String(), q.shards)]
}

// Beside adds a secondary queue, which has its own workers but shares the shards and the Leases
// of q. It is for slow calls that must not delay q. Call it before the operator runs.
func (q *Queue) Beside(name string, reconcile func(context.Context, api.Ref) error) *Queue {
	other := q.operator.newQueue(Subsystem{Name: name, Keys: func() []api.Ref { return nil }, Reconcile: reconcile})
	q.secondaries = append(q.secondaries, other)
	return other
}

type termIDKey struct{}

// TermID identifies the period for which this replica has held the shard of a reconcile without a break. Another
// replica may have acted between two terms, so what was learned in one is outdated in the next.
func TermID(ctx context.Context) uint64 {
	id, _ := ctx.Value(termIDKey{}).(uint64)
	return id
}

// lead reconciles a shard's objects until ctx ends and its reconciles have returned.
func (q *Queue) lead(ctx context.Context, shard, shards int) {
	ctx = context.WithValue(ctx, termIDKey{}, q.operator.terms.Add(1))
	var others sync.WaitGroup
	defer others.Wait()
	for _, other := range q.secondaries {
		t := other.open(shard, shards)
		for _, ref := range other.objectsOf(t) {
			t.queue.Add(ref)
		}
		others.Go(func() { other.work(ctx, t) })
	}
	// Accept events before listing the objects, so that no change is missed in between.
	t := q.open(shard, shards)
	refs := q.objectsOf(t)
	q.operator.newestFirst(refs)
	for _, ref := range refs {
		t.order.addLowPriority(ref, t.queue.Add)
	}
	if q.Resync > 0 {
		others.Go(func() { q.resyncUntilDone(ctx, t) })
	}
	q.work(ctx, t)
}

// open begins a term. The function work ends it.
func (q *Queue) open(shard, shards int) *term {
	t := &term{
		shard: shard, shards: shards, order: newPriorityQueue(), resync: newResync(),
		conflicts: workqueue.NewTypedItemExponentialFailureRateLimiter[api.Ref](time.Millisecond, maxConflictBackoff),
	}
	ordered := workqueue.NewTypedWithConfig(workqueue.TypedQueueConfig[api.Ref]{Queue: t.order})
	t.queue = workqueue.NewTypedRateLimitingQueueWithConfig(
		workqueue.NewTypedItemExponentialFailureRateLimiter[api.Ref](50*time.Millisecond, maxBackoff),
		workqueue.TypedRateLimitingQueueConfig[api.Ref]{
			DelayingQueue: workqueue.NewTypedDelayingQueueWithConfig(workqueue.TypedDelayingQueueConfig[api.Ref]{Queue: ordered}),
		})
	q.mu.Lock()
	defer q.mu.Unlock()
	q.terms[shard], q.shards = t, shards
	return t
}

func (q *Queue) close(t *term) {
	q.mu.Lock()
	defer q.mu.Unlock()
	delete(q.terms, t.shard)
}

func (q *Queue) objectsOf(t *term) []api.Ref {
	return slices.DeleteFunc(slices.Clone(q.Keys()), func(ref api.Ref) bool { return election.ShardOf(ref.String(), t.shards) != t.shard })
}

// newestFirst sorts objects so that those that changed while the shard had no owner come first.
func (c *Cluster) newestFirst(refs []api.Ref) {
	versions := make(map[api.Ref]uint64, len(refs))
	for _, ref := range refs {
		if store := c.storeOf(ref); store != nil {
			// A parent that is gone counts as the newest of all, since its children are still there.
			versions[ref] = math.MaxUint64
			if version := store.cachedVersion(ref); version != "" {
				versions[ref], _ = strconv.ParseUint(version, 10, 64)
			}
		}
	}
	slices.SortStableFunc(refs, func(a, b api.Ref) int { return cmp.Compare(versions[b], versions[a]) })
}
