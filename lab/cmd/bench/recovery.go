package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/lab/cluster"
	"github.com/tailbridge/tailbridge/lab/internal/recovery"
	"github.com/tailbridge/tailbridge/lab/internal/workers"
	"github.com/tailbridge/tailbridge/lab/scenario"
	"github.com/tailbridge/tailbridge/lab/tailnet/machine"
	"github.com/tailbridge/tailbridge/lab/tools"
)

// recoveryLimit is how long to wait for traffic to recover from a fault. The table marks the cases that took longer.
const recoveryLimit = 2 * time.Minute

func (t *trial) recovery(ctx context.Context) error {
	removePolicy, err := t.Admin().AddPolicy(ctx, recovery.Policy)
	if err != nil {
		return err
	}
	defer removePolicy()
	laptop, err := t.StartMachine(ctx, machine.Spec{Hostname: "laptop", AcceptRoutes: true})
	if err != nil {
		return err
	}
	defer laptop.Close()
	setup := &recovery.Setup{Lab: t.Lab, ID: t.namespace, Laptop: laptop, Apply: func(text string) error {
		_, err := t.Manifests.Apply(ctx, t.namespace, []byte(text))
		return err
	}}
	if err := setup.Apply(fmt.Sprintf(dnsConfig, 2, tools.TailscaleVersion, t.Nameserver())); err != nil {
		return err
	}
	if err := setup.Start(ctx); err != nil {
		return err
	}
	if err := t.hang(ctx, setup); err != nil {
		return err
	}
	if err := cluster.Poll(ctx, setup.Works); err != nil {
		return err
	}
	return t.loseNode(ctx, setup)
}

// secondsBetween returns infinity if ended is the zero time.
func secondsBetween(begun, ended time.Time) float64 {
	if ended.IsZero() {
		return math.Inf(1)
	}
	return ended.Sub(begun).Seconds()
}

// when polls check in the background. The returned function waits for the polling to end, and returns the time
// of the first success, or the zero time.
func when(ctx context.Context, check func() error) func() time.Time {
	var at time.Time
	var waiting sync.WaitGroup
	waiting.Go(func() {
		if await(ctx, check) == nil {
			at = time.Now()
		}
	})
	return func() time.Time {
		waiting.Wait()
		return at
	}
}

// signalTailscaled signals tailscaled in replica 0 of the measured proxies. A built-in proxy is a single
// process, so that process gets the signal.
func (t *trial) signalTailscaled(ctx context.Context, signal syscall.Signal) error {
	pods, err := t.Client.CoreV1().Pods(cluster.Namespace).List(ctx, metav1.ListOptions{
		LabelSelector: fmt.Sprintf("apps.kubernetes.io/pod-index=0,%s in (exposed, egress, out-%[2]s, in-%[2]s)", api.LabelParentName, t.namespace),
	})
	if err != nil {
		return err
	}
	var signals errgroup.Group
	for _, pod := range pods.Items {
		signals.Go(func() error {
			if pod.Annotations[api.AnnotationRuntime] == api.RuntimeBuiltin {
				return t.Signal(ctx, &pod, signal)
			}
			_, err := t.Kubectl(ctx, "exec", "--namespace", cluster.Namespace, pod.Name, "--", "killall", fmt.Sprint("-", int(signal)), "tailscaled")
			return err
		})
	}
	return signals.Wait()
}

func (t *trial) hang(ctx context.Context, setup *recovery.Setup) error {
	if err := t.signalTailscaled(ctx, syscall.SIGSTOP); err != nil {
		return err
	}
	begun := time.Now()
	limited, cancel := context.WithTimeout(ctx, recoveryLimit)
	defer cancel()
	reported := when(limited, func() error {
		service, err := t.services.Services(t.namespace).Get("exposed")
		if err != nil {
			return err
		}
		return scenario.Equal(meta.IsStatusConditionFalse(service.Status.Conditions, api.ConditionProxyReady), true)
	})
	works := setup.AwaitAll(limited, recovery.EgressGroup, recovery.IngressGroup, recovery.Egress, recovery.Exposed)
	for _, flow := range []string{recovery.EgressGroup, recovery.IngressGroup} {
		t.record(measure{"`tailscaled` hangs in one replica of " + flow, "s", target{atMost: new(15.0)}}, secondsBetween(begun, works[flow]))
	}
	for _, flow := range []string{recovery.Egress, recovery.Exposed} {
		t.record(measure{"`tailscaled` hangs in " + flow, "s", target{atMost: new(60.0)}}, secondsBetween(begun, works[flow]))
	}
	t.record(measure{"The same, until its condition is false", "s", target{atMost: new(15.0)}}, secondsBetween(begun, reported()))
	return t.signalTailscaled(ctx, syscall.SIGCONT)
}

func (t *trial) loseNode(ctx context.Context, setup *recovery.Setup) (err error) {
	begun := time.Now()
	if err := workers.Do(ctx, setup.Victim, workers.Kill); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, workers.Do(ctx, setup.Victim, workers.Restore)) }()
	limited, cancel := context.WithTimeout(ctx, recoveryLimit)
	defer cancel()
	moved := func(service, group string) func() time.Time {
		return when(limited, func() error {
			state, err := t.Admin().State(ctx)
			hosted, _ := state.Service("svc:" + service + t.namespace)
			second, _ := state.Device(group + t.namespace + "-1")
			return errors.Join(err, scenario.Equal(hosted.Primary, second.ID))
		})
	}
	decided := map[string]func() time.Time{recovery.IngressGroup: moved("shop-", "in-"), recovery.APIServerGroup: moved("kube-", "kube-")}
	works := setup.AwaitAll(limited, slices.Collect(maps.Keys(setup.Flows))...)
	for _, flow := range []string{recovery.EgressGroup, recovery.IngressGroup, recovery.APIServerGroup, recovery.Nameserver} {
		title, goal := "The node of one replica of "+flow+" is lost", target{atMost: new(10.0)}
		t.record(measure{title, "s", goal}, secondsBetween(begun, works[flow]))
		if at := decided[flow]; at != nil {
			t.record(measure{title + ": after the coordination server has moved its traffic", "s", goal}, max(0, secondsBetween(at(), works[flow])))
		}
	}
	for _, flow := range []string{recovery.Egress, recovery.Exposed, recovery.Connector} {
		t.record(measure{"The node of " + flow + " is lost", "s", target{atMost: new(90.0)}}, secondsBetween(begun, works[flow]))
	}
	return nil
}
