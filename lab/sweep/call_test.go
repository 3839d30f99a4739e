package sweep

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/tailbridge/tailbridge/lab/internal/memapi"
)

// A call is a request that the operator makes, described in a way that is the same in every run.
type call struct {
	tailscale                           bool
	method, resource, subresource, name string
}

func (c call) String() string {
	return strings.Join(strings.Fields(c.method+" "+c.resource+" "+c.name+" "+c.subresource), " ")
}

// An occurrence is the nth time that a call is made since the user's change. Each call is counted separately,
// because the order of different calls varies between runs.
type occurrence struct {
	call
	n int
}

func (o occurrence) String() string { return fmt.Sprint(o.call, " ", o.n) }

// outcome is what becomes of a call.
type outcome string

const (
	answered outcome = "answered"
	refused  outcome = "refused"
	// unanswered is a call whose connection breaks, whether or not it took effect.
	unanswered outcome = "unanswered"
)

// maxCalls stops an operator that calls in a loop, during which the virtual clock would stand still.
const maxCalls = 5000

var errInjected = errors.New("injected by the sweep")

// intercept records a call and carries it out with serve, unless a fault says otherwise. Calls
// pass one at a time, so that the lab's checks see the state after each.
func (l *lab) intercept(o *operator, c call, serve func() (status int)) outcome {
	l.mu.Lock()
	defer l.mu.Unlock()
	if o.dead {
		return unanswered
	}
	if l.total++; l.total == maxCalls {
		l.t.Errorf("the operator has made %d calls, the last of them %s", maxCalls, c)
		l.kill()
	}
	l.counts[c]++
	this := occurrence{c, l.counts[c]}
	l.calls = append(l.calls, this)

	var strike fault
	if this == l.target {
		strike, l.struck = l.fault, true
		l.timeline.note("FAULT: %s", strike.name)
	}
	if strike.before != nil {
		strike.before(l, c)
	}
	if l.refuses != nil && l.refuses(c) {
		l.timeline.note("%s: refused", c)
		return refused
	}
	l.timeline.note("%s: %d", c, serve())
	l.checkAlways()
	if strike.after != nil {
		strike.after(l, c)
		return unanswered
	}
	return answered
}

// RoundTrip handles the operator's calls to Kubernetes. Calls about Leases succeed even after the operator has
// died, so that it releases its shards and the test need not wait for the Leases to expire.
func (o *operator) RoundTrip(request *http.Request) (*http.Response, error) {
	r, err := memapi.Parse(request)
	if err != nil {
		return nil, err
	}
	resource := r.Resource.Resource
	if r.Watch || resource == "leases" || resource == "events" {
		return o.client.Serve(r), nil
	}
	if err := request.Context().Err(); err != nil {
		return nil, err
	}
	var response *http.Response
	switch o.lab.intercept(o, call{method: request.Method, resource: resource, subresource: r.Subresource, name: r.Name}, func() int {
		response = o.client.Serve(r) //nolint:bodyclose // the operator closes it
		return response.StatusCode
	}) {
	case unanswered:
		return nil, errInjected
	case refused:
		if request.Method == http.MethodGet {
			return memapi.Refusal(apierrors.NewInternalError(errInjected)), nil
		}
		return memapi.Refusal(apierrors.NewForbidden(r.Resource.GroupResource(), r.Name, errInjected)), nil
	default:
		return response, nil
	}
}

// ServeHTTP takes the operator's calls to Tailscale.
func (o *operator) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	l := o.lab
	body, err := io.ReadAll(request.Body)
	if err != nil {
		return
	}
	request.Body = io.NopCloser(bytes.NewReader(body))

	answer := httptest.NewRecorder()
	switch l.intercept(o, l.tailscaleCall(request, body), func() int {
		l.tailscaleAPI.ServeHTTP(answer, request)
		l.node.Wake()
		return answer.Code
	}) {
	case unanswered:
		panic(http.ErrAbortHandler)
	case refused:
		http.Error(w, errInjected.Error(), http.StatusInternalServerError)
	default:
		maps.Copy(w.Header(), answer.Header())
		w.WriteHeader(answer.Code)
		_, _ = w.Write(answer.Body.Bytes())
	}
}

// tailscaleCall names a device by its host name and an auth key by its description, since IDs depend on the order of calls.
func (l *lab) tailscaleCall(request *http.Request, body []byte) call {
	path := strings.TrimPrefix(strings.TrimPrefix(request.URL.Path, "/api/v2/"), "tailnet/-/")
	parts := append(strings.Split(path, "/"), "", "")
	c := call{tailscale: true, method: request.Method, resource: parts[0], name: parts[1], subresource: parts[2]}
	switch c.resource {
	case "device":
		c.name = l.hostnameOf(c.name)
	case "keys":
		var key struct{ Description string }
		_ = json.Unmarshal(body, &key) // a revocation has no body, and so no name
		c.name = strings.TrimPrefix(key.Description, "tailbridge ")
	}
	return c
}

// hostnameOf returns the host name that a device had when the operator first asked about it.
func (l *lab) hostnameOf(id string) string {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.hostnames[id] == "" {
		device, _ := l.tailnetState().Device(id)
		l.hostnames[id] = device.Hostname
	}
	return l.hostnames[id]
}
