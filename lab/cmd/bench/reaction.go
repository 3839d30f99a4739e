package main

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/lab/cluster"
	"github.com/tailbridge/tailbridge/lab/scenario"
	"github.com/tailbridge/tailbridge/lab/tailnet/machine"
	"github.com/tailbridge/tailbridge/lab/tools"
)

// dnsConfig works with both operators. Ours runs its own image instead of the one that is named here.
const dnsConfig = `
apiVersion: tailscale.com/v1alpha1
kind: DNSConfig
metadata: {name: bench}
spec: {nameserver: {replicas: %d, image: {repo: tailscale/k8s-nameserver, tag: %s}, service: {clusterIP: %q}}}
`

// sampleGap spreads four samples over the kubelet's one-minute cycle, on which
// Tailscale's operator depends. A sample does not wait for the one before it.
const sampleGap = 15 * time.Second

// reaction measures how long single changes take in an idle cluster.
func (t *trial) reaction(ctx context.Context) error {
	client, err := t.client(ctx)
	if err != nil {
		return err
	}
	targets := make([]*machine.Machine, t.options.Samples)
	for i := range targets {
		if targets[i], err = t.StartMachine(ctx, machine.Spec{Hostname: fmt.Sprint(t.namespace, "-", i)}); err != nil {
			return err
		}
		defer targets[i].Close()
	}
	annotations, err := t.startGroup(ctx)
	if err != nil {
		return err
	}
	if err := t.publish(ctx, client, targets); err != nil {
		return err
	}

	firstByte, restart := make([]float64, len(targets)), make([]float64, len(targets))
	group, ctx := errgroup.WithContext(ctx)
	sample := func(delay time.Duration, seconds *float64, change func() error, host, machineName string) {
		group.Go(func() error {
			time.Sleep(delay)
			begun := time.Now()
			if err := change(); err != nil {
				return err
			}
			defer func() { *seconds = time.Since(begun).Seconds() }()
			return client.reach(ctx, host, machineName)
		})
	}
	for i, target := range targets {
		member, at := fmt.Sprint("member", i), time.Duration(i)*sampleGap
		sample(at+time.Second, &firstByte[i], func() error { return t.createEgress(ctx, member, 1, annotations) }, member+"-0."+t.namespace, cluster.Ledger)
		sample(at+sampleGap/3, &restart[i], func() error { return t.deleteProxy(ctx, target.Hostname+"-0") }, target.Name, target.Name)
	}
	if err := group.Wait(); err != nil {
		return err
	}
	t.record(measure{"A new egress Service on a running group: until its first byte", "s", target{atMost: new(3.0)}}, firstByte...)
	t.record(measure{"A dedicated egress proxy's Pod is deleted: until its tailnet name works again", "s", target{}}, restart...)
	return nil
}

// publish gives each machine a dedicated egress proxy, and waits until Pods reach it by its tailnet name.
func (t *trial) publish(ctx context.Context, client client, targets []*machine.Machine) error {
	if _, err := t.Manifests.Apply(ctx, "", fmt.Appendf(nil, dnsConfig, t.operator.replicas, tools.TailscaleVersion, t.Nameserver())); err != nil {
		return err
	}
	for _, target := range targets {
		if err := target.Serve(); err != nil {
			return err
		}
		if err := t.createEgress(ctx, target.Hostname, 1, map[string]string{api.AnnotationTailnetFQDN: target.Name}); err != nil {
			return err
		}
	}
	return cluster.Poll(ctx, func(ctx context.Context) error {
		for _, target := range targets {
			if err := client.get(ctx, target.Name, target.Name); err != nil {
				// This is only the set-up, so make the kubelet refresh the records of Tailscale's nameserver.
				_, _ = t.Kubectl(ctx, "annotate", "pods", "--namespace", cluster.Namespace, "--selector", "app="+api.NameserverName,
					"--overwrite", fmt.Sprint("lab.test/touched=", time.Now().Unix()))
				return err
			}
		}
		return nil
	})
}

// deleteProxy returns once the Pod is gone.
func (t *trial) deleteProxy(ctx context.Context, service string) error {
	_, err := t.Kubectl(ctx, "delete", "pods", "--namespace", cluster.Namespace, "--selector", api.LabelParentName+"="+service)
	return err
}

// A client is the URL at which the lab's client Pod runs commands.
type client string

func (t *trial) client(ctx context.Context) (client, error) {
	pod, err := t.Client.CoreV1().Pods("default").Get(ctx, "client", metav1.GetOptions{})
	if err != nil {
		return "", err
	}
	return client("http://" + net.JoinHostPort(pod.Status.PodIP, "9000") + "/run?"), nil
}

var direct = &http.Client{Transport: &http.Transport{}}

// get fetches a page from host in the client Pod, and checks that the machine named machineName served it.
func (c client) get(ctx context.Context, host, machineName string) error {
	body, err := scenario.Get(ctx, direct, string(c)+url.Values{"arg": {"get", "http://" + host}}.Encode())
	if err != nil {
		return err
	}
	return scenario.Contains(body, "hello from "+machineName)
}

// reach returns at the first get that succeeds. It starts one every 100 ms,
// since one that comes too early can hang for seconds.
func (c client) reach(ctx context.Context, host, machineName string) (err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	results, ticker := make(chan error), time.NewTicker(100*time.Millisecond)
	defer ticker.Stop()
	attempt := func() {
		select {
		case results <- c.get(ctx, host, machineName):
		case <-ctx.Done():
		}
	}
	go attempt()
	for {
		select {
		case err = <-results:
			if err == nil {
				return nil
			}
		case <-ticker.C:
			go attempt()
		case <-ctx.Done():
			return fmt.Errorf("%s: %w, after: %w", host, ctx.Err(), err)
		}
	}
}
