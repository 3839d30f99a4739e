package workloads

import (
	"context"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailbridge/tailbridge/proxies/internal/plan/admission"
	"github.com/tailbridge/tailbridge/subsys"
)

// ApplyAdmission creates or corrects an admission policy, and then its binding.
func ApplyAdmission(ctx context.Context, op *subsys.Operator, want admission.Policy) error {
	if err := writeClusterScoped(ctx, op.AdmissionPolicies, want.Policy, func(next *admissionv1.ValidatingAdmissionPolicy) { next.Spec = want.Policy.Spec }); err != nil {
		return err
	}
	return writeClusterScoped(ctx, op.AdmissionBindings, want.Binding, func(next *admissionv1.ValidatingAdmissionPolicyBinding) { next.Spec = want.Binding.Spec })
}

func writeClusterScoped[T subsys.Object](ctx context.Context, store *subsys.Store[T], want T, change func(next T)) error {
	live, _ := store.Get("", want.GetName())
	return Write(ctx, store, live, want, change)
}

// RemoveAdmission deletes the binding with this name, and then the admission policy.
func RemoveAdmission(ctx context.Context, op *subsys.Operator, name string) error {
	if binding, exists := op.AdmissionBindings.Get("", name); exists && binding.Spec.PolicyName == name {
		if err := op.AdmissionBindings.Delete(ctx, binding); err != nil {
			return err
		}
	}
	if policy, exists := op.AdmissionPolicies.Get("", name); exists {
		return op.AdmissionPolicies.Delete(ctx, policy)
	}
	return nil
}

// AdmissionObjects lists the admission policies and their bindings. It returns nil if the operator does not manage any.
func AdmissionObjects(op *subsys.Operator) (objects []metav1.Object) {
	if op.AdmissionPolicies == nil {
		return nil
	}
	for _, policy := range op.AdmissionPolicies.List() {
		objects = append(objects, policy)
	}
	for _, binding := range op.AdmissionBindings.List() {
		objects = append(objects, binding)
	}
	return objects
}

// OnAdmissionChange calls listener with the name of a policy or binding that changes.
func OnAdmissionChange(op *subsys.Operator, listener func(name string)) {
	if op.AdmissionPolicies != nil {
		watch(op.AdmissionPolicies, func(object metav1.Object) { listener(object.GetName()) })
		watch(op.AdmissionBindings, func(object metav1.Object) { listener(object.GetName()) })
	}
}
