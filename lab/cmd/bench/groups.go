package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/lab/cluster"
)

const (
	// groupSize is the most egress Services that one group takes.
	groupSize = 1000
	// A test request is sent through one in every sampleEvery Services.
	sampleEvery = 100

	builtinClass  = `{apiVersion: tailscale.com/v1alpha1, kind: ProxyClass, metadata: {name: builtin}, spec: {runtime: builtin}}`
	numberedGroup = `{apiVersion: tailscale.com/v1alpha1, kind: ProxyGroup, metadata: {name: bench%d}, spec: {type: egress, proxyClass: builtin}}`
)

// groups fills one egress group and then all the others, and records the totals after each of the two steps.
func (t *trial) groups(ctx context.Context) error {
	manifests := builtinClass
	for i := range t.options.Groups {
		manifests += "\n---\n" + fmt.Sprintf(numberedGroup, i)
	}
	if _, err := t.Manifests.Apply(ctx, "", []byte(manifests)); err != nil {
		return err
	}
	if _, err := t.Kubectl(ctx, "wait", "proxygroups", "--all", "--for=condition="+api.ConditionProxyGroupReady, "--timeout=5m"); err != nil {
		return err
	}
	before, err := t.settled(ctx, 2*time.Second)
	if err != nil {
		return err
	}
	filled, took := 0, time.Duration(0)
	for _, count := range []int{1, t.options.Groups} {
		begun := time.Now()
		if err := t.profiled(ctx, "groups", func() error { return t.fillGroups(ctx, filled, count) }); err != nil {
			return err
		}
		filled, took = count, took+time.Since(begun)
		after, err := t.settled(ctx, 3*time.Second)
		if err != nil {
			return err
		}
		title := fmt.Sprintf("%d egress Services, %d on each group: ", count*groupSize, groupSize)
		t.record(measure{title + "until all are ready, and a sample answers", "s", target{}}, took.Seconds())
		t.record(measure{title + "CPU", "s", target{}}, after.cpuSeconds-before.cpuSeconds)
		t.record(measure{title + "API writes", "", target{}}, after.writes-before.writes)
		t.record(measure{title + "growth of the operators' peak memory", "MiB", target{}}, after.peakMiB-before.peakMiB)
	}
	return nil
}

// fillGroups returns once a Pod has fetched a page through a sample of the new Services.
func (t *trial) fillGroups(ctx context.Context, from, to int) error {
	client, clientErr := t.client(ctx)
	annotations, err := t.toLedger(ctx, api.AnnotationProxyGroup, "")
	if err := errors.Join(clientErr, err); err != nil {
		return err
	}
	for i := from; i < to; i++ {
		annotations[api.AnnotationProxyGroup] = fmt.Sprint("bench", i)
		if err := t.createEgress(ctx, fmt.Sprint("member-", i), groupSize, annotations); err != nil {
			return err
		}
	}
	err = t.awaitServices(ctx, "member", to*groupSize, onEveryReplica)
	for n := from * groupSize; n < to*groupSize && err == nil; n += sampleEvery {
		err = client.reach(ctx, fmt.Sprintf("member-%d-%d.%s", n/groupSize, n%groupSize, t.namespace), cluster.Ledger)
	}
	return err
}
