// Package memapi is a Kubernetes API server in memory, for tests that need thousands of clusters.
// It opens no socket and starts no goroutine, so it runs inside a testing/synctest bubble.
//
// It has resource versions, watches, merge patches, preconditions, status subresources, finalizers,
// graceful deletion of Pods and garbage collection. It has no admission, authorization or schema
// validation, and sets only the defaults that the operator reads.
package memapi

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
)

// Object is a pointer to a Kubernetes object.
type Object interface {
	metav1.Object
	runtime.Object
}

// Server holds one cluster's objects. The objects that it returns are shared, and must not be changed.
type Server struct {
	mu          sync.Mutex
	version     int
	collections map[schema.GroupVersionResource]*collection
	// created counts the objects that have had each name, and clusterIPs the addresses given out.
	created    map[string]int
	clusterIPs int
}

// collection is the objects of one resource, and every change to them.
type collection struct {
	resource schema.GroupVersionResource
	kind     schema.GroupVersionKind
	objects  map[types.NamespacedName]*revision
	history  []change
	// changed is closed and replaced when there may be more for watches to send.
	changed chan struct{}
}

// change is one write. before is nil for a creation, and after is the last state of a deleted object.
type change struct {
	version       int
	at            time.Time
	before, after *revision
	deleted       bool
}

// New returns a server without objects. Every namespace can be used without being created.
func New() *Server {
	return &Server{version: 1, collections: map[schema.GroupVersionResource]*collection{}, created: map[string]int{}}
}

// Version returns the resource version of the latest write.
func (s *Server) Version() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.version
}

// Objects returns every object, in no order.
func (s *Server) Objects() []Object {
	s.mu.Lock()
	defer s.mu.Unlock()
	var objects []Object
	for _, c := range s.collections {
		for _, stored := range c.objects {
			objects = append(objects, stored.object)
		}
	}
	return objects
}

func (s *Server) collection(resource schema.GroupVersionResource) (*collection, error) {
	kind, known := kinds[resource]
	if !known {
		return nil, apierrors.NewNotFound(resource.GroupResource(), "")
	}
	if s.collections[resource] == nil {
		s.collections[resource] = &collection{
			resource: resource, kind: kind, objects: map[types.NamespacedName]*revision{}, changed: make(chan struct{}),
		}
	}
	return s.collections[resource], nil
}

func nameOf(object Object) types.NamespacedName {
	return types.NamespacedName{Namespace: object.GetNamespace(), Name: object.GetName()}
}

func (c *collection) get(name types.NamespacedName) (*revision, error) {
	if stored, exists := c.objects[name]; exists {
		return stored, nil
	}
	return nil, apierrors.NewNotFound(c.resource.GroupResource(), name.Name)
}

// asOf returns the objects that existed at a resource version, sorted by namespace and name.
func (c *collection) asOf(version int) []*revision {
	objects := map[types.NamespacedName]*revision{}
	for _, change := range c.history[:c.countUntil(version)] {
		if name := nameOf(change.after.object); change.deleted {
			delete(objects, name)
		} else {
			objects[name] = change.after
		}
	}
	return slices.SortedFunc(maps.Values(objects), func(a, b *revision) int {
		return cmp.Compare(nameOf(a.object).String(), nameOf(b.object).String())
	})
}

// countUntil returns how many changes are no newer than a resource version.
func (c *collection) countUntil(version int) int {
	count, _ := slices.BinarySearchFunc(c.history, version+1, func(c change, version int) int { return c.version - version })
	return count
}

// commit gives an object the next resource version, stores or removes it, and wakes the watches.
func (s *Server) commit(c *collection, object Object, deleted bool) *revision {
	s.version++
	object.SetResourceVersion(strconv.Itoa(s.version))
	object.GetObjectKind().SetGroupVersionKind(c.kind)
	name, stored := nameOf(object), &revision{object: object}
	c.history = append(c.history, change{version: s.version, at: time.Now(), before: c.objects[name], after: stored, deleted: deleted})
	if deleted {
		delete(c.objects, name)
	} else {
		c.objects[name] = stored
	}
	c.wakeWatches()
	if deleted {
		s.deleteDependents(object.GetUID())
	}
	return stored
}

func (c *collection) conflict(object Object, format string, args ...any) error {
	return apierrors.NewConflict(c.resource.GroupResource(), object.GetName(), fmt.Errorf(format, args...))
}

// statusOf describes an error as the API does.
func statusOf(err error) *metav1.Status {
	known, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok {
		known = apierrors.NewBadRequest(err.Error())
	}
	status := known.Status()
	status.APIVersion, status.Kind = "v1", "Status"
	return &status
}
