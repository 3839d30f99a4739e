package ingress

import (
	"cmp"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/proxies/internal/group/hosting"
	"github.com/tailbridge/tailbridge/proxies/internal/group/report"
	"github.com/tailbridge/tailbridge/proxies/internal/serve"
	"github.com/tailbridge/tailbridge/proxies/internal/site"
)

// Groups serves every ingress group.
type Groups struct {
	host *hosting.Host
	// By the group that they name.
	services  func(group string) []*corev1.Service
	ingresses func(group string) []*networkingv1.Ingress
	// By the name that they ask any group for.
	servicesNamed  func(hostname string) []*corev1.Service
	ingressesNamed func(hostname string) []*networkingv1.Ingress
	slicesOf       func(service string) []*discoveryv1.EndpointSlice
}

// New prepares the caches, and has wake called with each group that a change beyond its own members concerns.
func New(s *site.Site, reports *report.Board, host *hosting.Host, services func(string) []*corev1.Service, wake func(group string)) *Groups {
	g := &Groups{host: host, services: services}
	ingressName := func(ingress *networkingv1.Ingress) string {
		if intent, _ := api.ReadIngress(ingress); intent.Group != "" && api.IsOurIngress(ingress, s.IngressClass) {
			return intent.Hostname
		}
		return ""
	}
	g.ingresses = s.Ingresses.Index("group", func(ingress *networkingv1.Ingress) []string { return []string{api.GroupOf(ingress)} })
	g.ingressesNamed = s.Ingresses.Index("hosted", func(ingress *networkingv1.Ingress) []string { return strings.Fields(ingressName(ingress)) })
	g.servicesNamed = s.Services.Index("hosted", func(service *corev1.Service) []string {
		return strings.Fields(hostnameOfService(service, s.DefaultLoadBalancer))
	})
	serviceOf := func(slice *discoveryv1.EndpointSlice) string { return slice.Labels[discoveryv1.LabelServiceName] }
	g.slicesOf = s.EndpointSlices.Index("service", func(slice *discoveryv1.EndpointSlice) []string {
		return []string{slice.Namespace + "/" + serviceOf(slice)}
	})
	backedBy := s.Ingresses.Index("group-backend", func(ingress *networkingv1.Ingress) (backends []string) {
		for _, name := range serve.BackendNames(ingress) {
			backends = append(backends, ingress.Namespace+"/"+name)
		}
		return backends
	})

	wakeRivals := func(hostname string) {
		for _, rival := range g.rivals(hostname) {
			wake(api.GroupOf(rival))
		}
	}
	reports.OnChange(nil, wakeRivals)
	s.Ingresses.OnEach(func(ingress *networkingv1.Ingress) { wakeRivals(ingressName(ingress)) })
	s.Services.OnEach(func(service *corev1.Service) {
		wakeRivals(hostnameOfService(service, s.DefaultLoadBalancer))
		for _, ingress := range backedBy(service.Namespace + "/" + service.Name) {
			wake(api.GroupOf(ingress))
		}
	})
	s.EndpointSlices.OnChange(func(before, after *discoveryv1.EndpointSlice) {
		slice := cmp.Or(after, before)
		if service, exists := s.Services.Get(slice.Namespace, serviceOf(slice)); exists && hasReadyEndpoint(before) != hasReadyEndpoint(after) {
			wake(api.GroupOf(service))
		}
	})
	return g
}
