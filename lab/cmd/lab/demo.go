package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/lab/cluster"
	"github.com/tailbridge/tailbridge/lab/internal/elapsed"
	"github.com/tailbridge/tailbridge/lab/scenario"
	"github.com/tailbridge/tailbridge/lab/tailnet"
	"github.com/tailbridge/tailbridge/lab/tailnet/machine"
	"github.com/tailbridge/tailbridge/lab/tools"
)

type demo struct{}

const (
	ledgerName = cluster.Ledger + "." + tailnet.Domain
	wikiName   = "wiki." + tailnet.Domain
)

var ledgerProxies = labels.Set(api.Ref{Kind: api.KindService, Namespace: "default", Name: "ledger"}.Labels()).String()

func (demo) Run(ctx context.Context) error {
	status := cluster.Main(cluster.Options{Name: "demo", Lean: true}, func(l *cluster.Lab) int {
		if err := (demoRun{l}).all(ctx); err != nil {
			fmt.Fprintf(os.Stderr, "%v\n%s", err, l.DescribePods(ctx, cluster.Namespace, ""))
			return 1
		}
		fmt.Printf("\n%sAll of that worked. The lab now stops; make lab keeps one running for you to explore.\n", elapsed.Prefix())
		return 0
	})
	os.Exit(status)
	return nil
}

// A demoRun runs commands as a person would, and prints them with their output.
type demoRun struct{ lab *cluster.Lab }

func (d demoRun) all(ctx context.Context) error {
	root, err := tools.Root()
	if err != nil {
		return err
	}
	if err := os.Chdir(root); err != nil {
		return err
	}
	for i, step := range []struct {
		title string
		run   func(context.Context) error
	}{
		{"A real cluster, with the chart and deploy/examples/dnsconfig.yaml installed", d.cluster},
		{"A Pod reaches a tailnet machine by its name, through CoreDNS, our nameserver, a proxy and WireGuard", d.egress},
		{"The proxy's Pod is deleted, and the name leads to the new Pod", d.follow},
		{"One Ingress URL works from the tailnet and from a Pod", d.sameURL},
		{"A machine that joins later is reached by its name, with no Service for it", d.machines},
	} {
		fmt.Printf("\n%s== %d. %s\n", elapsed.Prefix(), i+1, step.title)
		if err := step.run(ctx); err != nil {
			return fmt.Errorf("step %d: %w", i+1, err)
		}
	}
	return nil
}

func (d demoRun) cluster(ctx context.Context) error {
	return d.kubectl(ctx, "get pods --all-namespaces", "Running")
}

func (d demoRun) egress(ctx context.Context) error {
	example, err := os.ReadFile(filepath.Join("deploy", "examples", "egress.yaml"))
	if err != nil {
		return err
	}
	fmt.Printf("\n$ cat deploy/examples/egress.yaml\n%s", example)
	if err := d.kubectl(ctx, "apply -f deploy/examples/egress.yaml", "service/ledger"); err != nil {
		return err
	}
	if err := d.kubectl(ctx, "wait --for=condition="+api.ConditionProxyReady+" service/ledger", "condition met"); err != nil {
		return err
	}
	return d.kubectl(ctx, "exec client -- probe get https://"+ledgerName, machine.Greeting(ledgerName))
}

func (d demoRun) follow(ctx context.Context) error {
	old, err := d.lookUpProxy(ctx, corev1.Pod{})
	if err != nil {
		return err
	}
	if err := d.kubectl(ctx, "delete pod --namespace "+cluster.Namespace+" "+old.Name, "deleted"); err != nil {
		return err
	}
	if _, err := d.lookUpProxy(ctx, old); err != nil {
		return err
	}
	return d.kubectl(ctx, "exec client -- probe get https://"+ledgerName, machine.Greeting(ledgerName))
}

