package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/lab/cluster"
)

const egressGroup = `{apiVersion: tailscale.com/v1alpha1, kind: ProxyGroup, metadata: {name: bench}, spec: {type: egress, replicas: 2}}`

// startGroup starts an egress group, and returns the annotations of a Service that uses it.
func (t *trial) startGroup(ctx context.Context) (map[string]string, error) {
	if _, err := t.Manifests.Apply(ctx, "", []byte(egressGroup)); err != nil {
		return nil, err
	}
	if _, err := t.Kubectl(ctx, "wait", "proxygroup/bench", "--for=condition="+api.ConditionProxyGroupReady, "--timeout=3m"); err != nil {
		return nil, err
	}
	return t.toLedger(ctx, api.AnnotationProxyGroup, "bench")
}

func (t *trial) group(ctx context.Context) error {
	annotations, err := t.startGroup(ctx)
	if err != nil {
		return err
	}
	before, err := t.settled(ctx, 2*time.Second)
	if err != nil {
		return err
	}
	n, begun := t.options.Services, time.Now()
	if err := t.createEgress(ctx, "member", n, annotations); err != nil {
		return err
	}
	if err := t.awaitServices(ctx, "member", n, onEveryReplica); err != nil {
		return err
	}
	took := time.Since(begun)
	after, err := t.settled(ctx, 3*time.Second)
	if err != nil {
		return err
	}
	title := fmt.Sprintf("%d egress Services on one group: ", n)
	t.record(measure{title + "until all are ready", "s", target{ofTheirs: 0.2}}, took.Seconds())
	t.record(measure{title + "CPU", "s", target{}}, after.cpuSeconds-before.cpuSeconds)
	t.record(measure{title + "API writes", "", target{ofTheirs: 0.2}}, after.writes-before.writes)

	// Check that the Services which are reported ready really carry traffic.
	client, err := t.client(ctx)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for i := 0; i < n && err == nil; i++ {
		err = client.reach(ctx, fmt.Sprintf("member-%d.%s", i, t.namespace), cluster.Ledger)
	}
	if err != nil {
		return errors.Join(errors.New("a Service that is reported ready carries no traffic"), err)
	}
	return nil
}

func onEveryReplica(service *corev1.Service) bool {
	ready := meta.FindStatusCondition(service.Status.Conditions, api.ConditionEgressReady)
	return ready != nil && ready.Reason == api.ReasonReadyToRoute
}
