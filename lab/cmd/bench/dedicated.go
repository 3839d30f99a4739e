package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	coordinationlisters "k8s.io/client-go/listers/coordination/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/lab/cluster"
)

const parkedClass = `
apiVersion: tailscale.com/v1alpha1
kind: ProxyClass
metadata: {name: parked}
spec: {statefulSet: {pod: {nodeSelector: {lab.test/no-such-node: "true"}}}}
`

// servicesAfterSignal is how many Services are created right after a signal. It is large enough that some of
// them almost certainly fall in the shards of the replica that got the signal.
const servicesAfterSignal = 8

// A pendingProxies creates dedicated egress Services whose Pods cannot be scheduled, so that only the operator's
// work is measured.
type pendingProxies struct {
	*trial
	annotations map[string]string
	leases      coordinationlisters.LeaseLister
	// hasStatefulSet holds the names of the Services that have a StatefulSet.
	hasStatefulSet sync.Map
}

func (t *trial) newPendingProxies(ctx context.Context) (*pendingProxies, error) {
	annotations, err := t.toLedger(ctx, api.AnnotationProxyClass, "parked")
	if err != nil {
		return nil, err
	}
	caches := t.caches(cluster.Namespace)
	p := &pendingProxies{trial: t, annotations: annotations, leases: caches.Coordination().V1().Leases().Lister()}
	_, err = caches.Apps().V1().StatefulSets().Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: func(added any) {
		p.hasStatefulSet.Store(added.(*appsv1.StatefulSet).Labels[api.LabelParentName], true)
	}})
	start(ctx, caches)
	return p, errors.Join(err, t.ApplyClass(ctx, parkedClass))
}

// createProxies creates n Services, and waits until each has a StatefulSet and points at its proxy. Both
// operators create the StatefulSet last.
func (p *pendingProxies) createProxies(ctx context.Context, prefix string, n int) error {
	if err := p.createEgress(ctx, prefix, n, p.annotations); err != nil {
		return err
	}
	return p.awaitServices(ctx, prefix, n, func(service *corev1.Service) bool {
		_, hasStatefulSet := p.hasStatefulSet.Load(service.Name)
		return hasStatefulSet && service.Spec.ExternalName != "placeholder"
	})
}

// fill measures the creation of n proxies. The results have targets only if compared is true.
func (p *pendingProxies) fill(ctx context.Context, n int, compared bool) error {
	before, err := p.settled(ctx, time.Second)
	if err != nil {
		return err
	}
	begun := time.Now()
	if err := p.profiled(ctx, "dedicated", func() error { return p.createProxies(ctx, "parked", n) }); err != nil {
		return err
	}
	took := time.Since(begun)
	after, err := p.settled(ctx, 3*time.Second)
	if err != nil {
		return err
	}
	record := func(what, unit string, goal target, value float64) {
		if !compared {
			goal = target{}
		}
		p.record(measure{fmt.Sprintf("%d dedicated egress Services: %s", n, what), unit, goal}, value)
	}
	record("until all have StatefulSets", "s", target{ofTheirs: 0.5}, took.Seconds())
	record("CPU", "s", target{ofTheirs: 0.5}, after.cpuSeconds-before.cpuSeconds)
	record("peak memory of the larger replica", "MiB", target{ofTheirs: 0.7}, after.largestPeakMiB)
	record("peak memory of all replicas together", "MiB", target{}, after.peakMiB)
	record("API writes", "", target{atMost: new(10 * float64(n))}, after.writes-before.writes)
	return nil
}

func (t *trial) scale(ctx context.Context) error {
	p, err := t.newPendingProxies(ctx)
	if err != nil {
		return err
	}
	return p.fill(ctx, t.options.Scale, false)
}

func (t *trial) dedicated(ctx context.Context) error {
	p, err := t.newPendingProxies(ctx)
	if err != nil {
		return err
	}
	if err := p.fill(ctx, t.options.Services, true); err != nil || !t.options.Restarts {
		return err
	}
	if err := p.interrupt(ctx, syscall.SIGTERM, "SIGTERM", 1); err != nil {
		return err
	}
	// This comes between the signals because the kubelet delays a container's second restart.
	if err := p.replacePod(ctx); err != nil {
		return err
	}
	return p.interrupt(ctx, syscall.SIGKILL, "SIGKILL", 3)
}

// interrupt signals one replica. It measures how long new Services then wait, and how long the replica's shards have no owner.
func (p *pendingProxies) interrupt(ctx context.Context, signal syscall.Signal, name string, limit float64) error {
	pods, err := p.operatorPods(ctx)
	if err != nil {
		return err
	}
	var held []*coordinationv1.Lease
	if p.operator == oursPaired {
		if held, err = p.shardsOf(ctx, &pods[0]); err != nil {
			return err
		}
	}
	begun := time.Now()
	if err := p.Signal(ctx, &pods[0], signal); err != nil {
		return err
	}
	var (
		group errgroup.Group
		moved time.Duration
	)
	group.Go(func() error {
		defer func() { moved = time.Since(begun) }()
		return await(ctx, func() error { return p.handedOver(held) })
	})
	err = p.createProxies(ctx, fmt.Sprintf("after%d", signal), servicesAfterSignal)
	served := time.Since(begun)
	if err = errors.Join(err, group.Wait()); err != nil {
		return err
	}
	p.record(measure{fmt.Sprintf("%s to a replica: until %d new Services have StatefulSets", name, servicesAfterSignal), "s", target{}}, served.Seconds())
	if held != nil {
		p.record(measure{name + " to a replica: until its shards are held again", "s", target{atMost: &limit}}, moved.Seconds())
	}
	return nil
}

// shardsOf waits until a Pod holds some shards, and returns their Leases.
func (p *pendingProxies) shardsOf(ctx context.Context, pod *corev1.Pod) (held []*coordinationv1.Lease, err error) {
	err = await(ctx, func() error {
		all, err := p.leases.List(labels.SelectorFromSet(labels.Set{api.LabelLease: api.LeaseShard}))
		held = slices.DeleteFunc(all, func(lease *coordinationv1.Lease) bool { return api.ReplicaOfHolder(holder(lease)) != pod.Name })
		if len(held) == 0 {
			return fmt.Errorf("%s holds no shard", pod.Name)
		}
		return err
	})
	return held, err
}

func (p *pendingProxies) handedOver(held []*coordinationv1.Lease) error {
	for _, before := range held {
		now, err := p.leases.Leases(before.Namespace).Get(before.Name)
		if err != nil {
			return err
		}
		if holder(now) == "" || holder(now) == holder(before) {
			return fmt.Errorf("%s has no new holder", now.Name)
		}
	}
	return nil
}

func holder(lease *coordinationv1.Lease) string { return ptr.Deref(lease.Spec.HolderIdentity, "") }

// replacePod counts the writes that a restart costs when nothing has changed.
func (p *pendingProxies) replacePod(ctx context.Context) error {
	before, err := p.settled(ctx, 3*time.Second)
	if err != nil {
		return err
	}
	pods, err := p.operatorPods(ctx)
	if err != nil {
		return err
	}
	if _, err := p.Kubectl(ctx, "delete", "pod", "--namespace", cluster.Namespace, pods[0].Name); err != nil {
		return err
	}
	// Wait longer here, because Tailscale's operator has no readiness probe and writes nothing until it has logged in.
	after, err := p.settled(ctx, 8*time.Second)
	if err != nil {
		return err
	}
	p.record(measure{"An operator Pod is replaced, with nothing else changed: API writes", "", target{atMost: new(0.0)}}, after.writes-before.writes)
	return nil
}
