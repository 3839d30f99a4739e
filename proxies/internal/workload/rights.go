package workload

import (
	"context"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/tailbridge/tailbridge/proxies/internal/pod"
)

// ensureRights lets the workload's Pods at their own Secrets and no others.
func (r *Runner) ensureRights(ctx context.Context, spec *Spec, set *appsv1.StatefulSet, rewriting bool) error {
	accounts := []string{spec.Account}
	if set != nil {
		accounts = []string{set.Spec.Template.Spec.ServiceAccountName}
		if rewriting {
			accounts[0] = spec.Account
		}
	}
	// An adopted dedicated proxy keeps the shared account of Tailscale's operator until its template changes.
	if !spec.Kind.IsGroup() && accounts[0] != spec.Account {
		return nil
	}
	for _, replica := range r.Found(spec.Parent) {
		if spec.Kind.IsGroup() && replica.Pod != nil && replica.Pod.Spec.ServiceAccountName != "" {
			accounts = append(accounts, replica.Pod.Spec.ServiceAccountName) // it differs during a change of mode
		}
	}
	slices.Sort(accounts)
	if slices.Contains(accounts, spec.Name) {
		if _, err := r.ServiceAccounts.Ensure(ctx, &corev1.ServiceAccount{ObjectMeta: r.child(spec, spec.Name)}, nil); err != nil {
			return err
		}
	}
	role := &rbacv1.Role{ObjectMeta: r.child(spec, spec.Name), Rules: r.rules(spec)}
	if _, err := r.Roles.Ensure(ctx, role, func(live *rbacv1.Role) { live.Rules = role.Rules }); err != nil {
		return err
	}
	binding := &rbacv1.RoleBinding{ObjectMeta: r.child(spec, spec.Name), RoleRef: rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "Role", Name: spec.Name}}
	for _, account := range slices.Compact(accounts) {
		binding.Subjects = append(binding.Subjects, rbacv1.Subject{Kind: rbacv1.ServiceAccountKind, Namespace: r.Namespace, Name: account})
	}
	_, err := r.RoleBindings.Ensure(ctx, binding, func(live *rbacv1.RoleBinding) { live.Subjects = binding.Subjects })
	return err
}

func (r *Runner) rules(spec *Spec) (rules []rbacv1.PolicyRule) {
	count := spec.Replicas
	for _, replica := range r.Found(spec.Parent) {
		if SetOf(replica) == spec.Name && replica.Ordinal < MaxReplicas {
			count = max(count, replica.Ordinal+1) // one that is draining still writes its state
		}
	}
	var states, configs []string
	for i := range count {
		states = append(states, pod.ReplicaName(spec.Name, i))
		configs = append(configs, spec.Kind.ConfigSecretName(states[i]))
	}
	allow := func(names []string, verbs ...string) {
		// A rule without names would cover every Secret.
		if len(names) > 0 {
			rules = append(rules, rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"secrets"}, ResourceNames: names, Verbs: verbs})
		}
	}
	allow(slices.Concat(states, spec.Certificates), "get", "patch", "update")
	if spec.Kind == pod.APIServerGroup {
		allow(configs, "get", "list", "watch") // this image watches its config, by name, instead of mounting it
	}
	return rules
}
