// Package manifest applies YAML to a cluster, as kubectl apply --server-side does.
package manifest

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"
)

// ApplyOptions force the ownership of conflicting fields, as a GitOps tool does.
var ApplyOptions = metav1.ApplyOptions{FieldManager: "lab", Force: true}

// ChildKinds are the kinds that the operator makes for a parent.
var ChildKinds = []schema.GroupVersionKind{
	{Version: "v1", Kind: "ConfigMap"},
	{Version: "v1", Kind: "Pod"},
	{Version: "v1", Kind: "Secret"},
	{Version: "v1", Kind: "Service"},
	{Version: "v1", Kind: "ServiceAccount"},
	{Group: "apps", Version: "v1", Kind: "Deployment"},
	{Group: "apps", Version: "v1", Kind: "StatefulSet"},
	{Group: "discovery.k8s.io", Version: "v1", Kind: "EndpointSlice"},
	{Group: "networking.k8s.io", Version: "v1", Kind: "NetworkPolicy"},
	{Group: "policy", Version: "v1", Kind: "PodDisruptionBudget"},
	{Group: "rbac.authorization.k8s.io", Version: "v1", Kind: "Role"},
	{Group: "rbac.authorization.k8s.io", Version: "v1", Kind: "RoleBinding"},
}

// A Client reaches objects of any kind.
type Client struct {
	dynamic dynamic.Interface
	mapper  *restmapper.DeferredDiscoveryRESTMapper
}

// NewClient returns a Client for the cluster at config.
func NewClient(config *rest.Config) (*Client, error) {
	objects, err := dynamic.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	kinds, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return nil, err
	}
	return &Client{objects, restmapper.NewDeferredDiscoveryRESTMapper(memory.NewMemCacheClient(kinds))}, nil
}

// Parse returns the objects in a stream of YAML documents.
func Parse(text []byte) ([]*unstructured.Unstructured, error) {
	var objects []*unstructured.Unstructured
	decoder := yaml.NewYAMLToJSONDecoder(bytes.NewReader(text))
	for {
		var object *unstructured.Unstructured
		if err := decoder.Decode(&object); errors.Is(err, io.EOF) {
			return objects, nil
		} else if err != nil {
			return nil, err
		}
		if object != nil {
			objects = append(objects, object)
		}
	}
}

// Apply applies every document in text and returns the stored objects.
// Namespaced objects that name no namespace go into namespace.
func (c *Client) Apply(ctx context.Context, namespace string, text []byte) ([]*unstructured.Unstructured, error) {
	objects, err := Parse(text)
	if err != nil {
		return nil, err
	}
	var stored []*unstructured.Unstructured
	for _, object := range objects {
		resource, err := c.Resource(object, namespace)
		if err != nil {
			return stored, err
		}
		result, err := resource.Apply(ctx, object.GetName(), object, ApplyOptions)
		if err != nil {
			return stored, fmt.Errorf("applying %s %s: %w", object.GetKind(), object.GetName(), err)
		}
		stored = append(stored, result)
	}
	return stored, nil
}

// Resource returns the client for object's kind and namespace, which defaults to namespace.
func (c *Client) Resource(object *unstructured.Unstructured, namespace string) (dynamic.ResourceInterface, error) {
	kind := object.GroupVersionKind()
	mapping, err := c.mapper.RESTMapping(kind.GroupKind(), kind.Version)
	if meta.IsNoMatchError(err) {
		c.mapper.Reset() // its CRD may be newer than our copy of discovery
		mapping, err = c.mapper.RESTMapping(kind.GroupKind(), kind.Version)
	}
	if err != nil {
		return nil, err
	}
	if mapping.Scope.Name() == meta.RESTScopeNameRoot {
		return c.dynamic.Resource(mapping.Resource), nil
	}
	return c.dynamic.Resource(mapping.Resource).Namespace(cmp.Or(object.GetNamespace(), namespace)), nil
}

// Served returns nil once the kind that a CustomResourceDefinition defines can be discovered and listed.
func (c *Client) Served(ctx context.Context, definition *unstructured.Unstructured) error {
	var parsed struct {
		Spec struct {
			Group    string
			Names    struct{ Kind string }
			Versions []struct{ Name string }
		}
	}
	text, err := definition.MarshalJSON()
	if err != nil {
		return err
	}
	if err := json.Unmarshal(text, &parsed); err != nil {
		return err
	}
	var sample unstructured.Unstructured
	sample.SetAPIVersion(parsed.Spec.Group + "/" + parsed.Spec.Versions[0].Name)
	sample.SetKind(parsed.Spec.Names.Kind)
	resource, err := c.Resource(&sample, "")
	if err != nil {
		return err
	}
	_, err = resource.List(ctx, metav1.ListOptions{Limit: 1})
	return err
}
