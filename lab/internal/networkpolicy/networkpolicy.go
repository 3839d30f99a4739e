// Package networkpolicy enforces NetworkPolicies in a lab of one node, with kube-router's policy controller.
package networkpolicy

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/tailbridge/tailbridge/lab/cluster"
	"github.com/tailbridge/tailbridge/lab/process"
	"github.com/tailbridge/tailbridge/lab/tools"
)

// A controller is kube-router, and the commands that it calls by name.
type controller struct {
	lab *cluster.Lab
	bin string
}

// Enforce starts the controller in the node's network. stop ends it, and removes its rules and sets.
func Enforce(ctx context.Context, lab *cluster.Lab) (stop func() error, err error) {
	if lab.Workers > 0 || !cluster.Inside() {
		return nil, errors.New("NetworkPolicies can be enforced only from inside a lab without workers")
	}
	c := controller{lab, lab.Path("kube-router-bin")}
	if err := c.installCommands(ctx); err != nil {
		return nil, err
	}
	cmd := exec.Command(filepath.Join(c.bin, "kube-router"), "--kubeconfig="+lab.Kubeconfig, "--hostname-override="+cluster.NodeName,
		"--run-firewall=true", "--run-router=false", "--run-service-proxy=false", "--enable-cni=false", "--health-port=0")
	for _, family := range lab.ByFamily("ipv4", "ipv6") {
		cmd.Args = append(cmd.Args, "--enable-"+family)
	}
	cmd.Args = append(cmd.Args, "--service-cluster-ip-range="+string(lab.Families))
	cmd.Env = append(os.Environ(), "PATH="+c.bin+":"+os.Getenv("PATH"))
	running, err := process.Start(cmd, lab.Path("kube-router.log"))
	if err != nil {
		return nil, err
	}
	stop = func() error {
		running.Kill()
		return c.clear(ctx)
	}
	starting, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	if err := running.Await(starting, func(ctx context.Context) error {
		rules, err := c.run(ctx, "", lab.ByFamily("iptables", "ip6tables")[0]+"-save", "-t", "filter")
		if err == nil && !strings.Contains(rules, "KUBE-POD-FW-") {
			return errors.New("no Pod has a firewall yet")
		}
		return err
	}); err != nil {
		return nil, errors.Join(err, stop())
	}
	return stop, nil
}

func (c controller) installCommands(ctx context.Context) error {
	commands := map[string][2]string{"kube-router": {"kube-router"}, "ipset": {"ipset"}} // a program and its first argument
	for _, name := range []string{"iptables", "iptables-save", "iptables-restore", "ip6tables", "ip6tables-save", "ip6tables-restore"} {
		commands[name] = [2]string{"xtables-nft-multi", name}
	}
	for name, command := range commands {
		program, err := tools.Find(ctx, command[0])
		if err != nil {
			return err
		}
		filter := ""
		if name == "ip6tables-restore" { // this release's rules leave out the prefix that it gives its IPv6 sets
			filter = "sed 's/--match-set KUBE-/--match-set inet6:KUBE-/g' | "
		}
		if err := process.WriteExecutable(filepath.Join(c.bin, name), fmt.Appendf(nil, "#!/bin/sh\n%sexec %q %s \"$@\"\n", filter, program, command[1])); err != nil {
			return err
		}
	}
	return nil
}

func (c controller) run(ctx context.Context, input, command string, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, filepath.Join(c.bin, command), args...)
	cmd.Stdin = strings.NewReader(input)
	return process.Output(cmd)
}

var (
	// routersRule matches a line of iptables-save that declares, fills or jumps to one of kube-router's chains.
	routersRule = regexp.MustCompile(`(?m)^.*KUBE-(ROUTER|NWPLCY|POD-FW)-.*\n`)
	routersSet  = regexp.MustCompile(`(?m)^(inet6:)?KUBE-(SRC|DST)-\S+$`)
)

// clear removes kube-router's rules and sets, and keeps kube-proxy's rules.
func (c controller) clear(ctx context.Context) error {
	for _, iptables := range c.lab.ByFamily("iptables", "ip6tables") {
		rules, err := c.run(ctx, "", iptables+"-save", "-t", "filter")
		if err != nil {
			return err
		}
		if _, err := c.run(ctx, routersRule.ReplaceAllString(rules, ""), iptables+"-restore"); err != nil {
			return err
		}
	}
	sets, err := c.run(ctx, "", "ipset", "list", "-name")
	for _, set := range routersSet.FindAllString(sets, -1) {
		_, destroyErr := c.run(ctx, "", "ipset", "destroy", set)
		err = errors.Join(err, destroyErr)
	}
	return err
}
