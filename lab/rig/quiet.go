package rig

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tailbridge/tailbridge/lab/relay"
)

// quietPeriod is how long nothing must happen before the installation counts as settled.
const quietPeriod = time.Second

// Writes returns every operator's writes to the API server, except those to Leases, oldest first.
func (r *Rig) Writes() []relay.Call {
	var writes []relay.Call
	for _, o := range r.Operators {
		writes = append(writes, slices.DeleteFunc(o.Relay.Writes(), func(c relay.Call) bool { return !c.IsWork() })...)
	}
	slices.SortStableFunc(writes, func(a, b relay.Call) int { return a.At.Compare(b.At) })
	return writes
}

// Listing formats calls, one on each line.
func Listing(calls []relay.Call) string {
	var text strings.Builder
	for _, call := range calls {
		fmt.Fprintln(&text, call)
	}
	return text.String()
}

// writeCounter counts the operators' writes. It reads each write only once, so that a long test does not slow down.
type writeCounter struct {
	mu sync.Mutex
	// callsRead and changesRead say how much of the relays' records and of the tailnet's was counted.
	callsRead   map[*Operator]int
	changesRead int

	kubernetes, tailnet int
	// latest are the last few writes to the API server.
	latest []relay.Call
}

// countWrites returns how often the operators have written, Leases aside, and their last writes to the API server.
func (r *Rig) countWrites() (kubernetes, tailnet int, latest []relay.Call) {
	t := &r.writeCounter
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, o := range r.Operators {
		for _, call := range o.Relay.WritesAfter(t.callsRead[o]) {
			if t.callsRead[o]++; call.IsWork() {
				t.kubernetes++
				t.latest = append(t.latest[max(0, len(t.latest)-9):], call)
			}
		}
	}
	changes, err := r.Tailnet.Changes(context.Background(), t.changesRead)
	r.Must(err)
	for _, change := range changes {
		if t.changesRead++; change.Client != "" {
			t.tailnet++
		}
	}
	return t.kubernetes, t.tailnet, t.latest
}

// Settle waits until the operators' queues are empty, and neither they nor the
// node have written anything for a while.
func (r *Rig) Settle() {
	r.t.Helper()
	count, since := -1, time.Now()
	r.Eventually("the operators to settle", func() error {
		kubernetes, tailnet, latest := r.countWrites()
		busy := r.Metric("tailbridge_reconciles_in_progress")
		if r.Metric("tailbridge_paused") == 0 {
			busy += r.Metric("tailbridge_queue_depth")
		}
		if now := kubernetes + tailnet; now != count || busy > 0 || r.Node.node.Busy() {
			count, since = now, time.Now()
		}
		if time.Since(since) < quietPeriod {
			return fmt.Errorf("%v objects are queued or being reconciled, and the last writes were:\n%s", busy, Listing(latest))
		}
		return nil
	})
}

// AssertQuiet settles, does something, settles again, and fails the test if an
// operator wrote to the API server or the tailnet meanwhile, Leases aside.
func (r *Rig) AssertQuiet(during func()) {
	r.t.Helper()
	r.Settle()
	before, tailnetBefore, _ := r.countWrites()
	during()
	r.Settle()
	if writes := r.Writes()[before:]; len(writes) > 0 {
		r.t.Errorf("want no writes, got %d:\n%s", len(writes), Listing(writes[:min(len(writes), 20)]))
	}
	if _, now, _ := r.countWrites(); now > tailnetBefore {
		r.t.Errorf("want no change to the tailnet, got %d calls; all calls: %+v", now-tailnetBefore, r.TailnetState().Calls)
	}
}
