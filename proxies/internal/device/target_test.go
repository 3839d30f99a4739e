package device

import (
	"testing"
	"time"

	"github.com/tailbridge/tailbridge/proxies/tailnet"
)

func TestATargetIsLostUnlessItIsOlderThanTheLookup(t *testing.T) {
	started := time.Unix(1000, 0)
	device := func(id string, afterStart time.Duration) tailnet.Device {
		return tailnet.Device{ID: id, Created: started.Add(afterStart)}
	}
	old, other := device("old", -time.Hour), device("other", -time.Hour)
	fresh, restarted := device("proxy", time.Second), device("proxy", -2*time.Hour)
	for name, tc := range map[string]struct {
		proxy    tailnet.Device
		listings []tailnet.Device
		lost     bool
	}{
		"stays":                             {fresh, []tailnet.Device{old, old}, false},
		"was never a device":                {fresh, []tailnet.Device{{}, {}}, false},
		"is listed late":                    {fresh, []tailnet.Device{{}, old}, false},
		"joined just before the proxy":      {fresh, []tailnet.Device{device("new", time.Second/2)}, false},
		"joined before the proxy restarted": {restarted, []tailnet.Device{old}, false},
		"goes":                              {fresh, []tailnet.Device{old, {}}, true},
		"goes and comes back":               {fresh, []tailnet.Device{old, {}, old}, true},
		"gives its name to another":         {fresh, []tailnet.Device{old, other}, true},
		"was replaced before we watched":    {fresh, []tailnet.Device{device("new", time.Minute)}, true},
		"joined in the proxy's second":      {fresh, []tailnet.Device{device("new", time.Second)}, true},
		"joined as the proxy restarted":     {restarted, []tailnet.Device{device("new", 0)}, true},
	} {
		var seen sighting
		for _, target := range tc.listings {
			seen = seen.next(target, tc.proxy, started)
		}
		if seen.lost != tc.lost {
			t.Errorf("a target that %s: lost is %t", name, seen.lost)
		}
	}
}
