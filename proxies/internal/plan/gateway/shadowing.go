package gateway

import (
	"slices"
	"strings"

	"github.com/tailbridge/tailbridge/proxies/internal/proxyconfig"
)

func isPlainPrefix(entry proxyconfig.Route) bool {
	return !entry.Exact && entry.Pattern == "" && entry.Method == "" && len(entry.Headers)+len(entry.Query) == 0
}

// unrestrictedPrefixes returns the indexes of the entries that serve a whole prefix to every caller, by that prefix without a final
// slash.
func unrestrictedPrefixes(entries []proxyconfig.Route) map[string][]int {
	unrestricted := map[string][]int{}
	for i, entry := range entries {
		if prefix := strings.TrimRight(entry.Path, "/"); isPlainPrefix(entry) && entry.Grants == nil && entry.Status == 0 {
			unrestricted[prefix] = append(unrestricted[prefix], i)
		}
	}
	return unrestricted
}

// noteShadowed adds a note to a route that requires a grant if another route takes its requests. It detects the two common cases: an
// older route has the same prefix, or a prefix covers the route's regular expression.
func (r *routeCompiler) noteShadowed(unrestricted map[string][]int) {
	if !r.limit.IsSet() {
		return
	}
	for _, entry := range r.Web.Routes[r.first:r.end] {
		var winners []int
		if isPlainPrefix(entry) {
			winners = slices.DeleteFunc(slices.Clone(unrestricted[strings.TrimRight(entry.Path, "/")]), func(i int) bool { return i > r.first })
		}
		for path := strings.TrimSuffix(widenPath(entry.Pattern), ".*"); path != ""; path = path[:max(strings.LastIndexByte(path, '/'), 0)] {
			winners = append(winners, unrestricted[path]...)
		}
		if i := slices.IndexFunc(winners, func(i int) bool { return shareHost(entry, r.Web.Routes[i]) }); i >= 0 {
			r.note("another route serves " + r.Web.Routes[winners[i]].Path + " without the grant, and comes first; give this route a longer prefix or a host name of its own")
			return
		}
	}
}

func shareHost(a, b proxyconfig.Route) bool {
	for listener, hosts := range a.On {
		if slices.ContainsFunc(hosts, func(host string) bool { return slices.Contains(b.On[listener], host) }) {
			return true
		}
	}
	return false
}
