package memapi

import (
	"bytes"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
)

// Client is one client's connection to a server. Its watches can be made to lag.
type Client struct {
	server *Server
	// lags has, by resource, the newest version that watches may show. The server's lock guards it.
	lags map[string]int
	// interval is that of Batch. The server's lock guards it.
	interval time.Duration
}

// Connect returns a new client.
func (s *Server) Connect() *Client { return &Client{server: s, lags: map[string]int{}} }

// Config returns the config of a Kubernetes client that sends every request to transport.
func Config(transport http.RoundTripper) *rest.Config {
	return &rest.Config{Host: "http://kubernetes.invalid", Transport: transport, QPS: -1}
}

// Request is a call to the API.
type Request struct {
	Resource    schema.GroupVersionResource
	Subresource string
	// NamespacedName has no name in a list or a watch. In a creation, it has the new object's name.
	types.NamespacedName
	Watch bool

	http *http.Request
	body []byte
	// object is the body of a creation or an update.
	object Object
}

// Parse reads a request, and its body.
func Parse(request *http.Request) (*Request, error) {
	r := &Request{http: request, Watch: request.URL.Query().Get("watch") == "true"}
	if request.Body != nil {
		defer request.Body.Close()
		var err error
		if r.body, err = io.ReadAll(request.Body); err != nil {
			return nil, err
		}
	}
	parts := strings.Split(strings.Replace(request.URL.Path, "/api/", "/apis//", 1), "/")
	if len(parts) < 5 {
		return r, nil // no resource, which Serve answers with 404
	}
	r.Resource.Group, r.Resource.Version, parts = parts[2], parts[3], parts[4:]
	if len(parts) > 2 && parts[0] == "namespaces" {
		r.Namespace, parts = parts[1], parts[2:]
	}
	parts = append(parts, "", "")
	r.Resource.Resource, r.Name, r.Subresource = parts[0], parts[1], parts[2]
	if kind, known := kinds[r.Resource]; known && (request.Method == http.MethodPost || request.Method == http.MethodPut) {
		r.object = must(scheme.New(kind)).(Object)
		if err := formatOf(request.Header, "Content-Type").decode(r.body, r.object); err != nil {
			return nil, err
		}
		r.object.SetNamespace(r.Namespace)
		r.Name = r.object.GetName()
	}
	return r, nil
}

// RoundTrip implements http.RoundTripper.
func (c *Client) RoundTrip(request *http.Request) (*http.Response, error) {
	parsed, err := Parse(request)
	if err != nil {
		return nil, err
	}
	if err := request.Context().Err(); err != nil {
		return nil, err
	}
	return c.Serve(parsed), nil
}

// Serve carries out a request.
func (c *Client) Serve(r *Request) *http.Response {
	c.server.mu.Lock()
	defer c.server.mu.Unlock()
	objects, err := c.server.collection(r.Resource)
	if err != nil {
		return Refusal(err)
	}
	f := formatOf(r.http.Header, "Accept")
	if r.Name == "" && r.http.Method == http.MethodGet {
		selected, err := selectorOf(r)
		switch {
		case err != nil:
			return Refusal(err)
		case r.Watch:
			return respond(http.StatusOK, f, c.watch(r, objects, selected, f))
		}
		return respondWith(http.StatusOK, f, f.encode(objects.list(selected, c.server.version)))
	}
	stored, err := c.server.act(objects, r)
	switch {
	case err != nil:
		return Refusal(err)
	case r.http.Method == http.MethodPost:
		return respondWith(http.StatusCreated, f, stored.encoded(f))
	}
	return respondWith(http.StatusOK, f, stored.encoded(f))
}

func (s *Server) act(c *collection, r *Request) (*revision, error) {
	if r.http.Method == http.MethodPost {
		return s.create(c, r.object)
	}
	stored, err := c.get(r.NamespacedName)
	switch method := r.http.Method; {
	case err != nil || method == http.MethodGet:
		return stored, err
	case method == http.MethodPut:
		return s.update(c, stored, r.object, r.Subresource)
	case method == http.MethodPatch && r.http.Header.Get("Content-Type") == string(types.MergePatchType):
		return s.patch(c, stored, r.body, r.Subresource)
	case method == http.MethodDelete:
		options := &metav1.DeleteOptions{}
		if len(r.body) > 0 {
			if err := formatOf(r.http.Header, "Content-Type").decode(r.body, options); err != nil {
				return nil, err
			}
		}
		return s.delete(c, stored, options)
	}
	return nil, apierrors.NewMethodNotSupported(c.resource.GroupResource(), r.http.Method+" "+r.http.Header.Get("Content-Type"))
}

func (c *collection) list(selected selector, version int) runtime.Object {
	var items []runtime.Object
	for _, stored := range c.objects {
		if selected(stored) {
			items = append(items, stored.object)
		}
	}
	kind := c.kind.GroupVersion().WithKind(c.kind.Kind + "List")
	list := must(scheme.New(kind))
	list.GetObjectKind().SetGroupVersionKind(kind)
	must(meta.ListAccessor(list)).SetResourceVersion(strconv.Itoa(version))
	return must(list, meta.SetList(list, items))
}

// Refusal returns the response that reports an error, such as one of apierrors.
func Refusal(err error) *http.Response {
	status := statusOf(err)
	return respondWith(int(status.Code), asJSON, asJSON.encode(status))
}

func respondWith(status int, f format, body []byte) *http.Response {
	return respond(status, f, io.NopCloser(bytes.NewReader(body)))
}

func respond(status int, f format, body io.ReadCloser) *http.Response {
	return &http.Response{StatusCode: status, Header: http.Header{"Content-Type": {string(f)}}, Body: body, ContentLength: -1}
}
