package subsys

import (
	"context"
	"errors"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/kubernetes"
	clientscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/tailbridge/tailbridge/api"
)

// Cluster is everything that the operator watches. Every replica caches all of it, whichever shards it holds.
type Cluster struct {
	// Namespace is the operator's own, where all children live.
	Namespace string
	// Client makes the calls that no Store covers.
	Client kubernetes.Interface

	// In the served namespaces. Services and EndpointSlices also in the operator's.
	Services       *Store[*corev1.Service]
	EndpointSlices *Store[*discoveryv1.EndpointSlice]
	Ingresses      *Store[*networkingv1.Ingress]

	ProxyGroupPolicies *Store[*api.ProxyGroupPolicy]
	GatewayAPI
	Certificates

	// In the operator's namespace.
	NetworkPolicies   *Store[*networkingv1.NetworkPolicy]
	Secrets           *Store[*corev1.Secret]
	ConfigMaps        *Store[*corev1.ConfigMap]
	ServiceAccounts   *Store[*corev1.ServiceAccount]
	Pods              *Store[*corev1.Pod]
	StatefulSets      *Store[*appsv1.StatefulSet]
	Deployments       *Store[*appsv1.Deployment]
	Roles             *Store[*rbacv1.Role]
	RoleBindings      *Store[*rbacv1.RoleBinding]
	DisruptionBudgets *Store[*policyv1.PodDisruptionBudget]
	ServiceMonitors   *Store[*ServiceMonitor] // empty while their CRD is absent
	// Rejections are the FailedCreate events, the only trace of a Pod that admission refused.
	Rejections *Store[*corev1.Event]

	// Cluster-scoped.
	Connectors     *Store[*api.Connector]
	ProxyClasses   *Store[*api.ProxyClass]
	ProxyGroups    *Store[*api.ProxyGroup]
	DNSConfigs     *Store[*api.DNSConfig]
	Nodes          *Store[*corev1.Node]
	Namespaces     *Store[*corev1.Namespace]
	PeerRelays     *Store[*api.PeerRelay]
	Recorders      *Store[*api.Recorder]
	Tailnets       *Store[*api.Tailnet]
	TenantPolicies *Store[*api.TenantPolicy]
	// ServiceCIDRs and IPAddresses are empty before Kubernetes 1.33.
	ServiceCIDRs *Store[*networkingv1.ServiceCIDR]
	IPAddresses  *Store[*networkingv1.IPAddress]
	// AdmissionPolicies and AdmissionBindings are nil until WatchAdmission is called.
	AdmissionPolicies *Store[*admissionv1.ValidatingAdmissionPolicy]
	AdmissionBindings *Store[*admissionv1.ValidatingAdmissionPolicyBinding]
	// ServiceMonitorCRD holds that one CRD, if it is installed.
	ServiceMonitorCRD *Store[*apiextensionsv1.CustomResourceDefinition]

	served  []string // nil for all namespaces
	scheme  *runtime.Scheme
	stores  map[schema.GroupVersionResource]anyStore
	parents map[api.Kind]parentCache
}

// Serves reports whether Services and Ingresses in a namespace are ours to handle.
func (c *Cluster) Serves(namespace string) bool {
	return len(c.served) == 0 || slices.Contains(c.served, namespace)
}

// pointerTo lets watchKind make a *T that is an Object.
type pointerTo[T any] interface {
	*T
	Object
}

func watchKind[T any, P pointerTo[T]](c *Cluster, client rest.Interface, resource string, namespaces []string, trim func(P)) *Store[P] {
	store := newStore(source[P]{client: client, resource: resource, empty: func() P { return new(T) }, namespaces: namespaces, trim: trim})
	c.stores[client.APIVersion().WithResource(resource)] = store
	return store
}

// optional is for a kind that the cluster may not have, or may get later. Until then its Store is empty.
func optional[T Object](store *Store[T]) *Store[T] {
	store.optional = true
	return store
}

// WatchAdmission adds the caches of admission policies, which need permissions that an installation can withhold. Call it before the operator runs.
func (c *Cluster) WatchAdmission() {
	client, all := c.Client.AdmissionregistrationV1().RESTClient(), []string{""}
	c.AdmissionPolicies = optional(watchKind[admissionv1.ValidatingAdmissionPolicy](c, client, "validatingadmissionpolicies", all, nil))
	c.AdmissionBindings = optional(watchKind[admissionv1.ValidatingAdmissionPolicyBinding](c, client, "validatingadmissionpolicybindings", all, nil))
}

