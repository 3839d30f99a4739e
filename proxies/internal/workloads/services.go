package workloads

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/egress"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/parent"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/workload"
	"github.com/tailbridge/tailbridge/subsys"
)

// IsChild reports whether the operator created a Service for one of its parents.
func (c *Client) IsChild(service *corev1.Service) bool {
	return service.Namespace == c.op.Namespace && api.IsManaged(service)
}

// ClaimedName returns the DNS name that a child Service claims. It returns "" for any other Service.
func (c *Client) ClaimedName(service *corev1.Service) string {
	if !c.IsChild(service) {
		return ""
	}
	return parent.RecordOf(service)
}

// Claimants returns the child Services that claim a DNS name.
func (c *Client) Claimants(name string) []*corev1.Service { return c.servicesByClaim(name) }

// ApplyService creates or updates the child Service through which Pods reach a proxy. It replaces a Service that cannot
// be updated to match the plan.
func (c *Client) ApplyService(ctx context.Context, p *workload.ProxyService) error {
	want := p.Want
	live, exists := c.op.Services.Get(want.Namespace, want.Name)
	if exists && !p.Fits(live) {
		if err := c.op.Services.CheckOwner(live, want); err != nil {
			return err
		}
		if err := c.RemoveService(ctx, live); err != nil {
			return err
		}
		_, exists = c.op.Services.Get(want.Namespace, want.Name)
		if exists {
			return fmt.Errorf("waiting for the Service %s to be deleted; it has another controller's finalizer", want.Name)
		}
	}
	if !exists {
		subsys.PublishName(want, p.Record)
	}
	_, err := c.op.Services.Ensure(ctx, want, func(next *corev1.Service) {
		subsys.PublishName(next, p.Record)
		subsys.SetFinalizers(next)
		for _, key := range egress.ServiceAnnotations {
			subsys.Annotate(next, key, want.Annotations[key])
		}
		spec := &next.Spec
		spec.Selector, spec.Ports, spec.PublishNotReadyAddresses = want.Spec.Selector, want.Spec.Ports, false
		spec.IPFamilyPolicy = want.Spec.IPFamilyPolicy
		if *spec.IPFamilyPolicy == corev1.IPFamilyPolicySingleStack {
			spec.IPFamilies, spec.ClusterIPs = spec.IPFamilies[:1], spec.ClusterIPs[:1]
			copy(spec.IPFamilies, want.Spec.IPFamilies)
		}
	})
	return err
}

// RemoveService deletes a child Service, and removes the finalizer that Tailscale's operator puts on DNS records.
func (c *Client) RemoveService(ctx context.Context, service *corev1.Service) error {
	service, err := c.op.Services.Edit(ctx, service, func(next *corev1.Service) { subsys.SetFinalizers(next) })
	if err != nil {
		return err
	}
	return c.op.Services.Delete(ctx, service)
}

func (c *Client) applyMetrics(ctx context.Context, in *workload.Inputs, p *workload.Metrics) error {
	var errs []error
	for _, set := range in.StatefulSets {
		errs = append(errs, adopt(ctx, c.op.Services, set, in.Parent), adopt(ctx, c.op.ServiceMonitors, set, in.Parent))
	}
	if !p.ServiceMonitor {
		errs = append(errs, c.op.ServiceMonitors.Prune(ctx, in.Parent, nil))
	}
	if p.Service == nil {
		errs = append(errs, c.op.Services.Prune(ctx, in.Parent, func(service *corev1.Service) bool { return service.Labels[api.LabelMetricsTarget] == "" }))
	}
	if err := errors.Join(errs...); err != nil || p.Service == nil {
		return err
	}
	want := p.Service
	monitor := &subsys.ServiceMonitor{ObjectMeta: *want.ObjectMeta.DeepCopy(), Spec: subsys.ServiceMonitorSpec{
		Endpoints: []subsys.ScrapeEndpoint{{Port: want.Spec.Ports[0].Name}}, JobLabel: workload.LabelJob,
		TargetLabels: []string{workload.LabelParentName, workload.LabelParentNamespace, workload.LabelProxyType},
	}}
	service, err := c.op.Services.Ensure(ctx, want, func(live *corev1.Service) { live.Spec.Selector, live.Spec.Ports = want.Spec.Selector, want.Spec.Ports })
	if err != nil || !p.ServiceMonitor {
		return err
	}
	monitor.Spec.Selector.MatchLabels = monitor.Labels
	monitor.Labels = labels.Merge(p.MonitorLabels, monitor.Labels)
	monitor.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Service", Name: service.Name, UID: service.UID, Controller: new(true)}}
	_, err = c.op.ServiceMonitors.Ensure(ctx, monitor, func(live *subsys.ServiceMonitor) { live.Spec = monitor.Spec })
	return err
}

// adopt annotates a metrics object from Tailscale's operator with its parent. Such an object names only its
// StatefulSet.
func adopt[T subsys.Object](ctx context.Context, store *subsys.Store[T], set metav1.Object, parent api.Ref) error {
	live, exists := store.Get(set.GetNamespace(), workload.MetricsName(set.GetName()))
	if !exists || live.GetLabels()[api.LabelMetricsTarget] != set.GetName() {
		return nil
	}
	_, err := store.Edit(ctx, live, func(next T) { subsys.Annotate(next, api.AnnotationParent, parent.String()) })
	return err
}

// applyLoadBalancers creates, updates and deletes a PeerRelay's load balancers. It never replaces one, because that
// would lose its public address.
func (c *Client) applyLoadBalancers(ctx context.Context, p *workload.Plan, mayCreate bool) (errs error) {
	for _, want := range p.LoadBalancers {
		if _, exists := c.op.Services.Get(want.Namespace, want.Name); !exists && !mayCreate {
			continue
		}
		_, err := c.op.Services.Ensure(ctx, want, func(next *corev1.Service) {
			ports := slices.Clone(want.Spec.Ports)
			if len(next.Spec.Ports) > 0 {
				ports[0].NodePort = next.Spec.Ports[0].NodePort
			}
			next.Spec.Type, next.Spec.Selector, next.Spec.Ports = want.Spec.Type, want.Spec.Selector, ports
		})
		errs = errors.Join(errs, err)
	}
	for _, service := range p.RemoveServices {
		errs = errors.Join(errs, c.RemoveService(ctx, service))
	}
	return errs
}
