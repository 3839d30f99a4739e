package source

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/tailbridge/tailbridge/dns/internal/zone"
	"github.com/tailbridge/tailbridge/lab/rig"
	"github.com/tailbridge/tailbridge/metrics"
)

func TestMain(m *testing.M) { rig.Main(m) }

// A fixture is an empty zone, and telemetry whose log can be read.
type fixture struct {
	*testing.T
	zone      *zone.Zone
	telemetry *metrics.Telemetry

	mu  sync.Mutex
	log strings.Builder
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{T: t, zone: zone.New([]zone.Name{"ts.net"}, zone.DefaultTTL), telemetry: metrics.Discard()}
	f.telemetry.Log = slog.New(slog.NewTextHandler(f, nil))
	return f
}

func (f *fixture) Write(line []byte) (int, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.log.Write(line)
}

func (f *fixture) logged() string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.log.String()
}

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

// run calls follow until the test ends.
func (f *fixture) run(follow func(context.Context)) {
	var following sync.WaitGroup
	following.Go(func() { follow(f.Context()) })
	f.Cleanup(following.Wait)
}

// records lists the zone as "name[addresses] ...", without the suffix.
func (f *fixture) records() string {
	var entries []string
	for name, addrs := range f.zone.Records() {
		entries = append(entries, fmt.Sprintf("%s%v", strings.TrimSuffix(string(name), ".ts.net"), addrs))
	}
	slices.Sort(entries)
	return strings.Join(entries, " ")
}

func (f *fixture) awaitRecords(want string) {
	f.Helper()
	rig.Eventually(f, "the zone to be "+want, func() error {
		if got := f.records(); got != want || !f.zone.Synced() {
			return fmt.Errorf("it is %q, synced: %t; the log is:\n%s", got, f.zone.Synced(), f.logged())
		}
		return nil
	})
}

func (f *fixture) awaitLog(part string) {
	f.Helper()
	rig.Eventually(f, "the log to say "+part, func() error {
		if log := f.logged(); !strings.Contains(log, part) {
			return fmt.Errorf("it says:\n%s", log)
		}
		return nil
	})
}

// awaitHealthy waits until this many sources report that they are being followed.
func (f *fixture) awaitHealthy(want float64) {
	f.Helper()
	rig.Eventually(f, fmt.Sprint(want, " healthy sources"), func() error {
		families, err := f.telemetry.Registry.Gather()
		var got float64
		for _, family := range families {
			for _, series := range family.GetMetric() {
				if family.GetName() == "tailbridge_dns_watch_healthy" {
					got += series.GetGauge().GetValue()
				}
			}
		}
		if got != want {
			return fmt.Errorf("there are %v", got)
		}
		return err
	})
}
