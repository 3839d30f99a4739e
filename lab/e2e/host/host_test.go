//go:build e2e && linux

// Package host checks what a lab does to the machine that it runs on.
package host

import (
	"context"
	"fmt"
	"log"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/tailbridge/tailbridge/lab/cluster"
	"github.com/tailbridge/tailbridge/lab/process"
	"github.com/tailbridge/tailbridge/lab/scenario"
)

var options = cluster.Options{Name: "host", Bare: true, Lean: true}

// ownerVariable makes this program the owner of a lab, for a test to kill.
const ownerVariable = "TAILBRIDGE_TEST_OWNER"

func TestMain(m *testing.M) {
	if os.Getenv(ownerVariable) == "" {
		os.Exit(m.Run())
	}
	l, err := cluster.Start(context.Background(), options)
	if err == nil {
		err = l.Wait(context.Background())
	}
	log.Fatal(err)
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// hostState is what a kubelet, a container runtime and a network plugin change when they are not confined.
func hostState() map[string]string {
	state := map[string]string{}
	for _, file := range []string{"self/mountinfo", "net/route", "sys/kernel/hostname", "sys/kernel/panic", "sys/vm/overcommit_memory", "sys/net/ipv4/ip_forward"} {
		state[file] = string(must(os.ReadFile("/proc/" + file)))
	}
	for _, link := range must(net.Interfaces()) {
		state["links"] += link.Name + " "
	}
	for _, pattern := range []string{"/var/lib/kubelet", "/var/lib/cni", "/var/log/pods", "/run/containerd", "/run/lab", "/opt/containerd", "/etc/cni", "/sys/fs/cgroup/k*", "/sys/fs/cgroup/*/k*"} {
		state[pattern] = fmt.Sprint(must(filepath.Glob(pattern)))
	}
	return state
}

// descendants returns the /proc directories of every process below pid.
func descendants(pid string) (found []string) {
	for _, list := range must(filepath.Glob("/proc/" + pid + "/task/*/children")) {
		children, _ := os.ReadFile(list) // a thread can end at any time
		for child := range strings.FieldsSeq(string(children)) {
			found = append(append(found, "/proc/"+child), descendants(child)...)
		}
	}
	return found
}

func TestAKilledLabLeavesNothingBehind(t *testing.T) {
	before := hostState()
	cmd := exec.Command(os.Args[0])
	cmd.Env = append(os.Environ(), ownerVariable+"=1")
	owner := must(process.Start(cmd, filepath.Join(t.TempDir(), "owner.log")))
	defer owner.Kill()
	if err := owner.Await(t.Context(), func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		_, err := cluster.Attach(ctx, options.Name)
		return err
	}); err != nil {
		t.Fatal(err)
	}
	processes := descendants(fmt.Sprint(owner.PID()))
	program := func(process string) string {
		path, _ := os.Readlink(process + "/exe") // which an ended process lacks
		return path
	}
	if !slices.ContainsFunc(processes, func(process string) bool { return program(process) == "/coredns" }) {
		t.Fatalf("no Pod is among the lab's %d processes", len(processes))
	}

	owner.Kill()
	if err := cluster.Poll(t.Context(), func(context.Context) error {
		processes = slices.DeleteFunc(processes, func(process string) bool { return program(process) == "" })
		return scenario.Equal(fmt.Sprint(processes), "[]")
	}); err != nil {
		t.Errorf("processes outlived the lab: %v", err)
	}
	if diff := cmp.Diff(before, hostState()); diff != "" {
		t.Errorf("the host changed:\n%s", diff)
	}
}

func TestAFailureNamesThePartAndShowsItsLog(t *testing.T) {
	path := t.TempDir()
	if err := process.WriteExecutable(path+"/containerd", []byte("#!/bin/sh\necho the disk is on fire\nexit 3\n")); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", path+":"+os.Getenv("PATH"))
	l, err := cluster.Start(t.Context(), options)
	if err == nil {
		l.Stop()
	}
	if err := scenario.Contains(fmt.Sprint(err), "containerd: ended before it was ready (exit status 3)", "containerd.log", "the disk is on fire"); err != nil {
		t.Error(err)
	}
}
