package rig

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/tailbridge/tailbridge/api"
)

var childKinds = []schema.GroupVersionKind{
	{Version: "v1", Kind: "ConfigMap"},
	{Version: "v1", Kind: "Pod"},
	{Version: "v1", Kind: "Secret"},
	{Version: "v1", Kind: "Service"},
	{Version: "v1", Kind: "ServiceAccount"},
	{Group: "apps", Version: "v1", Kind: "Deployment"},
	{Group: "apps", Version: "v1", Kind: "StatefulSet"},
	{Group: "discovery.k8s.io", Version: "v1", Kind: "EndpointSlice"},
	{Group: "policy", Version: "v1", Kind: "PodDisruptionBudget"},
	{Group: "rbac.authorization.k8s.io", Version: "v1", Kind: "Role"},
	{Group: "rbac.authorization.k8s.io", Version: "v1", Kind: "RoleBinding"},
}

// Children returns what is in the operator's namespace for each parent, as sorted "Kind/name".
func (r *Rig) Children() map[api.Ref][]string {
	r.t.Helper()
	children := map[api.Ref][]string{}
	for _, kind := range childKinds {
		list, err := r.Object(kind.GroupVersion().String(), kind.Kind, "").resource.List(context.Background(), metav1.ListOptions{})
		r.Must(err)
		for _, child := range list.Items {
			if parent, ok := api.ParentOf(&child); ok {
				children[parent] = append(children[parent], kind.Kind+"/"+child.GetName())
			}
		}
	}
	for _, names := range children {
		slices.Sort(names)
	}
	return children
}

// Children returns the object's entry in Rig.Children.
func (o *Object) Children() []string {
	o.rig.t.Helper()
	return o.rig.Children()[o.Ref()]
}
