package egress

import (
	"context"
	"errors"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/proxies/internal/group/round"
	"github.com/tailbridge/tailbridge/proxies/internal/workload"
	"github.com/tailbridge/tailbridge/subsys"
)

func (one *route) child(r *round.Round, name string) metav1.ObjectMeta {
	meta := one.member.Child(r.Namespace, name)
	meta.Labels[api.LabelProxyGroup], meta.Labels[api.LabelServiceType] = r.Ref.Name, "egress"
	return meta
}

func (one *route) ensureFront(ctx context.Context, r *round.Round) error {
	if one.hash == "" {
		return nil
	}
	want := &corev1.Service{ObjectMeta: one.child(r, one.member.ChildName()), Spec: corev1.ServiceSpec{Ports: slices.Clone(one.ports)}}
	want.Spec.IPFamilyPolicy, want.Spec.IPFamilies = workload.Families(one.ip)
	if one.front != nil {
		want.Name = one.front.Name
		// An adopted front keeps the port that Tailscale's operator checks, for the way back.
		for _, port := range one.front.Spec.Ports {
			if port.Name == workload.HealthPortName && !slices.ContainsFunc(one.ports, func(own corev1.ServicePort) bool { return own.Port == port.Port }) {
				want.Spec.Ports = append(want.Spec.Ports, port)
			}
		}
	}
	front, err := r.EnsureFront(ctx, want, one.name)
	if err == nil {
		one.front = front
	}
	return err
}

func (one *route) ensureSlices(ctx context.Context, r *round.Round, replicas []replica) error {
	var errs []error
	existing := slices.DeleteFunc(r.EndpointSlices.ChildrenOf(one.member), func(slice *discoveryv1.EndpointSlice) bool {
		return slice.Labels[discoveryv1.LabelServiceName] != one.front.Name || slice.Labels[api.LabelProxyGroup] != r.Ref.Name
	})
	for _, family := range one.front.Spec.IPFamilies {
		var live *discoveryv1.EndpointSlice
		if i := slices.IndexFunc(existing, func(slice *discoveryv1.EndpointSlice) bool { return string(slice.AddressType) == string(family) }); i >= 0 {
			live = existing[i]
			existing = slices.Delete(existing, i, i+1)
		}
		want := one.slice(r, family, live, replicas)
		if live == nil && len(want.Endpoints) == 0 {
			continue
		}
		_, err := r.EndpointSlices.Ensure(ctx, want, func(next *discoveryv1.EndpointSlice) {
			next.Ports, next.Endpoints = want.Ports, want.Endpoints
			subsys.Annotate(next, api.AnnotationInputsHash, want.Annotations[api.AnnotationInputsHash])
		})
		errs = append(errs, err)
	}
	for _, surplus := range existing {
		errs = append(errs, r.EndpointSlices.Delete(ctx, surplus))
	}
	return errors.Join(errs...)
}

func (one *route) slice(r *round.Round, family corev1.IPFamily, live *discoveryv1.EndpointSlice, replicas []replica) *discoveryv1.EndpointSlice {
	slice := &discoveryv1.EndpointSlice{
		ObjectMeta:  one.child(r, one.front.Name+"-"+strings.ToLower(string(family))),
		AddressType: discoveryv1.AddressType(family),
	}
	slice.Labels[discoveryv1.LabelServiceName], slice.Labels[discoveryv1.LabelManagedBy] = one.front.Name, "tailscale.com"
	ports, hash := one.ports, one.hash
	if live != nil {
		slice.Name = live.Name
		// Until a replica has an added port, the ports that were there keep their endpoints.
		if !slices.ContainsFunc(replicas, func(p replica) bool { return p.has(one) }) {
			ports, hash = slices.DeleteFunc(slices.Clone(ports), func(port corev1.ServicePort) bool {
				return !slices.ContainsFunc(live.Ports, func(had discoveryv1.EndpointPort) bool { return had.Port != nil && *had.Port == port.TargetPort.IntVal })
			}), ""
		}
	}
	subsys.Annotate(slice, api.AnnotationInputsHash, hash)
	for _, p := range replicas {
		if address := p.endpoint(one, ports, family); address != "" {
			slice.Endpoints = append(slice.Endpoints, discoveryv1.Endpoint{
				Addresses: []string{address}, Hostname: new(string(p.Pod.UID)),
				Conditions: discoveryv1.EndpointConditions{Ready: new(true), Serving: new(true), Terminating: new(false)},
			})
		}
	}
	for _, port := range one.front.Spec.Ports {
		if port.Name == workload.HealthPortName {
			ports = append(slices.Clip(ports), port)
		}
	}
	for _, port := range ports {
		slice.Ports = append(slice.Ports, discoveryv1.EndpointPort{Name: &port.Name, Protocol: &port.Protocol, Port: &port.TargetPort.IntVal})
	}
	return slice
}
