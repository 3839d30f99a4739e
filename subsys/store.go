package subsys

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/tailbridge/tailbridge/api"
)

// Object is a pointer to a Kubernetes object.
type Object interface {
	comparable
	metav1.Object
	runtime.Object
}

const (
	indexParent = "parent"
	indexOwner  = "owner"

	// unconfirmedFor is how long the cache trusts an object that it knows from a write and not from the watch. It
	// matters when the object is created and deleted while the watch is broken.
	unconfirmedFor = time.Minute
)

// Store is the cache of one kind of object and the way to write that kind. It reads its own
// writes, so a reconcile never repeats a write because the watch is behind.
// Cached objects are shared and trimmed (see trim.go): never change one, or send one to Update.
type Store[T Object] struct {
	source[T]

	mu      sync.RWMutex
	objects cache.Indexer
	watched map[string]watch // by watched namespace, "" for all
	// deleted holds the UIDs that we have deleted and the watch has not yet reported.
	deleted   map[string]bool
	recent    recentChanges
	listeners []func(before, after T)
}

// source says where a Store's objects come from.
type source[T Object] struct {
	client     rest.Interface
	resource   string
	empty      func() T
	namespaces []string // "" for all, or for a cluster-scoped kind
	fields     string   // a field selector
	labels     string   // a label selector
	trim       func(T)
	// optional says that the API server may not have the resource, and mayBeForbidden that it may also refuse to show it.
	optional, mayBeForbidden bool
}

// watch is one informer, and the newest resource version that it has delivered.
type watch struct {
	ctx     context.Context // the informer's
	store   cache.Store
	version string
}

func newStore[T Object](from source[T]) *Store[T] {
	byRef := func(find func(metav1.Object) (api.Ref, bool)) cache.IndexFunc {
		return func(object any) ([]string, error) {
			if ref, ok := find(object.(T)); ok {
				return []string{ref.String()}, nil
			}
			return nil, nil
		}
	}
	return &Store[T]{
		source: from,
		objects: cache.NewIndexer(cache.MetaNamespaceKeyFunc, cache.Indexers{
			indexParent: byRef(api.ParentOf),
			indexOwner:  byRef(api.OwnerOf),
		}),
		watched: map[string]watch{},
		deleted: map[string]bool{},
	}
}

// Get returns one object. The namespace of a cluster-scoped one is "".
func (s *Store[T]) Get(namespace, name string) (T, bool) {
	found, _, _ := s.objects.GetByKey(cache.NewObjectName(namespace, name).String())
	object, ok := found.(T)
	return object, ok
}

// List returns every object, sorted by namespace and name.
func (s *Store[T]) List() []T { return sorted[T](s.objects.List()) }

// ChildrenOf returns the objects in the operator's namespace that were made for a parent.
func (s *Store[T]) ChildrenOf(parent api.Ref) []T { return s.lookup(indexParent, parent.String()) }

// OwnedBy returns the objects that an owner writes (see api.OwnerOf).
func (s *Store[T]) OwnedBy(owner api.Ref) []T { return s.lookup(indexOwner, owner.String()) }

// Index returns a function that finds objects by the values that keys gives for them, sorted
// by namespace and name. Call it before the operator runs, with a name of its own.
func (s *Store[T]) Index(name string, keys func(T) []string) func(value string) []T {
	err := s.objects.AddIndexers(cache.Indexers{name: func(object any) ([]string, error) { return keys(object.(T)), nil }})
	if err != nil {
		panic(err) // the name is taken
	}
	return func(value string) []T { return s.lookup(name, value) }
}

func (s *Store[T]) lookup(index, value string) []T {
	found, _ := s.objects.ByIndex(index, value) // fails only for an unknown index
	return sorted[T](found)
}

func sorted[T Object](found []any) []T {
	objects := make([]T, len(found))
	for i, object := range found {
		objects[i] = object.(T)
	}
	slices.SortFunc(objects, func(a, b T) int {
		if order := strings.Compare(a.GetNamespace(), b.GetNamespace()); order != 0 {
			return order
		}
		return strings.Compare(a.GetName(), b.GetName())
	})
	return objects
}

// OnChange calls listener after each change has reached the cache, with nil for an object that
// did not or does not exist. It must be quick. Call it before the operator runs.
func (s *Store[T]) OnChange(listener func(before, after T)) {
	s.listeners = append(s.listeners, listener)
}

// OnEach calls listener for the object before a change, and for the object after it.
func (s *Store[T]) OnEach(listener func(T)) {
	s.OnChange(func(before, after T) {
		var none T
		for _, object := range []T{before, after} {
			if object != none {
				listener(object)
			}
		}
	})
}

