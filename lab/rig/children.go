package rig

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/lab/manifest"
)

// Children returns what is in the operator's namespace for each parent, as sorted "Kind/name".
func (r *Rig) Children() map[api.Ref][]string {
	r.t.Helper()
	children := map[api.Ref][]string{}
	for _, kind := range manifest.ChildKinds {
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
