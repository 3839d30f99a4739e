package subsys

import (
	"sync"
	"time"

	"github.com/tailbridge/tailbridge/api"
)

// priorityQueue orders a workqueue: objects that changed come before those that a new term or a resync queued.
// It implements workqueue.Queue.
type priorityQueue struct {
	mu              sync.Mutex
	urgent, recheck []api.Ref
	// waiting has an entry for each queued object. An object that became urgent stays in recheck too.
	waiting map[api.Ref]entry
	// low marks an object whose next Push or Touch comes from addLowPriority.
	low map[api.Ref]bool
	// popped is when each object that a worker has just taken was queued.
	popped map[api.Ref]time.Time
}

type entry struct {
	urgent bool
	since  time.Time
}

func newPriorityQueue() *priorityQueue {
	return &priorityQueue{waiting: map[api.Ref]entry{}, low: map[api.Ref]bool{}, popped: map[api.Ref]time.Time{}}
}

// addLowPriority calls add, and puts the object behind all that have changed.
func (q *priorityQueue) addLowPriority(ref api.Ref, add func(api.Ref)) {
	q.mu.Lock()
	q.low[ref] = true
	q.mu.Unlock()
	add(ref)
	q.mu.Lock()
	delete(q.low, ref)
	q.mu.Unlock()
}

func (q *priorityQueue) Push(ref api.Ref) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.low[ref] {
		q.recheck = append(q.recheck, ref)
	} else {
		q.urgent = append(q.urgent, ref)
	}
	q.waiting[ref] = entry{urgent: !q.low[ref], since: time.Now()}
}

func (q *priorityQueue) Touch(ref api.Ref) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if at := q.waiting[ref]; !at.urgent && !q.low[ref] {
		q.urgent = append(q.urgent, ref)
		q.waiting[ref] = entry{urgent: true, since: at.since}
	}
}

func (q *priorityQueue) Len() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return len(q.waiting)
}

func (q *priorityQueue) Pop() api.Ref {
	q.mu.Lock()
	defer q.mu.Unlock()
	for {
		next := &q.urgent
		if len(q.urgent) == 0 {
			next = &q.recheck
		}
		ref := (*next)[0]
		*next = (*next)[1:]
		if at, queued := q.waiting[ref]; queued {
			delete(q.waiting, ref)
			q.popped[ref] = at.since
			return ref
		}
	}
}

// queuedAt returns when the object that a worker has just taken was queued.
func (q *priorityQueue) queuedAt(ref api.Ref) time.Time {
	q.mu.Lock()
	defer q.mu.Unlock()
	since := q.popped[ref]
	delete(q.popped, ref)
	return since
}

// backlog returns how many objects are queued, and how long the oldest has waited.
func (q *priorityQueue) backlog() (depth int, age time.Duration) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, at := range q.waiting {
		age = max(age, time.Since(at.since))
	}
	return len(q.waiting), age
}
