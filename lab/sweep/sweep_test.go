// Package sweep runs the operator in memory, once for each call that it makes and each way in
// which that call can go wrong. By default it runs a sample of the cases, and with -all every one.
package sweep

import (
	"cmp"
	"flag"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/tailbridge/tailbridge/api"
)

var (
	all          = flag.Bool("all", false, "run every case, and not a sample")
	sample       = flag.Int("sample", 2, "how many cases of each change to run without -all")
	seed         = flag.Int("seed", 1, "choose the sample")
	showTimeline = flag.Bool("timeline", false, "log the calls of runs that pass too")
)

// attempts is how often a case is tried before concluding that the operator does not make its call. Some calls
// happen only after a race.
const attempts = 3

// A faultCase is one fault at one call.
type faultCase struct {
	fault  fault
	target occurrence
}

func (c faultCase) String() string { return c.fault.name + " at " + c.target.String() }

func TestSweep(t *testing.T) {
	var totals totals
	t.Cleanup(func() { totals.report(t) })
	for _, s := range steps() {
		t.Run(testName(s.name), func(t *testing.T) {
			// A Tailnet's client copies the default transport when that Tailnet appears, so no other lab may run.
			if !s.usesTailnet() {
				t.Parallel()
			}
			sweep(t, s, &totals)
		})
	}
}

func sweep(t *testing.T, s step, totals *totals) {
	recorded := record(t, s)
	if len(recorded.calls) == 0 {
		t.Fatal("no call was recorded")
	}
	totals.add(func() { totals.recorded = append(totals.recorded, recorded.calls...); totals.steps++ })
	runCase := func(name string, run func(*testing.T)) {
		t.Run(testName(name), func(t *testing.T) {
			defer func() {
				if t.Failed() {
					t.Logf("to repeat: go test ./lab/sweep -all -run '%s$'", strings.ReplaceAll(t.Name(), "/", "$/"))
				}
			}()
			run(t)
		})
	}
	if s.restriction != nil {
		runCase("amid unrelated failures", func(t *testing.T) {
			totals.add(func() { totals.restrictions++ })
			runAmidFailures(t, s, recorded.end)
		})
	}
	for _, c := range casesOf(s, recorded.calls) {
		runCase(c.String(), func(t *testing.T) {
			for range attempts {
				if runWithFault(t, s, c.fault, c.target, recorded.end) {
					totals.add(func() { totals.struck++ })
					return
				}
			}
			totals.add(func() { totals.missed = append(totals.missed, t.Name()) })
		})
	}
}

// testName makes a name that -run can take as it is.
func testName(name string) string { return strings.NewReplacer(" ", "_", "/", "_").Replace(name) }

// casesOf returns each fault at each call, or a sample of those that depends only on the seed and their names.
func casesOf(s step, calls []occurrence) []faultCase {
	var cases []faultCase
	for _, target := range calls {
		for _, f := range faults {
			if !f.writesOnly || target.method != http.MethodGet {
				cases = append(cases, faultCase{f, target})
			}
		}
	}
	if *all {
		return cases
	}
	rank := func(c faultCase) string { return api.Digest(fmt.Append(nil, *seed, s.name, c)) }
	slices.SortFunc(cases, func(a, b faultCase) int { return cmp.Compare(rank(a), rank(b)) })
	return cases[:min(*sample, len(cases))]
}

// totals are what a sweep has covered.
type totals struct {
	mu                          sync.Mutex
	steps, struck, restrictions int
	recorded                    []occurrence
	// missed names the cases whose call the operator did not make again.
	missed []string
}

func (t *totals) add(count func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	count()
}

func (t *totals) report(test *testing.T) {
	toTailscale := 0
	for _, c := range t.recorded {
		if c.tailscale {
			toTailscale++
		}
	}
	test.Logf("%d changes made %d calls, %d of them to Tailscale. %d faults struck and %d did not. %d restrictions were made amid unrelated failures.",
		t.steps, len(t.recorded), toTailscale, t.struck, len(t.missed), t.restrictions)
	for _, name := range slices.Sorted(slices.Values(t.missed)) {
		test.Logf("did not strike: %s", name)
	}
	if len(t.missed)*10 > t.struck {
		test.Error("too many faults did not strike: the operator's calls differ from run to run")
	}
}
