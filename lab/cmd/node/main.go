//go:build linux

// Node is everything that runs inside a lab's namespaces. lab/cluster starts
// it, with the lab's layout as its argument. It ends if any of its parts does.
// For each worker it starts itself again, in further namespaces, with the worker's number.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"

	"github.com/tailbridge/tailbridge/lab/apiserver"
	"github.com/tailbridge/tailbridge/lab/cluster"
	"github.com/tailbridge/tailbridge/lab/internal/workers"
	"github.com/tailbridge/tailbridge/lab/process"
	"github.com/tailbridge/tailbridge/lab/tools"
)

// scratch holds the node's configuration and data. It is on a tmpfs, so it disappears when the lab stops.
const scratch = "/run/lab"

type node struct {
	cluster.Layout
	// number is 0 for the control plane's node. Only that node sets api.
	number int
	api    *apiserver.Server
	failed chan error
}

func main() {
	fmt.Fprintln(os.Stderr, run(context.Background()))
	os.Exit(1)
}

func run(ctx context.Context) error {
	// This program's mounts and network links would damage a host, so check that it runs in a new PID namespace.
	if len(os.Args) < 2 || os.Getppid() != 1 || os.Getpid() > 10 {
		return errors.New("this program is started by the lab: run make lab")
	}
	n := &node{failed: make(chan error)}
	err := json.Unmarshal([]byte(os.Args[1]), &n.Layout)
	steps := []func(context.Context) error{n.isolate, installCommands, n.makeNetwork, n.startContainerd, n.startTailnet, n.startControlPlane, n.startAgents, n.startWorkers}
	if err == nil && len(os.Args) > 2 {
		n.number, err = strconv.Atoi(os.Args[2])
		steps = []func(context.Context) error{n.isolate, installCommands, n.makeNetwork, n.startContainerd, n.startAgents}
	}
	if err != nil {
		return err
	}
	for _, step := range steps {
		if err := step(ctx); err != nil {
			return err
		}
	}
	if err := os.WriteFile(n.file("started"), nil, 0o600); err != nil {
		return err
	}
	return <-n.failed
}

func (n *node) name() string {
	if n.number == 0 {
		return cluster.NodeName
	}
	return workers.Name(n.number)
}

// file returns the path of one of this node's files in the lab's directory.
func (n *node) file(name string) string {
	if n.number == 0 {
		return n.Path(name)
	}
	return n.Path(n.name() + "-" + name)
}

// start runs one of the node's daemons.
func (n *node) start(ctx context.Context, name string, args ...string) (*process.Process, error) {
	program, err := tools.Find(ctx, name)
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(program, args...)
	cmd.Env = append(os.Environ(), "PATH="+scratch+"/bin:"+os.Getenv("PATH"))
	daemon, err := process.Start(cmd, n.file(name+".log"))
	if err != nil {
		return nil, err
	}
	n.exitWith(daemon)
	return daemon, nil
}

// exitWith makes the node exit when the daemon does.
func (n *node) exitWith(daemon *process.Process) {
	go func() {
		<-daemon.Done()
		n.failed <- daemon.Blame(errors.New("it has stopped"))
	}()
}

// installCommands puts the commands that the daemons run by name on their PATH.
func installCommands(ctx context.Context) error {
	type command struct{ program, argument string }
	// Rootless mode makes runc carry on without cgroups.
	commands := map[string]command{"ip": {program: "ip"}, "runc": {"runc", "--rootless=true"}}
	for _, name := range []string{"iptables", "iptables-save", "iptables-restore", "ip6tables", "ip6tables-save", "ip6tables-restore"} {
		commands[name] = command{"xtables-nft-multi", name}
	}
	for name, c := range commands {
		program, err := tools.Find(ctx, c.program)
		if err != nil {
			return err
		}
		if err := process.WriteExecutable(scratch+"/bin/"+name, fmt.Appendf(nil, "#!/bin/sh\nexec %q %s \"$@\"\n", program, c.argument)); err != nil {
			return err
		}
	}
	return nil
}
