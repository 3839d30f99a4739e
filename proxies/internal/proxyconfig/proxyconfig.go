// Package proxyconfig defines the config and status that the operator and the built-in proxy exchange, beyond Tailscale's own
// formats.
//
// A proxy can be older than its operator, and it skips fields that it does not know. So add only fields that such a proxy can do
// without. Any other change needs a new Key, written beside this one.
package proxyconfig

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/netip"
	"strconv"
	"strings"

	"tailscale.com/net/tsaddr"

	"github.com/tailbridge/tailbridge/api"
)

const (
	// Version is the version of the Config format.
	Version = 1
	// Key holds a Config, in a dedicated proxy's Secret or in an ingress group's ConfigMap.
	Key = "tailbridge.json"
	// ReportKey holds a Report, in the state Secret.
	ReportKey = "tailbridge-report.json"
	// DedicatedKey holds a dedicated proxy's tailscaled config. The proxy reads the file with the highest number
	// that it understands. This is the name that Tailscale's operator uses, and a running Pod exits if its file is removed.
	DedicatedKey = "cap-107.hujson"
	// AuthKeyKey holds the auth key of the API server proxy, in its state Secret.
	AuthKeyKey = "tailbridge-auth-key"
)

// Job says where a proxy finds its config, and how it stops.
type Job string

// These are the jobs. APIServer is the chart's API server proxy, which serves under its device's name and has no ProxyGroup.
const (
	Dedicated      Job = "dedicated"
	PeerRelay      Job = "peer-relay"
	EgressGroup    Job = "egress-group"
	IngressGroup   Job = "ingress-group"
	APIServerGroup Job = "kube-apiserver-group"
	APIServer      Job = "api-server"
)

// Config is what a proxy serves.
type Config struct {
	Version int `json:"version"`
	// Device is served on the device's own addresses.
	Device Site `json:"device,omitzero"`
	// Services are keyed by "svc:<host name>".
	Services map[string]Site `json:"services,omitempty"`
	// Egress forwards ports of the Pod to a tailnet name or address.
	Egress *Forward `json:"egress,omitempty"`
}

// Parse reads a Config, which is empty if there is no text.
func Parse(text []byte) (config Config, err error) {
	if len(text) == 0 {
		return config, nil
	}
	if err := json.Unmarshal(text, &config); err != nil {
		return Config{}, fmt.Errorf("%s: %w", Key, err)
	}
	if config.Version != Version {
		return Config{}, fmt.Errorf("%s has the version %d, and this proxy reads %d", Key, config.Version, Version)
	}
	return config, nil
}

// A Site is what a device or a Tailscale Service serves: either Forward, or a route table.
type Site struct {
	Forward *Forward `json:"forward,omitempty"`
	// Web is served until Table has been read.
	Web   *Web      `json:"web,omitempty"`
	Table *TableRef `json:"table,omitempty"`
}

// A TableRef names the Secret of a route table that has private keys, or may be too large for a Config.
type TableRef struct {
	Secret string `json:"secret"`
	// Name is the same as Web.Name. Certify asks for the tailnet's certificate for that name.
	Name    string `json:"name,omitempty"`
	Certify bool   `json:"certify,omitempty"`
}

// Forward passes connections on to the same port of a host.
type Forward struct {
	// Host is an address or a DNS name.
	Host string `json:"host"`
	// TCP and UDP list the ports. They are empty for a device's Site, which forwards all ports.
	TCP []uint16 `json:"tcp,omitempty"`
	UDP []uint16 `json:"udp,omitempty"`
	// ProxyProtocol, if set, is the version of the PROXY header that begins each TCP connection.
	ProxyProtocol int `json:"proxyProtocol,omitempty"`
}

// Report is the status that a proxy writes after it applies its config.
type Report struct {
	PodUID string `json:"podUID"`
	// Applied is the digest of the Config that it serves.
	Applied string `json:"applied,omitempty"`
	// Tables is the sorted list of the Secrets whose route tables it serves.
	Tables []string `json:"tables,omitempty"`
	// Problem says why traffic fails, and continues "the Pod <name> ...". Note describes a part that fails while the rest works.
	Problem string `json:"problem,omitempty"`
	Note    string `json:"note,omitempty"`
}

// ViaAddress returns the 4via6 address that a canonical name such as 10-1-0-5-via-7.example.ts.net
// stands for. That is an IPv6 address, which a subnet router translates.
func ViaAddress(name string) (netip.Addr, bool) {
	label, _, _ := strings.Cut(name, ".")
	host, site, _ := strings.Cut(label, "-via-")
	address, _ := netip.ParseAddr(strings.ReplaceAll(host, "-", "."))
	id, err := strconv.ParseUint(site, 0, 32)
	if !address.Is4() || err != nil || !strings.HasSuffix(name, ".ts.net") && !strings.HasSuffix(name, ".tailscale.net") {
		return netip.Addr{}, false
	}
	via, err := tsaddr.MapVia(uint32(id), netip.PrefixFrom(address, address.BitLen()))
	return via.Addr(), err == nil
}

// Digest returns a short hash of a Config's text, ignoring surrounding white space.
func Digest(text []byte) string { return api.Digest(bytes.TrimSpace(text))[:12] }
