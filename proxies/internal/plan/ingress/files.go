package ingress

import (
	"encoding/json"
	"maps"
	"slices"

	"tailscale.com/ipn"
	"tailscale.com/kube/ingressservices"

	"github.com/tailbridge/tailbridge/proxies/internal/plan"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/pod"
	"github.com/tailbridge/tailbridge/proxies/internal/proxyconfig"
)

// files are the replicas' configs, all keyed by "svc:<host name>".
type files struct {
	web       map[string]json.RawMessage // each an ipn.ServiceConfig
	forwarded ingressservices.Configs
	// sites is the same config in the built-in proxy's format. It is nil in a group without built-in proxies.
	sites map[string]proxyconfig.Site
}

// serveConfig is the part of ipn.ServeConfig that a group uses.
type serveConfig struct {
	Services map[string]json.RawMessage `json:",omitempty"`
}

func readFiles(mounted map[string][]byte) (f files) {
	var web serveConfig
	// Ignore a damaged file, which the plan then rebuilds.
	_ = json.Unmarshal(mounted[pod.GroupServeConfigKey], &web)
	_ = json.Unmarshal(mounted[ingressservices.IngressConfigKey], &f.forwarded)
	builtin, _ := proxyconfig.Parse(mounted[proxyconfig.Key])
	f.web, f.sites = web.Services, builtin.Services
	return f
}

func (f files) services() []string {
	services := slices.AppendSeq(slices.Collect(maps.Keys(f.forwarded)), maps.Keys(f.web))
	for service := range f.sites {
		if f.isGateway(service) {
			services = append(services, service)
		}
	}
	return services
}

// isGateway reports whether a Tailscale Service belongs to a Gateway. Gateways appear only in the built-in proxy's
// config.
func (f files) isGateway(service string) bool {
	return f.sites[service].Table != nil && f.sites[service].Web == nil
}

// tables returns the sorted names of the route tables' Secrets.
func (f files) tables() (secrets []string) {
	for _, site := range f.sites {
		if site.Table != nil {
			secrets = append(secrets, site.Table.Secret)
		}
	}
	slices.Sort(secrets)
	return slices.Compact(secrets)
}

func (f files) has(service string) bool {
	_, forwarded := f.forwarded[service]
	return forwarded || f.web[service] != nil || f.isGateway(service)
}

func (f files) servesPlainHTTP(service string) bool {
	var config ipn.ServiceConfig
	return json.Unmarshal(f.web[service], &config) == nil && config.TCP[80] != nil
}

func (f files) encode() map[string][]byte {
	encoded := map[string][]byte{pod.GroupServeConfigKey: plan.Encode(serveConfig{f.web}), ingressservices.IngressConfigKey: plan.Encode(f.forwarded)}
	if f.sites != nil {
		encoded[proxyconfig.Key] = plan.Encode(proxyconfig.Config{Version: proxyconfig.Version, Services: f.sites})
	}
	return encoded
}
