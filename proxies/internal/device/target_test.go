package device

import (
	"testing"
	"time"

	"github.com/tailbridge/tailbridge/proxies/tailnet"
)

func TestATargetIsLostOnlyOnEvidence(t *testing.T) {
	ready := time.Unix(1000, 0)
	old, other := tailnet.Device{ID: "old", Created: ready.Add(-time.Hour)}, tailnet.Device{ID: "other", Created: ready.Add(-time.Hour)}
	for name, tc := range map[string]struct {
		listings []tailnet.Device
		lost     bool
	}{
		"stays":                          {[]tailnet.Device{old, old}, false},
		"was never a device":             {[]tailnet.Device{{}, {}}, false},
		"is listed late":                 {[]tailnet.Device{{}, old}, false},
		"joined as the proxy started":    {[]tailnet.Device{{ID: "new", Created: ready.Add(time.Second / 2)}}, false},
		"goes":                           {[]tailnet.Device{old, {}}, true},
		"goes and comes back":            {[]tailnet.Device{old, {}, old}, true},
		"gives its name to another":      {[]tailnet.Device{old, other}, true},
		"was replaced before we watched": {[]tailnet.Device{{ID: "new", Created: ready.Add(time.Minute)}}, true},
	} {
		var seen sighting
		for _, target := range tc.listings {
			seen = seen.next(target, ready)
		}
		if seen.lost != tc.lost {
			t.Errorf("a target that %s: lost is %t", name, seen.lost)
		}
	}
}
