package dnsbench

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tailbridge/tailbridge/lab/tools"
)

// A scale says how much to measure.
type scale struct {
	names, rounds int
	duration      time.Duration // of UDP load, for each server in each round
	// clusterNames is how many records the API server holds, and changes how many are timed.
	clusterNames, changes int
}

var fullScale = scale{names: 10000, rounds: 11, duration: 600 * time.Millisecond, clusterNames: 10000, changes: 1000}

// Run writes the results to out as Markdown. It needs root. A quick run only
// shows that the benchmark works.
func Run(ctx context.Context, out io.Writer, quick bool) error {
	size := fullScale
	if quick {
		size = scale{names: 10000, rounds: 3, duration: 150 * time.Millisecond, clusterNames: 100, changes: 50}
	}
	if os.Geteuid() != 0 {
		return errors.New("the DNS benchmark needs root, to give each server a network of its own")
	}
	dir, err := os.MkdirTemp("", "tailbridge-dnsbench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if err := tools.Step("measuring DNS servers", func() error { return compare(ctx, out, dir, size) }); err != nil {
		return err
	}
	return tools.Step("measuring how fast a change reaches DNS", func() error { return measurePropagation(ctx, out, dir, size) })
}

func compare(ctx context.Context, out io.Writer, dir string, size scale) error {
	clientCore, serverCore, err := cores()
	if err != nil {
		return err
	}
	peers, err := findPeers(ctx, size.names)
	if err != nil {
		return err
	}
	var servers []*server
	for i, p := range peers {
		s, err := p.start(ctx, filepath.Join(dir, strconv.Itoa(i)), serverCore)
		if err != nil {
			return fmt.Errorf("starting %s: %w", p.name, err)
		}
		defer s.process.Kill()
		servers = append(servers, s)
	}
	// A machine's speed drifts, so the servers take turns, and each round starts with a different one.
	for round := range size.rounds {
		for i := range servers {
			if err := errors.Join(ctx.Err(), servers[(round+i)%len(servers)].runRound(size.duration, clientCore)); err != nil {
				return err
			}
		}
	}
	return report(out, servers, size)
}

func (s *server) runRound(duration time.Duration, core int) error {
	single, _, singleErr := s.measure(udpLoad(1), duration/5, core)
	loaded, rate, loadedErr := s.measure(udpLoad(udpWindow), duration, core)
	s.single, s.loaded, s.udpRates = append(s.single, single.latencies...), append(s.loaded, loaded.latencies...), append(s.udpRates, rate)
	if err := errors.Join(singleErr, loadedErr); err != nil || s.echoes {
		return err
	}
	_, rate, err := s.measure(tcpLoad, duration/3, core)
	s.tcpRates = append(s.tcpRates, rate)
	return err
}

// cores returns the first and the last CPU core that this process may use.
func cores() (first, last int, err error) {
	var allowed unix.CPUSet
	if err := unix.SchedGetaffinity(0, &allowed); err != nil {
		return 0, 0, err
	}
	var all []int
	for core := 0; len(all) < allowed.Count(); core++ {
		if allowed.IsSet(core) {
			all = append(all, core)
		}
	}
	return all[0], all[len(all)-1], nil
}
