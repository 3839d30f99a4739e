package main

import (
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/informers"
	corelisters "k8s.io/client-go/listers/core/v1"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/lab/cluster"
	"github.com/tailbridge/tailbridge/lab/scenario"
	"github.com/tailbridge/tailbridge/lab/tools"
	"github.com/tailbridge/tailbridge/lab/upstream"
)

// An operator is a column of the table.
type operator struct {
	flag, title      string
	deployment, pods string
	replicas         int
}

var (
	theirs     = operator{"tailscale", "Tailscale " + tools.TailscaleVersion, upstream.Deployment, upstream.Pods, 1}
	oursAlone  = operator{"one", "tailbridge, 1 replica", cluster.Release, scenario.Operators, 1}
	oursPaired = operator{"two", "tailbridge, 2 replicas", cluster.Release, scenario.Operators, 2}
)

// A trial is a run of one part with one operator.
type trial struct {
	*cluster.Lab
	options  options
	operator operator
	results  *table

	// namespace has the users' Services, and services is a cache of them.
	namespace string
	services  corelisters.ServiceLister
	// writes is how many entries of the lab's audit log have been counted.
	writes int
}

func (t *trial) run(ctx context.Context, theirChart string, measure func(*trial, context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, trialLimit)
	defer cancel()
	if err := t.Clear(ctx); err != nil {
		return err
	}
	if err := t.install(ctx, theirChart); err != nil {
		return err
	}
	namespace, err := t.Client.CoreV1().Namespaces().Create(ctx, &corev1.Namespace{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "bench-", Labels: map[string]string{scenario.Label: "bench"}},
	}, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	t.namespace = namespace.Name
	caches := t.caches(t.namespace)
	t.services = caches.Core().V1().Services().Lister()
	start(ctx, caches)
	return measure(t, ctx)
}

func (t *trial) install(ctx context.Context, theirChart string) error {
	if t.operator == theirs {
		return upstream.Install(ctx, t.Lab, theirChart)
	}
	values := fmt.Sprintf("operatorConfig.replicas=%d,proxyConfig.defaultProxyClass=%s", t.operator.replicas, upstream.Class)
	// The shared lab adds tracing and flags of its own.
	extras := fmt.Sprintf(`operatorConfig.extraEnv=[],operatorConfig.extraArgs=["--pprof=%t"]`, t.options.Profile != "")
	if err := t.Install(ctx, "--set", values, "--set-json", extras); err != nil {
		return err
	}
	return t.ApplyClass(ctx, upstream.ClassManifest)
}

func (t *trial) caches(namespace string) informers.SharedInformerFactory {
	return informers.NewSharedInformerFactoryWithOptions(t.Client, 0, informers.WithNamespace(namespace))
}

func start(ctx context.Context, caches informers.SharedInformerFactory) {
	caches.Start(ctx.Done())
	caches.WaitForCacheSync(ctx.Done())
}

func (t *trial) record(m measure, values ...float64) {
	fmt.Fprintf(os.Stderr, "  %s: %s: %s\n", t.operator.title, m.title, m.format(values))
	t.results.add(m, t.operator, values)
}

// createEgress creates n egress Services called <prefix>-<i>, eight at a time.
func (t *trial) createEgress(ctx context.Context, prefix string, n int, annotations map[string]string) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(8)
	for i := range n {
		group.Go(func() error {
			_, err := t.Client.CoreV1().Services(t.namespace).Create(ctx, &corev1.Service{
				ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint(prefix, "-", i), Annotations: annotations},
				Spec:       corev1.ServiceSpec{Type: corev1.ServiceTypeExternalName, ExternalName: "placeholder", Ports: []corev1.ServicePort{{Name: "http", Port: 80}}},
			}, metav1.CreateOptions{})
			return err
		})
	}
	return group.Wait()
}

// awaitServices waits until n of the Services called <prefix>-<i> are done.
func (t *trial) awaitServices(ctx context.Context, prefix string, n int, done func(*corev1.Service) bool) error {
	return await(ctx, func() error {
		services, err := t.services.List(labels.Everything())
		finished := 0
		for _, service := range services {
			if strings.HasPrefix(service.Name, prefix+"-") && done(service) {
				finished++
			}
		}
		if finished < n {
			return fmt.Errorf("only %d of %d Services are done", finished, n)
		}
		return err
	})
}

// toLedger returns the annotations of an egress Service whose target is the machine cluster.Ledger, plus the
// annotation key=value.
func (t *trial) toLedger(ctx context.Context, key, value string) (map[string]string, error) {
	state, err := t.Admin().State(ctx)
	ledger, found := state.Device(cluster.Ledger)
	if !found {
		return nil, fmt.Errorf("the tailnet has no machine %s: %w", cluster.Ledger, err)
	}
	return map[string]string{api.AnnotationTailnetIP: ledger.Addresses[0].String(), key: value}, nil
}

// await repeats a cheap check, often enough to time what it waits for.
func await(ctx context.Context, check func() error) error {
	for begun := time.Now(); ; time.Sleep(min(20*time.Millisecond+time.Since(begun)/200, time.Second)) {
		if err := check(); err == nil || ctx.Err() != nil {
			return err
		}
	}
}
