package dnsbench

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tailbridge/tailbridge/lab/process"
)

// A server is a running peer, alone in a network of its own, and what has been measured of it.
type server struct {
	peer
	process  *process.Process
	workload workload
	asked    int

	udpRates, tcpRates []float64 // for each round, in queries per CPU-second
	loaded, single     []time.Duration
	dropped            int
}

func (p peer) start(ctx context.Context, dir string, core int) (s *server, err error) {
	s = &server{peer: p}
	if s.workload, err = newWorkload(p.names); err != nil {
		return nil, err
	}
	if err := p.prepare(dir); err != nil {
		return nil, err
	}
	cmd := exec.Command("taskset", append([]string{"--cpu-list", strconv.Itoa(core)}, p.command...)...)
	cmd.Dir, cmd.Env, cmd.SysProcAttr = dir, []string{"PATH=/usr/sbin:/usr/bin:/sbin:/bin"}, process.Isolated()
	if s.process, err = process.Start(cmd, filepath.Join(dir, "server.log")); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	err = s.process.Await(ctx, func(context.Context) error {
		if err := s.inside(bringUpLoopback); err != nil {
			return err
		}
		_, _, err := s.measure(udpLoad(1), 10*time.Millisecond, core)
		return err
	})
	s.dropped = 0 // while it was starting
	if err != nil {
		s.process.Kill()
		return nil, err
	}
	return s, nil
}

func bringUpLoopback() error {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_UP)
	return unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, request)
}

func (s *server) inside(work func() error) error {
	return process.InNetwork(fmt.Sprintf("/proc/%d/ns/net", s.process.PID()), work)
}

func (s *server) nextQuery() *query {
	s.asked++
	return &s.workload[s.asked%len(s.workload)]
}

// measure runs a load on one core. rate is the number of answers for each second of the server's CPU time.
func (s *server) measure(run load, period time.Duration, core int) (t result, rate float64, err error) {
	before, beforeErr := s.usage()
	err = s.inside(func() (err error) {
		var all, one unix.CPUSet
		one.Set(core)
		if err := errors.Join(unix.SchedGetaffinity(0, &all), unix.SchedSetaffinity(0, &one)); err != nil {
			return err
		}
		t, err = run(s, period)
		return errors.Join(err, unix.SchedSetaffinity(0, &all))
	})
	after, afterErr := s.usage()
	if s.dropped += t.lost; err == nil && t.answered == 0 {
		err = errors.New("no query was answered")
	}
	if err := errors.Join(err, beforeErr, afterErr); err != nil {
		return t, 0, fmt.Errorf("%s: %w", s.name, s.process.Blame(err))
	}
	return t, float64(t.answered) / (after.cpu - before.cpu).Seconds(), nil
}

// usage is the CPU time and memory that processes have used so far.
type usage struct {
	cpu            time.Duration // in user and kernel mode
	resident, peak float64       // MiB
	file           float64       // MiB of resident that are mapped files, such as the program
}

// usage covers every process in the server's namespace, since NSD has several.
func (s *server) usage() (total usage, err error) {
	namespace := func(pid int) string {
		link, _ := os.Readlink(fmt.Sprintf("/proc/%d/ns/pid", pid)) // it may have ended
		return link
	}
	own := namespace(s.process.PID())
	entries, err := os.ReadDir("/proc")
	if own == "" {
		return total, errors.New("it has ended")
	}
	for _, entry := range entries {
		if pid, notProcess := strconv.Atoi(entry.Name()); notProcess == nil && namespace(pid) == own {
			err = errors.Join(err, total.add(pid))
		}
	}
	return total, err
}

var memoryLines = regexp.MustCompile(`(?s)VmHWM:\s*(\d+) kB.*VmRSS:\s*(\d+) kB.*RssFile:\s*(\d+) kB`)

func (u *usage) add(pid int) error {
	var cpu unix.Timespec
	clockErr := unix.ClockGettime(int32(^pid<<3|2), &cpu) // the ID that clock_getcpuclockid(3) gives
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	sizes := memoryLines.FindStringSubmatch(string(status))
	if sizes == nil {
		return errors.Join(err, fmt.Errorf("process %d has no memory", pid))
	}
	peak, peakErr := strconv.ParseFloat(sizes[1], 64)
	resident, residentErr := strconv.ParseFloat(sizes[2], 64)
	file, fileErr := strconv.ParseFloat(sizes[3], 64)
	u.cpu, u.peak, u.resident, u.file = u.cpu+time.Duration(cpu.Nano()), u.peak+peak/1024, u.resident+resident/1024, u.file+file/1024
	return errors.Join(clockErr, peakErr, residentErr, fileErr)
}
