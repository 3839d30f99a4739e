package egress

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/members"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/workload"
)

// AnnotationTargetIP on a member's child Service holds the target's IP address. A target that is a name is in
// api.AnnotationDNSName instead.
const AnnotationTargetIP = "tailbridge/target-ip"

// ServiceAnnotations are the annotations that are removed from a child Service if its plan does not set them.
var ServiceAnnotations = []string{AnnotationTargetIP, annotationMachineID, annotationMachineTags, annotationReleasedAt}

func (one *route) child(in *members.Inputs, name string) metav1.ObjectMeta {
	meta := one.member.Child(in.Settings.Namespace, name)
	if one.isMachine() {
		meta = in.Parent.Child(in.Settings.Namespace, name)
		meta.Labels[api.LabelMachine] = "true"
	}
	meta.Labels[api.LabelProxyGroup], meta.Labels[api.LabelServiceType] = in.Parent.Name, "egress"
	return meta
}

// children plans a route's Service and EndpointSlices, and adds those that must not be deleted to kept. While
// waitForAll is set, a new route that only some replicas have applied gets no endpoints.
func (one *route) children(in *members.Inputs, replicas []replica, waitForAll bool, kept map[string]bool) MemberChildren {
	out := MemberChildren{Member: one.member, Published: one.published()}
	if one.hash != "" {
		out.Service = one.proxyService(in)
	}
	if one.service != nil {
		kept["Service "+one.service.Name] = true
	}
	if one.service == nil || waitForAll && one.isPartlyApplied(replicas) {
		one.keepChildren(kept)
		return out
	}
	for _, family := range one.service.Spec.IPFamilies {
		var live *discoveryv1.EndpointSlice
		if i := slices.IndexFunc(one.slices, func(slice *discoveryv1.EndpointSlice) bool {
			return slice.Labels[discoveryv1.LabelServiceName] == one.service.Name && string(slice.AddressType) == string(family)
		}); i >= 0 {
			live = one.slices[i]
		}
		// An empty slice beside one with endpoints tells the nameserver that its family is not forwarded.
		if want := one.slice(in, family, live, replicas); live != nil || len(want.Endpoints) > 0 || one.published() {
			out.Slices, kept["EndpointSlice "+want.Name] = append(out.Slices, want), true
		}
	}
	return out
}

func (one *route) keepChildren(kept map[string]bool) {
	if one.service != nil {
		kept["Service "+one.service.Name] = true
	}
	for _, slice := range one.slices {
		kept["EndpointSlice "+slice.Name] = true
	}
}

func (one *route) proxyService(in *members.Inputs) *workload.ProxyService {
	want := &corev1.Service{ObjectMeta: one.child(in, one.member.ChildName()), Spec: corev1.ServiceSpec{Ports: slices.Clone(one.ports)}}
	want.Spec.IPFamilyPolicy, want.Spec.IPFamilies = workload.Families(one.ip, one.name)
	if one.ip.IsValid() {
		want.Annotations[AnnotationTargetIP] = one.ip.String()
	}
	if one.service != nil {
		want.Name = one.service.Name
		// Keep a dual-stack Service whose second family is the wanted one. Dropping its first family would mean
		// replacing it, and so losing the cluster IP that works.
		record := api.CanonicalName(one.service.Annotations[api.AnnotationDNSName])
		if one.name != "" && (record == one.name || record == "") && slices.Equal(one.service.Spec.IPFamilies[1:], want.Spec.IPFamilies) {
			want.Spec.IPFamilyPolicy, want.Spec.IPFamilies = new(corev1.IPFamilyPolicyPreferDualStack), nil
		}
		// An adopted Service keeps the health check port, so that the user can go back to Tailscale's operator.
		for _, port := range one.service.Spec.Ports {
			if port.Name == workload.HealthPortName && !slices.ContainsFunc(one.ports, func(own corev1.ServicePort) bool { return own.Port == port.Port }) {
				want.Spec.Ports = append(want.Spec.Ports, port)
			}
		}
	}
	return &workload.ProxyService{Want: want, Record: one.name}
}

func (one *route) slice(in *members.Inputs, family corev1.IPFamily, live *discoveryv1.EndpointSlice, replicas []replica) *discoveryv1.EndpointSlice {
	slice := &discoveryv1.EndpointSlice{
		ObjectMeta:  one.child(in, one.service.Name+"-"+strings.ToLower(string(family))),
		AddressType: discoveryv1.AddressType(family),
	}
	slice.Labels[discoveryv1.LabelServiceName], slice.Labels[discoveryv1.LabelManagedBy] = one.service.Name, "tailscale.com"
	ports, hash := one.ports, one.hash
	if live != nil {
		slice.Name = live.Name
		// Publish a new port only once some replica forwards it, so that the existing ports keep their endpoints
		// meanwhile.
		if !slices.ContainsFunc(replicas, func(p replica) bool { return p.has(one) }) {
			ports, hash = slices.DeleteFunc(slices.Clone(ports), func(port corev1.ServicePort) bool {
				return !slices.ContainsFunc(live.Ports, func(had discoveryv1.EndpointPort) bool { return had.Port != nil && *had.Port == port.TargetPort.IntVal })
			}), ""
		}
	}
	if hash != "" {
		slice.Annotations[api.AnnotationInputsHash] = hash
	}
	// A replica that is not serving is still used for a route that no serving replica forwards.
	covered := slices.ContainsFunc(replicas, func(p replica) bool { return p.Serving && p.endpoint(one, ports, family) != "" })
	for _, p := range replicas {
		if address := p.endpoint(one, ports, family); address != "" && (p.Serving || !covered) {
			slice.Endpoints = append(slice.Endpoints, discoveryv1.Endpoint{
				Addresses: []string{address}, Hostname: new(string(p.Pod.UID)),
				Conditions: discoveryv1.EndpointConditions{Ready: new(true), Serving: new(true), Terminating: new(false)},
			})
		}
	}
	for _, port := range one.service.Spec.Ports {
		if port.Name == workload.HealthPortName {
			ports = append(slices.Clip(ports), port)
		}
	}
	for _, port := range ports {
		slice.Ports = append(slice.Ports, discoveryv1.EndpointPort{Name: &port.Name, Protocol: &port.Protocol, Port: &port.TargetPort.IntVal})
	}
	return slice
}

// noteLostEndpoints records a withdrawal if an EndpointSlice would lose an endpoint. It records every replica that the
// new slice lacks, because the lost endpoint may be that of a Pod which is not in the cache yet.
func (one *route) noteLostEndpoints(next []*discoveryv1.EndpointSlice, replicas []members.Replica, out *members.Result) {
	for _, want := range next {
		has := func(address string) bool {
			return slices.ContainsFunc(want.Endpoints, func(endpoint discoveryv1.Endpoint) bool { return endpoint.Addresses[0] == address })
		}
		if !slices.ContainsFunc(one.slices, func(live *discoveryv1.EndpointSlice) bool {
			return live.Name == want.Name && slices.ContainsFunc(live.Endpoints, func(endpoint discoveryv1.Endpoint) bool { return !has(endpoint.Addresses[0]) })
		}) {
			continue
		}
		out.Members.Insert(api.Ref{})
		for _, replica := range replicas {
			if replica.Running() && has(replica.PodAddress(corev1.IPFamily(want.AddressType))) {
				continue
			}
			out.Replicas.Insert(replica.Ordinal)
			if replica.Serving && !one.isMachine() {
				out.Members.Insert(one.member)
			}
		}
	}
}
