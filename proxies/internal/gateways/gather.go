// Package gateways gathers the inputs of route tables, and writes the status of the Gateway API's objects other than Gateways.
package gateways

import (
	"context"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/util/cache"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/proxies/internal/plan"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/gateway"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/table"
	"github.com/tailbridge/tailbridge/proxies/internal/workloads"
	"github.com/tailbridge/tailbridge/subsys"
)

// A Client reads the inputs of route tables from the caches, and writes the statuses.
type Client struct {
	op        *subsys.Operator
	settings  *plan.Settings
	workloads *workloads.Client
	routes    []routeKind
	// refresh has a function for each resource that reads one object from the API server.
	refresh map[string]func(context.Context, table.Object) error
	// deleted has each table.Object whose deletion a watch has recently reported.
	deleted *cache.Expiring

	// These are cache indexes. The key for a Gateway, a Service or a Secret is "<namespace>/<name>".
	listenerSetsByGateway func(gateway string) []*gatewayv1.ListenerSet
	policiesByService     func(service string) []*gatewayv1.BackendTLSPolicy
	policiesByAncestor    func(ancestor string) []*gatewayv1.BackendTLSPolicy
	grantsByNamespace     func(namespace string) []*gatewayv1.ReferenceGrant
	ingressesBySecret     func(secret string) []*networkingv1.Ingress
	tablesByPodPort       func(port string) []*corev1.Secret
}

// New prepares the caches that a Client needs.
func New(op *subsys.Operator, settings *plan.Settings, client *workloads.Client) *Client {
	c := &Client{op: op, settings: settings, workloads: client, refresh: map[string]func(context.Context, table.Object) error{}, deleted: cache.NewExpiring()}
	addSource(c, gateway.ResourceServices, op.Services)
	addSource(c, gateway.ResourceNamespaces, op.Namespaces)
	addSource(c, gateway.ResourceConfigMaps, op.CABundles)
	addSource(c, gateway.ResourceListenerSets, op.ListenerSets)
	addSource(c, gateway.ResourceReferenceGrants, op.ReferenceGrants)
	addSource(c, gateway.ResourceBackendTLSPolicies, op.BackendTLSPolicies)
	addRoutes(c, op.HTTPRoutes, gateway.KindHTTPRoute, gateway.FromHTTP)
	addRoutes(c, op.GRPCRoutes, gateway.KindGRPCRoute, gateway.FromGRPC)
	addRoutes(c, op.TLSRoutes, gateway.KindTLSRoute, gateway.FromTLS)
	addRoutes(c, op.TCPRoutes, gateway.KindTCPRoute, gateway.FromTCP)
	addRoutes(c, op.UDPRoutes, gateway.KindUDPRoute, gateway.FromUDP)
	c.listenerSetsByGateway = op.ListenerSets.Index("gateway", func(set *gatewayv1.ListenerSet) []string {
		if parent, known := gateway.GatewayOf(set); known {
			return []string{keyOf(parent)}
		}
		return nil
	})
	c.policiesByService = op.BackendTLSPolicies.Index("service", func(policy *gatewayv1.BackendTLSPolicy) (services []string) {
		for name := range gateway.PolicyTargets(policy) {
			services = append(services, policy.Namespace+"/"+name)
		}
		return services
	})
	c.policiesByAncestor = op.BackendTLSPolicies.Index("ancestor", func(policy *gatewayv1.BackendTLSPolicy) []string { return keysOf(ancestorsOf(policy)) })
	c.grantsByNamespace = op.ReferenceGrants.Index("namespace", func(grant *gatewayv1.ReferenceGrant) []string { return []string{grant.Namespace} })
	c.ingressesBySecret = op.Ingresses.Index("certificate", func(ingress *networkingv1.Ingress) (secrets []string) {
		for _, tls := range ingress.Spec.TLS {
			if api.IsOurIngress(ingress, settings.IngressClass) && tls.SecretName != "" {
				secrets = append(secrets, ingress.Namespace+"/"+tls.SecretName)
			}
		}
		return secrets
	})
	c.tablesByPodPort = op.Secrets.Index("pod-port", podPortsOf)
	c.registerCertificateMetrics()
	return c
}

