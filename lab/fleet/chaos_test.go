package fleet

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tailbridge/tailbridge/lab/apiserver"
	"github.com/tailbridge/tailbridge/lab/internal/continuity"
	"github.com/tailbridge/tailbridge/lab/relay"
	"github.com/tailbridge/tailbridge/lab/rig"
	"github.com/tailbridge/tailbridge/lab/tailnet"
)

var (
	chaosFaults = flag.Int("faults", 72, "how many faults TestChaos injects")
	chaosSeed   = flag.Uint64("seed", 1, "the seed of TestChaos's changes and faults")
	chaosResync = flag.Duration("resync", 3*time.Second, "the operators' --resync-interval in TestChaos, or 0 for a program that has no such flag")
)

const (
	chaosLease = 2 * time.Second
	pastExpiry = chaosLease + time.Second
	// A later deletion would hide a fault, so the state is checked after each round.
	faultsPerRound = 250
	// One fault in this many hits an operator's process. Such a fault takes seconds, during which the other faults
	// continue.
	processFaultEvery = 12
	resyncRepairs     = "tailbridge_resync_repairs_total"
)

// The seed determines the changes and the faults. The point at which a fault interrupts a reconcile still depends
// on timing.
func TestChaos(t *testing.T) {
	flags := []string{"--shards=3", "--lease-duration=" + chaosLease.String()}
	flags = append(flags, "--machine-check-interval=1s", "--machine-address-hold=1s")
	if *chaosResync > 0 {
		flags = append(flags, "--resync-interval="+chaosResync.String())
	}
	r := start(t, rig.Options{Replicas: 3, OwnServer: &apiserver.Options{}, Flags: flags, Nodes: 4, IssueCertificates: true, CollectGarbage: true})
	random := rand.New(rand.NewPCG(*chaosSeed, 0))
	w := newWorkload(t.Context(), r, random)
	c := &chaos{
		t: t, rig: r, random: random, workload: w,
		active: map[string]activeFault{}, kills: map[*rig.Operator][]time.Time{}, injected: map[string]int{},
	}
	defer c.wantNoViolations() // also explains a round that never converges

	began := time.Now()
	for done := 0; done < *chaosFaults && !t.Failed(); {
		faults := min(faultsPerRound, *chaosFaults-done)
		c.runRound(faults)
		ended := time.Now()
		w.awaitExactState()
		c.wantNoViolations()
		done += faults
		t.Logf("seed %d: the state is exact after %d faults, %d changes and %s, %s after the last fault ended",
			*chaosSeed, done, w.changes, time.Since(began).Round(time.Second), time.Since(ended).Round(time.Second))
	}
	c.awaitAllAtWork()
	r.AssertQuiet(r.Operators[0].Restart)
	w.deleteEverything()
	w.awaitExactState()
	c.awaitAllAtWork()
	c.logTotals(len(wantNoOverlap(t, r, c.kills)))
}

// chaos keeps several faults going at once, of which at most one strikes each operator's process.
type chaos struct {
	t        *testing.T
	rig      *rig.Rig
	random   *rand.Rand
	workload *workload

	// active holds the faults that have not ended yet, keyed by their target.
	active map[string]activeFault
	// turn is the operator that got the last process fault, and processFaults counts those faults.
	turn, processFaults int
	// A round fails only some parents' logins and some Nodes, so that the other replicas stay healthy.
	failingLogins []*wanted
	failingNodes  []string

	kills    map[*rig.Operator][]time.Time
	injected map[string]int // by the fault's name
	// disturbedWrites counts the writes that were refused or whose answer was lost.
	disturbedWrites, violations int
}

type activeFault struct {
	until time.Time
	end   func()
	// hitNothing, if set, prolongs the fault while it has hit nothing.
	hitNothing func() bool
}

func lasting(d time.Duration, end func()) activeFault {
	return activeFault{until: time.Now().Add(d), end: end}
}

func (c *chaos) runRound(faults int) {
	w, nodes := c.workload, c.rig.Node.Names()
	w.beginRound()
	c.revokeDuringOutage()
	first := c.random.IntN(len(nodes))
	c.failingLogins = where(w.some(len(w.parents)), func(p *wanted) bool { return !p.deleted })
	c.failingLogins = c.failingLogins[:(len(c.failingLogins)+2)/3]
	c.failingNodes = []string{nodes[first], nodes[(first+1)%len(nodes)]}
	for i := range faults {
		c.endDue()
		switch {
		case i == 30:
			c.injected["API server restart"]++
			c.rig.Must(c.rig.Server.Restart(c.t.Context()))
		case i%processFaultEvery == 0:
			c.strikeProcess()
		default:
			fault := quickFaults[i%len(quickFaults)]
			c.injected[fault.name]++
			fault.strike(c)
			if i%2 == 0 {
				w.change()
			}
			time.Sleep(c.between(0, 120*time.Millisecond))
		}
	}
	c.rig.Eventually("every fault to end", func() error {
		if c.endDue(); len(c.active) > 0 {
			return fmt.Errorf("%d are left", len(c.active))
		}
		return nil
	})
	c.awaitAllAtWork()
}

func (c *chaos) between(least, most time.Duration) time.Duration {
	return least + time.Duration(c.random.Int64N(int64(most-least)))
}

