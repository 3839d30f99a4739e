package egress

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tailbridge/tailbridge/proxies/internal/plan/members"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/workload"
)

// isolate reports whether the replicas need a NetworkPolicy, and returns its rules. A NetworkPolicy denies whatever it
// does not list, so the rules also cover the members that are open to all namespaces.
func isolate(in *members.Inputs, routes []*route, replicas []replica, live map[string]config) (needed bool, rules []networkingv1.NetworkPolicyIngressRule) {
	ports, keys := map[string][]networkingv1.NetworkPolicyPort{}, sets.New[string]() // ports is keyed by the admitted namespaces, joined with spaces.
	machineNamespaces := slices.Compact(slices.Sorted(slices.Values(in.Group.Spec.MachineNamespaces)))
	if len(in.Group.Spec.Machines) > 0 {
		needed, rules = machineNamespaces != nil, append(rules, workload.Admit(machineNamespaces, machinePolicyPorts()...))
	}
	for _, one := range routes {
		keys.Insert(one.key)
		if one.isMachine() {
			one.namespaces = machineNamespaces
			continue
		}
		m := in.Find(one.member)
		one.namespaces = m.Tenancy.Namespaces
		if m.Unwatched || m.Tenancy.KeepsIsolation() {
			one.namespaces, _ = in.Admitted(one.policyPorts()[0])
		}
		admitted := strings.Join(one.namespaces, " ")
		needed, ports[admitted] = needed || admitted != "", append(ports[admitted], one.policyPorts()...)
	}
	// Keep the NetworkPolicy until the replicas have dropped the removed routes, which would otherwise be open to all.
	if in.NetworkPolicy != nil {
		forwarded := slices.Collect(maps.Keys(live))
		for _, p := range replicas {
			forwarded = slices.AppendSeq(forwarded, maps.Keys(p.rules.Services))
		}
		needed = needed || !keys.HasAll(forwarded...)
	}
	for _, admitted := range slices.Sorted(maps.Keys(ports)) {
		slices.SortFunc(ports[admitted], func(a, b networkingv1.NetworkPolicyPort) int { return cmp.Compare(a.Port.IntVal, b.Port.IntVal) })
		rules = append(rules, workload.Admit(strings.Fields(admitted), ports[admitted]...))
	}
	return needed, rules
}

// machinePolicyPorts cover the whole range, so that the policy does not change with the machines.
func machinePolicyPorts() []networkingv1.NetworkPolicyPort {
	tcp, udp := workload.Port(corev1.ProtocolTCP, machinePorts.first), workload.Port(corev1.ProtocolUDP, machinePorts.first)
	tcp.EndPort, udp.EndPort = new(machinePorts.last), new(machinePorts.last)
	return []networkingv1.NetworkPolicyPort{tcp, udp}
}

func (one *route) policyPorts() (ports []networkingv1.NetworkPolicyPort) {
	if one.isMachine() {
		return machinePolicyPorts()
	}
	for _, port := range one.ports {
		ports = append(ports, workload.Port(port.Protocol, port.TargetPort.IntVal))
	}
	return ports
}

// isAdmitted reports whether the stored NetworkPolicy admits exactly the route's namespaces to each of its ports.
// Without a NetworkPolicy, every port is open to all.
func (one *route) isAdmitted(in *members.Inputs) bool {
	return !slices.ContainsFunc(one.policyPorts(), func(port networkingv1.NetworkPolicyPort) bool {
		namespaces, found := in.Admitted(port)
		return !found && in.NetworkPolicy != nil || !slices.Equal(namespaces, one.namespaces)
	})
}
