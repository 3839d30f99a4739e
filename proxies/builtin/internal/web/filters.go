package web

import (
	"cmp"
	"net"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/tailbridge/tailbridge/proxies/internal/proxyconfig"
)

func (e exchange) editRequest(out *http.Request) {
	sent := *out.URL
	for _, filters := range e.filters {
		editHeader(out.Header, filters.Request)
		out.Host = cmp.Or(filters.Host, filters.Request.Set["Host"], out.Host)
		if filters.Path != nil {
			out.URL.Path, out.URL.RawPath = e.editedPath(&sent, filters.Path)
		}
	}
}

func (e exchange) editResponse(header http.Header, r *http.Request) {
	for _, filters := range e.filters {
		if editHeader(header, filters.Response); filters.CORS != nil {
			allowOrigin(header, r, filters.CORS)
		}
	}
}

func editHeader(header http.Header, edit proxyconfig.HeaderEdit) {
	for _, name := range edit.Remove {
		header.Del(name)
	}
	for name, value := range edit.Set {
		header.Set(name, value)
	}
	for name, value := range edit.Add {
		header.Add(name, value)
	}
}

// editedPath keeps the escapes of what follows a replaced prefix.
func (e exchange) editedPath(sent *url.URL, edit *proxyconfig.PathEdit) (plain, escaped string) {
	if escaped = edit.With; edit.Prefix {
		escaped = strings.TrimRight(edit.With, "/") + afterPrefix(sent.EscapedPath(), strings.TrimRight(e.route.Path, "/"))
	}
	escaped = "/" + strings.TrimPrefix(escaped, "/")
	plain, _ = url.PathUnescape(escaped) // the operator has validated the replacement, and net/http the request's path
	return plain, escaped
}

// afterPrefix removes a matched prefix from an escaped path. The path may have escaped any byte of the prefix, or repeated a slash.
func afterPrefix(escaped, prefix string) string {
	for i := range len(prefix) {
		for dropped := false; !dropped || prefix[i] == '/' && (strings.HasPrefix(escaped, "/") || hasEscapedSlash(escaped)); dropped = true {
			if strings.HasPrefix(escaped, "%") {
				escaped = escaped[len("%00"):]
			} else {
				escaped = escaped[min(1, len(escaped)):]
			}
		}
	}
	return escaped
}

func hasEscapedSlash(escaped string) bool {
	return len(escaped) >= 3 && strings.EqualFold(escaped[:3], "%2F")
}

// location returns the URL of a redirect. It has the listener's port, unless the redirect names a port or a scheme.
func (e exchange) location(r *http.Request, filters *proxyconfig.Filters) string {
	defaultPorts := map[string]uint16{"http": 80, "https": 443}
	to := url.URL{Scheme: "http", Host: cmp.Or(filters.Host, e.host), Path: r.URL.Path, RawPath: r.URL.RawPath, RawQuery: r.URL.RawQuery}
	if r.TLS != nil {
		to.Scheme = "https"
	}
	to.Scheme = cmp.Or(filters.Redirect.Scheme, to.Scheme)
	port := cmp.Or(filters.Redirect.Port, defaultPorts[filters.Redirect.Scheme], e.conn.Port)
	to.Host = strings.TrimSuffix(net.JoinHostPort(to.Host, strconv.Itoa(int(port))), ":"+strconv.Itoa(int(defaultPorts[to.Scheme])))
	if filters.Path != nil {
		to.Path, to.RawPath = e.editedPath(r.URL, filters.Path)
	}
	return to.String()
}

func isPreflight(r *http.Request) bool {
	return r.Method == http.MethodOptions && r.Header.Get("Origin") != "" && r.Header.Get("Access-Control-Request-Method") != ""
}

// allowOrigin replaces the backend's own CORS headers. For "*" it echoes the requested values, because browsers refuse "*" with
// credentials.
func allowOrigin(header http.Header, r *http.Request, cors *proxyconfig.CORS) {
	const prefix = "Access-Control-"
	for name := range header {
		if strings.HasPrefix(name, prefix) {
			delete(header, name)
		}
	}
	header.Add("Vary", "Origin")
	origin := r.Header.Get("Origin")
	if origin == "" || !slices.ContainsFunc(cors.Origins, func(allowed string) bool { return originMatches(allowed, origin) }) {
		return
	}
	set := func(name string, values []string, wildcard string) {
		if value := strings.Join(values, ", "); value == "*" && wildcard != "" {
			header.Set(prefix+name, wildcard)
		} else if value != "" {
			header.Set(prefix+name, value)
		}
	}
	header.Set(prefix+"Allow-Origin", origin)
	if set("Expose-Headers", cors.Expose, ""); cors.Credentials {
		header.Set(prefix+"Allow-Credentials", "true")
	}
	if isPreflight(r) {
		set("Allow-Methods", cors.Methods, r.Header.Get(prefix+"Request-Method"))
		set("Allow-Headers", cors.Headers, r.Header.Get(prefix+"Request-Headers"))
		header.Set(prefix+"Max-Age", strconv.Itoa(int(cors.MaxAge)))
	}
}

// originMatches treats a missing port as the scheme's default port.
func originMatches(allowed, origin string) bool {
	canonical := func(text string) string {
		if text = strings.ToLower(text); strings.HasPrefix(text, "https:") {
			return strings.TrimSuffix(text, ":443")
		}
		return strings.TrimSuffix(text, ":80")
	}
	matched, _ := path.Match(canonical(allowed), canonical(origin)) // a malformed pattern matches nothing
	return allowed == "*" || matched
}
