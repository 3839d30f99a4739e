package workloads

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/device"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/serve"
	"github.com/tailbridge/tailbridge/subsys"
)

const (
	refreshTimeout  = 5 * time.Second
	parallelRefresh = 8
)

// A Refresher reads objects again from the API server, before a plan withdraws something that works. Each kind has its
// own watch, so any cache may be older than what the previous leader acted on. A Refresher lasts for one reconcile, and
// reads each object at most once.
type Refresher struct {
	client      *Client
	seen        map[string]bool
	pending     map[string]func(context.Context) error
	unconfirmed sync.Map // the error from reading a member, by its api.Ref
}

// NewRefresher returns a Refresher with nothing to read yet.
func (c *Client) NewRefresher() *Refresher {
	return &Refresher{client: c, seen: map[string]bool{}, pending: map[string]func(context.Context) error{}}
}

// Add makes the next Run call read, unless a read with that name was added before.
func (r *Refresher) Add(name string, read func(context.Context) error) {
	if !r.seen[name] {
		r.seen[name], r.pending[name] = true, read
	}
}

// Refresh makes the next Run read an object. If the read fails and the object is in the cache, the cached copy is used,
// so that a removal that was seen still takes effect. If it is not in the cache, Run fails, because a cache miss does
// not prove a deletion.
func Refresh[T subsys.Object](r *Refresher, store *subsys.Store[T], namespace, name string) {
	r.Add(nameOf[T](namespace, name), func(ctx context.Context) error {
		err := store.Refresh(ctx, namespace, name)
		if _, cached := store.Get(namespace, name); cached {
			return nil
		}
		return err
	})
}

// RefreshIfPossible is like Refresh, but ignores a failed read. It is for objects that often do not exist, where
// waiting would delay a failover.
func RefreshIfPossible[T subsys.Object](r *Refresher, store *subsys.Store[T], namespace, name string) {
	r.Add(nameOf[T](namespace, name), func(ctx context.Context) error {
		_ = store.Refresh(ctx, namespace, name)
		return nil
	})
}

func nameOf[T subsys.Object](namespace, name string) string {
	return reflect.TypeFor[T]().String() + "/" + namespace + "/" + name
}

// Parent adds the object that is being reconciled. Run fails if that cannot be read, is not cached, and was not seen
// being deleted.
func (r *Refresher) Parent(ref api.Ref) {
	r.Add(ref.String(), func(ctx context.Context) error { return r.client.refresh(ctx, ref) })
}

// Member adds a group's member, and other objects that it names. A failed read does not fail Run. Unconfirmed returns
// it, so that only this member has to wait.
func (r *Refresher) Member(ref api.Ref, named ...api.Ref) {
	r.Add(ref.String(), func(ctx context.Context) error {
		for _, one := range append(named, ref) {
			if err := r.client.refresh(ctx, one); err != nil {
				r.unconfirmed.Store(ref, err)
			}
		}
		return nil
	})
}

// Unconfirmed returns why a member could not be read again, or nil.
func (r *Refresher) Unconfirmed(member api.Ref) error {
	if err, failed := r.unconfirmed.Load(member); failed {
		return err.(error)
	}
	return nil
}

// refresh reads a parent of any kind again, by the rules of Refresh. For an Ingress, it also reads the backend
// Services.
func (c *Client) refresh(ctx context.Context, ref api.Ref) error {
	read, known := c.refreshParent[ref.Kind]
	// The name may come from an annotation, so it need not be a valid one.
	if !known || len(validation.IsDNS1123Subdomain(ref.Name)) > 0 || ref.Namespace != "" && !c.op.Serves(ref.Namespace) {
		return nil
	}
	err := read(ctx, ref.Namespace, ref.Name)
	object, cached := c.op.Parent(ref)
	if cached || c.SeenDeleted(ref) {
		err = nil
	}
	if ingress, ok := object.(*networkingv1.Ingress); ok && ingress.DeletionTimestamp == nil {
		for _, name := range slices.Compact(slices.Sorted(slices.Values(serve.BackendNames(ingress)))) {
			err = cmp.Or(err, c.refresh(ctx, api.Ref{Kind: api.KindService, Namespace: ref.Namespace, Name: name}))
		}
	}
	return err
}

// Class adds the named ProxyClass, unless name is empty, and the ConfigMap of rollouts, if it exists.
func (r *Refresher) Class(name string) {
	op := r.client.op
	if name != "" {
		RefreshIfPossible(r, op.ProxyClasses, "", name)
	}
	if _, configMap := r.client.Rollout(); configMap != nil {
		RefreshIfPossible(r, op.ConfigMaps, op.Namespace, configMap.Name)
	}
}

// Replica adds the objects that show whether a replica is running: its Pod, its state Secret, and its Node if that
// seems to be down.
func (r *Refresher) Replica(replica device.Replica) {
	op := r.client.op
	RefreshIfPossible(r, op.Pods, op.Namespace, replica.Name)
	if replica.Pod != nil {
		Refresh(r, op.Secrets, op.Namespace, replica.Name)
	} else {
		RefreshIfPossible(r, op.Secrets, op.Namespace, replica.Name)
	}
	if replica.NodeDown {
		Refresh(r, op.Nodes, "", replica.Pod.Spec.NodeName)
	}
}

// Run makes the reads that were added since the last Run. again reports whether there were any, in which case the
// caller must plan again.
func (r *Refresher) Run(ctx context.Context) (again bool, err error) {
	reads := slices.Collect(maps.Values(r.pending))
	clear(r.pending)
	var group errgroup.Group
	group.SetLimit(parallelRefresh)
	errs := make([]error, len(reads))
	for i, read := range reads {
		group.Go(func() error {
			ctx, cancel := context.WithTimeout(ctx, refreshTimeout)
			defer cancel()
			errs[i] = read(ctx)
			return nil
		})
	}
	_ = group.Wait()
	return len(reads) > 0, errors.Join(errs...)
}
