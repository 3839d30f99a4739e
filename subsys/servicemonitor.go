package subsys

import (
	"context"
	"maps"
	"slices"
	"sync"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/cache"
)

const serviceMonitorCRD = "servicemonitors.monitoring.coreos.com"

var monitoringVersion = schema.GroupVersion{Group: "monitoring.coreos.com", Version: "v1"}

// ServiceMonitor is the part of the Prometheus operator's resource that we write.
type ServiceMonitor struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              ServiceMonitorSpec `json:"spec"`
}

// ServiceMonitorSpec selects a Service in the monitor's namespace and says what to scrape.
type ServiceMonitorSpec struct {
	Selector struct {
		MatchLabels map[string]string `json:"matchLabels,omitempty"`
	} `json:"selector"`
	Endpoints    []ScrapeEndpoint `json:"endpoints"`
	JobLabel     string           `json:"jobLabel,omitempty"`
	TargetLabels []string         `json:"targetLabels,omitempty"`
}

// ScrapeEndpoint names a port of the Service.
type ScrapeEndpoint struct {
	Port string `json:"port"`
}

// DeepCopyObject implements runtime.Object.
func (m *ServiceMonitor) DeepCopyObject() runtime.Object {
	clone := *m
	m.DeepCopyInto(&clone.ObjectMeta)
	clone.Spec.Selector.MatchLabels = maps.Clone(m.Spec.Selector.MatchLabels)
	clone.Spec.Endpoints = slices.Clone(m.Spec.Endpoints)
	clone.Spec.TargetLabels = slices.Clone(m.Spec.TargetLabels)
	return &clone
}

type serviceMonitorList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`
	Items           []ServiceMonitor `json:"items"`
}

func (l *serviceMonitorList) DeepCopyObject() runtime.Object {
	clone := *l
	clone.Items = make([]ServiceMonitor, len(l.Items))
	for i := range l.Items {
		clone.Items[i] = *l.Items[i].DeepCopyObject().(*ServiceMonitor)
	}
	return &clone
}

func addServiceMonitor(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(monitoringVersion, &ServiceMonitor{})
	scheme.AddKnownTypeWithName(monitoringVersion.WithKind("ServiceMonitorList"), &serviceMonitorList{})
	metav1.AddToGroupVersion(scheme, monitoringVersion)
	return nil
}

func trimDefinition(definition *apiextensionsv1.CustomResourceDefinition) {
	definition.Spec = apiextensionsv1.CustomResourceDefinitionSpec{}
}

// HasServiceMonitors reports whether the cluster accepts ServiceMonitors.
func (c *Cluster) HasServiceMonitors() bool {
	definition, installed := c.ServiceMonitorCRD.Get("", serviceMonitorCRD)
	return installed && slices.ContainsFunc(definition.Status.Conditions, func(condition apiextensionsv1.CustomResourceDefinitionCondition) bool {
		return condition.Type == apiextensionsv1.Established && condition.Status == apiextensionsv1.ConditionTrue
	})
}

// followServiceMonitors watches ServiceMonitors for as long as their CRD exists.
func (c *Cluster) followServiceMonitors(ctx context.Context) cache.InformerSynced {
	var (
		mu     sync.Mutex
		stop   context.CancelFunc
		synced cache.InformerSynced
	)
	c.ServiceMonitorCRD.OnChange(func(_, _ *apiextensionsv1.CustomResourceDefinition) {
		mu.Lock()
		defer mu.Unlock()
		switch installed := c.HasServiceMonitors(); {
		case installed && stop == nil:
			var watching context.Context
			watching, stop = context.WithCancel(ctx)
			synced = c.ServiceMonitors.start(watching)[0]
		case !installed && stop != nil:
			stop()
			stop, synced = nil, nil
			_ = c.ServiceMonitors.objects.Replace(nil, "")
		}
	})
	return func() bool {
		mu.Lock()
		defer mu.Unlock()
		return synced == nil || synced()
	}
}
