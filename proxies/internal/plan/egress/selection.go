package egress

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/members"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/remote"
)

// A selection is a machine that spec.machines asks for, with the ports of every entry that selects it.
type selection struct {
	remote.Machine
	ports []corev1.ServicePort
}

// selectMachines returns the machines that should be served, sorted by name, and the first error in spec.machines.
func selectMachines(in *members.Inputs, present map[api.Ref]*route, replicas []replica) (selected []selection, invalid error) {
	var entries []api.MachineSelector
	for i, entry := range in.Group.Spec.Machines {
		if err := entry.Check(); err != nil {
			invalid = cmp.Or(invalid, fmt.Errorf("spec.machines[%d].names: %w", i, err))
		} else {
			entries = append(entries, entry)
		}
	}
	known := knownMachines(in, present, replicas)
	for _, name := range slices.Sorted(maps.Keys(known)) {
		one := selection{Machine: known[name]}
		for _, entry := range entries {
			if entry.Selects(name, one.Tags) {
				one.ports = append(one.ports, servicePorts(entry.Ports)...)
			}
		}
		// The invalid entry may be the one that selected this machine, so the machine keeps its ports unless it has
		// lost a tag since.
		if was := present[machineRef(in, name)]; invalid != nil && was != nil && MachineOf(was.service).ID == one.ID && sets.New(one.Tags...).HasAll(MachineOf(was.service).Tags...) {
			for _, port := range was.ports {
				one.ports = append(one.ports, corev1.ServicePort{Name: port.Name, Protocol: port.Protocol, Port: port.Port})
			}
		}
		slices.SortFunc(one.ports, func(a, b corev1.ServicePort) int { return cmp.Compare(a.Name, b.Name) })
		one.ports = slices.Compact(one.ports)
		if len(one.ports) > 0 {
			selected = append(selected, one)
		}
	}
	return selected, invalid
}

func servicePorts(asked []api.MachinePort) (ports []corev1.ServicePort) {
	for _, port := range asked {
		protocol := strings.ToLower(cmp.Or(port.Protocol, string(corev1.ProtocolTCP)))
		ports = append(ports, corev1.ServicePort{Name: fmt.Sprint(protocol, "-", port.Port), Protocol: corev1.Protocol(strings.ToUpper(protocol)), Port: port.Port})
	}
	return ports
}

// knownMachines returns, by name, the machines in the listing and the served machines that are not proven to be gone.
// An edit of spec.machines can therefore withdraw a machine even while the tailnet cannot be listed.
func knownMachines(in *members.Inputs, present map[api.Ref]*route, replicas []replica) map[string]remote.Machine {
	listing, known, listed := in.Machines, map[string]remote.Machine{}, sets.New[string]()
	domain := ""
	for _, r := range in.Replicas {
		domain = cmp.Or(domain, r.Domain())
	}
	for _, found := range listing.Found {
		if !strings.Contains(found.Name, ".") {
			found.Name += "." + domain
		}
		if len(validation.IsDNS1123Subdomain(found.Name)) == 0 {
			known[found.Name] = found
			listed.Insert(found.ID)
		}
	}
	for _, was := range present {
		stored := MachineOf(was.service)
		if _, hasName := known[stored.Name]; hasName || stored.ID == "" || listed.Has(stored.ID) || listing.Gone.Has(stored.ID) {
			continue
		}
		// The operator looks up only a few of the missing devices by their IDs. Any other counts as gone if a complete
		// listing lacks it and the replicas cannot resolve it either. That does not apply to a Tailscale Service, whose
		// ID contains a colon.
		if !listing.Whole || strings.Contains(stored.ID, ":") || !was.isUnresolvedBy(replicas) {
			known[stored.Name] = stored
		}
	}
	return known
}

// isUnresolvedBy reports whether some of the replicas have looked up a route's name, and none has found it.
func (one *route) isUnresolvedBy(replicas []replica) (unresolved bool) {
	for _, p := range replicas {
		targets, has := p.targets(one, nil)
		if len(targets) > 0 {
			return false
		}
		unresolved = unresolved || has
	}
	return unresolved
}
