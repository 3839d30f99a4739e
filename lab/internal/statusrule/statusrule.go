// Package statusrule checks that an object's status is accurate: if traffic through the object keeps failing,
// one of its conditions must become false.
package statusrule

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/tailbridge/tailbridge/lab/cluster"
	"github.com/tailbridge/tailbridge/lab/tailnet/machine"
)

const period = 3 * time.Second

// A Check sends traffic through the objects of one scenario.
type Check struct {
	Lab *cluster.Lab
	// Machine must be allowed to reach the whole tailnet.
	Machine *machine.Machine
	// Namespace has the Services and Ingresses, and the label selector Selector finds the Connectors and ProxyGroups.
	Namespace, Selector string
	// Limit is how long traffic may fail unreported.
	Limit time.Duration

	// failing holds, for each object, the time since which its traffic has failed unreported.
	failing map[string]time.Time
	// unlisted is the time since which listing the objects has failed, or zero.
	unlisted time.Time
}

// Run checks at intervals until finish is called. finish waits until every object either carries traffic or has
// a false condition. It returns an error if an object did neither for longer than Limit.
func (c *Check) Run() (finish func() error) {
	finishing, done := make(chan struct{}), make(chan error, 1)
	go func() {
		for last := false; ; {
			select {
			case <-finishing:
				if last {
					time.Sleep(period / 6)
				}
				last = true
			case <-time.After(period):
			}
			if err := c.round(context.Background()); err != nil || last && len(c.failing) == 0 && c.unlisted.IsZero() {
				done <- err
				return
			}
		}
	}()
	return sync.OnceValue(func() error {
		close(finishing)
		return <-done
	})
}

func (c *Check) round(ctx context.Context) (violations error) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	began := time.Now()
	claims, err := c.claims(ctx)
	if err != nil { // a scenario may stop the API server for a while
		if c.unlisted = cmp.Or(c.unlisted, began); began.Sub(c.unlisted) > c.Limit {
			return fmt.Errorf("the status of the scenario's objects cannot be read: %w", err)
		}
		return nil
	}
	c.unlisted = time.Time{}
	errs := make([]error, len(claims))
	var attempts sync.WaitGroup
	for i, claim := range claims {
		attempts.Go(func() { errs[i] = claim.try(ctx) })
	}
	attempts.Wait()
	failing := map[string]time.Time{}
	for i, claim := range claims {
		if errs[i] == nil {
			continue
		}
		since, known := c.failing[claim.object]
		if !known {
			since = began
		}
		if failing[claim.object] = since; began.Sub(since) > c.Limit {
			violations = errors.Join(violations, fmt.Errorf("%s has had no false condition since %s, and has carried no traffic: %w", claim.object, since.Format(time.TimeOnly), errs[i]))
		}
	}
	c.failing = failing
	return violations
}