func (c *chaos) strikeProcess() {
	// The faults take turns, so that even a short run injects each of them.
	c.turn = (c.turn + 1 + c.random.IntN(4)/3) % len(c.rig.Operators)
	victim, fault := c.rig.Operators[c.turn], processFaults[c.processFaults%len(processFaults)]
	c.processFaults++
	c.awaitShardHeld(victim)
	c.workload.change()
	time.Sleep(c.between(0, 80*time.Millisecond)) // lands the fault within the reconciles
	c.injected[fault.name]++
	c.active[victim.Name] = fault.strike(c, victim)
	c.workload.change()
}

// revokeDuringOutage checks that access can be revoked during an outage. It deletes a parent and removes a route
// while the Tailscale API is down and the operator cannot write any group's report.
func (c *chaos) revokeDuringOutage() {
	w, choice := c.workload, c.random.IntN(1<<20)
	endOutage, err := c.rig.Tailnet.Inject(c.t.Context(), tailnet.Fault{Status: http.StatusServiceUnavailable})
	c.rig.Must(err)
	defer endOutage()
	defer c.disturbWrites(relay.Fault{Status: http.StatusInternalServerError, When: func(call relay.Call) bool {
		return isChange(call) && strings.HasSuffix(call.Name, "-report")
	}})()
	awaitWithdrawn := func(p *wanted, words ...string) {
		c.rig.Eventually("a revocation to take effect during an outage", func() error { return w.checker.Withdrawn(w.ctx, p.object.Ref(), words...) })
	}
	if routers := where(w.live(), func(p *wanted) bool { return p.role == subnetRouter && !p.narrowed }); len(routers) > 0 {
		p := routers[choice%len(routers)]
		w.apply(p, spec{host: p.host, replicas: p.replicas, narrowed: true})
		awaitWithdrawn(p, "route "+extraRoute)
	}
	if others := where(w.live(), func(p *wanted) bool { return !p.isGroup() }); len(others) > 0 {
		p := others[choice%len(others)]
		w.delete(p, false)
		awaitWithdrawn(p)
	}
}

func (c *chaos) endDue() {
	for target, fault := range c.active {
		if time.Now().After(fault.until) && (fault.hitNothing == nil || !fault.hitNothing()) {
			fault.end()
			delete(c.active, target)
		}
	}
}

// awaitShardHeld waits until a replica holds a shard, because a fault would otherwise test nothing. It also reads the
// replica's count of resync repairs, which the next fault may reset.
func (c *chaos) awaitShardHeld(o *rig.Operator) {
	var metrics rig.Metrics
	c.rig.Eventually(o.Name+" to hold a shard again", func() (err error) {
		c.endDue()
		if _, struck := c.active[o.Name]; struck {
			return errors.New("its fault has not ended")
		}
		if metrics, err = o.Metrics(); err == nil && metrics.Sum("tailbridge_shards_owned") == 0 {
			return fmt.Errorf("the holders are %v", c.rig.Holders())
		}
		return err
	})
	if *chaosResync > 0 && !strings.Contains(string(metrics), "\n"+resyncRepairs) {
		c.t.Fatalf("%s does not export %s", o.Name, resyncRepairs)
	}
	if repairs := metrics.Sum(resyncRepairs); repairs > 0 {
		lines := where(strings.Split(o.LogText(), "\n"), func(line string) bool { return strings.Contains(line, "resync") })
		c.t.Fatalf("%s made %v writes that only its resync caused, so an input has no watch:\n%s", o.Name, repairs, strings.Join(lines[max(0, len(lines)-10):], "\n"))
	}
}

func (c *chaos) awaitAllAtWork() {
	for _, o := range c.rig.Operators {
		c.awaitShardHeld(o)
	}
}

// wantNoViolations reports new violations. For the first few, it also lists the writes that led up to them.
func (c *chaos) wantNoViolations() {
	all, err := c.workload.checker.Violations(c.t.Context())
	c.rig.Must(err)
	seen := map[continuity.Check]int{}
	for _, violation := range all[c.violations:] {
		c.t.Error(violation)
		if seen[violation.Check]++; seen[violation.Check] == 1 {
			before := where(c.rig.Writes(), func(call relay.Call) bool { return isChange(call) && call.At.Before(violation.At) })
			c.t.Logf("the operators' last writes before that:\n%s", rig.Listing(before[max(0, len(before)-15):]))
		}
	}
	c.violations = len(all)
}

func (c *chaos) logTotals(terms int) {
	var mix []string
	for _, name := range slices.Sorted(maps.Keys(c.injected)) {
		mix = append(mix, fmt.Sprint(c.injected[name], " ", name))
	}
	state := c.rig.TailnetState()
	var failedLogins, failedCalls int
	for _, call := range state.Calls {
		switch {
		case call.Status != 0 && call.Status < http.StatusTooManyRequests:
		case call.Op == tailnet.OpLogin:
			failedLogins += call.Times
		default:
			failedCalls += call.Times
		}
	}
	c.t.Logf("faults: %s", strings.Join(mix, ", "))
	c.t.Logf("they hit %d writes, %d calls to Tailscale and %d logins", c.disturbedWrites, failedCalls, failedLogins)
	c.t.Logf("%d terms, %d writes; %d auth keys, of which %d were never used and are left to expire",
		terms, len(c.rig.Writes()), len(state.Keys), len(where(state.Keys, tailnet.Key.Usable)))
}
