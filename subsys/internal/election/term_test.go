package election

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

type answering struct{}

func (answering) RoundTrip(*http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: http.StatusOK, Body: http.NoBody}, nil
}

func sendThroughFence(ctx context.Context, method string) error {
	response, err := Fence(answering{}).RoundTrip(httptest.NewRequestWithContext(ctx, method, "/", nil))
	if err != nil {
		return err
	}
	return response.Body.Close()
}

func startTerm(t *testing.T) (*term, context.Context) {
	ctx, cancel := context.WithCancel(t.Context())
	held := &term{validFor: 10 * time.Second, stopWork: cancel, refused: prometheus.NewCounter(prometheus.CounterOpts{})}
	held.extend(time.Now())
	t.Cleanup(func() { held.end() })
	return held, context.WithValue(ctx, termKey{}, held)
}

func TestTermRunsFromTheStartOfItsLastRenewal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		held, ctx := startTerm(t)
		start := time.Now()
		time.Sleep(9 * time.Second)
		held.extend(start.Add(5 * time.Second)) // an answer that took four seconds
		<-ctx.Done()
		if lasted := time.Since(start); lasted != 15*time.Second {
			t.Errorf("the term lasted %s, want 15s", lasted)
		}
		held.extend(time.Now())
		if held.valid() {
			t.Error("a late renewal revived the term")
		}
	})
}

func TestFenceHoldsBeforeTimersFire(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		held, ctx := startTerm(t)
		held.expiry.Stop() // as in a process that has just been resumed
		if err := sendThroughFence(ctx, http.MethodPatch); err != nil {
			t.Fatalf("a write within the term: %v", err)
		}
		time.Sleep(10 * time.Second)
		if err := sendThroughFence(ctx, http.MethodGet); err != nil {
			t.Errorf("a read after the term: %v", err)
		}
		if err := sendThroughFence(context.WithoutCancel(ctx), http.MethodPatch); !errors.Is(err, errLapsed) || ctx.Err() == nil {
			t.Errorf("a write after the term gave %v, and left its context at %v", err, ctx.Err())
		}
		if err := sendThroughFence(t.Context(), http.MethodPost); err != nil {
			t.Errorf("a write outside any term: %v", err)
		}
	})
}
