package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/lab/cluster"
	"github.com/tailbridge/tailbridge/lab/internal/released/install"
	"github.com/tailbridge/tailbridge/lab/scenario"
	"github.com/tailbridge/tailbridge/lab/tools"
)

// settling is the time that a process gets to finish starting and to collect the garbage from its startup.
const settling = 20 * time.Second

var idleRows = []struct{ title, pods, field string }{
	{"An operator replica: its own memory", scenario.Operators, "RssAnon"},
	{"An operator replica: resident size", scenario.Operators, "VmRSS"},
	{"A nameserver replica: its own memory", "app=" + api.NameserverName, "RssAnon"},
	{"A nameserver replica: resident size", "app=" + api.NameserverName, "VmRSS"},
}

// idle prints a table of its own, which compares the checkout with the last release in a cluster that has no proxies.
func (t *trial) idle(ctx context.Context) error {
	now, err := t.idleMiB(ctx)
	if err != nil {
		return err
	}
	if err := t.Clear(ctx); err != nil {
		return err
	}
	if err := install.Release(ctx, t.Lab); err != nil {
		return err
	}
	before, err := t.idleMiB(ctx)
	if err != nil {
		return err
	}
	fmt.Print("\n### Idle memory\n\n| MiB | Last release | Now | Target |\n|---|--:|--:|---|\n")
	for i, row := range idleRows {
		fmt.Printf("| %s | %.1f | %.1f%s | at most 5 more |\n", row.title, before[i], now[i], missedIf(now[i] > before[i]+5))
	}
	return nil
}

// idleMiB returns the largest replica's figure for each of idleRows.
func (t *trial) idleMiB(ctx context.Context) ([]float64, error) {
	if err := cluster.Poll(ctx, func(ctx context.Context) error {
		if _, err := t.Manifests.Apply(ctx, "", fmt.Appendf(nil, dnsConfig, 2, tools.TailscaleVersion, t.Nameserver())); err != nil {
			return err
		}
		return errors.Join(t.AwaitRollout(ctx, cluster.Namespace, cluster.Release), t.AwaitRollout(ctx, cluster.Namespace, api.NameserverName))
	}); err != nil {
		return nil, err
	}
	time.Sleep(settling)
	figures := make([]float64, len(idleRows))
	for i, row := range idleRows {
		pods, err := t.Client.CoreV1().Pods(cluster.Namespace).List(ctx, metav1.ListOptions{LabelSelector: row.pods})
		if err != nil || len(pods.Items) == 0 {
			return nil, errors.Join(fmt.Errorf("found no Pod with %s", row.pods), err)
		}
		for _, pod := range pods.Items {
			mib, err := t.memoryMiB(ctx, &pod, row.field)
			if err != nil {
				return nil, err
			}
			figures[i] = max(figures[i], mib)
		}
	}
	return figures, nil
}
