package subsys

import (
	"sync"
	"time"

	"github.com/tailbridge/tailbridge/api"
)

// lanes orders a workqueue: keys that changed come before the re-check that opens a term.
// It implements workqueue.Queue.
type lanes struct {
	mu              sync.Mutex
	urgent, recheck []api.Ref
	// waiting has an entry for each queued key. A key that was moved up stays in recheck too.
	waiting map[api.Ref]place
	// slow marks a key whose next Push or Touch comes from the re-check.
	slow map[api.Ref]bool
	// popped is when each key that a worker has just taken was queued.
	popped map[api.Ref]time.Time
}

type place struct {
	urgent bool
	since  time.Time
}

func newLanes() *lanes {
	return &lanes{waiting: map[api.Ref]place{}, slow: map[api.Ref]bool{}, popped: map[api.Ref]time.Time{}}
}

// slowly has add queue key in the slow lane.
func (l *lanes) slowly(key api.Ref, add func(api.Ref)) {
	l.mu.Lock()
	l.slow[key] = true
	l.mu.Unlock()
	add(key)
	l.mu.Lock()
	delete(l.slow, key)
	l.mu.Unlock()
}

func (l *lanes) Push(key api.Ref) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.slow[key] {
		l.recheck = append(l.recheck, key)
	} else {
		l.urgent = append(l.urgent, key)
	}
	l.waiting[key] = place{urgent: !l.slow[key], since: time.Now()}
}

func (l *lanes) Touch(key api.Ref) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if at := l.waiting[key]; !at.urgent && !l.slow[key] {
		l.urgent = append(l.urgent, key)
		l.waiting[key] = place{urgent: true, since: at.since}
	}
}

func (l *lanes) Len() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.waiting)
}

func (l *lanes) Pop() api.Ref {
	l.mu.Lock()
	defer l.mu.Unlock()
	for {
		lane := &l.urgent
		if len(l.urgent) == 0 {
			lane = &l.recheck
		}
		key := (*lane)[0]
		*lane = (*lane)[1:]
		if at, queued := l.waiting[key]; queued {
			delete(l.waiting, key)
			l.popped[key] = at.since
			return key
		}
	}
}

// queuedAt returns when the key that a worker has just taken was queued.
func (l *lanes) queuedAt(key api.Ref) time.Time {
	l.mu.Lock()
	defer l.mu.Unlock()
	since := l.popped[key]
	delete(l.popped, key)
	return since
}

// backlog returns how many keys wait, and for how long the oldest has.
func (l *lanes) backlog() (depth int, age time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, at := range l.waiting {
		age = max(age, time.Since(at.since))
	}
	return len(l.waiting), age
}
