package parents

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/parent"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/serve"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/unapplied"
	"github.com/tailbridge/tailbridge/subsys"
)

func (r *Reconciler) concernsService(service *corev1.Service) bool {
	if r.Workloads.IsChild(service) {
		return false
	}
	intent, err := api.ReadService(service, api.ServiceRules{DefaultLoadBalancer: r.Settings.DefaultLoadBalancer})
	return intent.Role != api.RoleNone || err != nil || parent.HasOurFinalizer(service) || parent.HasOurCondition(service) || len(unapplied.Service(service, intent)) > 0
}

func (r *Reconciler) services() parentKind {
	store := r.Operator.Services
	return &kind[*corev1.Service]{
		store:    store,
		isParent: func(service *corev1.Service) bool { return !r.Workloads.IsChild(service) },
		concerns: r.concernsService,
		classAndGroup: func(service *corev1.Service) (class, group string) {
			return api.ClassOf(service, r.Settings.DefaultClass), api.GroupOf(service)
		},
		planFor: func(in *parent.Inputs, service *corev1.Service) parent.Plan {
			in.UnreadyBackends = r.Workloads.Unready(serve.Backends{service.Name: service})
			return parent.Service(in, service, r.Workloads.ServiceRules())
		},
		editSpec: setExternalName,
		setStatus: func(ctx context.Context, service *corev1.Service, status parent.Status) (*corev1.Service, []metav1.Condition, error) {
			written, err := store.EditStatus(ctx, service, func(next *corev1.Service) {
				subsys.SetConditions(&next.Status.Conditions, next.Generation, parent.ServiceConditions, status.Conditions...)
				if status.SetsAddresses {
					next.Status.LoadBalancer.Ingress = status.ServiceAddresses
				}
			})
			return written, service.Status.Conditions, err
		},
		clearStatus: func(ctx context.Context, service *corev1.Service, keep []metav1.Condition) (*corev1.Service, error) {
			return store.EditStatus(ctx, service, func(next *corev1.Service) { clearServiceStatus(next, keep) })
		},
	}
}

// setExternalName makes an egress Service an alias of its proxy's Service.
func setExternalName(next *corev1.Service, edit *parent.Edit) {
	if edit.ExternalName == "" {
		return
	}
	if next.Spec.Type != corev1.ServiceTypeExternalName {
		next.Spec = corev1.ServiceSpec{Type: corev1.ServiceTypeExternalName, Ports: next.Spec.Ports, SessionAffinity: corev1.ServiceAffinityNone}
		for i := range next.Spec.Ports {
			next.Spec.Ports[i].NodePort = 0
		}
	}
	// Leave a name that differs only in case or by a final dot, because the user's manifest may have it in that form.
	if api.CanonicalName(next.Spec.ExternalName) != edit.ExternalName {
		next.Spec.ExternalName = edit.ExternalName
	}
	next.Spec.Selector = nil
}

func clearServiceStatus(next *corev1.Service, keep []metav1.Condition) {
	served := slices.ContainsFunc(next.Status.Conditions, func(condition metav1.Condition) bool {
		return slices.Contains(parent.ServiceConditions, condition.Type) && condition.Type != api.ConditionSettingsApplied
	})
	subsys.SetConditions(&next.Status.Conditions, next.Generation, parent.ServiceConditions, keep...)
	// Keep the addresses if they are those of another controller's load balancer.
	if served && slices.ContainsFunc(next.Status.LoadBalancer.Ingress, func(entry corev1.LoadBalancerIngress) bool { return isTailnetAddress(entry.IP) }) {
		next.Status.LoadBalancer.Ingress = nil
	}
}
