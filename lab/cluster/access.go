package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/tailbridge/tailbridge/lab/internal/guests"
	"github.com/tailbridge/tailbridge/lab/process"
	"github.com/tailbridge/tailbridge/lab/tailnet"
	"github.com/tailbridge/tailbridge/lab/tools"
)

// insideVariable is set in a process that runs in a lab's network namespace. It holds the lab's name.
const insideVariable = "TAILBRIDGE_INSIDE_LAB"

// Network returns the path of the lab's network namespace.
func (l *Lab) Network() string { return fmt.Sprintf("/proc/%d/ns/net", l.PID) }

// DialContext connects to an IP address and port inside the lab, from anywhere.
func (l *Lab) DialContext(ctx context.Context, network, address string) (conn net.Conn, err error) {
	err = process.InNetwork(l.Network(), func() error {
		conn, err = new(net.Dialer).DialContext(ctx, network, address)
		return err
	})
	return conn, err
}

// Forward carries each connection that listener accepts to an IP address and
// port inside the lab, until listener is closed.
func (l *Lab) Forward(listener net.Listener, address string) {
	for {
		outer, err := listener.Accept()
		if err != nil {
			return
		}
		go func() {
			defer outer.Close()
			inner, err := l.DialContext(context.Background(), "tcp", address)
			if err != nil {
				return
			}
			go func() {
				defer inner.Close()
				_, _ = io.Copy(inner, outer) // either side may hang up at any time
			}()
			_, _ = io.Copy(outer, inner)
		}()
	}
}

// Main implements the main function, or TestMain, of a program that works inside a lab. It starts a lab, and
// runs the program again in the lab's network, where Pod and Service addresses are reachable. That second
// process calls work. Main then stops the lab and returns the exit status. If options.Name is Shared, Main uses
// the running shared lab when its workers, Headscale binary and suffix match the options, and otherwise starts a
// separate lab.
func Main(options Options, work func(*Lab) int) int {
	status, err := inside(options, work)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return status
}

// Inside reports whether this process is the one that Main started in a lab.
func Inside() bool { return os.Getenv(insideVariable) != "" }

func inside(options Options, work func(*Lab) int) (int, error) {
	if name := os.Getenv(insideVariable); name != "" {
		l, err := Attach(context.Background(), name)
		if err != nil {
			return 0, err
		}
		return work(l), nil
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	l, err := attachOrStart(ctx, options)
	if err != nil {
		return 0, err
	}
	defer l.Stop()
	self, err := os.Executable()
	if err != nil {
		return 0, err
	}
	return l.Run(ctx, self, os.Args[1:]...)
}

func attachOrStart(ctx context.Context, options Options) (*Lab, error) {
	if err := Supported(); err != nil {
		return nil, err
	}
	if options.Name == Shared {
		l, err := Attach(ctx, Shared)
		if err == nil && l.Workers == options.Workers && l.Headscale == options.Headscale && l.Suffix == cmp.Or(options.Suffix, tailnet.Domain) {
			fmt.Fprintln(os.Stderr, "Using the running lab; make lab-reload puts this checkout into it.")
			return l, nil
		}
		if err != nil && !errors.Is(err, ErrNotRunning) {
			return nil, err
		}
		options.Name = "scenarios"
	}
	return Start(ctx, options)
}

// Run runs a program in the lab's network on this process's terminal, and returns its exit status.
// If the lab ends first, so do the program and its children.
func (l *Lab) Run(ctx context.Context, program string, args ...string) (int, error) {
	// This process's threads switch between network namespaces, so refer to the host's namespace by a file descriptor.
	host, err := os.Open("/proc/thread-self/ns/net")
	if err != nil {
		return 0, err
	}
	defer host.Close()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go wait.UntilWithContext(ctx, func(context.Context) {
		if l.ended() {
			cancel()
		}
	}, 100*time.Millisecond)
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	cmd.SysProcAttr = process.Bound()
	cmd.Env = append(os.Environ(), "KUBECONFIG="+l.Kubeconfig, insideVariable+"="+filepath.Base(l.Dir), string(l.guests()),
		fmt.Sprintf("%s=/proc/%d/fd/%d", process.HostNetworkVariable, os.Getpid(), host.Fd()))
	err = process.InNetwork(l.Network(), cmd.Run)
	if l.ended() {
		l.guests().Kill()
		return 0, errStopped
	}
	if exit, ended := errors.AsType[*exec.ExitError](err); ended && exit.Exited() {
		return exit.ExitCode(), nil
	}
	return 0, err
}

func (l *Lab) guests() guests.Mark { return guests.MarkOf(l.Dir, l.PID) }

// ended reports whether the lab's first process has exited, which removes its namespace links from /proc.
func (l *Lab) ended() bool {
	_, err := os.Stat(l.Network())
	return err != nil
}

// Kubectl runs kubectl as an administrator and returns its output.
func (l *Lab) Kubectl(ctx context.Context, args ...string) (string, error) {
	return l.tool(ctx, "kubectl", args...)
}

// Helm runs helm as an administrator, in the operator's namespace, and returns its output.
func (l *Lab) Helm(ctx context.Context, args ...string) (string, error) {
	return l.tool(ctx, "helm", args...)
}

func (l *Lab) tool(ctx context.Context, name string, args ...string) (string, error) {
	program, err := tools.Find(ctx, name)
	if err != nil {
		return "", err
	}
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Env = append(os.Environ(), "KUBECONFIG="+l.Kubeconfig, "KUBECACHEDIR="+l.Path("kubectl"),
		"HELM_NAMESPACE="+Namespace, "HELM_CACHE_HOME="+l.Path("helm"), "HELM_CONFIG_HOME="+l.Path("helm"))
	return process.Output(cmd)
}

// Reserve locks the lab, across processes. Any number of callers may hold a shared lock, but an exclusive lock
// has only one holder.
func (l *Lab) Reserve(ctx context.Context, exclusive bool) (release func(), err error) {
	lock := tools.LockShared
	if exclusive {
		lock = tools.Lock
	}
	err = tools.Step("waiting for other users of the lab", func() error {
		// A waiting caller holds queue.lock, so that new shared locks cannot starve an exclusive one.
		leaveQueue, err := tools.Lock(ctx, l.Path("queue.lock"))
		if err != nil {
			return err
		}
		defer leaveQueue()
		release, err = lock(ctx, l.Path("use.lock"))
		return err
	})
	return release, err
}
