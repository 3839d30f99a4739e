package subsys

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tailbridge/tailbridge/api"
)

// Every input of a reconcile should have a watch or a timer. The resync is a safety net for one
// that has neither, and a write that only the resync caused is counted, so that a test can fail on it.

// idleFor is how long nothing must have happened before a write is blamed on the resync.
const idleFor = time.Second

// activity is when an event last queued an object, or a reconcile last wrote.
type activity struct{ last atomic.Pointer[time.Time] }

func (a *activity) note() { a.last.Store(new(time.Now())) }

func (a *activity) noneSince(moment time.Time) bool {
	last := a.last.Load()
	return last == nil || last.Before(moment)
}

// resync knows why the objects of one term are in its queue.
type resync struct {
	mu sync.Mutex
	// due is when a timer or a retry will queue an object again.
	due map[api.Ref]time.Time
	// queued is when the resync queued an object.
	queued map[api.Ref]time.Time
}

func newResync() *resync {
	return &resync{due: map[api.Ref]time.Time{}, queued: map[api.Ref]time.Time{}}
}

func (r *resync) expect(ref api.Ref, delay time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if due, set := r.due[ref]; !set || time.Until(due) > delay {
		r.due[ref] = time.Now().Add(delay)
	}
}

// request reports whether an object needs a resync, which it does not if a timer will queue it soon anyway.
func (r *resync) request(ref api.Ref, interval time.Duration) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if due, set := r.due[ref]; set && time.Until(due) < interval {
		return false
	}
	r.queued[ref] = time.Now()
	return true
}

// take is called as an object's reconcile begins, and returns when the resync queued it, if it did.
func (r *resync) take(ref api.Ref) (queued time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	queued = r.queued[ref]
	delete(r.queued, ref)
	delete(r.due, ref)
	return queued
}

func (q *Queue) resyncUntilDone(ctx context.Context, t *term) {
	ticker := time.NewTicker(q.Resync)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		for _, ref := range q.objectsOf(t) {
			if t.resync.request(ref, q.Resync) {
				t.order.addLowPriority(ref, t.queue.Add)
			}
		}
	}
}

type onWriteKey struct{}

// watchWrites makes the transport report each write of a reconcile, to count those that only the resync caused.
func (q *Queue) watchWrites(ctx context.Context, t *term, ref api.Ref) context.Context {
	o, resynced := q.operator, t.resync.take(ref)
	return context.WithValue(ctx, onWriteKey{}, func() {
		if !resynced.IsZero() && o.activity.noneSince(resynced.Add(-idleFor)) {
			o.instruments.repairs.Inc()
			o.Telemetry.Log.WarnContext(ctx, "the periodic resync found work that no event had triggered; please report this", "subsystem", q.Name, "key", ref.String())
		}
		o.activity.note()
	})
}
