package subsys

import (
	"context"
	"fmt"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/tailbridge/tailbridge/api"
)

// parentStore is a Store of any kind of parent. The version of one that does not exist is "".
type parentStore interface {
	cachedVersion(parent api.Ref) string
	confirmVersion(ctx context.Context, parent api.Ref, version string) error
	ConfirmCached(ctx context.Context, namespace, name string) error
}

// storeOf returns nil for a parent that is not watched.
func (c *Cluster) storeOf(parent api.Ref) parentStore {
	switch {
	case parent.Kind == api.KindService && c.Serves(parent.Namespace) && parent.Namespace != "":
		return c.Services
	case parent.Kind == api.KindIngress && c.Serves(parent.Namespace) && parent.Namespace != "":
		return c.Ingresses
	case parent.Kind == api.KindConnector && parent.Namespace == "":
		return c.Connectors
	case parent.Kind == api.KindProxyGroup && parent.Namespace == "":
		return c.ProxyGroups
	}
	return nil
}

func (s *Store[T]) cachedVersion(parent api.Ref) string {
	if cached, exists := s.Get(parent.Namespace, parent.Name); exists {
		return cached.GetResourceVersion()
	}
	return ""
}

func (s *Store[T]) confirmVersion(ctx context.Context, parent api.Ref, version string) error {
	current, err := s.Fetch(ctx, parent.Namespace, parent.Name)
	switch {
	case apierrors.IsNotFound(err) && version == "", err == nil && current.GetResourceVersion() == version:
		return nil
	case apierrors.IsNotFound(err):
		if cached, exists := s.Get(parent.Namespace, parent.Name); exists && cached.GetResourceVersion() == version {
			s.forget(cached)
		}
	case err != nil:
		return fmt.Errorf("read %s: %w", parent, err)
	default:
		s.remember(s.trimmed(current))
	}
	return &staleError{fmt.Errorf("%s has changed", parent)}
}

// ConfirmCached returns a stale error unless the cache is right about an object, which it may
// not have, and has been since the reconcile of ctx began.
func (s *Store[T]) ConfirmCached(ctx context.Context, namespace, name string) error {
	ref := api.Ref{Kind: api.Kind(s.resource), Namespace: namespace, Name: name}
	s.mu.RLock()
	version, changed := s.cachedVersion(ref), s.recent.at[cache.NewObjectName(namespace, name)]
	s.mu.RUnlock()
	if b, ok := ctx.Value(basisKey{}).(*basis); ok && changed.After(b.began) {
		return &staleError{fmt.Errorf("%s has changed", ref)}
	}
	return s.confirmVersion(ctx, ref, version)
}

// recentChanges has when each object last changed in a cache, for as long as a reconcile can last.
type recentChanges struct {
	at    map[cache.ObjectName]time.Time
	swept time.Time
}

func (r *recentChanges) note(object metav1.Object) {
	if now := time.Now(); now.Sub(r.swept) > defaultTimeout {
		kept := map[cache.ObjectName]time.Time{}
		for name, at := range r.at {
			if now.Sub(at) <= defaultTimeout {
				kept[name] = at
			}
		}
		r.at, r.swept = kept, now
	}
	r.at[cache.MetaObjectToName(object)] = time.Now()
}

// basis is what one reconcile knows of parents. Each kind has a watch of its own, so the caches
// can show a child and not yet the parent, or the edit, that asked for it. A resource version
// guards only the child, which would then be removed with its device.
type basis struct {
	cluster *Cluster
	key     api.Ref
	began   time.Time

	mu sync.Mutex
	// version is the key's when the reconcile began, or after the reconcile's own last write to it.
	version string
	checked map[api.Ref]error
}

type basisKey struct{}

func (c *Cluster) withBasis(ctx context.Context, key api.Ref) context.Context {
	b := &basis{cluster: c, key: key, began: time.Now(), checked: map[api.Ref]error{}}
	if store := c.storeOf(key); store != nil {
		b.version = store.cachedVersion(key)
	}
	return context.WithValue(ctx, basisKey{}, b)
}

// noteWrite keeps a reconcile's own write to its parent from counting as a change.
func noteWrite(ctx context.Context, before, after metav1.Object) {
	if b, ok := ctx.Value(basisKey{}).(*basis); ok {
		b.mu.Lock()
		defer b.mu.Unlock()
		if before.GetName() == b.key.Name && before.GetNamespace() == b.key.Namespace && before.GetResourceVersion() == b.version {
			b.version = after.GetResourceVersion()
		}
	}
}

// ConfirmParent returns a stale error unless the API server agrees with what the reconcile of
// ctx has seen of a parent, which may be that it is gone. It asks once for each reconcile and
// parent. Delete and Confirm call it for a child's; call it before destroying anything else.
func ConfirmParent(ctx context.Context, parent api.Ref) error {
	b, ok := ctx.Value(basisKey{}).(*basis)
	if !ok || b.cluster.storeOf(parent) == nil {
		return nil
	}
	b.mu.Lock()
	err, checked := b.checked[parent]
	store, version := b.cluster.storeOf(parent), b.version
	b.mu.Unlock()
	if checked {
		return err
	}
	if parent == b.key {
		err = store.confirmVersion(ctx, parent, version)
	} else {
		err = store.ConfirmCached(ctx, parent.Namespace, parent.Name)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.checked[parent] = err
	return err
}

// confirmParentsOf confirms a child's parent and, for a group member's child, the group.
func confirmParentsOf(ctx context.Context, child metav1.Object) error {
	for _, find := range []func(metav1.Object) (api.Ref, bool){api.OwnerOf, api.ParentOf} {
		if parent, ok := find(child); ok {
			if err := ConfirmParent(ctx, parent); err != nil {
				return err
			}
		}
	}
	return nil
}
