// Package relay stands between one client and an API server on loopback. It
// records the client's writes, and can fail, hold or cut off its calls.
package relay

import (
	"bytes"
	"context"
	"encoding/json"
	"encoding/pem"
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
)

// A Relay is a running proxy for an API server.
type Relay struct {
	// Config reaches the API server through the relay, with the same token.
	Config *rest.Config

	server   *httptest.Server
	upstream *httputil.ReverseProxy
	gate     *gate
	closing  chan struct{}

	mu     sync.Mutex
	writes []Call
	faults []*injected
}

// Fault disturbs the calls that When selects.
type Fault struct {
	When func(Call) bool
	// Times limits how many calls are disturbed. Zero is no limit.
	Times int

	// Status, if set, is returned without calling the API server. For example, 409 simulates a write conflict.
	Status int
	// Hang holds the call until the fault is cleared. The call is then passed on even if its sender has given up,
	// which simulates a late write.
	Hang bool
	// After runs once the API server has answered, before the client gets the answer.
	After func(Call)
}

type injected struct {
	Fault
	hits    int
	cleared chan struct{}
}

// Start relays to the API server of config. If rewrite is not nil, it may edit
// the URL of each call.
func Start(config *rest.Config, rewrite func(Call, *url.URL)) (*Relay, error) {
	target, err := url.Parse(config.Host)
	if err != nil {
		return nil, err
	}
	transport, err := rest.TransportFor(rest.AnonymousClientConfig(config))
	if err != nil {
		return nil, err
	}
	quiet := log.New(io.Discard, "", 0)
	r := &Relay{closing: make(chan struct{})}
	r.upstream = &httputil.ReverseProxy{
		Transport: transport,
		ErrorLog:  quiet,
		// To the client, an API server that is down is a broken connection.
		ErrorHandler: func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) },
		Rewrite: func(p *httputil.ProxyRequest) {
			p.SetURL(target)
			if rewrite != nil {
				rewrite(callOf(p.In, nil), p.Out.URL)
			}
		},
	}
	r.server = httptest.NewUnstartedServer(http.HandlerFunc(r.serve))
	r.gate = newGate(r.server.Listener)
	r.server.Listener, r.server.EnableHTTP2, r.server.Config.ErrorLog = r.gate, true, quiet
	r.server.StartTLS()

	r.Config = rest.CopyConfig(config)
	r.Config.Host = r.server.URL
	r.Config.CAData = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: r.server.Certificate().Raw})
	return r, nil
}

// Close stops the relay, and drops the calls that it holds.
func (r *Relay) Close() {
	close(r.closing)
	r.gate.shut()
	r.server.Close()
}

// Writes returns every call so far but the GETs, in the order they were answered.
func (r *Relay) Writes() []Call { return r.WritesAfter(0) }

// WritesAfter is Writes without the first n, which an earlier call has returned.
func (r *Relay) WritesAfter(n int) []Call {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.writes[n:])
}

// Drop closes every connection. The client is free to make new ones.
func (r *Relay) Drop() { r.gate.drop() }

// Partition stops all traffic without closing anything, until heal is called.
func (r *Relay) Partition() (heal func()) { return r.gate.block() }

// Inject starts a fault.
func (r *Relay) Inject(fault Fault) *Injection {
	f := &injected{Fault: fault, cleared: make(chan struct{})}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.faults = append(r.faults, f)
	return &Injection{relay: r, fault: f}
}

// An Injection is a fault in force.
type Injection struct {
	relay *Relay
	fault *injected
}

// Hits counts the calls that the fault has disturbed.
func (i *Injection) Hits() int {
	i.relay.mu.Lock()
	defer i.relay.mu.Unlock()
	return i.fault.hits
}

// Clear ends the fault, and lets go of the calls that it holds.
func (i *Injection) Clear() {
	i.relay.mu.Lock()
	defer i.relay.mu.Unlock()
	if at := slices.Index(i.relay.faults, i.fault); at >= 0 {
		i.relay.faults = slices.Delete(i.relay.faults, at, at+1)
		close(i.fault.cleared)
	}
}

func (r *Relay) faultFor(call Call) *injected {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, f := range r.faults {
		if (f.Times == 0 || f.hits < f.Times) && f.When(call) {
			f.hits++
			return f
		}
	}
	return &injected{}
}

func (r *Relay) serve(w http.ResponseWriter, request *http.Request) {
	body, err := io.ReadAll(request.Body)
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	request.Body = io.NopCloser(bytes.NewReader(body))
	call := callOf(request, body)
	fault := r.faultFor(call)
	if fault.Hang {
		select {
		case <-fault.cleared:
		case <-r.closing:
			panic(http.ErrAbortHandler)
		}
	}
	if call.Method == http.MethodGet && fault.Status == 0 && fault.After == nil {
		r.upstream.ServeHTTP(w, request)
		return
	}

	// A write that has arrived takes effect whether or not its sender waits.
	ctx, cancel := context.WithCancel(context.WithoutCancel(request.Context()))
	defer cancel()
	// Without this header the transport decompresses a large answer, so that a refusal can be read.
	request.Header.Del("Accept-Encoding")
	answer := httptest.NewRecorder()
	if fault.Status != 0 {
		refuse(answer, call, fault.Status)
	} else {
		r.upstream.ServeHTTP(answer, request.WithContext(ctx))
	}
	if call.Status = answer.Code; call.Status >= http.StatusBadRequest {
		call.Refusal = answer.Body.String()
	}
	if call.Method != http.MethodGet {
		r.mu.Lock()
		r.writes = append(r.writes, call)
		r.mu.Unlock()
	}
	if fault.After != nil {
		fault.After(call)
	}
	maps.Copy(w.Header(), answer.Header())
	w.WriteHeader(answer.Code)
	_, _ = answer.Body.WriteTo(w) // the client may have gone
}

func refuse(w http.ResponseWriter, call Call, code int) {
	resource := schema.GroupResource{Group: call.Group, Resource: call.Resource}
	status := apierrors.NewGenericServerResponse(code, call.Method, resource, call.Name, "injected by the test", 0, false).Status()
	status.APIVersion, status.Kind = "v1", "Status"
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(status)
}
