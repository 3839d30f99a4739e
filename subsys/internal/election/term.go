package election

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// errLapsed counts as a cancellation, since the term's context ends with it.
var errLapsed = fmt.Errorf("this replica no longer holds the shard: %w", context.Canceled)

type termKey struct{}

// term is the right to write for one shard. It lapses validFor after the last
// good renewal began, well before anybody else may take the Lease, and once it
// has lapsed no renewal brings it back.
type term struct {
	validFor time.Duration
	stopWork func()
	refused  prometheus.Counter

	mu       sync.Mutex
	deadline time.Time // zero until the Lease is won
	ended    time.Time
	expiry   *time.Timer
}

// extend records a write to the Lease that was sent at began and succeeded.
func (t *term) extend(began time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.overLocked() {
		return
	}
	t.deadline = began.Add(t.validFor)
	if t.expiry == nil {
		t.expiry = time.AfterFunc(time.Until(t.deadline), func() { t.over() })
	} else {
		t.expiry.Reset(time.Until(t.deadline))
	}
}

// over reports whether the term has ended, and ends it if it is due to.
func (t *term) over() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.overLocked()
}

// valid is asked only of a term whose Lease was won.
func (t *term) valid() bool { return !t.over() }

// end ends the term, and returns the last moment at which it allowed a write.
func (t *term) end() time.Time {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.overLocked() {
		t.endLocked(time.Now())
	}
	return t.ended
}

func (t *term) overLocked() bool {
	if t.ended.IsZero() && !t.deadline.IsZero() {
		// The monotonic clock stands still while the machine is suspended, so
		// the wall clock is asked too.
		if now := time.Now(); !now.Before(t.deadline) || now.Round(0).After(t.deadline) {
			t.endLocked(t.deadline)
		}
	}
	return !t.ended.IsZero()
}

func (t *term) endLocked(at time.Time) {
	t.ended = at
	if t.expiry != nil {
		t.expiry.Stop()
	}
	t.stopWork()
}

// Fence refuses any request but a GET whose context carries a term that has
// lapsed, and ends that term. It reads the clock, so it holds even in a process
// that has just woken from a pause and whose timers have yet to fire.
func Fence(next http.RoundTripper) http.RoundTripper { return fence{next} }

type fence struct{ next http.RoundTripper }

// WrappedRoundTripper lets client-go reach the transport underneath.
func (f fence) WrappedRoundTripper() http.RoundTripper { return f.next }

func (f fence) RoundTrip(request *http.Request) (*http.Response, error) {
	if t, ok := request.Context().Value(termKey{}).(*term); ok && request.Method != http.MethodGet && t.over() {
		if request.Body != nil {
			request.Body.Close()
		}
		t.refused.Inc()
		return nil, errLapsed
	}
	return f.next.RoundTrip(request)
}
