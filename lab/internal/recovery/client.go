package recovery

import (
	"context"
	"sync"
	"time"
)

const (
	interval = 200 * time.Millisecond
	timeout  = 2 * time.Second
	// streak is how many connections in a row must work. One success is not enough, because half of the connections
	// work through a group that has lost a replica.
	streak = 25
)

// Attempt tries a flow once, and gives it two seconds.
func Attempt(ctx context.Context, flow func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return flow(ctx)
}

// Await starts a connection five times a second, until 25 in a row have worked. It returns the time at which the
// first of those succeeded, or the zero time if ctx ends first.
func Await(ctx context.Context, flow func(context.Context) error) time.Time {
	type outcome struct {
		ended time.Time
		err   error
	}
	var running sync.WaitGroup
	defer running.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	// The outcomes are read in the order in which the attempts began.
	attempts := make(chan chan outcome, 2*timeout/interval)
	running.Go(func() {
		defer close(attempts)
		for tick := time.Tick(interval); ctx.Err() == nil; <-tick {
			done := make(chan outcome, 1)
			running.Go(func() {
				err := Attempt(ctx, flow)
				done <- outcome{time.Now(), err}
			})
			attempts <- done
		}
	})
	var worked []time.Time
	for done := range attempts {
		if result := <-done; result.err != nil {
			worked = nil
		} else if worked = append(worked, result.ended); len(worked) == streak {
			return worked[0]
		}
	}
	return time.Time{}
}

// AwaitAll is Await for several flows at once.
func (s *Setup) AwaitAll(ctx context.Context, names ...string) map[string]time.Time {
	moments := make([]time.Time, len(names))
	var flows sync.WaitGroup
	for i, name := range names {
		flows.Go(func() { moments[i] = Await(ctx, s.Flows[name]) })
	}
	flows.Wait()
	byName := map[string]time.Time{}
	for i, name := range names {
		byName[name] = moments[i]
	}
	return byName
}
