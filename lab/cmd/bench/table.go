package main

import (
	"fmt"
	"math"
	"slices"
	"strings"
)

// A measure is a row of the table. Less is better in every one.
type measure struct {
	title, unit string
	target      target
}

// A target is the upper limit for tailbridge's result: a share of Tailscale's result, a fixed number, or none.
type target struct {
	ofTheirs float64
	atMost   *float64
}

func (m measure) format(values []float64) string {
	if math.IsInf(slices.Max(values), 1) {
		return "not within 2 min"
	}
	digits := 0
	if m.unit == "s" {
		digits = 1
	}
	text := fmt.Sprintf("%.*f", digits, slices.Min(values))
	if len(values) > 1 {
		text += fmt.Sprintf("-%.*f", digits, slices.Max(values))
	}
	return strings.TrimSpace(text + " " + m.unit)
}

type row struct {
	measure
	values map[operator][]float64
}

// A table keeps its rows in the order in which they were first measured.
type table struct{ rows []row }

func (t *table) add(m measure, o operator, values []float64) {
	i := slices.IndexFunc(t.rows, func(r row) bool { return r.title == m.title })
	if i < 0 {
		i, t.rows = len(t.rows), append(t.rows, row{m, map[operator][]float64{}})
	}
	t.rows[i].values[o] = values
}

// String returns Markdown.
func (t *table) String() string {
	var text strings.Builder
	fmt.Fprintf(&text, "| Measure | %s | %s | %s | Target |\n|---|---|---|---|---|\n", theirs.title, oursAlone.title, oursPaired.title)
	for _, r := range t.rows {
		fmt.Fprintf(&text, "| %s | %s | %s | %s | %s |\n", r.title, r.cell(theirs), r.cell(oursAlone), r.cell(oursPaired), r.goal())
	}
	return text.String()
}

// cell formats one operator's samples. For tailbridge, it compares the worst sample with the target.
func (r row) cell(o operator) string {
	values, peer := r.values[o], r.values[theirs]
	if values == nil {
		return ""
	}
	text, worst := r.format(values), slices.Max(values)
	if o == theirs {
		return text
	}
	missed := r.target.atMost != nil && worst > *r.target.atMost
	if r.target.ofTheirs > 0 && peer != nil {
		share := worst / slices.Min(peer)
		text += fmt.Sprintf(" (%.2f)", share)
		missed = share > r.target.ofTheirs
	}
	return text + missedIf(missed)
}

func missedIf(missed bool) string {
	if missed {
		return " **missed**"
	}
	return ""
}

func (r row) goal() string {
	switch {
	case r.target.ofTheirs > 0:
		return fmt.Sprintf("at most %g of Tailscale's", r.target.ofTheirs)
	case r.target.atMost != nil:
		return strings.TrimSpace(fmt.Sprintf("at most %g %s", *r.target.atMost, r.unit))
	}
	return ""
}
