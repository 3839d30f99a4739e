package continuity

import (
	"context"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
)

// A stream is the watch of one resource. An informer would not do, because it hides when it has missed events.
type stream struct {
	list  func(context.Context, metav1.ListOptions) (runtime.Object, error)
	watch func(context.Context, metav1.ListOptions) (watch.Interface, error)

	// objects holds, by name, the objects that existed at the resource version in reached.
	objects map[string]metav1.Object
	reached uint64
}

type listWatcher[List runtime.Object] interface {
	List(context.Context, metav1.ListOptions) (List, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

func newStream[List runtime.Object](client listWatcher[List]) *stream {
	return &stream{watch: client.Watch, list: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return client.List(ctx, options)
	}}
}

func parseVersion(text string) uint64 {
	version, _ := strconv.ParseUint(text, 10, 64) // the lab's API servers write only numbers
	return version
}

func versionOf(object metav1.Object) uint64 { return parseVersion(object.GetResourceVersion()) }

// read lists the objects by name, and returns the list's resource version.
func (s *stream) read(ctx context.Context) (map[string]metav1.Object, uint64, error) {
	list, err := s.list(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, 0, err
	}
	objects := map[string]metav1.Object{}
	err = meta.EachListItem(list, func(item runtime.Object) error {
		object := item.(metav1.Object)
		objects[object.GetName()] = object
		return nil
	})
	return objects, parseVersion(list.(metav1.ListInterface).GetResourceVersion()), err
}

// queue records that an object has changed or was deleted. c.mu is held.
func (c *Checker) queue(version uint64, object metav1.Object, deleted bool) {
	at := time.Now()
	c.events = append(c.events, event{version: version, apply: func(m *model) { m.observe(at, object, deleted) }})
}

// relist lists the objects, and queues an event for each one that has changed. Such an object may have had other
// states in between.
func (c *Checker) relist(ctx context.Context, s *stream) error {
	objects, version, err := s.read(ctx)
	if err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for name, old := range s.objects {
		if objects[name] == nil || versionOf(objects[name]) != versionOf(old) {
			c.events = append(c.events, event{version: s.reached, after: true, apply: func(m *model) { m.markUncertain(old) }})
		}
		if objects[name] == nil {
			c.queue(version, old, true)
		}
	}
	for name, object := range objects {
		if old := s.objects[name]; old == nil || versionOf(old) != versionOf(object) {
			c.queue(versionOf(object), object, false)
		}
	}
	s.objects, s.reached = objects, version
	return nil
}

func (c *Checker) follow(ctx context.Context, s *stream) {
	for {
		if missed := c.receive(ctx, s); missed {
			_ = c.relist(ctx, s) // the next watch fails in the same way
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(50 * time.Millisecond):
		}
	}
}

// receive queues one watch's events, and reports whether the API server no longer has the next one.
func (c *Checker) receive(ctx context.Context, s *stream) (missed bool) {
	watcher, err := s.watch(ctx, metav1.ListOptions{ResourceVersion: strconv.FormatUint(s.reached, 10)})
	if err != nil {
		return apierrors.IsResourceExpired(err) || apierrors.IsGone(err)
	}
	defer watcher.Stop()
	defer context.AfterFunc(ctx, watcher.Stop)()
	for received := range watcher.ResultChan() {
		object, ok := received.Object.(metav1.Object)
		if !ok {
			return true
		}
		c.mu.Lock()
		s.objects[object.GetName()], s.reached = object, versionOf(object)
		if received.Type == watch.Deleted {
			delete(s.objects, object.GetName())
		}
		c.queue(s.reached, object, received.Type == watch.Deleted)
		c.mu.Unlock()
	}
	return false
}

// await waits until a stream has queued all that a list shows now.
func (c *Checker) await(ctx context.Context, s *stream) error {
	listed, version, err := s.read(ctx)
	for err == nil && c.isBehind(s, listed, version) {
		time.Sleep(5 * time.Millisecond)
		err = ctx.Err()
	}
	return err
}

func (c *Checker) isBehind(s *stream, listed map[string]metav1.Object, version uint64) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, object := range listed {
		if versionOf(object) > s.reached {
			return true
		}
	}
	for name, object := range s.objects {
		if listed[name] == nil && versionOf(object) <= version {
			return true
		}
	}
	return false
}
