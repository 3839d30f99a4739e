package egress

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"tailscale.com/kube/egressservices"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/proxies/internal/plan"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/members"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/remote"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/report"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/workload"
	"github.com/tailbridge/tailbridge/proxies/internal/proxyconfig"
)

// brokenIPv6 describes a bug in Tailscale's image, which leaves the brackets out of its iptables rule, so that the port
// becomes part of the address.
const brokenIPv6 = "IPv6 connections fail with Tailscale's image v1.102, whose iptables rules for them are wrong; set the chart's proxyConfig.firewallMode to nftables"

// replica is a running replica, with the rules that its current Pod has reported.
type replica struct {
	members.Replica
	rules egressservices.Status
}

func readReplicas(all []members.Replica) (replicas []replica) {
	for _, one := range all {
		if !one.Running() {
			continue
		}
		var rules egressservices.Status
		if json.Unmarshal(one.Reported(egressservices.KeyEgressServices), &rules) != nil || !one.IsOwnReport(rules.PodIPv4, rules.PodIPv6) {
			rules = egressservices.Status{}
		}
		var more egressservices.Status
		if json.Unmarshal(proxyconfig.Decompress(one.Reported(proxyconfig.MoreEgressKey)), &more) == nil && rules.Services != nil && one.IsOwnReport(more.PodIPv4, more.PodIPv6) {
			maps.Copy(rules.Services, more.Services)
		}
		replicas = append(replicas, replica{one, rules})
	}
	return replicas
}

// targets returns the addresses to which the replica forwards these ports of a route, and whether it has applied them
// at all. There are no addresses if it cannot resolve the target.
func (p replica) targets(one *route, ports []corev1.ServicePort) ([]netip.Addr, bool) {
	rule := p.rules.Services[one.key]
	if rule == nil {
		return nil, false
	}
	ip, _ := netip.ParseAddr(rule.TailnetTarget.IP) // unset for a name
	if ip != one.ip || api.CanonicalName(rule.TailnetTarget.FQDN) != one.name {
		return nil, false
	}
	for _, port := range ports {
		if _, has := rule.Ports[one.portMap(port)]; !has {
			return nil, false
		}
	}
	return rule.TailnetTargetIPs, true
}

func (p replica) has(one *route) bool {
	_, has := p.targets(one, one.ports)
	return has
}

func (p replica) hasAll(routes []*route) bool {
	return !slices.ContainsFunc(routes, func(one *route) bool { return !p.has(one) })
}

// endpoint returns the address at which the replica forwards these ports in a family, or "".
func (p replica) endpoint(one *route, ports []corev1.ServicePort, family corev1.IPFamily) string {
	targets, _ := p.targets(one, ports)
	switch {
	case !slices.ContainsFunc(targets, func(target netip.Addr) bool { return workload.FamilyOf(target) == family }):
		return ""
	case family == corev1.IPv4Protocol:
		return p.rules.PodIPv4
	}
	return p.PodAddress(family)
}

// isPartlyApplied reports whether a route has no endpoints yet, and only some of the serving replicas have applied it.
func (one *route) isPartlyApplied(replicas []replica) bool {
	return !one.published() && slices.ContainsFunc(replicas, func(p replica) bool { return p.Serving && p.has(one) }) &&
		slices.ContainsFunc(replicas, func(p replica) bool { return p.Serving && !p.has(one) })
}

// isOutdated reports whether a replica forwards to an address that the target no longer has.
func (one *route) isOutdated(replicas []replica, target remote.Target) bool {
	return slices.ContainsFunc(replicas, func(p replica) bool {
		found, _ := p.targets(one, one.ports)
		return target.HasLeft(found)
	})
}

// outdatedStatus suggests a restart. Tailscale's image v1.102 never forgets a peer whose removal arrived in the same
// update as a change of its own settings.
func (one *route) outdatedStatus(in *members.Inputs, statefulSet string, target remote.Target) report.Member {
	if target.Presence == remote.Absent {
		return leftTailnetStatus(in.Parent.Name, one.name)
	}
	return report.Member{State: plan.Pending, Message: fmt.Sprintf(`a replica still forwards to an address that %s no longer has; if this lasts, run: kubectl -n %s annotate --overwrite statefulset %s %s="$(date)"`,
		one.name, in.Settings.Namespace, statefulSet, api.AnnotationRestart)}
}

func leftTailnetStatus(group, name string) report.Member {
	return report.Member{State: plan.Pending, Message: fmt.Sprintf(
		"the replicas of ProxyGroup %s cannot see %s, which has left the tailnet; bring the machine back, or correct %s", group, name, api.AnnotationTailnetFQDN)}
}

func unresolvedStatus(group, name string) report.Member {
	return report.Member{State: plan.Pending, Message: fmt.Sprintf(
		"the replicas of ProxyGroup %s cannot see %s; check that the machine exists and that the tailnet's policy lets them reach it", group, name)}
}

// setStatus adds to the report what the replicas cannot forward for a member. It returns whether one of them has not
// resolved the target's name.
func (one *route) setStatus(group string, replicas []replica, usesIPTables bool, out report.Report) (unresolved bool) {
	applied, resolved := false, false
	unforwarded := slices.Clone(one.service.Spec.IPFamilies)
	for _, p := range replicas {
		targets, has := p.targets(one, one.ports)
		applied, resolved, unresolved = applied || has, resolved || len(targets) > 0, unresolved || has && len(targets) == 0
		unforwarded = slices.DeleteFunc(unforwarded, func(family corev1.IPFamily) bool { return p.endpoint(one, one.ports, family) != "" })
	}
	_, reported := out.Members[one.member.String()]
	switch {
	case reported || !applied:
	case len(unforwarded) == 0:
		// Keep the endpoints, because a later image may not have this bug.
		if usesIPTables && slices.Contains(one.service.Spec.IPFamilies, corev1.IPv6Protocol) {
			out.SetMemberStatus(one.member, report.Member{State: plan.Ready, Note: brokenIPv6})
		}
	case !resolved && one.name != "":
		out.SetMemberStatus(one.member, unresolvedStatus(group, one.name))
	case len(unforwarded) == len(one.service.Spec.IPFamilies):
		out.SetMemberStatus(one.member, report.Member{State: plan.Failed, Message: fmt.Sprintf("the replicas cannot forward to this target in the cluster's address family, %s", unforwarded[0])})
	default:
		out.SetMemberStatus(one.member, report.Member{State: plan.Ready, Note: fmt.Sprintf("%s is not forwarded: the target has no such address, or the nodes have no NAT for it", unforwarded[0])})
	}
	return unresolved && one.name != ""
}
