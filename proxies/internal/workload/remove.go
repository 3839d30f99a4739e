package workload

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/proxies/internal/device"
	"github.com/tailbridge/tailbridge/proxies/internal/site"
	"github.com/tailbridge/tailbridge/subsys"
)

// Remove takes down whatever workloads a parent has, and reports whether they are gone.
func (r *Runner) Remove(ctx context.Context, parent api.Ref, recheck *site.Recheck) (gone bool, err error) {
	errs := []error{r.removeMetrics(ctx, parent)}
	if err := r.StatefulSets.Prune(ctx, parent, nil); err != nil {
		return false, err
	}
	// The garbage collector is slow with many, and spares Pods that were orphaned.
	errs = append(errs, r.Pods.Prune(ctx, parent, nil), r.DisruptionBudgets.Prune(ctx, parent, nil))
	for _, replica := range r.Found(parent) {
		errs = append(errs, r.Devices.Remove(ctx, replica, recheck))
	}
	errs = append(errs, r.Devices.RemoveLost(ctx, parent))
	stored := slices.ContainsFunc(r.Found(parent), func(replica device.Replica) bool { return replica.State != nil || replica.Config != nil })
	if err := errors.Join(errs...); err != nil || stored {
		return false, err
	}
	// The rights go last: a Pod that is logging in needs them to record its device.
	err = errors.Join(r.RoleBindings.Prune(ctx, parent, nil), r.Roles.Prune(ctx, parent, nil), r.ServiceAccounts.Prune(ctx, parent, nil))
	return err == nil && len(r.StatefulSets.OwnedBy(parent)) == 0, err
}

// DeleteService deletes a child Service, and releases the finalizer that Tailscale's operator puts on DNS records.
func (r *Runner) DeleteService(ctx context.Context, service *corev1.Service) error {
	service, err := r.Services.Edit(ctx, service, func(next *corev1.Service) { subsys.SetFinalizers(next) })
	if err != nil {
		return err
	}
	return r.Services.Delete(ctx, service)
}
