package parents

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/proxies/internal/plan"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/parent"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/unapplied"
	"github.com/tailbridge/tailbridge/subsys"
)

func (r *Reconciler) ingresses() parentKind {
	return &kind[*networkingv1.Ingress]{
		store: r.Operator.Ingresses,
		concerns: func(ingress *networkingv1.Ingress) bool {
			return api.IsOurIngress(ingress, r.Settings.IngressClass) || unapplied.HasOnlyClassAnnotation(ingress, r.Settings.IngressClass) ||
				parent.HasOurFinalizer(ingress) || ingress.Annotations[api.AnnotationConditions] != ""
		},
		classAndGroup: func(ingress *networkingv1.Ingress) (class, group string) {
			return api.ClassOf(ingress, r.Settings.DefaultClass), api.GroupOf(ingress)
		},
		planFor: func(in *parent.Inputs, ingress *networkingv1.Ingress) parent.Plan {
			backends := r.Workloads.Backends(ingress)
			in.UnreadyBackends = r.Workloads.Unready(backends)
			return parent.Ingress(in, ingress, backends, r.Workloads.ServiceRules())
		},
		setStatus:   r.setIngressStatus,
		clearStatus: r.clearIngressStatus,
	}
}

// setIngressStatus keeps the conditions in an annotation, since an Ingress's status has no room for them.
func (r *Reconciler) setIngressStatus(ctx context.Context, ingress *networkingv1.Ingress, status parent.Status) (_ *networkingv1.Ingress, before []metav1.Condition, err error) {
	store := r.Operator.Ingresses
	if status.SetsAddresses {
		if ingress, err = store.EditStatus(ctx, ingress, func(next *networkingv1.Ingress) { next.Status.LoadBalancer.Ingress = status.IngressAddresses }); err != nil {
			return ingress, nil, err
		}
	}
	before = api.IngressConditions(ingress)
	if ingress, err = store.Edit(ctx, ingress, func(next *networkingv1.Ingress) {
		conditions := slices.Clone(before)
		subsys.SetConditions(&conditions, next.Generation, api.SideConditions(), status.Conditions...)
		subsys.Annotate(next, api.AnnotationConditions, string(plan.Encode(conditions)))
	}); err != nil {
		return ingress, nil, err
	}
	if applied := meta.FindStatusCondition(status.Conditions, api.ConditionSettingsApplied); applied != nil {
		if was := meta.FindStatusCondition(before, applied.Type); was == nil || was.Message != applied.Message {
			for _, note := range status.Notes {
				r.Operator.Events.Event(ingress, corev1.EventTypeWarning, note.Event, note.Text)
			}
		}
	}
	return ingress, before, nil
}

// clearIngressStatus keeps any address that the Ingress's next controller has written. The operator's own entries have
// ports, and either no IP or a tailnet IP.
func (r *Reconciler) clearIngressStatus(ctx context.Context, ingress *networkingv1.Ingress, _ []metav1.Condition) (*networkingv1.Ingress, error) {
	if !parent.HasOurFinalizer(ingress) {
		return ingress, nil
	}
	return r.Operator.Ingresses.EditStatus(ctx, ingress, func(next *networkingv1.Ingress) {
		next.Status.LoadBalancer.Ingress = slices.DeleteFunc(next.Status.LoadBalancer.Ingress, func(entry networkingv1.IngressLoadBalancerIngress) bool {
			return (entry.IP == "" || isTailnetAddress(entry.IP)) && len(entry.Ports) > 0
		})
	})
}