// start fills the cache until ctx ends, and returns functions that report whether it has synced.
func (s *Store[T]) start(ctx context.Context) []cache.InformerSynced {
	var synced []cache.InformerSynced
	for _, namespace := range s.namespaces {
		from := retryingWatch(cache.NewFilteredListWatchFromClient(s.client, s.resource, namespace, func(options *metav1.ListOptions) { options.FieldSelector, options.LabelSelector = s.fields, s.labels }))
		if s.optional {
			from = awaitingResource(from, func(err error) bool {
				return apierrors.IsNotFound(err) || s.mayBeForbidden && apierrors.IsForbidden(err)
			})
		}
		store, informer := cache.NewInformerWithOptions(cache.InformerOptions{
			ObjectType:    s.empty(),
			ListerWatcher: from,
			Transform:     func(object any) (any, error) { return s.trimmed(object.(T)), nil },
			Handler:       s.handler(namespace),
		})
		s.mu.Lock()
		s.watched[namespace] = watch{ctx: ctx, store: store}
		s.mu.Unlock()
		go informer.RunWithContext(ctx)
		synced = append(synced, informer.HasSynced)
	}
	return synced
}

func (s *Store[T]) handler(namespace string) cache.ResourceEventHandler {
	var none T
	return cache.ResourceEventHandlerFuncs{
		AddFunc:    func(after any) { s.observe(namespace, none, after.(T)) },
		UpdateFunc: func(before, after any) { s.observe(namespace, before.(T), after.(T)) },
		DeleteFunc: func(before any) {
			if missed, ok := before.(cache.DeletedFinalStateUnknown); ok {
				before = missed.Obj
			}
			s.observe(namespace, before.(T), none)
		},
	}
}

func (s *Store[T]) trimmed(object T) T {
	trimMetadata(object)
	if s.trim != nil {
		s.trim(object)
	}
	return object
}

// observe stores the object of a watch event, unless one of our writes has already returned a newer version.
func (s *Store[T]) observe(namespace string, before, after T) {
	var none T
	latest := after
	if after == none {
		latest = before
	}
	s.mu.Lock()
	if w := s.watched[namespace]; newer(latest.GetResourceVersion(), w.version) {
		s.watched[namespace] = watch{ctx: w.ctx, store: w.store, version: latest.GetResourceVersion()}
	}
	if before != none && (after == none || after.GetUID() != before.GetUID()) {
		delete(s.deleted, string(before.GetUID()))
	}
	s.recent.note(latest)
	cached, exists := s.Get(latest.GetNamespace(), latest.GetName())
	switch {
	case after == none:
		if exists && cached.GetUID() == before.GetUID() {
			_ = s.objects.Delete(cached)
		}
	case s.deleted[string(after.GetUID())]:
	case exists && newer(cached.GetResourceVersion(), after.GetResourceVersion()) && s.isAhead(cached):
	default:
		_ = s.objects.Update(after)
	}
	s.mu.Unlock()
	s.notify(before, after)
}

// isAhead reports whether the watch has yet to deliver this version of an object. The caller holds mu.
func (s *Store[T]) isAhead(object T) bool {
	w, ok := s.watchOf(object)
	return ok && newer(object.GetResourceVersion(), w.version)
}

func (s *Store[T]) watchOf(object T) (watch, bool) {
	if w, all := s.watched[""]; all {
		return w, true
	}
	w, ok := s.watched[object.GetNamespace()]
	return w, ok
}

func (s *Store[T]) notify(before, after T) {
	for _, listener := range s.listeners {
		listener(before, after)
	}
}

// remember caches an object that the API server has just returned.
func (s *Store[T]) remember(object T) {
	s.mu.Lock()
	defer s.mu.Unlock()
	cached, exists := s.Get(object.GetNamespace(), object.GetName())
	if !s.isAhead(object) || s.deleted[string(object.GetUID())] || exists && !newer(object.GetResourceVersion(), cached.GetResourceVersion()) {
		return
	}
	s.recent.note(object)
	_ = s.objects.Update(object)
	if !exists {
		name := cache.MetaObjectToName(object)
		time.AfterFunc(unconfirmedFor, func() { s.dropUnconfirmed(name) })
	}
}

// dropUnconfirmed asks the API server about an object that the watch has still not delivered.
// A watch that is merely slow must not make it look deleted.
func (s *Store[T]) dropUnconfirmed(name cache.ObjectName) {
	s.mu.RLock()
	cached, exists := s.Get(name.Namespace, name.Name)
	var w watch
	if exists {
		w, _ = s.watchOf(cached)
	}
	s.mu.RUnlock()
	if !exists || w.ctx.Err() != nil {
		return
	}
	if _, confirmed, _ := w.store.GetByKey(name.String()); confirmed {
		return
	}
	if _, err := s.Fetch(w.ctx, name.Namespace, name.Name); !apierrors.IsNotFound(err) {
		time.AfterFunc(unconfirmedFor, func() { s.dropUnconfirmed(name) })
		return
	}
	s.forget(cached)
	var none T
	s.notify(cached, none)
}

// forget drops an object that is known to be gone.
func (s *Store[T]) forget(object T) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if cached, exists := s.Get(object.GetNamespace(), object.GetName()); exists && cached.GetUID() == object.GetUID() {
		s.deleted[string(object.GetUID())] = true
		s.recent.note(object)
		_ = s.objects.Delete(cached)
	}
}

// newer compares two resource versions of one kind. Anything is newer than none.
func newer(a, b string) bool {
	order, err := resourceversion.CompareResourceVersion(a, b)
	return b == "" || err == nil && order > 0
}