// lookUpProxy waits for a ready proxy other than old, and shows that the name has its addresses.
func (d demoRun) lookUpProxy(ctx context.Context, old corev1.Pod) (proxy corev1.Pod, err error) {
	if err := cluster.Poll(ctx, func(ctx context.Context) error {
		pods, err := d.lab.Client.CoreV1().Pods(cluster.Namespace).List(ctx, metav1.ListOptions{LabelSelector: ledgerProxies})
		if err != nil {
			return err
		}
		if len(pods.Items) != 1 || pods.Items[0].UID == old.UID || !api.IsPodReady(&pods.Items[0]) {
			return errors.New("the proxy has no new, ready Pod")
		}
		proxy = pods.Items[0]
		return nil
	}); err != nil {
		return proxy, err
	}
	if err := d.kubectl(ctx, "get pod --namespace "+cluster.Namespace+" "+proxy.Name+" -o custom-columns=POD:.metadata.name,ADDRESSES:.status.podIPs[*].ip", proxy.Status.PodIP); err != nil {
		return proxy, err
	}
	return proxy, d.kubectl(ctx, "exec client -- probe lookup "+ledgerName, strings.Join(slices.Sorted(slices.Values(scenario.Addresses(proxy))), " ")+"\n")
}

func (d demoRun) sameURL(ctx context.Context) error {
	if err := d.kubectl(ctx, "apply -f deploy/examples/wiki.yaml -f deploy/examples/ingress-same-url.yaml", "ingress"); err != nil {
		return err
	}
	laptop, err := d.lab.StartMachine(ctx, machine.Spec{Hostname: "laptop"})
	if err != nil {
		return err
	}
	defer laptop.Close()
	if err := d.kubectl(ctx, "get ingress wiki", wikiName); err != nil {
		return err
	}
	const url = "https://" + wikiName + "/home"
	fmt.Printf("\nOn the tailnet machine %s, GET %s\n", laptop.Name, url)
	if err := printOnce(ctx, "/home", func(ctx context.Context) (string, error) { return scenario.Get(ctx, laptop.HTTPClient(), url) }); err != nil {
		return err
	}
	return d.kubectl(ctx, "exec client -- probe get "+url, "/home")
}

func (d demoRun) machines(ctx context.Context) error {
	const example = "deploy/examples/group-machines.yaml"
	text, err := os.ReadFile(example)
	if err != nil {
		return err
	}
	fmt.Printf("\n$ cat %s\n%s", example, text)
	if err := d.kubectl(ctx, "apply -f "+example, "fleet"); err != nil {
		return err
	}
	// The lab's policy lets Pods reach this tag.
	runner, err := d.lab.StartMachine(ctx, machine.Spec{Hostname: "runner-1", Tags: []string{"tag:ledger"}})
	if err != nil {
		return err
	}
	defer runner.Close()
	if err := runner.Serve(); err != nil {
		return err
	}
	fmt.Printf("\nThe machine %s has joined the tailnet.\n", runner.Name)
	if err := d.kubectl(ctx, "exec client -- probe get https://"+runner.Name, machine.Greeting(runner.Name)); err != nil {
		return err
	}
	return d.kubectl(ctx, "get proxygroup fleet -o jsonpath={.status.machines}", `"ready":1`)
}

func (d demoRun) kubectl(ctx context.Context, args, want string) error {
	fmt.Printf("\n$ kubectl %s\n", args)
	return printOnce(ctx, want, func(ctx context.Context) (string, error) { return d.lab.Kubectl(ctx, strings.Fields(args)...) })
}

// printOnce repeats run until its output has want in it, and prints that output.
func printOnce(ctx context.Context, want string, run func(context.Context) (string, error)) error {
	return cluster.Poll(ctx, func(ctx context.Context) error {
		output, err := run(ctx)
		if err == nil {
			err = scenario.Contains(output, want)
		}
		if err == nil {
			fmt.Println(strings.TrimSpace(output))
		}
		return err
	})
}
