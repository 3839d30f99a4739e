package rig

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tailbridge/tailbridge/lab/relay"
	"github.com/tailbridge/tailbridge/lab/tailnet"
)

// lull is how long nothing must happen before the installation counts as settled.
const lull = time.Second

// Writes returns all operators' writes to the API server but those to Leases, oldest first.
func (r *Rig) Writes() []relay.Call {
	var writes []relay.Call
	for _, o := range r.Operators {
		writes = append(writes, slices.DeleteFunc(o.Relay.Writes(), func(c relay.Call) bool { return !c.IsWork() })...)
	}
	slices.SortStableFunc(writes, func(a, b relay.Call) int { return a.At.Compare(b.At) })
	return writes
}

// Listing puts calls one to a line.
func Listing(calls []relay.Call) string {
	var text strings.Builder
	for _, call := range calls {
		fmt.Fprintln(&text, call)
	}
	return text.String()
}

func (r *Rig) tailnetWrites() (n int) {
	state := r.TailnetState()
	for _, op := range []tailnet.Op{tailnet.OpCreateKey, tailnet.OpRevokeKey, tailnet.OpDeleteDevice, tailnet.OpSetTags, tailnet.OpPutService, tailnet.OpDeleteService} {
		n += state.Count(tailnet.Call{Op: op})
	}
	return n
}

// Settle waits until the operators' queues are empty, and neither they nor the
// node have written anything for a while.
func (r *Rig) Settle() {
	r.t.Helper()
	count, since := -1, time.Now()
	r.Eventually("the operators to settle", func() error {
		writes := r.Writes()
		busy := r.Metric("tailbridge_reconciles_in_progress")
		if r.Metric("tailbridge_paused") == 0 {
			busy += r.Metric("tailbridge_queue_depth")
		}
		if now := len(writes) + r.tailnetWrites(); now != count || busy > 0 || r.Node.busy() {
			count, since = now, time.Now()
		}
		if time.Since(since) < lull {
			return fmt.Errorf("%v keys are queued or in hand, and the last writes were:\n%s", busy, Listing(writes[max(0, len(writes)-10):]))
		}
		return nil
	})
}

// AssertQuiet settles, does something, settles again, and fails the test if an
// operator wrote to the API server or the tailnet meanwhile, Leases aside.
func (r *Rig) AssertQuiet(during func()) {
	r.t.Helper()
	r.Settle()
	before, tailnetBefore := len(r.Writes()), r.tailnetWrites()
	during()
	r.Settle()
	if writes := r.Writes()[before:]; len(writes) > 0 {
		r.t.Errorf("want no writes, got %d:\n%s", len(writes), Listing(writes[:min(len(writes), 20)]))
	}
	if n := r.tailnetWrites() - tailnetBefore; n > 0 {
		r.t.Errorf("want no change to the tailnet, got %d calls; all calls: %+v", n, r.TailnetState().Calls)
	}
}
