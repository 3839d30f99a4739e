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

// Parse also checks that the private key matches the certificate.
func (p KeyPair) Parse() (tls.Certificate, error) {
	return tls.X509KeyPair([]byte(p.Certificate), []byte(p.Key))
}

// ParseTable reads the data of a route table's Secret. Its errors never quote the data, which holds private keys.
func ParseTable(data map[string][]byte) (web *Web, pairs KeyPairs, err error) {
	if json.Unmarshal(Decompress(data[TableKey]), &web) != nil || web == nil || json.Unmarshal(data[KeyPairsKey], &pairs) != nil {
		return nil, nil, errors.New("its route table is missing or damaged")
	}
	return web, pairs, nil
}

// Web is a route table and the ports that serve it. Ingresses and Gateways both compile to it.
//
// Proxies of every release read a Web inside a Config, so such a Web has only paths and single backends.
type Web struct {
	// Name is a Tailscale Service's DNS name. It is empty for a device, which knows its own name.
	Name      string     `json:"name,omitempty"`
	Listeners []Listener `json:"listeners"`
	// Routes are in order of precedence. The proxy first picks the most specific host name and path, whatever this order.
	Routes []Route `json:"routes"`
	// Funnel also serves port 443 to the internet, and OnPod all listeners to the cluster.
	Funnel bool `json:"funnel,omitempty"`
	OnPod  bool `json:"onPod,omitempty"`
	// AnyHost makes a device answer plain HTTP even for host names that no route lists.
	AnyHost bool `json:"anyHost,omitempty"`
	// BackendTLS is keyed by Backend.TLS. ClientCertificate, if set, names the key pair that the proxy presents to those backends.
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

// A Listener is one port of a Web, or one host name on that port.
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
	// ClientCAs, in PEM, must have signed the caller's certificate. With ClientOptional, a certificate is requested but not required.
	ClientCAs      string `json:"clientCAs,omitempty"`
	ClientOptional bool   `json:"clientOptional,omitempty"`
	// Redirect answers every request with its HTTPS URL.
	Redirect bool `json:"redirect,omitempty"`
	// PodPort, if set, also serves the listener to the cluster, on that port of the Pod.
	PodPort uint16 `json:"podPort,omitempty"`
}

// TailnetName is a placeholder for Web.Name among the host names of a Route.
const TailnetName = "@"

// A Route matches requests or connections, and says what to do with them.
type Route struct {
	// On maps the index of a listener to the route's host names there, written like Listener.Host. If it is nil, the route applies to
	// all listeners and hosts.
	On map[int][]string `json:"on,omitempty"`
	// Path matches whole segments at the start of a request's path, or the whole path if Exact. Pattern, if set, must also match the
	// whole path.
	Path    string  `json:"path"`
	Exact   bool    `json:"exact,omitempty"`
	Pattern string  `json:"pattern,omitempty"`
	Method  string  `json:"method,omitempty"`
	Headers []Match `json:"headers,omitempty"`
	Query   []Match `json:"query,omitempty"`

	// Grants are application capabilities, all of which the caller must have.
	Grants []string `json:"grants,omitempty"`
	// Status, if set, is the response to every caller who has the Grants.
	Status  int           `json:"status,omitempty"`
	Filters Filters       `json:"filters,omitzero"`
	Timeout time.Duration `json:"timeout,omitempty"`
	// Backend is the URL of a single backend. If it is empty, Backends share the requests by weight.
	Backend  string    `json:"backend,omitempty"`
	Backends []Backend `json:"backends,omitempty"`
}

// A Match is a header or a query parameter that a request must have.
type Match struct {
	Name  string `json:"name"`
	Value string `json:"value"`
	// IsPattern makes Value a regular expression that must match the whole value.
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
	// ServerName is sent as SNI. The certificate must be valid for one of the DNS names and URIs in Names, or for ServerName if Names is
	// empty.
	ServerName string   `json:"serverName"`
	Names      []string `json:"names,omitempty"`
	// CAs are in PEM. Without any, the public ones are trusted.
	CAs string `json:"cas,omitempty"`
}

// Filters change a request or its response.
type Filters struct {
	Request  HeaderEdit `json:"request,omitzero"`
	Response HeaderEdit `json:"response,omitzero"`
	// Host and Path rewrite the request to the backend. With Redirect, they set the new location instead.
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

// A Mirror gets copies of requests. Share is the fraction that is copied, from 0 to 1.
type Mirror struct {
	Backend Backend `json:"backend"`
	Share   float64 `json:"share"`
}

// CORS holds the settings of the Gateway API's CORS filter.
type CORS struct {
	Origins     []string `json:"origins,omitempty"`
	Methods     []string `json:"methods,omitempty"`
	Headers     []string `json:"headers,omitempty"`
	Expose      []string `json:"expose,omitempty"`
	Credentials bool     `json:"credentials,omitempty"`
	MaxAge      int32    `json:"maxAge,omitempty"`
}

// CompilePattern compiles a regular expression that must match a whole string.
func CompilePattern(pattern string) (*regexp.Regexp, error) {
	if _, err := regexp.Compile(pattern); err != nil {
		return nil, err
	}
	return regexp.Compile(AnchorPattern(pattern))
}

// AnchorPattern makes a regular expression match only a whole string.
func AnchorPattern(pattern string) string { return `^(?:` + pattern + `)$` }

// HostMatches reports whether a pattern, written like Listener.Host, covers a host name. The host name may itself be a wildcard.
func HostMatches(pattern, host string) bool {
	return pattern == "" || pattern == host || strings.HasPrefix(pattern, "*.") && strings.HasSuffix(host, pattern[1:])
}

// NormalizeHeader returns a header's name in lower case, with hyphens for all punctuation. Many servers treat such spellings as one
// header.
func NormalizeHeader(header string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return unicode.ToLower(r)
		}
		return '-'
	}, header)
}

// IsIdentityHeader reports whether a backend may trust a header to identify the caller.
func IsIdentityHeader(header string) bool {
	name := NormalizeHeader(header)
	return strings.HasPrefix(name, "tailscale-") || name == "x-forwarded-for" || name == "forwarded"
}
