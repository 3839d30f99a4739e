package egress

import (
	"net/netip"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
)

// Machines leave a reserve of each family's Service addresses free. It is a quarter of them, and at most maxReserve.
const maxReserve = 1024

// Headroom returns how many more Services can be created before one family has only its reserve left.
func Headroom(ranges []netip.Prefix, used sets.Set[netip.Addr]) int {
	const maxHostBits = 24                       // A larger range counts as this size, so that the sums cannot overflow.
	size, free := map[bool]int{}, map[bool]int{} // by whether the family is IPv4
	ranges = slices.Compact(slices.SortedFunc(slices.Values(ranges), netip.Prefix.Compare))
	for _, prefix := range ranges {
		if slices.ContainsFunc(ranges, func(other netip.Prefix) bool { return other.Bits() < prefix.Bits() && other.Overlaps(prefix) }) {
			continue
		}
		family, usable := prefix.Addr().Is4(), 1<<min(prefix.Addr().BitLen()-prefix.Bits(), maxHostBits)-2
		size[family], free[family] = size[family]+usable, free[family]+usable
		for address := range used {
			if prefix.Contains(address) {
				free[family]--
			}
		}
	}
	headroom := 1 << maxHostBits
	for family := range size {
		headroom = min(headroom, free[family]-min(size[family]/4, maxReserve))
	}
	return max(headroom, 0)
}