func keyOf(parent gateway.Parent) string {
	if parent.IsListenerSet {
		return "set/" + parent.Namespace + "/" + parent.Name
	}
	return parent.Namespace + "/" + parent.Name
}

func keysOf(parents []gateway.Parent) (keys []string) {
	for _, parent := range parents {
		keys = append(keys, keyOf(parent))
	}
	return keys
}

func podPortsOf(secret *corev1.Secret) (ports []string) {
	if table.IsSecret(secret) {
		for _, port := range table.SummaryOf(secret).PodPorts {
			ports = append(ports, strconv.Itoa(int(port)))
		}
	}
	return ports
}

// Table gathers the inputs for the route table of a Gateway or an Ingress.
func (c *Client) Table(parent api.Ref) table.Inputs {
	in := table.Inputs{Secret: c.workloads.Table(parent), Source: cacheReader{c}}
	for _, config := range c.op.DNSConfigs.List() {
		in.Zones, in.Domains = append(in.Zones, config.Spec.Nameserver.Zones...), append(in.Domains, config.Spec.Nameserver.Domains...)
	}
	in.TakenPort = func(port uint16) bool {
		secrets := c.tablesByPodPort(strconv.Itoa(int(port)))
		return len(secrets) > 0 && slices.MinFunc(secrets, api.CompareClaims).Name != table.SecretName(parent)
	}
	return in
}

// Gather returns what a Gateway is compiled from. from is the result of Table for that Gateway.
func (c *Client) Gather(object *gatewayv1.Gateway, from table.Inputs) *gateway.Inputs {
	in := &gateway.Inputs{Cluster: cacheReader{c}, Gateway: object, ClusterDomain: c.settings.ClusterDomain, Stored: from.Secret}
	in.Class, _ = c.op.GatewayClasses.Get("", string(object.Spec.GatewayClassName))
	in.ListenerSets = c.listenerSetsByGateway(object.Namespace + "/" + object.Name)
	for _, kind := range c.routes {
		in.Routes = append(in.Routes, kind.byParents(gatewayAndSets(object, in.ListenerSets))...)
	}
	return in
}

func gatewayAndSets(object *gatewayv1.Gateway, sets []*gatewayv1.ListenerSet) []gateway.Parent {
	parents := []gateway.Parent{{Namespace: object.Namespace, Name: object.Name}}
	for _, set := range sets {
		parents = append(parents, gateway.Parent{Namespace: set.Namespace, Name: set.Name, IsListenerSet: true})
	}
	return parents
}

// A cacheReader implements gateway.Cluster with the informer caches.
type cacheReader struct{ *Client }

func (r cacheReader) ReadsCertificatesIn(namespace string) bool {
	return r.op.ReadsCertificatesIn(namespace)
}

func (r cacheReader) TLSSecret(namespace, name string) *corev1.Secret {
	secret, _ := r.op.TLSSecrets.Get(namespace, name)
	return secret
}

func (r cacheReader) CABundle(namespace, name string) *corev1.ConfigMap {
	configMap, _ := r.op.CABundles.Get(namespace, name)
	return configMap
}

func (r cacheReader) Service(namespace, name string) *corev1.Service {
	if service, exists := r.op.Services.Get(namespace, name); exists {
		return r.workloads.WithPortNumbers(service)
	}
	return nil
}

func (r cacheReader) Namespace(name string) *corev1.Namespace {
	namespace, _ := r.op.Namespaces.Get("", name)
	return namespace
}

func (r cacheReader) ReferenceGrants(namespace string) []*gatewayv1.ReferenceGrant {
	return r.grantsByNamespace(namespace)
}

func (r cacheReader) BackendTLSPolicies(namespace, service string) []*gatewayv1.BackendTLSPolicy {
	return r.policiesByService(namespace + "/" + service)
}
