package tailnet

import (
	"maps"
	"sync"
	"time"
)

const (
	firstWait   = 500 * time.Millisecond
	longestWait = 30 * time.Second
	// A refused request succeeds only after someone edits the tailnet's policy.
	rejectedWait = 10 * time.Second
	// One wrong header must not stop the operator for days.
	longestRetryAfter = 15 * time.Minute
	// This many subjects failing, with no success in between, is an outage.
	outageSubjects = 3
)

// hold is a pause that doubles with each failure.
type hold struct {
	cause *Error
	step  time.Duration
	since time.Time
	until time.Time
}

// extend records the failure of a request made at started. Requests that were
// in flight together count as one.
func (h *hold) extend(started time.Time, cause *Error, limit time.Duration) {
	now := time.Now()
	if !started.Before(h.since) {
		h.step, h.since = min(max(2*h.step, firstWait), limit), now
	}
	h.cause = cause
	if until := now.Add(max(h.step, cause.wait)); until.After(h.until) {
		h.until = until
	}
}

func (h *hold) active() *Error {
	if wait := time.Until(h.until); wait > 0 {
		return h.cause.waiting(wait)
	}
	return nil
}

// backoff decides which calls are worth making. A request that keeps failing
// pauses only its own subject; throttling or an outage pauses them all.
type backoff struct {
	mu       sync.Mutex
	all      hold
	subjects map[string]hold
	// failing has the subjects that failed since the last success of any.
	failing map[string]bool
}

func newBackoff() *backoff {
	return &backoff{subjects: map[string]hold{}, failing: map[string]bool{}}
}

// holding returns the reason not to call now, if there is one.
func (b *backoff) holding(subject string) *Error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if held := b.all.active(); held != nil {
		return held
	}
	own := b.subjects[subject]
	return own.active()
}

func (b *backoff) succeeded(subject string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.subjects, subject)
	clear(b.failing)
	// A pause in force stays: this request may have left before it began.
	if b.all.active() == nil {
		b.all = hold{}
	}
}

// failed starts or extends a pause, and returns cause with its length.
func (b *backoff) failed(subject string, started time.Time, cause *Error) *Error {
	b.mu.Lock()
	defer b.mu.Unlock()
	maps.DeleteFunc(b.subjects, func(_ string, h hold) bool { return time.Since(h.until) > 2*longestWait })
	if len(b.failing) < outageSubjects {
		b.failing[subject] = true
	}
	if cause.kind == throttled || len(b.failing) == outageSubjects {
		b.all.extend(started, cause, longestWait)
		return cause.waiting(time.Until(b.all.until))
	}
	own := b.subjects[subject]
	own.extend(started, cause, longestWait)
	b.subjects[subject] = own
	return cause.waiting(time.Until(own.until))
}
