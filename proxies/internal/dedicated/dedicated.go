// Package dedicated runs the proxy that one Service, Ingress or Connector has to itself.
package dedicated

import (
	"context"
	"errors"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/proxies/internal/pod"
	"github.com/tailbridge/tailbridge/proxies/internal/site"
	"github.com/tailbridge/tailbridge/proxies/internal/workload"
)

const selectorLabel = "app"

// Proxies makes and removes dedicated proxies.
type Proxies struct{ Runner *workload.Runner }

// Result is a proxy after Ensure.
type Result struct {
	workload.State
	// Front is its headless Service, or nil.
	Front *corev1.Service
}

// Ensure runs the proxy that one of this package's spec functions describes.
func (p Proxies) Ensure(ctx context.Context, spec *workload.Spec, parent types.UID, recheck *site.Recheck) (Result, error) {
	spec.Name, spec.Selector = p.identify(spec.Parent, parent)
	spec.Account = spec.Name
	want := &corev1.Service{
		ObjectMeta: spec.Parent.Child(p.Runner.Namespace, spec.Name),
		Spec:       corev1.ServiceSpec{ClusterIP: corev1.ClusterIPNone, Selector: spec.Selector},
	}
	want.Spec.IPFamilyPolicy, want.Spec.IPFamilies = workload.Families(netip.Addr{})
	var record string
	switch spec.Kind {
	case pod.Egress:
		want.Spec.IPFamilyPolicy, want.Spec.IPFamilies = workload.Families(spec.TargetIP)
		record = spec.TargetName
	case pod.ForwardingIngress:
		want.Spec.IPFamilyPolicy = new(corev1.IPFamilyPolicySingleStack) // the proxy forwards only its Pod's first address
		record = p.Runner.Replica(spec.Parent, spec.Kind, spec.Name, 0).FQDN()
	default:
	}
	front, err := p.Runner.EnsureFront(ctx, want, record)
	if err != nil {
		return Result{}, err
	}
	state, err := p.Runner.Ensure(ctx, spec, recheck)
	return Result{State: state, Front: front}, err
}

// identify returns the name and selector of a parent's proxy. What exists keeps its own: Tailscale's
// operator chooses names at random, and a parent restored from a backup has a new UID.
func (p Proxies) identify(parent api.Ref, uid types.UID) (name string, selector map[string]string) {
	selector = map[string]string{selectorLabel: string(uid)}
	if sets := p.Runner.StatefulSets.OwnedBy(parent); len(sets) > 0 {
		oldest := slices.MinFunc(sets, api.CompareClaims)
		return oldest.Name, oldest.Spec.Selector.MatchLabels
	}
	if replicas := p.Runner.Found(parent); len(replicas) > 0 {
		return workload.SetOf(replicas[0]), selector
	}
	for _, service := range p.Runner.Services.OwnedBy(parent) {
		if workload.IsFront(service) {
			return service.Name, selector
		}
	}
	return parent.ChildName(), selector
}

// Remove takes down whatever is left of a parent's proxy, and reports whether nothing is.
func (p Proxies) Remove(ctx context.Context, parent api.Ref, recheck *site.Recheck) (gone bool, err error) {
	var errs []error
	for _, service := range p.Runner.Services.OwnedBy(parent) {
		if workload.IsFront(service) {
			errs = append(errs, p.Runner.DeleteService(ctx, service))
		}
	}
	gone, err = p.Runner.Remove(ctx, parent, recheck)
	err = errors.Join(append(errs, err)...)
	return gone && err == nil, err
}
