package subsys

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"runtime/debug"
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/metrics"
)

const (
	workersPerShard = 4
	// slowAfter is how long a reconcile may wait for one call before it stops counting towards workersPerShard,
	// so that hung calls cannot take up all the workers. A reconcile that makes many quick calls still counts,
	// because more reconciles would slow a busy API server further.
	slowAfter      = 2 * time.Second
	defaultTimeout = 2 * time.Minute
	maxBackoff     = 30 * time.Second
	// handoverGrace lets a reconcile finish when its shard is handed over, so that it can store an auth key
	// that it has just created. election.Fence still refuses its writes if the Lease has expired.
	handoverGrace = 300 * time.Millisecond
	// maxConflictBackoff is reached only by an object with a dozen conflicts in a row.
	maxConflictBackoff = 2 * time.Second
)

// work is the only worker loop.
func (q *Queue) work(ctx context.Context, t *term) {
	defer q.close(t)
	var reconciles sync.WaitGroup
	defer reconciles.Wait()
	context.AfterFunc(ctx, t.queue.ShutDown)
	workers := make(chan struct{}, workersPerShard)
	for {
		select {
		case workers <- struct{}{}:
		case <-ctx.Done():
			return
		}
		// A queue that was shut down still hands out its backlog.
		ref, shutDown := t.queue.Get()
		if shutDown || !q.operator.upstream.waitUntilGone(ctx) {
			return
		}
		reconciles.Go(func() {
			release := sync.OnceFunc(func() { <-workers })
			defer release()
			slowTimer := time.AfterFunc(slowAfter, release)
			defer slowTimer.Stop()
			defer t.queue.Done(ref)
			q.process(context.WithValue(ctx, slowTimerKey{}, slowTimer), t, ref)
		})
	}
}

type slowTimerKey struct{}

// Yield lets another reconcile start in place of this one. Call it before a call that is likely to hang.
func Yield(ctx context.Context) {
	if slowTimer, ok := ctx.Value(slowTimerKey{}).(*time.Timer); ok {
		slowTimer.Reset(0)
	}
}

// progress is a transport that restarts a reconcile's slowAfter whenever one of its calls ends, and reports its writes.
type progress struct{ next http.RoundTripper }

func (p progress) RoundTrip(request *http.Request) (*http.Response, error) {
	if slowTimer, ok := request.Context().Value(slowTimerKey{}).(*time.Timer); ok {
		defer slowTimer.Reset(slowAfter)
	}
	if onWrite, ok := request.Context().Value(onWriteKey{}).(func()); ok && request.Method != http.MethodGet {
		onWrite()
	}
	return p.next.RoundTrip(request)
}

// WrappedRoundTripper lets client-go reach the transport underneath.
func (p progress) WrappedRoundTripper() http.RoundTripper { return p.next }

func (q *Queue) process(ctx context.Context, t *term, ref api.Ref) {
	telemetry, queued, began := q.operator.Telemetry, t.order.queuedAt(ref), time.Now()
	ctx, span := telemetry.Tracer.Start(ctx, "reconcile "+q.Name, trace.WithNewRoot(), trace.WithTimestamp(queued), trace.WithAttributes(
		attribute.String("tailbridge.subsystem", q.Name), attribute.Int("tailbridge.shard", t.shard), attribute.String("tailbridge.key", ref.String())))

	err := q.reconcile(q.watchWrites(ctx, t, ref), ref)
	if err != nil {
		t.resync.expect(ref, 0)
	}
	result := "success"
	switch fault := Fault(err); {
	case err == nil:
		t.queue.Forget(ref)
		t.conflicts.Forget(ref)
	case ctx.Err() != nil:
		result = "interrupted"
	case fault == nil:
		result = "conflict"
		telemetry.Log.DebugContext(ctx, "retrying after a conflict", "subsystem", q.Name, "key", ref.String(), "cause", err)
		t.queue.AddAfter(ref, t.conflicts.When(ref))
	default:
		result = "error"
		span.SetStatus(codes.Error, fault.Error())
		telemetry.Log.ErrorContext(ctx, "reconcile failed", "subsystem", q.Name, "key", ref.String(), "error", fault)
		if throttled, ok := errors.AsType[retryAfter](fault); ok && throttled.RetryAfter() > 0 {
			t.queue.AddAfter(ref, throttled.RetryAfter())
		} else {
			t.queue.AddRateLimited(ref)
		}
	}
	// Export a trace only for a reconcile that failed or made a call, because most find nothing to do.
	// A span that is never ended is never exported.
	if err != nil || metrics.HasChildren(span) {
		_, wait := telemetry.Tracer.Start(ctx, "queue", trace.WithTimestamp(queued))
		wait.End(trace.WithTimestamp(began))
		span.SetAttributes(attribute.String("tailbridge.result", result))
		span.End()
	}
	q.operator.instruments.observe(q.Name, result, began.Sub(queued), time.Since(began))
}

type retryAfter interface {
	error
	RetryAfter() time.Duration
}

type subsystemKey struct{}

// fieldManager gives each subsystem its own name in managedFields.
func fieldManager(ctx context.Context) string {
	if name, ok := ctx.Value(subsystemKey{}).(string); ok {
		return "tailbridge-" + name
	}
	return "tailbridge"
}

func (q *Queue) timeout() time.Duration { return cmp.Or(q.Timeout, defaultTimeout) }

// reconcile runs Reconcile under its time limit, and turns a panic into an error.
func (q *Queue) reconcile(ctx context.Context, ref api.Ref) (err error) {
	q.mu.Lock()
	q.running[ref] = time.Now()
	q.mu.Unlock()
	defer func() {
		q.mu.Lock()
		delete(q.running, ref)
		q.mu.Unlock()
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
		}
	}()
	work, cancel := context.WithTimeout(context.WithValue(context.WithoutCancel(ctx), subsystemKey{}, q.Name), q.timeout())
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(handoverGrace, cancel) })()
	return q.Reconcile(q.operator.withObservedVersion(work, ref), ref)
}

// stalled reports a reconcile that has run for twice its time limit. Every call to an API
// ends at that limit, so this is a bug in the operator, which a restart clears.
func (q *Queue) stalled() error {
	q.mu.RLock()
	defer q.mu.RUnlock()
	for ref, began := range q.running {
		if running := time.Since(began); running > 2*q.timeout() {
			return fmt.Errorf("the reconcile of %s has been running for %s", ref, running.Round(time.Second))
		}
	}
	return nil
}
