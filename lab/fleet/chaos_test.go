package fleet

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"syscall"
	"testing"
	"time"

	"github.com/tailbridge/tailbridge/lab/apiserver"
	"github.com/tailbridge/tailbridge/lab/relay"
	"github.com/tailbridge/tailbridge/lab/rig"
	"github.com/tailbridge/tailbridge/lab/tailnet"
)

var (
	chaosFaults = flag.Int("faults", 20, "how many faults TestChaos injects")
	chaosSeed   = flag.Uint64("seed", 1, "the seed of TestChaos's changes and faults")
)

const (
	chaosLease = 2 * time.Second
	pastExpiry = chaosLease + time.Second
	// A later deletion would hide a fault, so the state is checked after each round.
	faultsPerRound = 50
)

// The seed fixes the changes and the faults. Where a fault catches a reconcile is up to the machine.
func TestChaos(t *testing.T) {
	r := start(t, rig.Options{Replicas: 3, OwnServer: &apiserver.Options{}, Flags: []string{"--shards=3", "--lease-duration=" + chaosLease.String()}})
	random := rand.New(rand.NewPCG(*chaosSeed, 0))
	w := newWorkload(r, random)
	c := &chaos{t: t, rig: r, ailing: map[*rig.Operator]ailment{}, kills: map[*rig.Operator][]time.Time{}, struck: map[string]int{}}

	began, turn := time.Now(), 0
	for i := range *chaosFaults {
		// Taking turns makes even a short run meet every fault.
		turn = (turn + 1 + random.IntN(4)/3) % len(r.Operators)
		victim, fault := r.Operators[turn], faults[i%len(faults)]
		if i%faultsPerRound == 10 {
			fault = apiServerRestart
		}
		c.awaitAtWork(victim)
		w.change()
		w.change()
		time.Sleep(time.Duration(random.IntN(80)) * time.Millisecond) // lands the fault within the reconciles
		c.struck[fault.name]++
		c.ailing[victim] = fault.strike(c, victim)
		w.change()

		if done := i + 1; done%faultsPerRound == 0 || done == *chaosFaults {
			c.healAll()
			w.awaitExactState()
			t.Logf("seed %d: the state is exact after %d faults, %d changes and %s", *chaosSeed, done, w.changes, time.Since(began).Round(time.Second))
		}
	}
	r.AssertQuiet(r.Operators[0].Restart)
	w.deleteEverything()
	w.awaitExactState()

	terms, state := wantNoOverlap(t, r, c.kills), r.TailnetState()
	t.Logf("faults: %v; %d terms, %d writes; %d auth keys, of which %d were never used and are left to expire",
		c.struck, len(terms), len(r.Writes()), len(state.Keys), len(where(state.Keys, tailnet.Key.Usable)))
}

// chaos keeps up to three faults going at once, one on each replica.
type chaos struct {
	t      *testing.T
	rig    *rig.Rig
	ailing map[*rig.Operator]ailment
	kills  map[*rig.Operator][]time.Time
	struck map[string]int // by the fault's name
}

// An ailment is a fault that has yet to be ended.
type ailment struct {
	until time.Time
	heal  func()
}

func lasting(d time.Duration, heal func()) ailment { return ailment{time.Now().Add(d), heal} }

type fault struct {
	name   string
	strike func(*chaos, *rig.Operator) ailment
}

var faults = []fault{
	{"SIGTERM", func(_ *chaos, o *rig.Operator) ailment {
		o.Stop()
		return lasting(0, o.Launch)
	}},
	{"SIGKILL", func(c *chaos, o *rig.Operator) ailment {
		c.kill(o)
		return lasting(0, o.Launch)
	}},
	{"SIGSTOP", func(_ *chaos, o *rig.Operator) ailment {
		o.Signal(syscall.SIGSTOP)
		return lasting(pastExpiry, func() { o.Signal(syscall.SIGCONT) })
	}},
	{"dropped connections", func(_ *chaos, o *rig.Operator) ailment {
		o.Relay.Drop()
		return lasting(0, func() {})
	}},
	{"partition", func(_ *chaos, o *rig.Operator) ailment { return lasting(pastExpiry, o.Relay.Partition()) }},
	{"late writes", func(c *chaos, o *rig.Operator) ailment {
		held := o.Relay.Inject(relay.Fault{Hang: true, When: isChange})
		time.Sleep(100 * time.Millisecond)
		c.kill(o)
		return lasting(pastExpiry, func() {
			held.Clear()
			o.Launch()
		})
	}},
}

var apiServerRestart = fault{"API server restart", func(c *chaos, _ *rig.Operator) ailment {
	c.rig.Must(c.rig.Server.Restart(c.t.Context()))
	return lasting(0, func() {})
}}

func (c *chaos) kill(o *rig.Operator) {
	o.Kill()
	c.kills[o] = append(c.kills[o], time.Now())
}

func (c *chaos) healDue() {
	for o, a := range c.ailing {
		if time.Now().After(a.until) {
			a.heal()
			delete(c.ailing, o)
		}
	}
}

// awaitAtWork sees to it that no fault is wasted on a replica that holds nothing.
func (c *chaos) awaitAtWork(o *rig.Operator) {
	c.rig.Eventually(o.Name+" to hold a shard again", func() error {
		c.healDue()
		if _, ails := c.ailing[o]; ails {
			return errors.New("its fault has not ended")
		}
		m, err := o.Metrics()
		if err == nil && m.Sum("tailbridge_shards_owned") == 0 {
			return fmt.Errorf("the holders are %v", c.rig.Holders())
		}
		return err
	})
}

func (c *chaos) healAll() {
	for _, o := range c.rig.Operators {
		c.awaitAtWork(o)
	}
}
