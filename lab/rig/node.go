package rig

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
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

// Node stands in for the StatefulSet controller, the kubelet and the proxies,
// in the operator's namespace.
type Node struct {
	client    kubernetes.Interface
	namespace string
	tailnet   *tailnet.Admin

	sets       appslisters.StatefulSetNamespaceLister
	pods       corelisters.PodNamespaceLister
	secrets    corelisters.SecretNamespaceLister
	configMaps corelisters.ConfigMapNamespaceLister
	wake       chan struct{}
	working    atomic.Bool

	// These belong to the loop in run.
	addresses map[types.UID]int         // of Pods, as host numbers
	joined    map[string]tailnet.Device // by the auth key that was spent
	lastError error

	mu    sync.Mutex
	holds map[*hold]bool
}

type hold struct {
	prefix string
	parked bool
}

// Park leaves the Pods that have not started, and whose names begin with
// prefix, unschedulable until release is called.
func (n *Node) Park(prefix string) (release func()) { return n.hold(&hold{prefix, true}) }

// Leave stops acting as kubelet and proxy for the Pods whose names begin with
// prefix, until release is called, so that the test can. Such a Pod is still
// created, but once deleted it stays terminating.
func (n *Node) Leave(prefix string) (release func()) { return n.hold(&hold{prefix, false}) }

func (n *Node) hold(h *hold) (release func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.holds[h] = true
	return func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		delete(n.holds, h)
		n.nudge()
	}
}

func (n *Node) held(pod *corev1.Pod) (parked, left bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for h := range n.holds {
		if strings.HasPrefix(pod.Name, h.prefix) {
			parked, left = parked || h.parked, left || !h.parked
		}
	}
	return parked, left
}

func (n *Node) nudge() {
	select {
	case n.wake <- struct{}{}:
	default:
	}
}

func (n *Node) busy() bool { return n.working.Load() || len(n.wake) > 0 }

func startNode(r *Rig) *Node {
	factory := informers.NewSharedInformerFactoryWithOptions(r.Client, 0, informers.WithNamespace(r.OperatorNamespace))
	sets, core := factory.Apps().V1().StatefulSets(), factory.Core().V1()
	n := &Node{
		client:     r.Client,
		namespace:  r.OperatorNamespace,
		tailnet:    r.Tailnet,
		sets:       sets.Lister().StatefulSets(r.OperatorNamespace),
		pods:       core.Pods().Lister().Pods(r.OperatorNamespace),
		secrets:    core.Secrets().Lister().Secrets(r.OperatorNamespace),
		configMaps: core.ConfigMaps().Lister().ConfigMaps(r.OperatorNamespace),
		wake:       make(chan struct{}, 1),
		addresses:  map[types.UID]int{},
		joined:     map[string]tailnet.Device{},
		holds:      map[*hold]bool{},
	}
	for _, informer := range []cache.SharedIndexInformer{sets.Informer(), core.Pods().Informer(), core.Secrets().Informer(), core.ConfigMaps().Informer()} {
		_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
			AddFunc:    func(any) { n.nudge() },
			UpdateFunc: func(_, _ any) { n.nudge() },
			DeleteFunc: func(any) { n.nudge() },
		})
		r.Must(err)
	}
	ctx, cancel := context.WithCancel(logr.NewContext(context.Background(), logr.Discard()))
	factory.StartWithContext(ctx)
	var running sync.WaitGroup
	running.Go(func() { n.run(ctx) })
	r.t.Cleanup(func() {
		cancel()
		running.Wait()
		if r.t.Failed() && n.lastError != nil {
			r.t.Logf("the stand-in node's last error: %v", n.lastError)
		}
	})
	return n
}

// run looks at everything after each change, and now and then besides, since
// the tailnet sends no events and a failed write brings none.
func (n *Node) run(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-n.wake:
			n.working.Store(true)
		case <-time.After(500 * time.Millisecond):
		}
		if err := n.pass(ctx); err != nil && ctx.Err() == nil {
			n.lastError = err
		}
		time.Sleep(20 * time.Millisecond) // lets events gather
		n.working.Store(false)
	}
}

func (n *Node) pass(ctx context.Context) error {
	sets, setsErr := n.sets.List(labels.Everything())
	pods, podsErr := n.pods.List(labels.Everything())
	if err := errors.Join(setsErr, podsErr); err != nil || len(sets)+len(pods) == 0 {
		return err
	}
	state, err := n.tailnet.State(ctx)
	if err != nil {
		return err
	}
	var errs []error
	for _, set := range sets {
		errs = append(errs, n.controlSet(ctx, set))
	}
	for _, pod := range pods {
		if err := n.runPod(ctx, pod, state); err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", pod.Name, err))
		}
	}
	return errors.Join(errs...)
}
