package rig

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/yaml"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/lab/manifest"
	"github.com/tailbridge/tailbridge/lab/tailnet"
)

// An Object is a handle on something in the API server, of any kind.
type Object struct {
	Kind, Namespace, Name string

	rig      *Rig
	resource dynamic.ResourceInterface
}

// Egress returns a Service that reaches the tailnet machine of the same name.
// Each annotation is written as "key: value".
func Egress(name string, annotations ...string) string {
	annotations = append(annotations, api.AnnotationTailnetFQDN+": "+name+"."+tailnet.Domain)
	return fmt.Sprintf(`{apiVersion: v1, kind: Service, metadata: {name: %s, annotations: {%s}},
  spec: {type: ExternalName, externalName: pending.invalid, ports: [{name: sql, port: 5432}]}}`, name, strings.Join(annotations, ", "))
}

// LoadBalancer returns a Service that is exposed to the tailnet. Annotations are as for Egress.
func LoadBalancer(name string, annotations ...string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Service, metadata: {name: %s, annotations: {%s}},
  spec: {type: LoadBalancer, loadBalancerClass: tailscale, allocateLoadBalancerNodePorts: false, ports: [{name: http, port: 80}]}}`, name, strings.Join(annotations, ", "))
}

// Apply applies YAML documents, by default in r.Namespace, and returns the
// last. Cluster-scoped objects need names that no other test uses.
func (r *Rig) Apply(text string) *Object {
	r.t.Helper()
	objects, err := manifest.Parse([]byte(text))
	r.Must(err)
	var last *Object
	for _, object := range objects {
		if object.GroupVersionKind().Group == "tailscale.com" {
			object.SetLabels(labels.Merge(object.GetLabels(), labels.Set{labelRig: r.OperatorNamespace}))
		}
		last = r.apply(object, r.Namespace)
	}
	return last
}

// Applyf is Apply with a format.
func (r *Rig) Applyf(format string, args ...any) *Object {
	r.t.Helper()
	return r.Apply(fmt.Sprintf(format, args...))
}

func (r *Rig) apply(object *unstructured.Unstructured, namespace string) *Object {
	r.t.Helper()
	resource, err := r.Server.Manifests.Resource(object, namespace)
	r.Must(err)
	stored, err := resource.Apply(context.Background(), object.GetName(), object, metav1.ApplyOptions{FieldManager: "lab", Force: true})
	r.Must(err)
	return &Object{Kind: stored.GetKind(), Namespace: stored.GetNamespace(), Name: stored.GetName(), rig: r, resource: resource}
}

// Object returns a handle on something in the operator's namespace, or in none. It need not exist.
func (r *Rig) Object(apiVersion, kind, name string) *Object {
	r.t.Helper()
	var sample unstructured.Unstructured
	sample.SetAPIVersion(apiVersion)
	sample.SetKind(kind)
	resource, err := r.Server.Manifests.Resource(&sample, r.OperatorNamespace)
	r.Must(err)
	return &Object{Kind: kind, Namespace: r.OperatorNamespace, Name: name, rig: r, resource: resource}
}

func (o *Object) String() string { return o.Kind + " " + o.Name }

// Ref is the object as a parent.
func (o *Object) Ref() api.Ref {
	switch o.Kind {
	case "Service":
		return api.Ref{Kind: api.KindService, Namespace: o.Namespace, Name: o.Name}
	case "Ingress", "Gateway":
		return api.Ref{Kind: api.Kind(strings.ToLower(o.Kind)), Namespace: o.Namespace, Name: o.Name}
	}
	return api.Ref{Kind: api.Kind(strings.ToLower(o.Kind)), Name: o.Name}
}

// Read returns the object's present state as a T, such as corev1.Service.
func Read[T any](o *Object) (*T, error) {
	stored, err := o.resource.Get(context.Background(), o.Name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	typed := new(T)
	return typed, runtime.DefaultUnstructuredConverter.FromUnstructured(stored.Object, typed)
}

// Await waits until the object exists and passes check, and returns it.
func Await[T any](o *Object, check func(*T) error) (typed *T) {
	o.rig.t.Helper()
	o.rig.Eventually(o.String(), func() (err error) {
		if typed, err = Read[T](o); err != nil || check == nil {
			return err
		}
		return check(typed)
	})
	return typed
}

// Patch applies a merge patch, written in YAML, to the object or a subresource of it.
func (o *Object) Patch(patch string, subresource ...string) {
	o.rig.t.Helper()
	body, err := yaml.YAMLToJSON([]byte(patch))
	o.rig.Must(err)
	_, err = o.resource.Patch(context.Background(), o.Name, types.MergePatchType, body, metav1.PatchOptions{}, subresource...)
	o.rig.Must(err)
}

// Delete asks for the object's deletion, and does not wait for its finalizers.
func (o *Object) Delete() {
	o.rig.t.Helper()
	o.rig.Must(o.resource.Delete(context.Background(), o.Name, metav1.DeleteOptions{}))
}

// AwaitGone waits until the object does not exist.
func (o *Object) AwaitGone() {
	o.rig.t.Helper()
	o.rig.Eventually(o.String()+" to go", func() error {
		stored, err := o.resource.Get(context.Background(), o.Name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			return nil
		} else if err != nil {
			return err
		}
		return fmt.Errorf("it has the finalizers %q and the status %v", stored.GetFinalizers(), stored.Object["status"])
	})
}

// Conditions returns the conditions of the object's present generation.
func (o *Object) Conditions() ([]metav1.Condition, error) {
	stored, err := Read[struct {
		Metadata metav1.ObjectMeta `json:"metadata"`
		Status   struct {
			Conditions []metav1.Condition `json:"conditions"`
		} `json:"status"`
	}](o)
	if err != nil {
		return nil, err
	}
	all := stored.Status.Conditions
	if text := stored.Metadata.Annotations[api.AnnotationConditions]; text != "" {
		if err := json.Unmarshal([]byte(text), &all); err != nil {
			return nil, err
		}
	}
	var current []metav1.Condition
	for _, c := range all {
		if c.ObservedGeneration == 0 || c.ObservedGeneration == stored.Metadata.Generation {
			current = append(current, c)
		}
	}
	return current, nil
}

// Await waits for a condition to have a status, with all the words in its
// reason or message. An empty status waits for the condition to be absent.
func (o *Object) Await(condition string, status metav1.ConditionStatus, words ...string) (found metav1.Condition) {
	o.rig.t.Helper()
	o.rig.Eventually(fmt.Sprintf("%s to have %s=%s %q", o, condition, status, words), func() error {
		all, err := o.Conditions()
		if err != nil {
			return err
		}
		found = metav1.Condition{}
		if c := meta.FindStatusCondition(all, condition); c != nil {
			found = *c
		}
		matches := found.Status == status
		for _, word := range words {
			matches = matches && strings.Contains(found.Reason+": "+found.Message, word)
		}
		if !matches {
			return fmt.Errorf("it has %+v", all)
		}
		return nil
	})
	return found
}

// Events returns the object's events, except those for which [FromAllocator] is true.
func (o *Object) Events() []corev1.Event {
	o.rig.t.Helper()
	namespace := o.Namespace
	if namespace == "" {
		namespace = metav1.NamespaceDefault
	}
	list, err := o.rig.Client.CoreV1().Events(namespace).List(context.Background(), metav1.ListOptions{FieldSelector: "involvedObject.name=" + o.Name})
	o.rig.Must(err)
	return slices.DeleteFunc(list.Items, FromAllocator)
}

// FromAllocator reports whether an event is the API server's own. It warns that a new
// Service's address or port is not allocated when its caches lag behind each other.
func FromAllocator(event corev1.Event) bool {
	return strings.HasSuffix(event.ReportingController, "allocator-repair-controller")
}
