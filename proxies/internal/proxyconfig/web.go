package proxyconfig

import (
	"crypto/tls"
	"encoding/json"
	"errors"
	"regexp"
	"strings"
	"time"
	"unicode"
)

// The keys of a route table's Secret.
const (
	// TableKey holds a Web, compressed.
	TableKey = "routes.json.gz"
	// KeyPairsKey holds the KeyPairs that the Web refers to.
	KeyPairsKey = "certificates.json"
)

// KeyPairs are keyed by "<namespace>/<name>" of the user's Secret.
type KeyPairs map[string]KeyPair

// A KeyPair is a certificate chain and its private key, in PEM.
type KeyPair struct {
	Certificate string `json:"certificate"`
	Key         string `json:"key"`
}

// Parse checks that the key is the certificate's.
func (p KeyPair) Parse() (tls.Certificate, error) {
	return tls.X509KeyPair([]byte(p.Certificate), []byte(p.Key))
}

// ParseTable reads the data of a route table's Secret. Its errors never quote that.
func ParseTable(data map[string][]byte) (web *Web, pairs KeyPairs, err error) {
	if json.Unmarshal(Decompress(data[TableKey]), &web) != nil || web == nil || json.Unmarshal(data[KeyPairsKey], &pairs) != nil {
		return nil, nil, errors.New("its route table is missing or damaged")
	}
	return web, pairs, nil
}

// Web is a route table and the ports that serve it. Ingresses and Gateways both compile to it.
//
// A Web inside a Config is read by proxies of any age, so it has only paths and single backends.
type Web struct {
	// Name is a Tailscale Service's DNS name. A device knows its own.
	Name      string     `json:"name,omitempty"`
	Listeners []Listener `json:"listeners"`
	// Routes are in the order of their precedence. That of the host names comes first, and is not part of the order.
	Routes []Route `json:"routes"`
	// Funnel also serves port 443 to the internet, and OnPod all listeners to the cluster.
	Funnel bool `json:"funnel,omitempty"`
	OnPod  bool `json:"onPod,omitempty"`
	// AnyHost has a device answer plain HTTP also for the host names that no route lists.
	AnyHost bool `json:"anyHost,omitempty"`
	// BackendTLS is keyed by Backend.TLS. ClientCertificate, if set, is the key pair that those backends are shown.
	BackendTLS        map[string]BackendTLS `json:"backendTLS,omitempty"`
	ClientCertificate string                `json:"clientCertificate,omitempty"`
}

// Protocol is what a Listener carries.
type Protocol string

// The protocols. With Listener.TLS, HTTP is HTTPS, and TCP is routed by SNI.
const (
	HTTP Protocol = ""
	TCP  Protocol = "TCP"
	UDP  Protocol = "UDP"
)

// A Listener is one port of a Web, or the part of that which has a host name.
type Listener struct {
	Port     uint16   `json:"port"`
	Protocol Protocol `json:"protocol,omitempty"`
	// Host is a name, a wildcard such as *.example.com, or empty for all names that no other listener has.
	Host string `json:"host,omitempty"`
	TLS  bool   `json:"tls,omitempty"`
	// Passthrough leaves the TLS handshake to the backend.
	Passthrough bool `json:"passthrough,omitempty"`
	// Certificates are keys of KeyPairs. The tailnet's certificate is served beside them.
	Certificates []string `json:"certificates,omitempty"`
	// ClientCAs, in PEM, must have signed the caller's certificate. With ClientOptional one is only asked for.
	ClientCAs      string `json:"clientCAs,omitempty"`
	ClientOptional bool   `json:"clientOptional,omitempty"`
	// Redirect answers every request with its HTTPS URL.
	Redirect bool `json:"redirect,omitempty"`
	// PodPort, if set, also serves the listener to the cluster, on that port of the Pod.
	PodPort uint16 `json:"podPort,omitempty"`
}

// OwnName stands for Web.Name among the host names of a Route.
const TailnetName = "@"

// A Route says which requests or connections it takes, and what becomes of them.
type Route struct {
	// On has its host names, written as in Listener.Host, by the index of each listener. Without it the route is for all.
	On map[int][]string `json:"on,omitempty"`
	// Path matches whole segments at the start of a request's path or, if Exact, all of it. Pattern, if set, must match all of it too.
	Path    string  `json:"path"`
	Exact   bool    `json:"exact,omitempty"`
	Pattern string  `json:"pattern,omitempty"`
	Method  string  `json:"method,omitempty"`
	Headers []Match `json:"headers,omitempty"`
	Query   []Match `json:"query,omitempty"`

	// Grants are application capabilities, all of which the caller must have.
	Grants []string `json:"grants,omitempty"`
	// Status, if set, answers every request that Grants let pass.
	Status  int           `json:"status,omitempty"`
	Filters Filters       `json:"filters,omitzero"`
	Timeout time.Duration `json:"timeout,omitempty"`
	// Backend is the URL of the only one. Otherwise Backends share the requests.
	Backend  string    `json:"backend,omitempty"`
	Backends []Backend `json:"backends,omitempty"`
}

