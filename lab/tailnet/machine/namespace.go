package machine

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"

	"github.com/tailbridge/tailbridge/lab/process"
	"github.com/tailbridge/tailbridge/lab/tools"
)

const daemonSocket = "/var/run/tailscale/tailscaled.sock"

// links has a /30 for each machine's veth pair.
var links = netip.MustParsePrefix("10.250.0.0/16")

// namespace is a thread with its own network, /etc and /run, which the programs that it starts inherit. When the
// thread ends, those programs are killed and the veth pair is removed.
type namespace struct {
	network *os.File
	jobs    chan func()
	closed  chan struct{}
	once    sync.Once
}

func newNamespace(trusted []byte) (*namespace, error) {
	n := &namespace{jobs: make(chan func()), closed: make(chan struct{})}
	ready := make(chan error)
	onSpareThread(func() {
		var err error
		n.network, err = isolateThread(trusted)
		ready <- err
		for err == nil {
			select {
			case job := <-n.jobs:
				job()
			case <-n.closed:
				return
			}
		}
	})
	if err := <-ready; err != nil {
		return nil, fmt.Errorf("making its namespaces: %w", err)
	}
	return n, nil
}

func (n *namespace) close() {
	n.once.Do(func() {
		close(n.closed)
		n.network.Close()
	})
}

// run calls job on the namespace's thread. job must not block.
func (n *namespace) run(job func() error) error {
	done := make(chan error)
	select {
	case n.jobs <- func() { done <- job() }:
		return <-done
	case <-n.closed:
		return errors.New("the machine has stopped")
	}
}

// inNetwork calls job, which may block, in the namespace's network. The sockets that job opens stay in that network.
func (n *namespace) inNetwork(job func() error) error {
	done := make(chan error)
	onSpareThread(func() {
		err := joinNetwork(n.network)
		if err == nil {
			err = job()
		}
		done <- err
	})
	return <-done
}

func (n *namespace) start(cmd *exec.Cmd) error {
	dieWithThread(cmd)
	return n.run(cmd.Start)
}

func (n *namespace) output(cmd *exec.Cmd) (string, error) {
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	err := n.start(cmd)
	if err == nil {
		err = cmd.Wait()
	}
	if err != nil {
		return stdout.String(), fmt.Errorf("%s: %w: %s", filepath.Base(cmd.Path), err, process.Tail(stderr.Bytes(), 10))
	}
	return stdout.String(), nil
}

// connect links the namespace to the caller's with a veth pair. The kernel refuses a link name that is taken,
// which keeps several processes from using the same number.
func (n *namespace) connect(ctx context.Context, routes, unreachable []netip.Prefix) error {
	ip, err := tools.Find(ctx, "ip")
	if err != nil {
		return err
	}
	batch := func(lines ...string) *exec.Cmd {
		cmd := exec.CommandContext(ctx, ip, "-batch", "-")
		cmd.Stdin = strings.NewReader(strings.Join(lines, "\n") + "\n")
		cmd.ExtraFiles = []*os.File{n.network}
		cmd.Env = append(os.Environ(), "LC_ALL=C")
		return cmd
	}
	for number := range 256 {
		link, subnet := fmt.Sprint("machine", number), fmt.Sprintf("10.250.%d.", number)
		_, err := process.Output(batch(
			"link add "+link+" type veth peer name eth0 netns /proc/self/fd/3",
			"address add "+subnet+"1/30 dev "+link,
			"link set "+link+" up",
		))
		if err != nil && strings.Contains(err.Error(), "File exists") {
			continue
		}
		if err != nil {
			return err
		}
		inside := []string{
			"link set lo up",
			"address add " + subnet + "2/30 dev eth0",
			"link set eth0 up",
			// Without a default route, tailscaled drops its connections at every link
			// change. The rules keep packets from using it.
			"route add default via " + subnet + "1",
			"rule add priority 32000 table main suppress_prefixlength 0",
			"rule add priority 32001 unreachable",
		}
		for _, route := range routes {
			inside = append(inside, fmt.Sprintf("route add %s via %s1", route, subnet))
		}
		// The packets of tailscaled itself do take the default route, by a rule that it adds.
		for _, route := range unreachable {
			inside = append(inside, fmt.Sprint("route add unreachable ", route))
		}
		_, err = n.output(batch(inside...))
		return err
	}
	return errors.New("the lab has room for 256 machines")
}
