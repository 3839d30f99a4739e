package gateway

import (
	"maps"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// These are the resources in table.Sources, other than routes. They are stored in the table's Secret.
const (
	ResourceServices           = "services"
	ResourceNamespaces         = "namespaces"
	ResourceConfigMaps         = "configmaps"
	ResourceListenerSets       = "listenersets"
	ResourceReferenceGrants    = "referencegrants"
	ResourceBackendTLSPolicies = "backendtlspolicies"
)

// RouteResource returns the resource in table.Sources for a kind of route.
func RouteResource(kind string) string { return strings.ToLower(kind) + "s" }

// These methods wrap those of Cluster, and record each object that they find as a source. TLS Secrets are not recorded, because the
// last good certificate is still served if the cache lacks one.

func (c *compiler) Service(namespace, name string) *corev1.Service {
	service := c.Cluster.Service(namespace, name)
	if service != nil {
		c.pendingSources.Add(ResourceServices, service)
	}
	return service
}

func (c *compiler) Namespace(name string) *corev1.Namespace {
	namespace := c.Cluster.Namespace(name)
	if namespace != nil {
		c.pendingSources.Add(ResourceNamespaces, namespace)
	}
	return namespace
}

func (c *compiler) CABundle(namespace, name string) *corev1.ConfigMap {
	configMap := c.Cluster.CABundle(namespace, name)
	if configMap != nil {
		c.pendingSources.Add(ResourceConfigMaps, configMap)
	}
	return configMap
}

// commitSources ends the compiling of one object. If that is not served, its sources are dropped: any namespace can name a Gateway,
// and must not be able to fill its Secret.
func (c *compiler) commitSources(served bool) {
	if served {
		maps.Copy(c.Sources, c.pendingSources)
	}
	clear(c.pendingSources)
}