// A Match is a header or a query parameter that a request must have.
type Match struct {
	Name  string `json:"name"`
	Value string `json:"value"`
	// IsPattern makes Value a regular expression for all of the text.
	IsPattern bool `json:"isPattern,omitempty"`
}

// A Backend takes a share of a route's requests.
type Backend struct {
	// URL is <scheme>://<host>:<port>, and the scheme is http, https or h2c. Without one, the requests get Status.
	URL    string `json:"url,omitempty"`
	Status int    `json:"status,omitempty"`
	Weight int32  `json:"weight,omitempty"`
	// TLS, if set, is a key of Web.BackendTLS. Otherwise the certificate of an https backend is not checked.
	TLS     string  `json:"tls,omitempty"`
	Filters Filters `json:"filters,omitzero"`
}

// BackendTLS says how a backend's certificate is checked.
type BackendTLS struct {
	// ServerName is sent as SNI. The certificate must have it, or else one of the DNS names and URIs in Names if there are any.
	ServerName string   `json:"serverName"`
	Names      []string `json:"names,omitempty"`
	// CAs are in PEM. Without any, the public ones are trusted.
	CAs string `json:"cas,omitempty"`
}

// Filters change a request or its response.
type Filters struct {
	Request  HeaderEdit `json:"request,omitzero"`
	Response HeaderEdit `json:"response,omitzero"`
	// Host and Path are those of the request to the backend, or with Redirect those of the new location.
	Host     string    `json:"host,omitempty"`
	Path     *PathEdit `json:"path,omitempty"`
	Redirect *Redirect `json:"redirect,omitempty"`
	Mirrors  []Mirror  `json:"mirrors,omitempty"`
	CORS     *CORS     `json:"cors,omitempty"`
}

// A HeaderEdit has the values to set and to add, by header.
type HeaderEdit struct {
	Set    map[string]string `json:"set,omitempty"`
	Add    map[string]string `json:"add,omitempty"`
	Remove []string          `json:"remove,omitempty"`
}

// A PathEdit replaces all of a path, or only the Prefix that the route matched.
type PathEdit struct {
	With   string `json:"with"`
	Prefix bool   `json:"prefix,omitempty"`
}

// A Redirect keeps the request's scheme and port unless it names others.
type Redirect struct {
	Status int    `json:"status"`
	Scheme string `json:"scheme,omitempty"`
	Port   uint16 `json:"port,omitempty"`
}

// A Mirror gets a copy of a Share, from 0 to 1, of the requests.
type Mirror struct {
	Backend Backend `json:"backend"`
	Share   float64 `json:"share"`
}

// CORS is as in the Gateway API's filter.
type CORS struct {
	Origins     []string `json:"origins,omitempty"`
	Methods     []string `json:"methods,omitempty"`
	Headers     []string `json:"headers,omitempty"`
	Expose      []string `json:"expose,omitempty"`
	Credentials bool     `json:"credentials,omitempty"`
	MaxAge      int32    `json:"maxAge,omitempty"`
}

// CompilePattern returns a regular expression that must match all of a text.
func CompilePattern(pattern string) (*regexp.Regexp, error) {
	if _, err := regexp.Compile(pattern); err != nil {
		return nil, err
	}
	return regexp.Compile(AnchorPattern(pattern))
}

// AnchorPattern makes a regular expression match only a whole string.
func AnchorPattern(pattern string) string { return `^(?:` + pattern + `)$` }

// HostMatches reports whether a host name, which may be a wildcard itself, is among those that a pattern as in Listener.Host stands for.
func HostMatches(pattern, host string) bool {
	return pattern == "" || pattern == host || strings.HasPrefix(pattern, "*.") && strings.HasSuffix(host, pattern[1:])
}

// HeaderAsRead is the name of a header in lower case, as the many servers see it that read all punctuation as a hyphen.
func NormalizeHeader(header string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return unicode.ToLower(r)
		}
		return '-'
	}, header)
}

// IsIdentityHeader reports whether a backend would take a header for the proxy's word on who the caller is.
func IsIdentityHeader(header string) bool {
	name := NormalizeHeader(header)
	return strings.HasPrefix(name, "tailscale-") || name == "x-forwarded-for" || name == "forwarded"
}
