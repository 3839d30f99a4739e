package groups

import (
	"context"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/egress"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/members"
)

// gatherMachines reads the inputs that only a group with spec.machines needs.
func (r *Reconciler) gatherMachines(ctx context.Context, in *members.Inputs) members.Machines {
	out := members.Machines{Machines: r.Tailnet.Machines(ctx, in.Parent), NameClaimed: sets.New[string]()}
	for _, service := range in.Services {
		if slices.ContainsFunc(r.Workloads.Claimants(egress.MachineOf(service).Name), func(other *corev1.Service) bool { return api.OlderClaim(other, service) }) {
			out.NameClaimed.Insert(service.Name)
		}
	}
	if ranges := r.serviceRanges(); len(ranges) > 0 {
		// Divide the free addresses among the groups that select machines, because they may all be creating Services at
		// once.
		sharing := 0
		for _, group := range in.Groups {
			sharing += min(len(group.Spec.Machines), 1)
		}
		out.KnowsRanges, out.Headroom = true, (egress.Headroom(ranges, r.usedAddresses())+sharing-1)/sharing
	}
	return out
}

func (r *Reconciler) serviceRanges() (ranges []netip.Prefix) {
	for _, object := range r.Operator.ServiceCIDRs.List() {
		for _, text := range object.Spec.CIDRs {
			if prefix, err := netip.ParsePrefix(text); err == nil && object.DeletionTimestamp == nil {
				ranges = append(ranges, prefix)
			}
		}
	}
	if len(ranges) == 0 {
		return r.Settings.ServiceCIDRs
	}
	return ranges
}

// usedAddresses returns the cluster IPs that are in use. It reads the Services as well as the IPAddresses, because only
// the cache of Services shows the operator's own writes at once.
func (r *Reconciler) usedAddresses() sets.Set[netip.Addr] {
	used := sets.New[netip.Addr]()
	add := func(text string) {
		if address, err := netip.ParseAddr(text); err == nil {
			used.Insert(address)
		}
	}
	for _, address := range r.Operator.IPAddresses.List() {
		add(address.Name)
	}
	for _, service := range r.Operator.Services.List() {
		for _, text := range service.Spec.ClusterIPs {
			add(text)
		}
	}
	return used
}

// watchClaims enqueues a group when a Service changes that claims the DNS name of one of the group's machines.
func (r *Reconciler) watchClaims() {
	r.Operator.Services.OnEach(func(changed *corev1.Service) {
		for _, other := range r.Workloads.Claimants(r.Workloads.ClaimedName(changed)) {
			if other.Labels[api.LabelMachine] != "" {
				r.queue.AddOwnerOf(other, api.KindProxyGroup)
			}
		}
	})
}
