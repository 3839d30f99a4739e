package group

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/tailbridge/tailbridge/proxies/internal/group/round"
	"github.com/tailbridge/tailbridge/proxies/internal/pod"
	"github.com/tailbridge/tailbridge/proxies/internal/workload"
)

// openGates makes Ready the Pods that carry the group's traffic, which lets a rollout or a drain
// take the next. A gate stays open, or each new member would make every replica unready.
func (r *reconciler) openGates(ctx context.Context, one *round.Round, state workload.State) error {
	var errs []error
	for _, replica := range state.Replicas {
		if !one.Carrying.Has(replica.Ordinal) {
			continue
		}
		// The nudge has just changed it.
		p, exists := r.Pods.Get(r.Namespace, replica.Name)
		if !exists || p.UID != one.Replicas[replica.Ordinal].Pod.UID || pod.Is(p, pod.Gate) ||
			!slices.Contains(p.Spec.ReadinessGates, corev1.PodReadinessGate{ConditionType: pod.Gate}) {
			continue
		}
		_, err := r.Pods.EditStatus(ctx, p, func(next *corev1.Pod) {
			others := slices.DeleteFunc(next.Status.Conditions, func(condition corev1.PodCondition) bool { return condition.Type == pod.Gate })
			next.Status.Conditions = append(others, corev1.PodCondition{Type: pod.Gate, Status: corev1.ConditionTrue, LastTransitionTime: metav1.Now()})
		})
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

// ensureBudget lets evictions take one replica at a time, even the only one.
func (r *reconciler) ensureBudget(ctx context.Context, spec *workload.Spec) error {
	want := &policyv1.PodDisruptionBudget{ObjectMeta: spec.Parent.Child(r.Namespace, spec.Name), Spec: policyv1.PodDisruptionBudgetSpec{
		Selector:                   &metav1.LabelSelector{MatchLabels: spec.Selector},
		MaxUnavailable:             new(intstr.FromInt(1)),
		UnhealthyPodEvictionPolicy: new(policyv1.AlwaysAllow),
	}}
	want.OwnerReferences = spec.Owners
	_, err := r.DisruptionBudgets.Ensure(ctx, want, func(live *policyv1.PodDisruptionBudget) { live.Spec = want.Spec })
	return err
}
