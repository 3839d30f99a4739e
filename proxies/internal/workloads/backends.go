package workloads

import (
	"cmp"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/tailbridge/tailbridge/proxies/internal/plan/serve"
	"github.com/tailbridge/tailbridge/subsys"
)

// Backends returns the Services that an Ingress refers to and that exist.
func (c *Client) Backends(ingress *networkingv1.Ingress) serve.Backends {
	backends := serve.Backends{}
	for _, name := range serve.BackendNames(ingress) {
		if service, exists := c.op.Services.Get(ingress.Namespace, name); exists {
			backends[name] = c.WithPortNumbers(service)
		}
	}
	return backends
}

// WithPortNumbers returns a headless Service with numbers in place of its named target ports, and any other Service as
// it is. If the Pods give a port different numbers, it takes the highest.
func (c *Client) WithPortNumbers(service *corev1.Service) *corev1.Service {
	if service.Spec.ClusterIP != corev1.ClusterIPNone {
		return service
	}
	numbers := map[string]int32{}
	for _, slice := range c.slicesByService(service.Namespace + "/" + service.Name) {
		for _, port := range slice.Ports {
			name := ptr.Deref(port.Name, "")
			numbers[name] = max(numbers[name], ptr.Deref(port.Port, 0))
		}
	}
	service = service.DeepCopy()
	for i, port := range service.Spec.Ports {
		if port.TargetPort.StrVal != "" && numbers[port.Name] > 0 {
			service.Spec.Ports[i].TargetPort = intstr.FromInt32(numbers[port.Name])
		}
	}
	return service
}

// IngressesOf returns our Ingresses that refer to a Service.
func (c *Client) IngressesOf(backend *corev1.Service) []*networkingv1.Ingress {
	return c.ingressesByBackend(backend.Namespace + "/" + backend.Name)
}

// HasReadyEndpoint reports whether any EndpointSlice of a Service has a ready endpoint.
func (c *Client) HasReadyEndpoint(service *corev1.Service) bool {
	return slices.ContainsFunc(c.slicesByService(service.Namespace+"/"+service.Name), hasReadyEndpoint)
}

// Unready returns the sorted names of the backends that have no ready endpoint. It skips ExternalName Services, which
// never have one.
func (c *Client) Unready(backends serve.Backends) (names []string) {
	for name, service := range backends {
		if service.Spec.ClusterIP != "" && !c.HasReadyEndpoint(service) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// OnEndpointsChange calls listener with a Service when one of its EndpointSlices gains its first ready endpoint or
// loses its last. For a headless Service, it also does so when the ports change.
func (c *Client) OnEndpointsChange(listener func(*corev1.Service)) {
	c.op.EndpointSlices.OnChange(func(before, after *discoveryv1.EndpointSlice) {
		slice := cmp.Or(after, before)
		changed := hasReadyEndpoint(before) != hasReadyEndpoint(after) || !reflect.DeepEqual(headlessPorts(before), headlessPorts(after))
		if service, exists := c.op.Services.Get(slice.Namespace, serviceOf(slice)); exists && changed {
			listener(service)
		}
	})
}

func serviceOf(slice *discoveryv1.EndpointSlice) string {
	return slice.Labels[discoveryv1.LabelServiceName]
}

func headlessPorts(slice *discoveryv1.EndpointSlice) []discoveryv1.EndpointPort {
	if slice == nil || !metav1.HasLabel(slice.ObjectMeta, corev1.IsHeadlessService) {
		return nil
	}
	return slice.Ports
}

func hasReadyEndpoint(slice *discoveryv1.EndpointSlice) bool {
	return slice != nil && slices.ContainsFunc(slice.Endpoints, subsys.IsReadyEndpoint)
}
