package gateway

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/tailbridge/tailbridge/proxies/internal/plan/table"
	"github.com/tailbridge/tailbridge/proxies/internal/proxyconfig"
)

// A routeCompiler compiles the rules of one route.
type routeCompiler struct {
	*compiler
	route Route
	// limit is the grant that the route itself requires. required adds those of the Gateway and the ListenerSets that it is attached to.
	limit, required table.Limit
	// attached is false if no listener allows the route. Such a route must not add a BackendTLSPolicy to the table.
	attached bool

	// unresolved is the first reference that cannot be used. dropped describes each rule that is invalid.
	unresolved     *problem
	dropped, notes []string
	patternsSize   int

	// refs are the parentRefs to the Gateway and its ListenerSets, and rejections has the problem of each. invalid applies to all of
	// them.
	refs       []gatewayv1.ParentReference
	rejections []*problem
	invalid    *problem
	// The route's entries in the table are those from first up to end, until the table is sorted.
	first, end int
}

// compile returns an entry for each match of each rule.
func (r *routeCompiler) compile() (entries []proxyconfig.Route) {
	for i, rule := range r.route.Rules {
		action, err := r.action(rule)
		matches := rule.Matches
		if len(matches) == 0 {
			matches = []gatewayv1.HTTPRouteMatch{{}}
		}
		var compiled []proxyconfig.Route
		for _, match := range matches {
			entry, hasPath, matchErr := r.withMatch(action, match)
			if err = cmp.Or(err, matchErr); hasPath {
				compiled = append(compiled, entry)
			} else if r.limit.IsSet() {
				r.note("the paths of the invalid match are not known, so other routes may serve them without the grant")
			}
		}
		if err != nil {
			// The specification asks for these first words.
			r.dropped = append(r.dropped, fmt.Sprintf("Dropped Rule %d: %.300v", i, err))
		}
		for _, entry := range compiled {
			switch {
			case err == nil:
				r.required.Apply(&entry)
			case r.limit.IsSet():
				// A dropped rule's requests fall through to other routes. That must not happen if the route requires a grant.
				table.Limit{Err: err}.Apply(&entry)
			default:
				continue
			}
			entries = append(entries, entry)
		}
	}
	if r.route.Kind == KindUDPRoute && r.required.IsSet() {
		r.note("every caller is refused, because a grant cannot be checked for UDP; limit the port in the tailnet's policy instead")
	}
	if r.route.UseDefaultGateways == gatewayv1.GatewayDefaultScopeAll {
		r.note("spec.useDefaultGateways has no effect; name each Gateway in parentRefs")
	}
	return entries
}

func (r *routeCompiler) note(text string) {
	if !slices.Contains(r.notes, text) {
		r.notes = append(r.notes, text)
	}
}

// failureStatus is the HTTP status for a request without a backend. gRPC reads 503 as UNAVAILABLE.
func (r *routeCompiler) failureStatus() int {
	if r.route.Kind == KindGRPCRoute {
		return 503
	}
	return 500
}

// action returns what a rule does with a request.
func (r *routeCompiler) action(rule gatewayv1.HTTPRouteRule) (out proxyconfig.Route, err error) {
	filters, usable, err := r.filters(rule.Filters)
	if out.Filters = filters; !usable {
		out.Filters, out.Status = proxyconfig.Filters{}, r.failureStatus()
	}
	for _, ref := range rule.BackendRefs {
		backend := r.backend(ref.BackendObjectReference)
		filters, usable, filtersErr := r.filters(ref.Filters)
		if backend.Filters, err = filters, cmp.Or(err, filtersErr); !usable {
			backend = proxyconfig.Backend{Status: r.failureStatus()}
		}
		if backend.Weight = ptr.Deref(ref.Weight, 1); backend.Weight > 0 {
			out.Backends = append(out.Backends, backend)
		}
	}
	if out.Backends == nil && out.Filters.Redirect == nil {
		out.Status = r.failureStatus()
	}
	if timeouts := rule.Timeouts; timeouts != nil {
		// The proxy does not retry, so only the shorter of the two timeouts matters.
		for _, text := range []*gatewayv1.Duration{timeouts.Request, timeouts.BackendRequest} {
			timeout, timeoutErr := time.ParseDuration(string(ptr.Deref(text, "0s")))
			if err = cmp.Or(err, timeoutErr); timeout > 0 {
				out.Timeout = min(cmp.Or(out.Timeout, timeout), timeout)
			}
		}
	}
	if rule.Retry != nil || rule.SessionPersistence != nil {
		r.note("retry and sessionPersistence have no effect; for the second, the backend must keep its sessions where all of its Pods find them")
	}
	return out, err
}

// withMatch adds a match to an entry. Only the first condition on each header or parameter counts, as the specification asks.
// With an error, the entry matches more broadly in place of the invalid conditions, and hasPath says whether its path is known at
// all.
func (r *routeCompiler) withMatch(entry proxyconfig.Route, match gatewayv1.HTTPRouteMatch) (_ proxyconfig.Route, hasPath bool, err error) {
	path := cmp.Or(match.Path, &gatewayv1.HTTPPathMatch{})
	switch value := ptr.Deref(path.Value, "/"); ptr.Deref(path.Type, gatewayv1.PathMatchPathPrefix) {
	case gatewayv1.PathMatchRegularExpression:
		entry.Path, entry.Pattern = "/", cmp.Or(value, "()")
		if err = r.checkPattern(value); err != nil {
			entry.Pattern = widenPath(value)
		}
	case gatewayv1.PathMatchExact:
		entry.Exact = true
		fallthrough
	case gatewayv1.PathMatchPathPrefix:
		entry.Path, err = url.PathUnescape(value)
	default:
		err = fmt.Errorf("the path's type %s is not known", *path.Type)
	}
	hasPath, entry.Method = err == nil || entry.Pattern != "", string(ptr.Deref(match.Method, ""))
	add := func(to *[]proxyconfig.Match, name, value string, isPattern bool) {
		if isPattern {
			if patternErr := r.checkPattern(value); patternErr != nil {
				err, value = errors.Join(err, patternErr), anyValue
			}
		}
		if !slices.ContainsFunc(*to, func(earlier proxyconfig.Match) bool { return earlier.Name == name }) {
			*to = append(*to, proxyconfig.Match{Name: name, Value: value, IsPattern: isPattern})
		}
	}
	for _, header := range match.Headers {
		// Matching sees the headers as the caller sent them, so such a condition would let in anyone who claims the identity.
		if proxyconfig.IsIdentityHeader(string(header.Name)) {
			err = errors.Join(err, fmt.Errorf("the header %s is set only after a route is chosen, so it cannot be matched; require a grant instead", header.Name))
			continue
		}
		add(&entry.Headers, strings.ToLower(string(header.Name)), header.Value, ptr.Deref(header.Type, "") == gatewayv1.HeaderMatchRegularExpression)
	}
	for _, parameter := range match.QueryParams {
		add(&entry.Query, string(parameter.Name), parameter.Value, ptr.Deref(parameter.Type, "") == gatewayv1.QueryParamMatchRegularExpression)
	}
	return entry, hasPath, err
}
