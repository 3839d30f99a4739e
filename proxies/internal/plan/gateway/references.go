package gateway

import (
	"cmp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
)

const (
	kindGateway     = "Gateway"
	kindListenerSet = "ListenerSet"
	kindService     = "Service"
	kindSecret      = "Secret"
	kindConfigMap   = "ConfigMap"
)

// A Parent is the Gateway or the ListenerSet that a reference names.
type Parent struct {
	Namespace, Name string
	IsListenerSet   bool
}

// ParentOf reads a parentRef of an object in the namespace from. It returns false unless that names a Gateway or a ListenerSet.
func ParentOf(ref gatewayv1.ParentReference, from string) (Parent, bool) {
	kind := ptr.Deref(ref.Kind, kindGateway)
	return Parent{Namespace: namespaceOr(ref.Namespace, from), Name: string(ref.Name), IsListenerSet: kind == kindListenerSet},
		ptr.Deref(ref.Group, gatewayv1.GroupName) == gatewayv1.GroupName && (kind == kindGateway || kind == kindListenerSet)
}

// GatewayOf returns the parent of a ListenerSet, and false if that is not a Gateway.
func GatewayOf(set *gatewayv1.ListenerSet) (Parent, bool) {
	ref := set.Spec.ParentRef
	parent, known := ParentOf(gatewayv1.ParentReference{Group: ref.Group, Kind: ref.Kind, Namespace: ref.Namespace, Name: ref.Name}, set.Namespace)
	return parent, known && !parent.IsListenerSet
}

func namespaceOr(namespace *gatewayv1.Namespace, own string) string {
	return cmp.Or(string(ptr.Deref(namespace, "")), own)
}

// A reference leads from an object of the Gateway API to one of Kubernetes' core group.
type reference struct {
	fromKind, fromNamespace string
	kind, namespace, name   string
}

// checkReferenceGrant returns a problem for a reference into another namespace that no ReferenceGrant there allows.
func (c *compiler) checkReferenceGrant(r reference) *problem {
	if r.namespace == r.fromNamespace {
		return nil
	}
	for _, grant := range c.ReferenceGrants(r.namespace) {
		if r.isGrantedBy(grant) {
			c.pendingSources.Add(ResourceReferenceGrants, grant)
			return nil
		}
	}
	return problemf(gatewayv1.RouteReasonRefNotPermitted, "no ReferenceGrant in %s lets a %s in %s use the %s %s", r.namespace, r.fromKind, r.fromNamespace, r.kind, r.name)
}

func (r reference) isGrantedBy(grant *gatewayv1.ReferenceGrant) bool {
	from := gatewayv1.ReferenceGrantFrom{Group: gatewayv1.GroupName, Kind: gatewayv1.Kind(r.fromKind), Namespace: gatewayv1.Namespace(r.fromNamespace)}
	return slices.Contains(grant.Spec.From, from) && slices.ContainsFunc(grant.Spec.To, func(to gatewayv1.ReferenceGrantTo) bool {
		return to.Group == "" && string(to.Kind) == r.kind && (to.Name == nil || string(*to.Name) == r.name)
	})
}

// certificate checks a reference and passes it to table.Certificates.Add. A problem has the given reason, unless a ReferenceGrant is
// missing.
func (c *compiler) certificate(fromKind, fromNamespace string, ref gatewayv1.SecretObjectReference, reason string) (string, *problem) {
	r := reference{fromKind, fromNamespace, string(ptr.Deref(ref.Kind, kindSecret)), namespaceOr(ref.Namespace, fromNamespace), string(ref.Name)}
	if ptr.Deref(ref.Group, "") != "" || r.kind != kindSecret {
		return "", problemf(reason, "the certificate %s is not a Secret; leave its group and kind out", ref.Name)
	}
	if p := c.checkReferenceGrant(r); p != nil {
		return "", p
	}
	key, err := c.Certificates.Add(r.namespace, r.name)
	return key, asProblem(err, reason)
}

// caBundle returns the CA certificates of the references that can be used, and the first problem with the others.
func (c *compiler) caBundle(fromKind, fromNamespace string, refs []gatewayv1.ObjectReference, wrongKind string) (bundle string, first *problem) {
	for _, ref := range refs {
		r := reference{fromKind, fromNamespace, string(ref.Kind), namespaceOr(ref.Namespace, fromNamespace), string(ref.Name)}
		p := c.checkReferenceGrant(r)
		if ref.Group != "" || r.kind != kindConfigMap {
			p = problemf(wrongKind, "the CA certificate %s is not a ConfigMap", ref.Name)
		} else if p == nil {
			pem, err := c.Certificates.CAs(r.namespace, r.name)
			bundle, p = bundle+pem, asProblem(err, gatewayv1.ListenerReasonInvalidCACertificateRef)
		}
		first = cmp.Or(first, p)
	}
	return bundle, first
}

// allowsNamespace reports whether an object in the namespace own lets one in other attach. An invalid selector allows no namespace.
func (c *compiler) allowsNamespace(from gatewayv1.FromNamespaces, selector *metav1.LabelSelector, own, other string) bool {
	if from != gatewayv1.NamespacesFromSelector {
		return from == gatewayv1.NamespacesFromAll || from == gatewayv1.NamespacesFromSame && own == other
	}
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	namespace := c.Namespace(other)
	return err == nil && namespace != nil && parsed.Matches(labels.Set(namespace.Labels))
}
