package workload

import (
	"context"
	"errors"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/proxies/internal/pod"
	"github.com/tailbridge/tailbridge/subsys"
)

// The labels that Tailscale's operator gives scraped series, which users' dashboards rely on.
const (
	labelJob             = "ts_prom_job"
	labelProxyType       = "ts_proxy_type"
	labelParentName      = "ts_proxy_parent_name"
	labelParentNamespace = "ts_proxy_parent_namespace"
)

func metricsName(statefulSet string) string {
	if statefulSet[0] <= '9' {
		statefulSet = "ts-" + statefulSet // a Service's name begins with a letter
	}
	return statefulSet + "-metrics"
}

func (r *Runner) metricsMetadata(spec *Spec) metav1.ObjectMeta {
	kind := map[api.Kind]string{
		api.KindService: "ingress_service", api.KindIngress: "ingress_resource", api.KindConnector: "connector", api.KindProxyGroup: "proxygroup",
	}[spec.Parent.Kind]
	meta := spec.Parent.Child(r.Namespace, metricsName(spec.Name))
	job := slices.DeleteFunc([]string{"ts", kind, spec.Parent.Namespace, spec.Parent.Name}, func(part string) bool { return part == "" })
	// Without the parent's labels: Tailscale's operator would take it for the proxy's headless Service.
	meta.Labels = map[string]string{
		api.LabelManaged: "true", api.LabelMetricsTarget: spec.Name,
		labelProxyType: kind, labelParentName: api.LabelValue(spec.Parent.Name), labelJob: api.LabelValue(strings.Join(job, "_")),
	}
	if spec.Parent.Namespace != "" {
		meta.Labels[labelParentNamespace] = spec.Parent.Namespace
	}
	return meta
}

func (r *Runner) ensureMetrics(ctx context.Context, spec *Spec) error {
	if !spec.Metrics() {
		return r.removeMetrics(ctx, spec.Parent)
	}
	if err := r.adoptMetrics(ctx, spec.Parent); err != nil {
		return err
	}
	want := &corev1.Service{ObjectMeta: r.metricsMetadata(spec), Spec: corev1.ServiceSpec{
		Selector: spec.Parent.Labels(),
		Ports:    []corev1.ServicePort{{Name: "metrics", Protocol: corev1.ProtocolTCP, Port: pod.LocalPort, TargetPort: intstr.FromInt(pod.LocalPort)}},
	}}
	service, err := r.Services.Ensure(ctx, want, func(live *corev1.Service) { live.Spec.Selector, live.Spec.Ports = want.Spec.Selector, want.Spec.Ports })
	if err != nil {
		return err
	}
	settings := spec.Class.Spec.Metrics.ServiceMonitor
	if settings == nil || !settings.Enable || !r.HasServiceMonitors() {
		return r.ServiceMonitors.Prune(ctx, spec.Parent, nil)
	}
	monitor := &subsys.ServiceMonitor{ObjectMeta: r.metricsMetadata(spec), Spec: subsys.ServiceMonitorSpec{
		Endpoints: []subsys.ScrapeEndpoint{{Port: "metrics"}}, JobLabel: labelJob,
		TargetLabels: []string{labelParentName, labelParentNamespace, labelProxyType},
	}}
	monitor.Spec.Selector.MatchLabels = monitor.Labels
	monitor.Labels = labels.Merge(labels.Set(settings.Labels), monitor.Labels)
	monitor.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Service", Name: service.Name, UID: service.UID, Controller: new(true)}}
	_, err = r.ServiceMonitors.Ensure(ctx, monitor, func(live *subsys.ServiceMonitor) { live.Spec = monitor.Spec })
	return err
}

// adoptMetrics marks the metrics objects that Tailscale's operator made, which name only their
// StatefulSet, as the parent's.
func (r *Runner) adoptMetrics(ctx context.Context, parent api.Ref) error {
	var errs []error
	for _, set := range r.StatefulSets.OwnedBy(parent) {
		errs = append(errs, adopt(ctx, r.Services, set, parent), adopt(ctx, r.ServiceMonitors, set, parent))
	}
	return errors.Join(errs...)
}

func adopt[T subsys.Object](ctx context.Context, store *subsys.Store[T], set metav1.Object, parent api.Ref) error {
	live, exists := store.Get(set.GetNamespace(), metricsName(set.GetName()))
	if !exists || live.GetLabels()[api.LabelMetricsTarget] != set.GetName() {
		return nil
	}
	_, err := store.Edit(ctx, live, func(next T) { subsys.Annotate(next, api.AnnotationParent, parent.String()) })
	return err
}

func (r *Runner) removeMetrics(ctx context.Context, parent api.Ref) error {
	return errors.Join(
		r.adoptMetrics(ctx, parent),
		r.ServiceMonitors.Prune(ctx, parent, nil),
		r.Services.Prune(ctx, parent, func(service *corev1.Service) bool { return service.Labels[api.LabelMetricsTarget] == "" }),
	)
}