func newCluster(config *rest.Config, namespace string, served, certificateNamespaces []string) (*Cluster, error) {
	c := &Cluster{Namespace: namespace, served: served, scheme: runtime.NewScheme(), stores: map[schema.GroupVersionResource]anyStore{}}
	builder := runtime.NewSchemeBuilder(clientscheme.AddToScheme, api.AddToScheme, apiextensionsv1.AddToScheme, addServiceMonitor, gatewayv1.Install)
	if err := builder.AddToScheme(c.scheme); err != nil {
		return nil, err
	}
	builtin := rest.CopyConfig(config)
	builtin.ContentType = runtime.ContentTypeProtobuf
	client, clientErr := kubernetes.NewForConfig(builtin)
	ours, oursErr := c.jsonClient(config, api.GroupVersion)
	definitions, definitionsErr := c.jsonClient(config, apiextensionsv1.SchemeGroupVersion)
	monitors, monitorsErr := c.jsonClient(config, monitoringVersion)
	gateways, gatewaysErr := c.jsonClient(config, schema.GroupVersion(gatewayv1.GroupVersion))
	if err := errors.Join(clientErr, oursErr, definitionsErr, monitorsErr, gatewaysErr); err != nil {
		return nil, err
	}
	c.Client = client

	all, own := []string{""}, []string{namespace}
	users, usersAndOwn := all, all
	if len(served) > 0 {
		users, usersAndOwn = served, slices.Compact(slices.Sorted(slices.Values(slices.Concat(served, own))))
	}
	core, apps, rbac := client.CoreV1().RESTClient(), client.AppsV1().RESTClient(), client.RbacV1().RESTClient()
	c.Services = watchKind(c, core, "services", usersAndOwn, c.trimService)
	c.EndpointSlices = watchKind(c, client.DiscoveryV1().RESTClient(), "endpointslices", usersAndOwn, c.trimSlice)
	c.Ingresses = watchKind(c, client.NetworkingV1().RESTClient(), "ingresses", users, trimIngress)
	c.Secrets = watchKind(c, core, "secrets", own, trimSecret)
	c.ConfigMaps = watchKind(c, core, "configmaps", own, trimConfigMap)
	c.ServiceAccounts = watchKind[corev1.ServiceAccount](c, core, "serviceaccounts", own, nil)
	c.Pods = watchKind(c, core, "pods", own, trimPod)
	c.StatefulSets = watchKind(c, apps, "statefulsets", own, c.trimStatefulSet)
	c.Deployments = watchKind[appsv1.Deployment](c, apps, "deployments", own, nil)
	c.Roles = watchKind[rbacv1.Role](c, rbac, "roles", own, nil)
	c.RoleBindings = watchKind[rbacv1.RoleBinding](c, rbac, "rolebindings", own, nil)
	c.DisruptionBudgets = watchKind[policyv1.PodDisruptionBudget](c, client.PolicyV1().RESTClient(), "poddisruptionbudgets", own, nil)
	c.NetworkPolicies = watchKind[networkingv1.NetworkPolicy](c, client.NetworkingV1().RESTClient(), "networkpolicies", own, nil)
	c.Rejections = watchKind[corev1.Event](c, core, "events", own, nil)
	c.Rejections.fields = "reason=FailedCreate"
	c.Connectors = watchKind[api.Connector](c, ours, "connectors", all, nil)
	c.ProxyClasses = watchKind[api.ProxyClass](c, ours, "proxyclasses", all, nil)
	c.ProxyGroups = watchKind[api.ProxyGroup](c, ours, "proxygroups", all, nil)
	c.DNSConfigs = watchKind[api.DNSConfig](c, ours, "dnsconfigs", all, nil)
	c.PeerRelays = optional(watchKind[api.PeerRelay](c, ours, "peerrelays", all, nil))
	c.Recorders = optional(watchKind[api.Recorder](c, ours, "recorders", all, nil))
	c.Tailnets = optional(watchKind[api.Tailnet](c, ours, "tailnets", all, nil))
	c.TenantPolicies = optional(watchKind[api.TenantPolicy](c, ours, "tenantpolicies", all, nil))
	c.ProxyGroupPolicies = optional(watchKind[api.ProxyGroupPolicy](c, ours, "proxygrouppolicies", users, nil))
	c.Namespaces = watchKind(c, core, "namespaces", all, trimNamespace)
	c.ServiceCIDRs = optional(watchKind[networkingv1.ServiceCIDR](c, client.NetworkingV1().RESTClient(), "servicecidrs", all, nil))
	c.IPAddresses = optional(watchKind(c, client.NetworkingV1().RESTClient(), "ipaddresses", all, trimAddress))
	c.Nodes = watchKind(c, core, "nodes", all, trimNode)
	c.ServiceMonitorCRD = watchKind(c, definitions, "customresourcedefinitions", all, trimDefinition)
	c.ServiceMonitorCRD.fields = "metadata.name=" + serviceMonitorCRD
	c.ServiceMonitors = newStore(source[*ServiceMonitor]{
		client: monitors, resource: "servicemonitors", empty: func() *ServiceMonitor { return new(ServiceMonitor) }, namespaces: own,
	})
	c.watchGatewayAPI(gateways, users)
	c.watchCertificates(core, certificateNamespaces)
	return c, c.findParentCaches(api.Kinds())
}

func (c *Cluster) jsonClient(config *rest.Config, version schema.GroupVersion) (rest.Interface, error) {
	config = rest.CopyConfig(config)
	config.APIPath, config.GroupVersion = "/apis", &version
	config.NegotiatedSerializer = serializer.NewCodecFactory(c.scheme).WithoutConversion()
	return rest.RESTClientFor(config)
}

// sync starts every watch and reports whether all caches filled before ctx ended.
func (c *Cluster) sync(ctx context.Context) bool {
	monitors := c.followServiceMonitors(ctx)
	synced := slices.Concat(c.TLSSecrets.start(ctx), c.CABundles.start(ctx))
	for _, store := range c.stores {
		synced = append(synced, store.start(ctx)...)
	}
	return cache.WaitForCacheSync(ctx.Done(), append(synced, monitors)...)
}
