package workload

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/tailbridge/tailbridge/proxies/internal/plan/pod"
)

// RBAC gives a workload's Pods access to their own Secrets and no others.
type RBAC struct {
	// ServiceAccount is nil if the Pods run as one that the chart has made.
	ServiceAccount *corev1.ServiceAccount
	Role           *rbacv1.Role
	RoleBinding    *rbacv1.RoleBinding
	// KeepServiceAccounts, if set, lists the ServiceAccounts to keep. The parent's others are deleted.
	KeepServiceAccounts []string
}

func planRBAC(in *Inputs, spec *Spec, set StatefulSet, next *SetPlan) *RBAC {
	accounts := []string{spec.ServiceAccount}
	if set.Exists() && (next == nil || next.Template == nil) {
		accounts[0] = set.Spec.Template.Spec.ServiceAccountName
	}
	// An adopted dedicated proxy keeps the shared account of Tailscale's operator until its template changes.
	changesServiceAccount := spec.Kind.IsGroup() || spec.Own != nil
	if !changesServiceAccount && accounts[0] != spec.ServiceAccount {
		return nil
	}
	for _, replica := range in.Replicas {
		if changesServiceAccount && replica.Pod != nil && replica.Pod.Spec.ServiceAccountName != "" {
			accounts = append(accounts, replica.Pod.Spec.ServiceAccountName) // it differs during a change of mode
		}
	}
	slices.Sort(accounts)
	out := &RBAC{
		Role:        &rbacv1.Role{ObjectMeta: in.Child(spec, spec.Name), Rules: rules(in, spec)},
		RoleBinding: &rbacv1.RoleBinding{ObjectMeta: in.Child(spec, spec.Name), RoleRef: rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "Role", Name: spec.Name}},
	}
	if spec.Own != nil {
		out.ServiceAccount, out.KeepServiceAccounts = &corev1.ServiceAccount{ObjectMeta: in.Child(spec, spec.ServiceAccount)}, append(slices.Clone(accounts), spec.ServiceAccount)
		out.ServiceAccount.Annotations = labels.Merge(spec.Own.ServiceAccountAnnotations, out.ServiceAccount.Annotations)
	} else if slices.Contains(accounts, spec.Name) {
		out.ServiceAccount = &corev1.ServiceAccount{ObjectMeta: in.Child(spec, spec.Name)}
	}
	for _, account := range slices.Compact(accounts) {
		out.RoleBinding.Subjects = append(out.RoleBinding.Subjects, rbacv1.Subject{Kind: rbacv1.ServiceAccountKind, Namespace: in.Settings.Namespace, Name: account})
	}
	return out
}

func rules(in *Inputs, spec *Spec) (rules []rbacv1.PolicyRule) {
	count := spec.Replicas
	for _, replica := range in.Replicas {
		if replica.StatefulSet() == spec.Name && replica.Ordinal < MaxReplicas {
			count = max(count, replica.Ordinal+1) // one that is draining still writes its state
		}
	}
	var states, configs []string
	for i := range count {
		states = append(states, pod.ReplicaName(spec.Name, i))
		configs = append(configs, spec.Kind.ConfigSecretName(states[i]))
	}
	allow := func(resource string, names []string, verbs ...string) {
		// A rule without names would cover every object.
		if len(names) > 0 {
			rules = append(rules, rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{resource}, ResourceNames: names, Verbs: verbs})
		}
	}
	allow("secrets", slices.Concat(states, spec.Certificates), "get", "patch", "update")
	if spec.Kind == pod.Recorder { // the same as Tailscale's operator grants, because the recorder's source is not public
		allow("secrets", configs, "get", "patch", "update")
		rules = append(rules, rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"events"}, Verbs: []string{"get", "create", "patch"}})
	}
	// These watch their config, by name, instead of mounting it.
	if spec.Kind == pod.APIServerGroup || in.HasBuiltin(spec) {
		allow("secrets", slices.Concat(configs, spec.Tables), "get", "list", "watch")
	}
	if in.HasBuiltin(spec) && (spec.Kind == pod.EgressGroup || spec.Kind == pod.IngressGroup) {
		allow("configmaps", []string{spec.Kind.ConfigMapName(spec.Name)}, "get", "list", "watch")
	}
	return rules
}
