// Package scenario makes end-to-end tests short. Each gets a namespace and a
// tailnet tag of its own in a lab that many may share; what it made is removed
// at its end, and a failure prints the state that explains it.
//
// Methods that return no error fail the test themselves.
package scenario

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tailbridge/tailbridge/lab/cluster"
	"github.com/tailbridge/tailbridge/lab/tailnet"
)

// Label marks what a scenario made, with its ID.
const Label = "lab.test/scenario"

// waitTimeout limits each wait.
const waitTimeout = 2 * time.Minute

var lab *cluster.Lab

// Main is the TestMain of a package of scenarios. They run inside the lab's
// network, so Pod, Service and node addresses can be dialled directly.
func Main(m *testing.M, options cluster.Options) int {
	return cluster.Main(options, func(l *cluster.Lab) int {
		lab = l
		stop, err := startMonitor(context.Background(), l)
		if err != nil {
			fmt.Fprintln(os.Stderr, err)
			return 1
		}
		defer stop()
		return m.Run()
	})
}

// A Scenario is one test's part of the lab.
type Scenario struct {
	*testing.T
	Ctx   context.Context // unlike the test's own, still alive in clean-ups
	Lab   *cluster.Lab
	Admin *tailnet.Admin

	ID        string // $ID in manifests: five characters that make a name unique
	Namespace string // $NAMESPACE, and the default for objects
	Tag       string // $TAG: for faults and policies that must hit this scenario alone

	exclusive         bool
	made              []*Object
	explained         sync.Once
	failure           atomic.Pointer[error] // the first that Must was given
	finishStatusCheck func() error
}

// Shared begins a scenario that runs in parallel with others, in this process
// and in any other. It must touch nothing but its own objects. Call it once
// for a test, and not again in its subtests.
func Shared(t *testing.T) *Scenario {
	t.Parallel()
	return begin(t, false)
}

// Exclusive begins a scenario that has the lab to itself, and so may disturb it. The scenario must leave the lab
// as it was. Upgrade and ScaleOperators undo their own changes.
func Exclusive(t *testing.T) *Scenario { return begin(t, true) }

func begin(t *testing.T, exclusive bool) *Scenario {
	t.Helper()
	id := "s" + strings.ToLower(rand.Text()[:4])
	s := &Scenario{T: t, Ctx: context.Background(), Lab: lab, Admin: lab.Admin(), ID: id, Namespace: id, Tag: "tag:" + id, exclusive: exclusive}
	release, err := lab.Reserve(s.Ctx, exclusive)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(release)
	s.AddPolicy(ownPolicy)
	t.Cleanup(s.end)
	s.Apply(`{apiVersion: v1, kind: Namespace, metadata: {name: $NAMESPACE}}`)
	s.Eventually("the namespace can hold Pods", s.Object("v1", "ServiceAccount", id, "default").Exists)
	s.Must(s.CheckStatus(statusLimit))
	return s
}

// end deletes what the scenario created, and fails the scenario if a deletion does not finish.
func (s *Scenario) end() {
	defer func() { // the output of other scenarios may fill pages between a failure and the line that says FAIL
		if failure := s.failure.Load(); failure != nil {
			s.Log("the scenario failed with:", *failure)
		}
	}()
	s.endStatusCheck()
	if s.Failed() {
		s.explain()
	}
	for i := len(s.made) - 1; i >= 0; i-- {
		if err := s.made[i].remove(); err != nil {
			s.Error(err)
		}
	}
	for _, object := range s.made {
		if object.Kind != "Namespace" { // deleting a namespace is slow, and does not depend on the operator
			object.AwaitGone()
		}
	}
}

// Name makes base unique, for a host name or a cluster-scoped object. It is "<base>-$ID".
func (s *Scenario) Name(base string) string { return base + "-" + s.ID }

// FQDN returns the MagicDNS name of the host Name(base).
func (s *Scenario) FQDN(base string) string { return s.Name(base) + "." + tailnet.Domain }

// Must ends the scenario if err is not nil.
func (s *Scenario) Must(err error) {
	s.Helper()
	if err != nil {
		s.failure.CompareAndSwap(nil, &err)
		s.Error(err)
		s.explain()
		s.FailNow()
	}
}

// Eventually waits until check succeeds, and returns how long that took.
func (s *Scenario) Eventually(what string, check func() error) time.Duration {
	s.Helper()
	return s.Within(waitTimeout, what, check)
}

// Within is Eventually with another time limit. Use it for slow things, or to tell a fast mechanism from a much
// slower fallback.
func (s *Scenario) Within(limit time.Duration, what string, check func() error) time.Duration {
	s.Helper()
	start := time.Now()
	for {
		err := check()
		took := time.Since(start)
		if err == nil {
			if took > time.Second {
				s.Logf("%4.1f s until %s", took.Seconds(), what)
			}
			return took
		}
		if took > limit {
			s.Must(fmt.Errorf("timed out after %v waiting until %s: %w", limit, what, err))
		}
		time.Sleep(min(100*time.Millisecond+took/10, time.Second))
	}
}

// Consistently checks that check keeps succeeding for a while.
func (s *Scenario) Consistently(period time.Duration, what string, check func() error) {
	s.Helper()
	for end := time.Now().Add(period); time.Now().Before(end); time.Sleep(250 * time.Millisecond) {
		if err := check(); err != nil {
			s.Must(fmt.Errorf("it stopped being true that %s: %w", what, err))
		}
	}
}

// Steady waits until attempt succeeds, and then repeats it ten times a second
// until stop is called.
func (s *Scenario) Steady(attempt func() error) (stop func() Traffic) {
	s.Helper()
	s.Eventually("steady traffic starts", attempt)
	ctx, cancel := context.WithCancel(s.Ctx)
	var traffic Traffic
	var running sync.WaitGroup
	running.Go(func() {
		for lastGood := time.Now(); ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
			err := attempt()
			traffic.Attempts++
			if err == nil {
				lastGood = time.Now()
				continue
			}
			traffic.Failures = append(traffic.Failures, fmt.Errorf("%s: %w", time.Now().Format("15:04:05.0"), err))
			traffic.LongestGap = max(traffic.LongestGap, time.Since(lastGood))
		}
	})
	stop = func() Traffic {
		cancel()
		running.Wait()
		return traffic
	}
	s.Cleanup(func() { stop() })
	return stop
}

// Traffic is what Steady saw.
type Traffic struct {
	Attempts   int
	Failures   []error
	LongestGap time.Duration // from a success to the last of the failures that followed it
}

// Err is nil if there were attempts and none failed.
func (t Traffic) Err() error {
	if t.Attempts > 0 && len(t.Failures) == 0 {
		return nil
	}
	return fmt.Errorf("%d of %d attempts failed: %w", len(t.Failures), t.Attempts, errors.Join(t.Failures[:min(len(t.Failures), 5)]...))
}

// Equal is a check that got is want.
func Equal[T comparable](got, want T) error {
	if got != want {
		return fmt.Errorf("got %v, want %v", got, want)
	}
	return nil
}

// Contains is a check that got has each of parts in it.
func Contains(got string, parts ...string) error {
	for _, part := range parts {
		if !strings.Contains(got, part) {
			return fmt.Errorf("got %q, want %q in it", got, part)
		}
	}
	return nil
}

// Fails turns a check into its opposite.
func Fails(check func() error) func() error {
	return func() error {
		if check() == nil {
			return errors.New("it still succeeds")
		}
		return nil
	}
}
