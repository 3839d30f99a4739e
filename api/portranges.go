package api

import (
	"fmt"
	"iter"
)

// Last returns the highest port of the range.
func (r PortRange) Last() int32 {
	if r.EndPort == 0 {
		return r.Port
	}
	return r.EndPort
}

// String gives the range as people write it: "30500" or "30500-30509".
func (r PortRange) String() string {
	if r.Last() == r.Port {
		return fmt.Sprint(r.Port)
	}
	return fmt.Sprintf("%d-%d", r.Port, r.Last())
}

// Contains reports whether port lies in the range.
func (r PortRange) Contains(port int32) bool {
	return r.Port <= port && port <= r.Last()
}

// Overlaps reports whether the two ranges share a port.
func (r PortRange) Overlaps(other PortRange) bool {
	return r.Port <= other.Last() && other.Port <= r.Last()
}

// maxPortRanges is the most ranges that one ProxyClass may list.
const maxPortRanges = 1000

// ValidatePortRanges checks that ranges are well formed and share no port.
func ValidatePortRanges(ranges []PortRange) error {
	if len(ranges) > maxPortRanges {
		return fmt.Errorf("%d ranges are listed, and the limit is %d", len(ranges), maxPortRanges)
	}
	for i, r := range ranges {
		for _, port := range []int32{r.Port, r.Last()} {
			if port < 1 || port > 65535 {
				return fmt.Errorf("port %d is not between 1 and 65535", port)
			}
		}
		if r.Last() < r.Port {
			return fmt.Errorf("endPort %d is below port %d", r.EndPort, r.Port)
		}
		for _, earlier := range ranges[:i] {
			if r.Overlaps(earlier) {
				return fmt.Errorf("ranges %s and %s overlap", earlier, r)
			}
		}
	}
	return nil
}

// Ports yields every port of valid ranges, in the order listed.
func Ports(ranges []PortRange) iter.Seq[int32] {
	return func(yield func(int32) bool) {
		for _, r := range ranges {
			for port := r.Port; port <= r.Last(); port++ {
				if !yield(port) {
					return
				}
			}
		}
	}
}
