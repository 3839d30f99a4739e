package web

import (
	"context"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"regexp"
	"strings"
	"sync"

	"github.com/tailbridge/tailbridge/proxies/internal/proxyconfig"
)

type bufferPool struct{ sync.Pool }

func (p *bufferPool) Get() []byte       { return p.Pool.Get().(*[copyBuffer]byte)[:] }
func (p *bufferPool) Put(buffer []byte) { p.Pool.Put((*[copyBuffer]byte)(buffer)) }

const copyBuffer = 32 << 10

var (
	buffers = &bufferPool{sync.Pool{New: func() any { return new([copyBuffer]byte) }}}
	// discardLog drops ReverseProxy's messages about callers that disconnect during a response.
	discardLog  = log.New(io.Discard, "", 0)
	httpUpgrade = regexp.MustCompile(`(?i)\b(h2|http/|tls/)`)
)

// An exchange is a request that has been matched to a route.
type exchange struct {
	conn  *connection
	table *Table
	route *route
	host  string
	// filters are those of the route, and then those of the backend that was chosen.
	filters [2]*proxyconfig.Filters
}

// serveRoute checks a route's grants, and then answers the request itself or forwards it.
func (s *Server) serveRoute(w http.ResponseWriter, r *http.Request, e exchange) {
	if e.route.Status == http.StatusForbidden || !s.hasGrants(r.Context(), e.conn, e.route.Grants) {
		http.Error(w, "this route requires a tailnet grant; if you have it, see the route's conditions, and note that Pods and the internet have none", http.StatusForbidden)
		return
	}
	backend := e.route.choose()
	e.filters = [2]*proxyconfig.Filters{&e.route.Filters, &backend.Filters}
	for _, filters := range e.filters {
		switch {
		case filters.CORS != nil && isPreflight(r):
			e.editResponse(w.Header(), r)
			w.WriteHeader(http.StatusNoContent)
			return
		case filters.Redirect != nil:
			e.editResponse(w.Header(), r)
			http.Redirect(w, r, e.location(r, filters), filters.Redirect.Status)
			return
		}
	}
	if backend.URL == "" {
		http.Error(w, "the route has no backend that can be used; see its status", backend.Status)
		return
	}
	if e.route.Timeout > 0 {
		ctx, cancel := context.WithTimeout(r.Context(), e.route.Timeout)
		defer cancel()
		r = r.WithContext(ctx)
	}
	s.forward(w, r, e, backend)
}

// forward sends a request to a backend. Its path, query and Host stay as the caller sent them, unless a filter changes them.
func (s *Server) forward(w http.ResponseWriter, r *http.Request, e exchange, backend *proxyconfig.Backend) {
	// After an upgrade to HTTP/2 or TLS, later requests would bypass routing and grants. Clients continue without the upgrade.
	if upgrade := r.Header["Upgrade"]; upgrade != nil && httpUpgrade.MatchString(strings.Join(upgrade, ",")) {
		r.Header.Del("Upgrade")
	}
	proxy := httputil.ReverseProxy{
		Transport: s.transportTo(backend, e.table, r), BufferPool: buffers, ErrorLog: discardLog,
		Rewrite: func(request *httputil.ProxyRequest) {
			out := request.Out
			out.URL.RawQuery = r.URL.RawQuery
			setBackendURL(out, backend)
			s.setIdentityHeaders(out.Header, r, e.conn)
			e.editRequest(out)
			s.mirror(out, e)
		},
		ModifyResponse: func(response *http.Response) error {
			e.editResponse(response.Header, r)
			return nil
		},
		ErrorHandler: func(w http.ResponseWriter, r *http.Request, err error) {
			status := http.StatusBadGateway
			if cause := r.Context().Err(); errors.Is(cause, context.DeadlineExceeded) {
				status = http.StatusGatewayTimeout
			} else if cause == nil {
				s.DialFailed(err)
			}
			w.WriteHeader(status)
		},
	}
	proxy.ServeHTTP(w, r)
}

func (s *Server) transportTo(backend *proxyconfig.Backend, table *Table, r *http.Request) *http.Transport {
	return s.transports.choose(schemeOf(backend.URL), table.backendTLS[backend.TLS], r)
}

func setBackendURL(out *http.Request, backend *proxyconfig.Backend) {
	out.URL.Scheme, out.URL.Host = strings.Replace(schemeOf(backend.URL), "h2c", "http", 1), addressOf(backend.URL)
}

func schemeOf(backendURL string) string {
	scheme, _, _ := strings.Cut(backendURL, "://")
	return scheme
}

func addressOf(backendURL string) string {
	_, address, _ := strings.Cut(backendURL, "://")
	return address
}
