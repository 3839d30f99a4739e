package web

import (
	"cmp"
	"iter"
	"math/rand/v2"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/tailbridge/tailbridge/proxies/internal/proxyconfig"
)

// A route is a proxyconfig.Route with its patterns compiled.
type route struct {
	*proxyconfig.Route
	// patterns is keyed by their text.
	patterns map[string]*regexp.Regexp
	backends []proxyconfig.Backend
	weight   int64
}

func newRoute(config *proxyconfig.Route) (*route, error) {
	r := &route{Route: config, backends: config.Backends}
	if config.Backend != "" {
		r.backends = []proxyconfig.Backend{{URL: config.Backend, Weight: 1}}
	}
	for _, backend := range r.backends {
		r.weight += int64(backend.Weight)
	}
	for _, match := range slices.Concat(config.Headers, config.Query, []proxyconfig.Match{{Value: config.Pattern, IsPattern: config.Pattern != ""}}) {
		if !match.IsPattern {
			continue
		}
		pattern, err := proxyconfig.CompilePattern(match.Value)
		if err != nil {
			return nil, err
		}
		if r.patterns == nil {
			r.patterns = map[string]*regexp.Regexp{}
		}
		r.patterns[match.Value] = pattern
	}
	return r, nil
}

// accepts tests every condition of the route except the host name and Path.
func (r *route) accepts(request *http.Request, path string) bool {
	if r.Method != "" && r.Method != request.Method || r.Pattern != "" && !r.patterns[r.Pattern].MatchString(path) {
		return false
	}
	for _, match := range r.Headers {
		values := request.Header.Values(match.Name)
		if strings.EqualFold(match.Name, "Host") {
			values = []string{request.Host}
		}
		if len(values) == 0 || !r.matches(match, strings.Join(values, ",")) {
			return false
		}
	}
	if len(r.Query) == 0 {
		return true
	}
	query := request.URL.Query()
	return !slices.ContainsFunc(r.Query, func(match proxyconfig.Match) bool {
		return !query.Has(match.Name) || !r.matches(match, query.Get(match.Name))
	})
}

func (r *route) matches(match proxyconfig.Match, value string) bool {
	if match.IsPattern {
		return r.patterns[match.Value].MatchString(value)
	}
	return value == match.Value
}

// choose picks a backend by weight. The result has a Status in place of a URL if the request cannot be forwarded.
func (r *route) choose() *proxyconfig.Backend {
	if r.Status != 0 || r.weight <= 0 {
		return &proxyconfig.Backend{Status: cmp.Or(r.Status, http.StatusInternalServerError)}
	}
	i := 0
	for left := rand.Int64N(r.weight); left >= int64(r.backends[i].Weight); i++ {
		left -= int64(r.backends[i].Weight)
	}
	return &r.backends[i]
}

// paths has the routes of one host name. The key of a prefix has no final slash.
type paths struct {
	exact, prefix map[string][]*route
	longest       int
}

func (p *paths) add(r *route) {
	if r.Exact {
		p.exact[r.Path] = append(p.exact[r.Path], r)
		return
	}
	prefix := strings.TrimRight(r.Path, "/")
	p.prefix[prefix], p.longest = append(p.prefix[prefix], r), max(p.longest, len(prefix))
}

// find tries the Exact routes, and then the prefixes from longest to shortest.
func (p *paths) find(request *http.Request, path string) *route {
	for _, r := range p.exact[path] {
		if r.accepts(request, path) {
			return r
		}
	}
	for end := len(path); end >= 0; end = strings.LastIndexByte(path[:end], '/') {
		if end > p.longest {
			continue
		}
		for _, r := range p.prefix[path[:end]] {
			if r.accepts(request, path) {
				return r
			}
		}
	}
	return nil
}

// pathsFor yields the routes for a host name: first those that list the name itself, and then the wildcards from longest to
// shortest.
func (l *listener) pathsFor(site *Site, host string) iter.Seq[*paths] {
	return func(yield func(*paths) bool) {
		try := func(key string) bool { return l.hosts[key] == nil || yield(l.hosts[key]) }
		if site.isTailnetName(host) && !try(proxyconfig.TailnetName) || host == "" || host == proxyconfig.TailnetName || !try(host) {
			return
		}
		for i := 1; i < len(host); i++ {
			if host[i] == '.' && !try(host[i:]) {
				return
			}
		}
	}
}

// hasRouteFor reports whether a route lists a host name, itself or by a wildcard. Routes without host names do not count.
func (l *listener) hasRouteFor(site *Site, host string) bool {
	for range l.pathsFor(site, host) {
		return true
	}
	return false
}

// match returns nil if no route matches a request. Repeated slashes count as one, as they do for many backends.
func (l *listener) match(site *Site, host string, request *http.Request) *route {
	path := request.URL.Path
	for strings.Contains(path, "//") {
		path = strings.ReplaceAll(path, "//", "/")
	}
	for p := range l.pathsFor(site, host) {
		if r := p.find(request, path); r != nil {
			return r
		}
	}
	if p := l.hosts[""]; p != nil {
		return p.find(request, path)
	}
	return nil
}

// hasDotSegment reports whether a path has a segment "." or "..". Like some servers, it also splits at backslashes and ignores ";"
// parameters.
func hasDotSegment(path string) bool {
	for segment := range strings.FieldsFuncSeq(path, func(r rune) bool { return r == '/' || r == '\\' }) {
		if segment, _, _ = strings.Cut(segment, ";"); segment == "." || segment == ".." {
			return true
		}
	}
	return false
}
