package memapi

import (
	"bytes"
	"context"
	"errors"
	"hash/crc32"
	"io"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/watch"
)

// selector reports whether a list or a watch asks for an object, which may be nil.
type selector func(*revision) bool

func selectorOf(r *Request) (selector, error) {
	query := r.http.URL.Query()
	byLabel, labelErr := labels.Parse(query.Get("labelSelector"))
	byField, fieldErr := fields.ParseSelector(query.Get("fieldSelector"))
	return func(stored *revision) bool {
		return stored != nil && (r.Namespace == "" || r.Namespace == stored.object.GetNamespace()) &&
			byLabel.Matches(labels.Set(stored.object.GetLabels())) && (byField.Empty() || byField.Matches(fieldsOf(stored.object)))
	}, errors.Join(labelErr, fieldErr)
}

func fieldsOf(object Object) fields.Set {
	set := fields.Set{"metadata.name": object.GetName(), "metadata.namespace": object.GetNamespace()}
	if event, ok := object.(*corev1.Event); ok {
		set["reason"] = event.Reason
	}
	return set
}

// Lag makes the client's watches of a resource, those still to be opened included, show nothing
// newer than a resource version until catchUp is called. Other reads stay current.
func (c *Client) Lag(resource string, version int) (catchUp func()) {
	c.server.mu.Lock()
	defer c.server.mu.Unlock()
	c.lags[resource] = version
	return func() {
		c.server.mu.Lock()
		defer c.server.mu.Unlock()
		delete(c.lags, resource)
		for _, objects := range c.server.collections {
			if objects.resource.Resource == resource {
				objects.wakeWatches()
			}
		}
	}
}

// Batch makes the client's watches deliver changes together, once in each interval, so that a
// controller reconciles less often. An interval of zero delivers each change by itself again.
func (c *Client) Batch(interval time.Duration) {
	c.server.mu.Lock()
	defer c.server.mu.Unlock()
	c.interval = interval
}

func (c *collection) wakeWatches() {
	close(c.changed)
	c.changed = make(chan struct{})
}

// newest returns the newest version of a collection that the client's watches may show.
func (c *Client) newest(objects *collection) int {
	if version, lags := c.lags[objects.resource.Resource]; lags {
		return version
	}
	return c.server.version
}

// stream is the body of a watch.
type stream struct {
	ctx    context.Context
	cancel context.CancelFunc

	client   *Client
	objects  *collection
	selected selector
	format   format
	// delay is how long a change takes to arrive. Each resource has its own, so that on a virtual
	// clock the events of different watches arrive in the same order in every run.
	delay time.Duration

	unread bytes.Buffer
	// next is the index in the history of the first change that has not been sent.
	next int
}

func (c *Client) watch(r *Request, objects *collection, selected selector, f format) io.ReadCloser {
	s := &stream{client: c, objects: objects, selected: selected, format: f}
	s.ctx, s.cancel = context.WithCancel(r.http.Context())
	s.delay = time.Millisecond + time.Duration(crc32.ChecksumIEEE([]byte(objects.resource.Resource)))%time.Millisecond

	query := r.http.URL.Query()
	from, _ := strconv.Atoi(query.Get("resourceVersion")) // none means the same as 0
	streamingList := query.Get("sendInitialEvents") == "true"
	if from == 0 || streamingList {
		from = max(from, c.newest(objects))
		for _, stored := range objects.asOf(from) {
			if selected(stored) {
				s.unread.Write(f.frame(watch.Added, stored))
			}
		}
	}
	if streamingList {
		bookmark := objects.empty()
		bookmark.SetResourceVersion(strconv.Itoa(from))
		bookmark.SetAnnotations(map[string]string{metav1.InitialEventsAnnotationKey: "true"})
		s.unread.Write(f.frame(watch.Bookmark, &revision{object: bookmark}))
	}
	s.next = objects.countUntil(from)
	return s
}

func (s *stream) Read(into []byte) (int, error) {
	for s.unread.Len() == 0 {
		changed, due := s.advance()
		if s.unread.Len() > 0 {
			break
		}
		select {
		case <-changed:
		case <-due:
		case <-s.ctx.Done():
			return 0, io.EOF
		}
	}
	return s.unread.Read(into)
}

// advance buffers the next event. If there is none yet, it returns the channels to wait on.
func (s *stream) advance() (changed <-chan struct{}, due <-chan time.Time) {
	s.client.server.mu.Lock()
	defer s.client.server.mu.Unlock()
	for end := s.objects.countUntil(s.client.newest(s.objects)); s.next < end && s.unread.Len() == 0; s.next++ {
		change := s.objects.history[s.next]
		arrival := change.at.Add(s.delay)
		if interval := s.client.interval; interval > 0 {
			arrival = change.at.Truncate(interval).Add(interval)
		}
		if wait := time.Until(arrival); wait > 0 {
			return nil, time.After(wait)
		}
		switch was, is := s.selected(change.before), !change.deleted && s.selected(change.after); {
		case was && is:
			s.unread.Write(s.format.frame(watch.Modified, change.after))
		case is:
			s.unread.Write(s.format.frame(watch.Added, change.after))
		case was:
			s.unread.Write(s.format.frame(watch.Deleted, change.after))
		}
	}
	return s.objects.changed, nil
}

func (s *stream) Close() error {
	s.cancel()
	return nil
}
