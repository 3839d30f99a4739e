package api

import (
	"slices"
	"testing"
)

func TestValidatePortRanges(t *testing.T) {
	for name, tc := range map[string]struct {
		ranges []PortRange
		want   string
	}{
		"adjacent ranges":    {ranges: []PortRange{{30000, 30009}, {Port: 30010}}},
		"the highest port":   {ranges: []PortRange{{65535, 65535}}},
		"port zero":          {[]PortRange{{0, 5}}, "port 0 is not between 1 and 65535"},
		"end out of range":   {[]PortRange{{30000, 70000}}, "port 70000 is not between 1 and 65535"},
		"reversed":           {[]PortRange{{30009, 30000}}, "endPort 30000 is below port 30009"},
		"one port is shared": {[]PortRange{{30000, 30009}, {Port: 31000}, {Port: 30009}}, "ranges 30000-30009 and 30009 overlap"},
		"too many":           {make([]PortRange, 1001), "1001 ranges are listed, and the limit is 1000"},
	} {
		got := ""
		if err := ValidatePortRanges(tc.ranges); err != nil {
			got = err.Error()
		}
		if got != tc.want {
			t.Errorf("%s: got %q, want %q", name, got, tc.want)
		}
	}
}

func TestPortsKeepListedOrderAndEndAtTheHighestPort(t *testing.T) {
	got := slices.Collect(Ports([]PortRange{{65534, 65535}, {Port: 30000}}))
	if want := []int32{65534, 65535, 30000}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
