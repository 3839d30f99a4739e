package device

import (
	"encoding/json"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"tailscale.com/ipn"
	"tailscale.com/kube/kubetypes"
	"tailscale.com/types/opt"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/proxies/internal/plan"
	"github.com/tailbridge/tailbridge/proxies/internal/proxyconfig"
)

// Config is the settings that every kind of proxy has. Both of Tailscale's images use the same names for them.
type Config struct {
	ServerURL         string
	AuthKey           string
	Hostname          string
	AcceptRoutes      bool
	StaticEndpoints   []netip.AddrPort
	AdvertiseServices []string
	// RelayServerStaticEndpoints are a peer relay's.
	RelayServerStaticEndpoints []netip.AddrPort
	// Refresh advertises RefreshService too.
	Refresh bool `json:"-"`
}

// Advertised is the list of Tailscale Services for the config file.
func (c Config) Advertised() []string {
	if c.Refresh {
		return append(slices.Clip(c.AdvertiseServices), RefreshService)
	}
	return c.AdvertiseServices
}

// WithoutRefresh removes RefreshService from a list of Tailscale Services.
func WithoutRefresh(services []string) []string {
	return slices.DeleteFunc(services, func(name string) bool { return name == RefreshService })
}

// Files are a config Secret's keys that the operator writes.
type Files map[string][]byte

// Configured returns the settings in the replica's Secret. Damaged ones read as none, and are then rewritten.
func (r Replica) Configured() Config {
	if r.Config == nil {
		return Config{}
	}
	if r.Recorder {
		return r.recorderConfig()
	}
	for _, file := range append([]string{proxyconfig.DedicatedKey, api.GroupConfigKey, kubetypes.KubeAPIServerConfigFile}, r.configFiles()...) {
		var config Config
		if json.Unmarshal(r.Config.Data[file], &config) == nil {
			config.AdvertiseServices = WithoutRefresh(config.AdvertiseServices)
			return config
		}
	}
	return Config{}
}

func (c Config) tailscaled() ipn.ConfigVAlpha {
	config := ipn.ConfigVAlpha{
		Version:           "alpha0",
		Locked:            opt.False, // a locked config refuses a serve config
		ServerURL:         &c.ServerURL,
		Hostname:          &c.Hostname,
		AcceptDNS:         opt.False,
		AcceptRoutes:      opt.NewBool(c.AcceptRoutes),
		StaticEndpoints:   c.StaticEndpoints,
		AdvertiseServices: c.Advertised(),
	}
	if c.AuthKey != "" {
		config.AuthKey = &c.AuthKey
	}
	return config
}

// ForGroup renders the config of an egress or ingress group's replica.
func (c Config) ForGroup() Files { return Files{api.GroupConfigKey: plan.Encode(c.tailscaled())} }

// ForDedicated renders the config of a dedicated proxy.
func (c Config) ForDedicated(routes []netip.Prefix, appConnector bool) Files {
	config := struct {
		ipn.ConfigVAlpha
		// The file overlays stored preferences, so an empty list must be spelled out to withdraw routes.
		AdvertiseRoutes []netip.Prefix
	}{c.tailscaled(), append([]netip.Prefix{}, routes...)}
	config.NoStatefulFiltering = opt.True
	config.AppConnector = &ipn.AppConnectorPrefs{Advertise: appConnector}
	return Files{proxyconfig.DedicatedKey: plan.Encode(config)}
}

// configFiles names the files in a replica's Secret that tailscaled can take its config from.
func (r Replica) configFiles() []string {
	if r.Config == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Sorted(maps.Keys(r.Config.Data)), func(name string) bool {
		return !strings.HasPrefix(name, "cap-") || !strings.HasSuffix(name, ".hujson")
	})
}

// ForRelay renders the config of a peer relay. Tailscale's operator names its file after its own
// version, and the Pod reads the one with the highest number, so every file is kept up to date.
func (c Config) ForRelay(r Replica, port uint16) Files {
	config := c.tailscaled()
	config.RelayServerPort, config.RelayServerStaticEndpoints = &port, c.RelayServerStaticEndpoints
	files := Files{}
	for _, name := range append(r.configFiles(), proxyconfig.DedicatedKey) {
		files[name] = plan.Encode(config)
	}
	return files
}
