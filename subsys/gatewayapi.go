package subsys

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/tailbridge/tailbridge/api"
)

// GatewayAPI has the caches of the Gateway API's kinds. Each is empty while its CRD is absent.
type GatewayAPI struct {
	GatewayClasses     *Store[*gatewayv1.GatewayClass]
	Gateways           *Store[*gatewayv1.Gateway]
	ListenerSets       *Store[*gatewayv1.ListenerSet]
	HTTPRoutes         *Store[*gatewayv1.HTTPRoute]
	GRPCRoutes         *Store[*gatewayv1.GRPCRoute]
	TLSRoutes          *Store[*gatewayv1.TLSRoute]
	TCPRoutes          *Store[*gatewayv1.TCPRoute]
	UDPRoutes          *Store[*gatewayv1.UDPRoute]
	ReferenceGrants    *Store[*gatewayv1.ReferenceGrant]
	BackendTLSPolicies *Store[*gatewayv1.BackendTLSPolicy]
}

func (c *Cluster) watchGatewayAPI(client rest.Interface, served []string) {
	c.GatewayAPI = GatewayAPI{
		GatewayClasses:     optional(watchKind[gatewayv1.GatewayClass](c, client, "gatewayclasses", []string{""}, nil)),
		Gateways:           watchUsers[gatewayv1.Gateway](c, client, "gateways", served),
		ListenerSets:       watchUsers[gatewayv1.ListenerSet](c, client, "listenersets", served),
		HTTPRoutes:         watchUsers[gatewayv1.HTTPRoute](c, client, "httproutes", served),
		GRPCRoutes:         watchUsers[gatewayv1.GRPCRoute](c, client, "grpcroutes", served),
		TLSRoutes:          watchUsers[gatewayv1.TLSRoute](c, client, "tlsroutes", served),
		TCPRoutes:          watchUsers[gatewayv1.TCPRoute](c, client, "tcproutes", served),
		UDPRoutes:          watchUsers[gatewayv1.UDPRoute](c, client, "udproutes", served),
		ReferenceGrants:    watchUsers[gatewayv1.ReferenceGrant](c, client, "referencegrants", served),
		BackendTLSPolicies: watchUsers[gatewayv1.BackendTLSPolicy](c, client, "backendtlspolicies", served),
	}
}

func watchUsers[T any, P pointerTo[T]](c *Cluster, client rest.Interface, resource string, namespaces []string) *Store[P] {
	return optional(watchKind(c, client, resource, namespaces, func(object P) { trimUserObject(object) }))
}

// IsOurGateway is api.IsOurGateway with the cached class.
func (c *Cluster) IsOurGateway(gateway *gatewayv1.Gateway) bool {
	class, _ := c.GatewayClasses.Get("", string(gateway.Spec.GatewayClassName))
	return api.IsOurGateway(gateway, class)
}

// Certificates has what users keep for TLS in the namespaces that an administrator has listed, and in the operator's.
type Certificates struct {
	// TLSSecrets are those of the type kubernetes.io/tls. Of CABundles only the key ca.crt is kept.
	TLSSecrets *Store[*corev1.Secret]
	CABundles  *Store[*corev1.ConfigMap]

	namespaces []string
}

// ReadsCertificatesIn reports whether the operator caches the certificates of a namespace.
func (c *Certificates) ReadsCertificatesIn(namespace string) bool {
	return slices.Contains(c.namespaces, namespace)
}

// watchCertificates does not wait for a namespace that it may not read, because the RoleBinding that allows it is deleted with the namespace.
func (c *Cluster) watchCertificates(core rest.Interface, listed []string) {
	c.namespaces = slices.Compact(slices.Sorted(slices.Values(append(listed, c.Namespace))))
	notChild := api.LabelManaged + "!=true"
	c.TLSSecrets = newStore(source[*corev1.Secret]{
		client: core, resource: "secrets", empty: func() *corev1.Secret { return new(corev1.Secret) }, namespaces: c.namespaces,
		fields: "type=" + string(corev1.SecretTypeTLS), labels: notChild, optional: true, mayBeForbidden: true,
		trim: func(secret *corev1.Secret) { keepOnly(secret, secret.Data, corev1.TLSCertKey, corev1.TLSPrivateKeyKey) },
	})
	c.CABundles = newStore(source[*corev1.ConfigMap]{
		client: core, resource: "configmaps", empty: func() *corev1.ConfigMap { return new(corev1.ConfigMap) }, namespaces: c.namespaces,
		labels: notChild, optional: true, mayBeForbidden: true,
		trim: func(configMap *corev1.ConfigMap) {
			keepOnly(configMap, configMap.Data, corev1.ServiceAccountRootCAKey)
			configMap.BinaryData = nil
		},
	})
}

// keepOnly removes all other keys, and the labels and annotations. Use it only for objects that the operator never writes.
func keepOnly[V string | []byte](object metav1.Object, data map[string]V, keys ...string) {
	object.SetLabels(nil)
	object.SetAnnotations(nil)
	for key := range data {
		if !slices.Contains(keys, key) {
			delete(data, key)
		}
	}
}
