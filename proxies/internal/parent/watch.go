package parent

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/proxies/internal/serve"
)

var kinds = []api.Kind{api.KindService, api.KindIngress, api.KindConnector}

func hasOurFinalizer(object metav1.Object) bool {
	return slices.ContainsFunc(object.GetFinalizers(), func(name string) bool { return slices.Contains(api.Finalizers(), name) })
}

// concernsService is true of every Service that asks for something, however badly, or once did.
func (r *reconciler) concernsService(service *corev1.Service) bool {
	if r.isChild(service) {
		return false
	}
	intent, err := api.ReadService(service, api.ServiceRules{DefaultLoadBalancer: r.DefaultLoadBalancer})
	return intent.Role != api.RoleNone || err != nil || hasOurFinalizer(service) || hasOurCondition(service)
}

func (r *reconciler) concernsIngress(ingress *networkingv1.Ingress) bool {
	return api.IsOurIngress(ingress, r.IngressClass) || hasOurFinalizer(ingress) || ingress.Annotations[api.AnnotationConditions] != ""
}

// each calls wake for the parents that concern us, with the name of their class and of their group.
func (r *reconciler) each(wake func(parent api.Ref, class, group string)) {
	for _, service := range r.Services.List() {
		if r.concernsService(service) {
			wake(api.RefTo(api.KindService, service), api.ClassOf(service, r.DefaultClass), api.GroupOf(service))
		}
	}
	for _, ingress := range r.Ingresses.List() {
		if r.concernsIngress(ingress) {
			wake(api.RefTo(api.KindIngress, ingress), api.ClassOf(ingress, r.DefaultClass), api.GroupOf(ingress))
		}
	}
	for _, connector := range r.Connectors.List() {
		wake(api.RefTo(api.KindConnector, connector), api.CanonicalName(connector.Spec.ProxyClass), "")
	}
}

func (r *reconciler) keys() []api.Ref {
	keys := slices.DeleteFunc(r.Owners(), func(owner api.Ref) bool { return !slices.Contains(kinds, owner.Kind) })
	r.each(func(parent api.Ref, _, _ string) { keys = append(keys, parent) })
	return keys
}

func (r *reconciler) watch() {
	r.Watch(r.queue, kinds...)
	r.watchRecords()
	r.watchGroups()
	backedBy := r.Ingresses.Index("backend", func(ingress *networkingv1.Ingress) (services []string) {
		for _, name := range serve.BackendNames(ingress) {
			services = append(services, ingress.Namespace+"/"+name)
		}
		return services
	})
	r.Services.OnEach(func(service *corev1.Service) {
		if r.concernsService(service) {
			r.queue.Add(api.RefTo(api.KindService, service))
		}
		for _, ingress := range backedBy(service.Namespace + "/" + service.Name) {
			if api.IsOurIngress(ingress, r.IngressClass) {
				r.queue.Add(api.RefTo(api.KindIngress, ingress))
			}
		}
	})
	r.Ingresses.OnEach(func(ingress *networkingv1.Ingress) {
		if r.concernsIngress(ingress) {
			r.queue.Add(api.RefTo(api.KindIngress, ingress))
		}
	})
	r.Connectors.OnEach(func(connector *api.Connector) { r.queue.Add(api.RefTo(api.KindConnector, connector)) })
	r.ProxyClasses.OnEach(func(changed *api.ProxyClass) {
		r.each(func(parent api.Ref, class, _ string) {
			if class == changed.Name {
				r.queue.Add(parent)
			}
		})
	})
	r.OnZonesChange(func() { r.each(func(parent api.Ref, _, _ string) { r.queue.Add(parent) }) })
}
