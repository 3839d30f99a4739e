package main

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/lab/cluster"
	"github.com/tailbridge/tailbridge/lab/scenario"
	"github.com/tailbridge/tailbridge/lab/tailnet"
	"github.com/tailbridge/tailbridge/lab/tailnet/machine"
)

const (
	fleetGroup = builtinClass + `
---
{apiVersion: tailscale.com/v1alpha1, kind: ProxyGroup, metadata: {name: bench}, spec: {type: egress, proxyClass: builtin}}`
	fleetPrefix = "edge"
	// realMachines is how many of a fleet's devices run tailscaled. They are spread evenly over the names, and the
	// other devices are only records.
	realMachines = 4
)

// machines measures fleets of each size. Tailscale's operator has no such feature.
func (t *trial) machines(ctx context.Context) error {
	for i, n := range t.options.Machines {
		if i > 0 {
			if err := errors.Join(t.Clear(ctx), t.install(ctx, "")); err != nil {
				return err
			}
		}
		if err := t.serveFleet(ctx, max(n, realMachines)); err != nil {
			return err
		}
	}
	return nil
}

func (t *trial) serveFleet(ctx context.Context, n int) error {
	admin := t.Admin()
	devices, err := admin.AddFleet(ctx, tailnet.Fleet{Prefix: fleetPrefix, Count: n, Tags: []string{"tag:ledger"}})
	if err != nil {
		return err
	}
	defer func() {
		for _, device := range devices {
			_ = admin.DeleteDevice(ctx, device.ID) // the devices that real machines replaced are already deleted
		}
	}()
	var sample []string
	for i := range realMachines {
		replaced := devices[(n-1)*i/(realMachines-1)]
		if err := admin.DeleteDevice(ctx, replaced.ID); err != nil {
			return err
		}
		m, err := t.StartMachine(ctx, machine.Spec{Hostname: replaced.Hostname, Tags: replaced.Tags})
		if err != nil {
			return err
		}
		defer m.Close()
		if sample = append(sample, m.Name); m.Serve() != nil {
			return fmt.Errorf("%s cannot serve", m.Name)
		}
	}
	dnsConfig, err := cluster.Example("dnsconfig.yaml", "10.96.0.53", t.Nameserver())
	if err != nil {
		return err
	}
	if _, err := t.Manifests.Apply(ctx, "", append(dnsConfig, "---\n"+fleetGroup...)); err != nil {
		return err
	}
	if err := t.AwaitRollout(ctx, cluster.Namespace, "nameserver"); err != nil {
		return err
	}
	if _, err := t.Kubectl(ctx, "wait", "proxygroup/bench", "--for=condition="+api.ConditionProxyGroupReady, "--timeout=3m"); err != nil {
		return err
	}
	return t.measureFleet(ctx, devices, sample)
}

func (t *trial) measureFleet(ctx context.Context, devices []tailnet.Device, sample []string) error {
	client, clientErr := t.client(ctx)
	before, err := t.settled(ctx, 2*time.Second)
	if err := errors.Join(clientErr, err); err != nil {
		return err
	}
	n, begun := len(devices), time.Now()
	if _, err := t.Kubectl(ctx, "patch", "proxygroup/bench", "--type=merge", "--patch", `{"spec": {"machines": [{"names": ["`+fleetPrefix+`-*"], "ports": [{"port": 80}]}]}}`); err != nil {
		return err
	}
	if err := t.profiled(ctx, "machines", func() error {
		_, err := t.Kubectl(ctx, "wait", "proxygroup/bench", fmt.Sprint("--for=jsonpath={.status.machines.ready}=", n), "--timeout=10m")
		return err
	}); err != nil {
		return err
	}
	// Check that the machines which are reported ready can really be reached.
	for _, name := range sample {
		if err := client.reach(ctx, name, name); err != nil {
			return err
		}
	}
	took := time.Since(begun)
	if err := client.resolveAll(ctx, devices); err != nil {
		return err
	}
	after, err := t.settled(ctx, 5*time.Second)
	if err != nil {
		return err
	}
	time.Sleep(30 * time.Second)
	quiet, err := t.settled(ctx, time.Second)
	if err != nil {
		return err
	}
	proxyMiB, err := t.proxyMiB(ctx)
	title := fmt.Sprintf("%d machines on one group: ", n)
	t.record(measure{title + "until all are ready, and a sample answers", "s", target{atMost: new(300.0)}}, took.Seconds())
	t.record(measure{title + "CPU", "s", target{}}, after.cpuSeconds-before.cpuSeconds)
	t.record(measure{title + "API writes", "", target{}}, after.writes-before.writes)
	t.record(measure{title + "API writes in the next 30 s", "", target{atMost: new(0.0)}}, quiet.writes-after.writes)
	t.record(measure{title + "growth of the operators' peak memory", "MiB", target{}}, quiet.peakMiB-before.peakMiB)
	t.record(measure{title + "peak memory of one proxy", "MiB", target{}}, proxyMiB)
	return err
}

func (t *trial) proxyMiB(ctx context.Context) (float64, error) {
	pod, err := t.Client.CoreV1().Pods(cluster.Namespace).Get(ctx, "bench-0", metav1.GetOptions{})
	if err != nil {
		return 0, err
	}
	return t.memoryMiB(ctx, pod, "VmHWM")
}

// resolveAll looks up every name from the client Pod, and fails if two names have the same address.
func (c client) resolveAll(ctx context.Context, devices []tailnet.Device) error {
	answers := make([]string, len(devices))
	lookups, ctx := errgroup.WithContext(ctx)
	lookups.SetLimit(4)
	for i, device := range devices {
		lookups.Go(func() (err error) {
			answers[i], err = scenario.Get(ctx, direct, string(c)+url.Values{"arg": {"lookup", device.Name + "."}}.Encode())
			return err
		})
	}
	if err := lookups.Wait(); err != nil {
		return err
	}
	if distinct := len(sets.New(answers...)); distinct != len(devices) {
		return fmt.Errorf("%d names have only %d different answers, such as %s", len(devices), distinct, strings.TrimSpace(answers[0]))
	}
	return nil
}
