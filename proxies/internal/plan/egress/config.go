package egress

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"tailscale.com/kube/egressservices"

	"github.com/tailbridge/tailbridge/proxies/internal/plan"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/members"
	"github.com/tailbridge/tailbridge/proxies/internal/proxyconfig"
)

// liveConfig returns the entries of the replicas' current config. It ignores a damaged file, which the plan then
// rebuilds.
func liveConfig(in *members.Inputs) (live map[string]config) {
	_ = json.Unmarshal(in.Mounted()[egressservices.KeyEgressServices], &live)
	_ = json.Unmarshal(proxyconfig.Decompress(in.Mounted()[proxyconfig.MoreEgressKey]), &live)
	return live
}

// render encodes the config files. For the built-in proxy, it moves the machines that exceed imageCapacity out of
// configs, into a second file that Tailscale's image does not read.
func render(configs map[string]config, builtin bool) map[string][]byte {
	var has capacity
	files, more := map[string][]byte{}, map[string]config{}
	for _, key := range slices.Sorted(maps.Keys(configs)) {
		if !builtin || !strings.HasPrefix(key, machineKeyPrefix) {
			continue
		}
		has = capacity{has.machines + 1, has.ports + len(configs[key].Ports)}
		if has.machines > imageCapacity.machines || has.ports > imageCapacity.ports {
			more[key] = configs[key]
			delete(configs, key)
		}
	}
	files[egressservices.KeyEgressServices] = plan.Encode(configs)
	if len(more) > 0 {
		files[proxyconfig.MoreEgressKey] = proxyconfig.Compress(plan.Encode(more))
	}
	return files
}
