package dnsbench

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"time"

	"golang.org/x/text/language"
	"golang.org/x/text/message"
)

func report(out io.Writer, servers []*server, size scale) error {
	var text strings.Builder
	fmt.Fprintf(&text, "### DNS servers on one core, %s names\n\n", thousands(float64(size.names)))
	fmt.Fprintf(&text, "| Server | UDP queries per CPU-second | Range of %d rounds | TCP queries per CPU-second | p99, one at a time | p99, %d in flight | Lost | Memory (peak), MiB |\n", size.rounds, udpWindow)
	text.WriteString("|---|--:|--:|--:|--:|--:|--:|--:|\n")
	byName, memory := map[string]*server{}, map[string]usage{}
	for _, s := range servers {
		used, err := s.usage()
		if err != nil {
			return fmt.Errorf("%s: %w", s.name, err)
		}
		byName[s.name], memory[s.name] = s, used
		tcp := "-"
		if !s.echoes {
			tcp = rounded(quantile(s.tcpRates, 0.5))
		}
		fmt.Fprintf(&text, "| %s | %s | %s to %s | %s | %s | %s | %d | %.0f (%.0f) |\n", strings.TrimSpace(s.name+" "+s.version),
			rounded(quantile(s.udpRates, 0.5)), rounded(slices.Min(s.udpRates)), rounded(slices.Max(s.udpRates)), tcp,
			milliseconds(quantile(s.single, 0.99)), milliseconds(quantile(s.loaded, 0.99)), s.dropped, used.resident, used.peak)
	}
	text.WriteString("\n| Target | Measured | Met |\n|---|--:|---|\n")
	for _, target := range []struct {
		peer   string
		factor float64
	}{{tailscale, 2.5}, {knot, 1}} {
		var ratios []float64
		for round, rate := range byName[ours].udpRates {
			ratios = append(ratios, rate/byName[target.peer].udpRates[round])
		}
		ratio := quantile(ratios, 0.5)
		fmt.Fprintf(&text, "| UDP rate at least %.1f times that of %s | %.2f times | %s |\n", target.factor, target.peer, ratio, yesOrNo(ratio >= target.factor))
	}
	fmt.Fprintf(&text, "| Peak memory under 64 MiB | %.0f MiB | %s |\n\n", memory[ours].peak, yesOrNo(memory[ours].peak < 64))
	_, err := io.WriteString(out, text.String())
	return err
}

// quantile uses the nearest-rank method.
func quantile[T cmp.Ordered](values []T, q float64) T {
	return slices.Sorted(slices.Values(values))[int(math.Ceil(q*float64(len(values))))-1]
}

func thousands(n float64) string { return message.NewPrinter(language.English).Sprintf("%.0f", n) }

func rounded(rate float64) string { return thousands(math.Round(rate/1000) * 1000) }

func milliseconds(d time.Duration) string { return fmt.Sprintf("%.2f ms", d.Seconds()*1000) }

func yesOrNo(met bool) string {
	if met {
		return "yes"
	}
	return "**no**"
}
