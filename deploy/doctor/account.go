package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/deploy/internal/inventory"
)

// sharedAccount is the ServiceAccount, and the Role, of all dedicated proxies under Tailscale's operator. Under tailbridge, each proxy has its own.
const sharedAccount = "proxies"

// An accountView holds what may have been given to sharedAccount.
type accountView struct {
	accounts    []*corev1.ServiceAccount
	bindings    []*rbacv1.RoleBinding // ClusterRoleBindings too, which have the same fields
	constraints []*constraint
	err         error
}

// A constraint is one of OpenShift's SecurityContextConstraints.
type constraint struct {
	metav1.ObjectMeta `json:"metadata"`
	Users             []string `json:"users"`
	Groups            []string `json:"groups"`
}

func usesSharedAccount(pod *corev1.Pod) bool { return pod.Spec.ServiceAccountName == sharedAccount }

// readAccount reads nothing once the switch is over.
func readAccount(ctx context.Context, c *inventory.Cluster, s *snapshot) (view accountView) {
	if s.Upstream() == nil && !slices.ContainsFunc(s.Pods, usesSharedAccount) {
		return view
	}
	constraints := schema.GroupVersionResource{Group: "security.openshift.io", Version: "v1", Resource: "securitycontextconstraints"}
	// Any cluster forbids the list to most users, so only on OpenShift does that hide something.
	err := inventory.List(ctx, c, constraints, metav1.NamespaceAll, &view.constraints)
	if apierrors.IsNotFound(err) || !slices.ContainsFunc(s.Pods, func(pod *corev1.Pod) bool { return pod.Annotations["openshift.io/scc"] != "" }) {
		err = nil
	}
	view.err = errors.Join(err,
		inventory.List(ctx, c, corev1.SchemeGroupVersion.WithResource("serviceaccounts"), s.Namespace, &view.accounts),
		inventory.List(ctx, c, rbacv1.SchemeGroupVersion.WithResource("rolebindings"), s.Namespace, &view.bindings),
		inventory.List(ctx, c, rbacv1.SchemeGroupVersion.WithResource("clusterrolebindings"), metav1.NamespaceAll, &view.bindings))
	return view
}

// checkAccount warns of what new proxies will lack, and adopted ones will lose when they first restart with our template.
func (s *snapshot) checkAccount() (findings []finding) {
	const check = "account"
	warn := func(what, fix string) {
		findings = append(findings, warning(check, "the ServiceAccount "+sharedAccount+" has "+what+
			". tailbridge gives each proxy a ServiceAccount of its own, so a running proxy loses this at its first rollout", fix))
	}
	if s.account.err != nil {
		findings = append(findings, warning(check, "the pull secrets and roles of the ServiceAccount "+sharedAccount+" are not known: "+s.account.err.Error(),
			"Compare its pull secrets and grants with docs/migrating.md."))
	}
	if secrets := s.lostPullSecrets(); len(secrets) > 0 {
		warn("the pull secrets "+strings.Join(secrets, ", "), "Name them in spec.statefulSet.pod.imagePullSecrets of each proxy's ProxyClass. "+
			"The chart value proxyConfig.defaultProxyClass sets the class of every proxy except those of Connectors.")
	}
	for _, role := range s.lostRoles() {
		warn("the "+role.Kind+" "+role.Name, fmt.Sprintf("If the proxies need this role, grant it to every ServiceAccount in the namespace. On OpenShift they need the privileged one:\n"+
			"kubectl -n %s create rolebinding tailbridge-%s --%s=%[2]s --group=system:serviceaccounts:%[1]s", s.Namespace, role.Name, strings.ToLower(role.Kind)))
	}
	return findings
}

func (s *snapshot) lostPullSecrets() (names []string) {
	account := inventory.Named(s.account.accounts, s.Namespace, sharedAccount)
	if account == nil {
		return nil
	}
	var classes []string
	for _, p := range s.Parents() {
		if slices.ContainsFunc(inventory.ChildrenOf(s.Snapshot, s.Pods, p.Ref), usesSharedAccount) {
			classes = append(classes, p.Class)
		}
	}
	if len(classes) == 0 {
		classes = []string{inventory.Setting(s.OperatorPod(), "proxy-default-class", "PROXY_DEFAULT_CLASS")}
	}
	// A Pod that names pull secrets gets none from its account.
	if !slices.ContainsFunc(classes, func(name string) bool { return !namesPullSecrets(inventory.Named(s.Classes, "", name)) }) {
		return nil
	}
	for _, secret := range account.ImagePullSecrets {
		if !strings.HasPrefix(secret.Name, sharedAccount+"-dockercfg-") { // OpenShift gives every ServiceAccount such a pull secret
			names = append(names, secret.Name)
		}
	}
	return names
}

func namesPullSecrets(class *api.ProxyClass) bool {
	return class != nil && class.Spec.StatefulSet != nil && class.Spec.StatefulSet.Pod != nil && len(class.Spec.StatefulSet.Pod.ImagePullSecrets) > 0
}

// lostRoles returns the roles that sharedAccount has and the namespace's other accounts lack.
func (s *snapshot) lostRoles() (roles []rbacv1.RoleRef) {
	user := "system:serviceaccount:" + s.Namespace + ":" + sharedAccount
	everyAccount := []string{"system:serviceaccounts:" + s.Namespace, "system:serviceaccounts", "system:authenticated"}
	kept := map[rbacv1.RoleRef]bool{{Kind: "Role", Name: sharedAccount}: true} // the operator grants what replaces it
	grant := func(kind, name, subject string) {
		role := rbacv1.RoleRef{Kind: kind, Name: name}
		if kept[role] = kept[role] || slices.Contains(everyAccount, subject); subject == user && !slices.Contains(roles, role) {
			roles = append(roles, role)
		}
	}
	for _, binding := range s.account.bindings {
		for _, subject := range binding.Subjects {
			if subject.Kind == rbacv1.ServiceAccountKind {
				subject.Name = "system:serviceaccount:" + cmp.Or(subject.Namespace, binding.Namespace) + ":" + subject.Name
			}
			grant(binding.RoleRef.Kind, binding.RoleRef.Name, subject.Name)
		}
	}
	for _, c := range s.account.constraints {
		for _, subject := range slices.Concat(c.Users, c.Groups) {
			grant("ClusterRole", "system:openshift:scc:"+c.Name, subject)
		}
	}
	return slices.DeleteFunc(roles, func(role rbacv1.RoleRef) bool { return kept[role] })
}
