// Package node stands in for the StatefulSet controller, the kubelet, the proxies and the cloud's load
// balancers, in the operator's namespace. It needs only clients, so it also runs inside a testing/synctest bubble.
package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	appslisters "k8s.io/client-go/listers/apps/v1"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/tailbridge/tailbridge/lab/tailnet"
)

// Options turn on what most tests do not need.
type Options struct {
	// Nodes are the names of the Node objects to create. A StatefulSet's Pods are spread over them.
	Nodes []string
	// IssueCertificates has each group's replica 0 fill its empty certificate Secrets.
	IssueCertificates bool
	// Garbage, if set, collects what deleted ProxyGroups own.
	Garbage *Garbage
	// Poll is how often to sync without an event, because neither a change in the tailnet nor a failed write causes
	// one. The default is half a second.
	Poll time.Duration
}

// A Node is a running stand-in.
type Node struct {
	client    kubernetes.Interface
	namespace string
	tailnet   *tailnet.Admin
	options   Options

	sets       appslisters.StatefulSetNamespaceLister
	pods       corelisters.PodNamespaceLister
	secrets    corelisters.SecretNamespaceLister
	configMaps corelisters.ConfigMapNamespaceLister
	services   corelisters.ServiceNamespaceLister
	collector  *collector // nil without Options.Garbage
	wake       chan struct{}
	working    atomic.Bool
	cancel     context.CancelFunc
	running    sync.WaitGroup

	// These belong to the loop in run.
	addresses   map[types.UID]int    // of Pods, as host numbers
	proxies     map[types.UID]*proxy // by Pod
	changesRead [2]int               // how many changes of each tailnet were read
	lastError   error

	mu    sync.Mutex
	holds map[*hold]bool
}

// Start runs a stand-in until Stop is called.
func Start(client kubernetes.Interface, namespace string, admin *tailnet.Admin, options Options) (*Node, error) {
	factory := informers.NewSharedInformerFactoryWithOptions(client, 0, informers.WithNamespace(namespace))
	sets, core := factory.Apps().V1().StatefulSets(), factory.Core().V1()
	ctx, cancel := context.WithCancel(logr.NewContext(context.Background(), logr.Discard()))
	n := &Node{
		client: client, namespace: namespace, tailnet: admin, options: options, cancel: cancel,
		sets:       sets.Lister().StatefulSets(namespace),
		pods:       core.Pods().Lister().Pods(namespace),
		secrets:    core.Secrets().Lister().Secrets(namespace),
		configMaps: core.ConfigMaps().Lister().ConfigMaps(namespace),
		services:   core.Services().Lister().Services(namespace),
		wake:       make(chan struct{}, 1),
		addresses:  map[types.UID]int{},
		proxies:    map[types.UID]*proxy{},
		holds:      map[*hold]bool{},
	}
	watched := []cache.SharedIndexInformer{sets.Informer(), core.Pods().Informer(), core.Secrets().Informer(), core.ConfigMaps().Informer(), core.Services().Informer()}
	if options.Garbage != nil {
		n.collector = newCollector(*options.Garbage, namespace)
		watched = append(watched, n.collector.informers()...)
	}
	errs := []error{n.registerNodes(ctx)}
	for _, informer := range watched {
		_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
			AddFunc:    func(any) { n.Wake() },
			UpdateFunc: func(_, _ any) { n.Wake() },
			DeleteFunc: func(any) { n.Wake() },
		})
		errs = append(errs, err)
		n.running.Go(func() { informer.RunWithContext(ctx) })
	}
	if err := errors.Join(errs...); err != nil {
		return nil, errors.Join(err, n.Stop())
	}
	n.running.Go(func() { n.run(ctx, watched) })
	return n, nil
}

// Stop ends all of the stand-in's goroutines. It returns the last error that the stand-in met,
// which may explain a failed test but is no failure by itself.
func (n *Node) Stop() error {
	n.cancel()
	n.running.Wait()
	return n.lastError
}

// Busy reports whether the stand-in has yet to act on a change that it has seen.
func (n *Node) Busy() bool { return n.working.Load() || len(n.wake) > 0 }

// Wake triggers a sync. Call it after a change to the tailnet, for example.
func (n *Node) Wake() {
	select {
	case n.wake <- struct{}{}:
	default:
	}
}

// run syncs every object after each change, and also every Options.Poll.
func (n *Node) run(ctx context.Context, watched []cache.SharedIndexInformer) {
	for _, informer := range watched {
		cache.WaitForCacheSync(ctx.Done(), informer.HasSynced)
	}
	for {
		select {
		case <-ctx.Done():
			return
		case <-n.wake:
			n.working.Store(true)
		case <-time.After(cmp.Or(n.options.Poll, 500*time.Millisecond)):
		}
		if err := n.syncAll(ctx); err != nil && ctx.Err() == nil {
			n.lastError = err
		}
		time.Sleep(20 * time.Millisecond) // lets events gather
		n.working.Store(false)
	}
}

func (n *Node) syncAll(ctx context.Context) error {
	sets, setsErr := n.sets.List(labels.Everything())
	pods, podsErr := n.pods.List(labels.Everything())
	errs := []error{setsErr, podsErr, n.provisionBalancers(ctx)}
	if n.collector != nil {
		errs = append(errs, n.collector.collect(ctx))
	}
	if len(pods) > 0 {
		errs = append(errs, n.noticeLogouts(ctx))
	}
	// A fixed order gives Pods and devices the same numbers in each run.
	slices.SortFunc(sets, func(a, b *appsv1.StatefulSet) int { return cmp.Compare(a.Name, b.Name) })
	slices.SortFunc(pods, func(a, b *corev1.Pod) int { return cmp.Compare(a.Name, b.Name) })
	for _, set := range sets {
		errs = append(errs, n.controlSet(ctx, set))
	}
	exists := map[types.UID]bool{}
	for _, pod := range pods {
		exists[pod.UID] = true
	}
	for pod := range n.proxies {
		if !exists[pod] {
			errs = append(errs, n.endProxy(ctx, pod))
		}
	}
	for _, pod := range pods {
		if err := n.runPod(ctx, pod); err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", pod.Name, err))
		}
	}
	return errors.Join(errs...)
}
