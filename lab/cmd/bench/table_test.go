package main

import (
	"strings"
	"testing"
)

func TestTableSaysWhatMissedItsTarget(t *testing.T) {
	relative, absolute := measure{"time", "s", target{ofTheirs: 0.5}}, measure{"writes", "", target{atMost: new(0.0)}}
	var results table
	results.add(relative, theirs, []float64{10})
	results.add(absolute, theirs, []float64{7})
	results.add(relative, oursAlone, []float64{5})
	results.add(relative, oursPaired, []float64{6, 1})
	results.add(absolute, oursPaired, []float64{1})
	want := "| time | 10.0 s | 5.0 s (0.50) | 1.0-6.0 s (0.60) **missed** | at most 0.5 of Tailscale's |\n| writes | 7 |  | 1 **missed** | at most 0 |\n"
	if got := results.String(); !strings.HasSuffix(got, want) {
		t.Errorf("got\n%swant it to end in\n%s", got, want)
	}
}
