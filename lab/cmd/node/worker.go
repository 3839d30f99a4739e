//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"

	"golang.org/x/sync/errgroup"

	"github.com/tailbridge/tailbridge/lab/cluster"
	"github.com/tailbridge/tailbridge/lab/internal/workers"
	"github.com/tailbridge/tailbridge/lab/process"
)

// A worker is another node, as the control plane's node sees it.
type worker struct {
	node
	// running is nil after a kill.
	running atomic.Pointer[process.Process]
}

// startWorkers boots the workers, and then serves workers.Do.
func (n *node) startWorkers(ctx context.Context) error {
	all := map[string]*worker{}
	var boots errgroup.Group
	for i, name := range workers.Names(n.Workers) {
		w := &worker{node: node{Layout: n.Layout, number: i + 1, failed: n.failed}}
		all[name] = w
		boots.Go(func() error { return w.boot(ctx) })
	}
	listener, err := net.Listen("tcp", workers.Supervisor)
	if err = errors.Join(err, boots.Wait()); err != nil {
		return err
	}
	var oneAtATime sync.Mutex
	mux := http.NewServeMux()
	mux.HandleFunc("POST /{node}/{action}", func(out http.ResponseWriter, request *http.Request) {
		oneAtATime.Lock()
		defer oneAtATime.Unlock()
		var err error
		switch name, action := request.PathValue("node"), workers.Action(request.PathValue("action")); {
		case all[name] != nil:
			err = all[name].do(ctx, action)
		case name == cluster.NodeName && action == workers.FreezeAPIServer:
			err = syscall.Kill(n.api.PID(), syscall.SIGSTOP)
		case name == cluster.NodeName && action == workers.Restore:
			err = syscall.Kill(n.api.PID(), syscall.SIGCONT)
		default:
			err = fmt.Errorf("this lab has %d workers, and %q is not one", n.Workers, name)
		}
		if err != nil {
			http.Error(out, err.Error(), http.StatusBadRequest)
		}
	})
	go func() { n.failed <- http.Serve(listener, mux) }()
	return nil
}

func (w *worker) boot(ctx context.Context) error {
	if err := errors.Join(os.MkdirAll(w.disk(), 0o755), os.RemoveAll(w.file("started"))); err != nil {
		return err
	}
	cmd := exec.Command("/bin/sh", "-c", `"$@"; exit $?`, "sh", os.Args[0], os.Args[1], strconv.Itoa(w.number))
	cmd.SysProcAttr = process.Isolated()
	running, err := process.Start(cmd, w.Path(w.name()+".log"))
	if err != nil {
		return err
	}
	w.running.Store(running)
	if err := errors.Join(
		os.WriteFile(workers.PIDFile(w.name()), []byte(strconv.Itoa(running.PID())), 0o644),
		runIP(ctx, fmt.Sprintf("link add %s type veth peer name eth0 netns %d\n", w.name(), running.PID())),
		w.addRoutes(ctx),
	); err != nil {
		return err
	}
	if err := running.Await(ctx, func(context.Context) error {
		_, err := os.Stat(w.file("started"))
		return err
	}); err != nil {
		return err
	}
	go func() {
		if <-running.Done(); w.running.Load() == running {
			w.failed <- running.Blame(errors.New("it has stopped"))
		}
	}()
	return nil
}

// addRoutes routes the worker's addresses to its link. While the link is down, packets go to a neighbour that
// does not exist, so that they are lost without an ICMP error, as they are in a cloud.
func (w *worker) addRoutes(ctx context.Context) error {
	v4, v6 := w.addresses()
	pods4, pods6 := w.podRanges()
	return runIP(ctx, strings.NewReplacer("$LINK", w.name(), "$V4", v4, "$V6", v6, "$PODS4", pods4, "$PODS6", pods6).Replace(`link set $LINK up
address replace fe80::1/64 dev $LINK nodad
route replace $V4 dev $LINK src `+cluster.NodeIPv4+` metric 1
route replace $PODS4 via $V4 dev $LINK src `+cluster.NodeIPv4+` metric 1
route replace $V6 via fe80::2 dev $LINK src `+cluster.NodeIPv6+` metric 1
route replace $PODS6 via fe80::2 dev $LINK src `+cluster.NodeIPv6+` metric 1
route replace $V4 via `+silentIPv4+` metric 2
route replace $PODS4 via `+silentIPv4+` metric 2
route replace $V6 via `+silentIPv6+` metric 2
route replace $PODS6 via `+silentIPv6+` metric 2
`))
}

func (w *worker) do(ctx context.Context, action workers.Action) error {
	running := w.running.Load()
	switch {
	case running == nil && action == workers.Restore:
		return w.boot(ctx)
	case running == nil:
		return errors.New("it has been killed")
	case action == workers.Kill:
		// Delete the link first. Otherwise the kernel would tell every peer that its connection has ended.
		err := runIP(ctx, "link delete "+w.name()+"\n")
		w.running.Store(nil)
		running.Kill()
		return err
	case action == workers.Partition:
		return runIP(ctx, "link set "+w.name()+" down\n")
	case action == workers.Freeze:
		return signalDescendants(running.PID(), "", syscall.SIGSTOP)
	case action == workers.FreezeKubelet:
		return signalDescendants(running.PID(), "kubelet", syscall.SIGSTOP)
	case action == workers.Restore:
		return errors.Join(w.addRoutes(ctx), signalDescendants(running.PID(), "", syscall.SIGCONT))
	}
	return fmt.Errorf("%q cannot be done to a worker", action)
}

// signalDescendants signals the descendants of parent that run program, or all of them if program is empty. It
// signals a process before its children, so that a stopped process cannot start another.
func signalDescendants(parent int, program string, signal syscall.Signal) error {
	lists, err := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", parent))
	for _, list := range lists {
		children, readErr := os.ReadFile(list)
		if !errors.Is(readErr, fs.ErrNotExist) && !errors.Is(readErr, syscall.ESRCH) { // a thread can end at any time
			err = errors.Join(err, readErr)
		}
		for child := range strings.FieldsSeq(string(children)) {
			pid, _ := strconv.Atoi(child)
			if name, _ := os.ReadFile("/proc/" + child + "/comm"); program == "" || string(name) == program+"\n" {
				_ = syscall.Kill(pid, signal) // it fails only for a process that has ended
			}
			err = errors.Join(err, signalDescendants(pid, program, signal))
		}
	}
	return err
}
