package workload

import (
	"context"
	"fmt"
	"net/netip"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/subsys"
)

// EnsureFront keeps the child Service through which Pods reach a proxy, as the DNS record of a
// name or of none. One that cannot become what is wanted is replaced.
//
// want.Spec.IPFamilies is nil, or the only family in which the proxy forwards.
func (r *Runner) EnsureFront(ctx context.Context, want *corev1.Service, record string) (*corev1.Service, error) {
	live, exists := r.Services.Get(r.Namespace, want.Name)
	if exists {
		if err := r.Services.CheckOwner(live, want); err != nil {
			return nil, err
		}
		if !canBecome(live, want) {
			if err := r.DeleteService(ctx, live); err != nil {
				return nil, err
			}
			if _, exists = r.Services.Get(r.Namespace, want.Name); exists {
				return nil, fmt.Errorf("waiting for the Service %s to be deleted; it has another controller's finalizer", want.Name)
			}
		}
	}
	if !exists {
		subsys.PublishName(want, record)
	}
	return r.Services.Ensure(ctx, want, func(next *corev1.Service) {
		subsys.PublishName(next, record)
		subsys.SetFinalizers(next)
		spec := &next.Spec
		spec.Selector, spec.Ports, spec.PublishNotReadyAddresses = want.Spec.Selector, want.Spec.Ports, false
		if spec.IPFamilyPolicy = want.Spec.IPFamilyPolicy; *spec.IPFamilyPolicy == corev1.IPFamilyPolicySingleStack {
			spec.IPFamilies, spec.ClusterIPs = spec.IPFamilies[:1], spec.ClusterIPs[:1]
		}
	})
}

func canBecome(live, want *corev1.Service) bool {
	return live.DeletionTimestamp == nil && live.Spec.Type == corev1.ServiceTypeClusterIP &&
		(live.Spec.ClusterIP == corev1.ClusterIPNone) == (want.Spec.ClusterIP == corev1.ClusterIPNone) &&
		(want.Spec.IPFamilies == nil || slices.Equal(live.Spec.IPFamilies[:1], want.Spec.IPFamilies))
}

// IsFront tells the Service of EnsureFront from a parent's metrics and NodePort Services.
func IsFront(service *corev1.Service) bool {
	return service.Labels[api.LabelMetricsTarget] == "" && service.Spec.Selector[appsv1.StatefulSetPodNameLabel] == ""
}

// Families returns the address families of a front that leads to a tailnet target. A proxy does
// not translate between them, so a target given by address is reached in that family alone.
func Families(target netip.Addr) (*corev1.IPFamilyPolicy, []corev1.IPFamily) {
	if !target.IsValid() {
		return new(corev1.IPFamilyPolicyPreferDualStack), nil
	}
	return new(corev1.IPFamilyPolicySingleStack), []corev1.IPFamily{FamilyOf(target)}
}

// FamilyOf returns an address's family.
func FamilyOf(address netip.Addr) corev1.IPFamily {
	if address.Is4() {
		return corev1.IPv4Protocol
	}
	return corev1.IPv6Protocol
}

// HealthPortName is the port that Tailscale's operator adds to the front of a group's egress Service.
const HealthPortName = "tailscale-health-check"
