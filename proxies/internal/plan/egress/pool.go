package egress

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/members"
)

// A portRange is a range of the replicas' ports. Each number is used only once, whatever the protocol.
type portRange struct{ first, last int32 }

// Tailscale's operator uses the same range for members. The range for machines ends where Linux's ephemeral ports
// begin.
var memberPorts, machinePorts = portRange{10000, 10999}, portRange{11000, 32767}

func (r portRange) has(port int32) bool { return r.first <= port && port <= r.last }

// pool records which member or machine uses each port of a range.
type pool struct {
	portRange
	holders map[int32]api.Ref
	// No port below lowestFree is free.
	lowestFree int32
}

// newPool counts as taken the ports of routes that are about to be removed, since their rules are
// still in place. The deletion of their Services triggers another reconcile.
func newPool(present map[api.Ref]*route, ports portRange) *pool {
	p := &pool{ports, map[int32]api.Ref{}, ports.first}
	for member, one := range present {
		for _, port := range one.ports {
			// Two Services can share a port only after a manual edit. The older one keeps it.
			if other, taken := p.holders[port.TargetPort.IntVal]; p.has(port.TargetPort.IntVal) && (!taken || api.OlderClaim(one.service, present[other].service)) {
				p.holders[port.TargetPort.IntVal] = member
			}
		}
	}
	for _, member := range slices.SortedFunc(maps.Keys(present), members.CompareRefs) {
		for _, port := range present[member].configured {
			if _, taken := p.holders[port.TargetPort.IntVal]; p.has(port.TargetPort.IntVal) && !taken {
				p.holders[port.TargetPort.IntVal] = member
			}
		}
	}
	return p
}

// allocate sets the target port of each of a route's ports, keeping those that the route had in was. It reports whether
// there were enough free ports.
func (p *pool) allocate(one, was *route) bool {
	// If the config and the Service disagree about a port, the Service wins, because it comes later in the list.
	numbers, ok := p.assign(one.member, one.ports, slices.Concat(was.configured, was.ports))
	for i, number := range numbers {
		one.ports[i].TargetPort = intstr.FromInt32(number)
	}
	return ok
}

// assign returns a target port for each wanted port. A port that is also in held keeps its target port. If there are
// too few, assign takes none.
func (p *pool) assign(member api.Ref, wanted, held []corev1.ServicePort) ([]int32, bool) {
	numbers := make([]int32, len(wanted))
	for i, port := range wanted {
		for _, had := range held {
			if number := had.TargetPort.IntVal; had.Port == port.Port && had.Protocol == port.Protocol && p.holders[number] == member && !slices.Contains(numbers, number) {
				numbers[i] = number
			}
		}
	}
	for p.holders[p.lowestFree] != (api.Ref{}) {
		p.lowestFree++
	}
	next := p.lowestFree
	for i := range numbers {
		for ; numbers[i] == 0 && p.has(next); next++ {
			if _, taken := p.holders[next]; !taken {
				numbers[i] = next
			}
		}
		// As a last resort, reuse the member's own former target ports, so that it can change its ports in a full
		// group.
		for _, had := range held {
			if number := had.TargetPort.IntVal; numbers[i] == 0 && p.holders[number] == member && !slices.Contains(numbers, number) {
				numbers[i] = number
			}
		}
	}
	if slices.Contains(numbers, 0) {
		return nil, false
	}
	for _, number := range numbers {
		p.holders[number] = member
	}
	return numbers, true
}
