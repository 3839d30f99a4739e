package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailbridge/tailbridge/lab/cluster"
)

// usage is what an operator's processes have used so far.
type usage struct {
	// These are sums over all replicas.
	writes, cpuSeconds, peakMiB float64
	largestPeakMiB              float64
}

// settled waits until the operator is up and has written nothing for a while, and returns its usage.
func (t *trial) settled(ctx context.Context, quiet time.Duration) (used usage, err error) {
	if err := t.AwaitRollout(ctx, cluster.Namespace, t.operator.deployment); err != nil {
		return used, err
	}
	for first := true; ; first = false {
		writes, err := t.Writes(t.writes)
		if err = errors.Join(err, ctx.Err()); err != nil {
			return used, err
		}
		if len(writes) == 0 && !first {
			break
		}
		t.writes += len(writes)
		time.Sleep(quiet)
	}
	// A Pod's status can still name the container that a signal ended.
	err = cluster.Poll(ctx, func(ctx context.Context) error {
		used = usage{writes: float64(t.writes)}
		pods, err := t.operatorPods(ctx)
		for _, pod := range pods {
			err = errors.Join(err, t.addProcess(ctx, &used, &pod))
		}
		return err
	})
	return used, err
}

func (t *trial) addProcess(ctx context.Context, used *usage, pod *corev1.Pod) error {
	dir, err := t.ProcDir(ctx, pod)
	if err != nil {
		return err
	}
	peak, peakErr := t.memoryMiB(ctx, pod, "VmHWM")
	stat, statErr := os.ReadFile(dir + "/stat")
	if err := errors.Join(peakErr, statErr); err != nil {
		return err
	}
	// Fields 14 and 15 of proc_pid_stat(5) are user and system time, in hundredths of a second.
	var user, system float64
	_, err = fmt.Sscan(strings.Join(strings.Fields(string(stat))[13:15], " "), &user, &system)
	used.cpuSeconds += (user + system) / 100
	used.peakMiB += peak
	used.largestPeakMiB = max(used.largestPeakMiB, peak)
	return err
}

// memoryMiB reads a field of proc_pid_status(5).
func (t *trial) memoryMiB(ctx context.Context, pod *corev1.Pod, field string) (float64, error) {
	dir, err := t.ProcDir(ctx, pod)
	if err != nil {
		return 0, err
	}
	status, err := os.ReadFile(dir + "/status")
	if err != nil {
		return 0, err
	}
	_, value, _ := strings.Cut(string(status), field+":")
	var kib float64
	_, err = fmt.Sscan(value, &kib)
	return kib / 1024, err
}

// operatorPods returns the operator's Pods, newest first.
func (t *trial) operatorPods(ctx context.Context) ([]corev1.Pod, error) {
	pods, err := t.Client.CoreV1().Pods(cluster.Namespace).List(ctx, metav1.ListOptions{LabelSelector: t.operator.pods})
	if err != nil {
		return nil, err
	}
	if len(pods.Items) == 0 {
		return nil, errors.New("the operator has no Pod")
	}
	slices.SortFunc(pods.Items, func(a, b corev1.Pod) int { return b.CreationTimestamp.Compare(a.CreationTimestamp.Time) })
	return pods.Items, nil
}
