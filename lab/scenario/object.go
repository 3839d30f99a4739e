package scenario

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/util/jsonpath"
	"sigs.k8s.io/yaml"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/lab/cluster"
	"github.com/tailbridge/tailbridge/lab/manifest"
	"github.com/tailbridge/tailbridge/lab/tailnet"
)

// An Object is a handle on a Kubernetes object. Every read goes to the API server.
type Object struct {
	Kind, Namespace, Name string

	s        *Scenario
	resource dynamic.ResourceInterface
}

// Object returns a handle on an object that need not exist. Namespace is empty for a cluster-scoped one.
func (s *Scenario) Object(apiVersion, kind, namespace, name string) *Object {
	s.Helper()
	var sample unstructured.Unstructured
	sample.SetAPIVersion(apiVersion)
	sample.SetKind(kind)
	resource, err := s.Lab.Manifests.Resource(&sample, namespace)
	s.Must(err)
	return &Object{Kind: kind, Namespace: namespace, Name: name, s: s, resource: resource}
}

func (s *Scenario) expand(text string) []byte {
	return []byte(strings.NewReplacer("$ID", s.ID, "$NAMESPACE", s.Namespace, "$TAG", s.Tag, "$DOMAIN", tailnet.Domain).Replace(text))
}

// Apply applies YAML documents, in which $ID, $NAMESPACE, $TAG and $DOMAIN are replaced, and returns the last
// object. The objects that it creates are deleted when the scenario ends.
func (s *Scenario) Apply(text string) *Object {
	s.Helper()
	documents, err := manifest.Parse(s.expand(text))
	s.Must(err)
	var object *Object
	for _, document := range documents {
		resource, err := s.Lab.Manifests.Resource(document, s.Namespace)
		s.Must(err)
		before, err := resource.Get(s.Ctx, document.GetName(), metav1.GetOptions{})
		isNew := apierrors.IsNotFound(err)
		if isNew || err == nil && before.GetLabels()[Label] == s.ID {
			document.SetLabels(labels.Merge(document.GetLabels(), labels.Set{Label: s.ID}))
		}
		stored, err := resource.Apply(s.Ctx, document.GetName(), document, manifest.ApplyOptions)
		s.Must(err)
		object = &Object{Kind: stored.GetKind(), Namespace: stored.GetNamespace(), Name: stored.GetName(), s: s, resource: resource}
		if isNew {
			s.made = append(s.made, object)
		}
	}
	return object
}

// ApplyExample is Apply for a file of deploy/examples, with each pair of old
// and new text replaced first: host names and cluster-scoped names must be unique.
func (s *Scenario) ApplyExample(name string, oldnew ...string) *Object {
	s.Helper()
	text, err := cluster.Example(name, oldnew...)
	s.Must(err)
	// A built-in egress proxy forwards only the ports that are listed. These are the ones that a Machine serves.
	if cluster.Builtin() && strings.HasPrefix(name, "egress") {
		text = append(text, "  ports: [{name: http, port: 80}, {name: https, port: 443}, {name: tcp, port: 5432}, {name: udp, port: 7, protocol: UDP}]\n"...)
	}
	return s.Apply(string(text))
}

func (o *Object) String() string {
	return o.Kind + " " + strings.TrimPrefix(o.Namespace+"/"+o.Name, "/")
}

// Read returns the object as a T, such as corev1.Service or api.ProxyGroup.
func Read[T any](o *Object) (*T, error) {
	stored, err := o.resource.Get(o.s.Ctx, o.Name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	text, err := stored.MarshalJSON()
	if err != nil {
		return nil, err
	}
	typed := new(T)
	return typed, json.Unmarshal(text, typed)
}

// Exists is a check that the object exists.
func (o *Object) Exists() error {
	_, err := o.resource.Get(o.s.Ctx, o.Name, metav1.GetOptions{})
	return err
}

// Field returns what kubectl -o jsonpath would print for a path such as
// ".status.url". A missing field or object gives "".
func (o *Object) Field(path string) string {
	o.s.Helper()
	stored, err := o.resource.Get(o.s.Ctx, o.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return ""
	}
	o.s.Must(err)
	query := jsonpath.New(path).AllowMissingKeys(true)
	o.s.Must(query.Parse("{" + path + "}"))
	var text strings.Builder
	if query.Execute(&text, stored.Object) != nil {
		return "" // an index past the end of a list
	}
	return text.String()
}

// AwaitField waits until Field(path) is want.
func (o *Object) AwaitField(path, want string) {
	o.s.Helper()
	o.s.Eventually(fmt.Sprintf("%s has %s = %q", o, path, want), func() error { return Equal(o.Field(path), want) })
}

var errNoCondition = errors.New("no condition")

// Condition returns a condition that describes the object's current generation.
func (o *Object) Condition(kind string) (metav1.Condition, error) {
	object, err := Read[struct {
		Metadata metav1.ObjectMeta
		Status   struct{ Conditions []metav1.Condition }
	}](o)
	if err != nil {
		return metav1.Condition{}, err
	}
	conditions := object.Status.Conditions
	if text, isIngress := object.Metadata.Annotations[api.AnnotationConditions]; isIngress {
		if err := json.Unmarshal([]byte(text), &conditions); err != nil {
			return metav1.Condition{}, err
		}
	}
	found := meta.FindStatusCondition(conditions, kind)
	if found == nil {
		return metav1.Condition{}, fmt.Errorf("%s has %w %s", o, errNoCondition, kind)
	}
	if found.ObservedGeneration != 0 && found.ObservedGeneration < object.Metadata.Generation {
		return *found, fmt.Errorf("%s of %s describes an earlier generation", kind, o)
	}
	return *found, nil
}

// AwaitTrue waits until a condition is true, with each of parts in its reason or message.
func (o *Object) AwaitTrue(kind string, parts ...string) {
	o.s.Helper()
	o.await(kind, metav1.ConditionTrue, parts)
}

// AwaitFalse waits until a condition is false, with each of parts in its reason or message.
func (o *Object) AwaitFalse(kind string, parts ...string) {
	o.s.Helper()
	o.await(kind, metav1.ConditionFalse, parts)
}

func (o *Object) await(kind string, status metav1.ConditionStatus, parts []string) {
	o.s.Helper()
	o.s.Eventually(fmt.Sprintf("%s has %s=%s", o, kind, status), func() error {
		condition, err := o.Condition(kind)
		if err != nil {
			return err
		}
		text := condition.Reason + ": " + condition.Message
		if condition.Status != status {
			return fmt.Errorf("it is %s: %s", condition.Status, text)
		}
		return Contains(text, parts...)
	})
}

// Patch applies a merge patch written in YAML, with Apply's variables. A null removes a key.
func (o *Object) Patch(patch string, subresource ...string) {
	o.s.Helper()
	text, err := yaml.YAMLToJSON(o.s.expand(patch))
	o.s.Must(err)
	_, err = o.resource.Patch(o.s.Ctx, o.Name, types.MergePatchType, text, metav1.PatchOptions{FieldManager: "someone"}, subresource...)
	o.s.Must(err)
}

// Annotate sets an annotation, or removes it if value is empty.
func (o *Object) Annotate(key, value string) {
	o.s.Helper()
	quoted := fmt.Sprintf("%q", value)
	if value == "" {
		quoted = "null"
	}
	o.Patch(fmt.Sprintf("metadata: {annotations: {%q: %s}}", key, quoted))
}

// Delete deletes the object and waits until it is gone or replaced.
func (o *Object) Delete() {
	o.s.Helper()
	uid := o.Field(".metadata.uid")
	o.s.Must(o.resource.Delete(o.s.Ctx, o.Name, metav1.DeleteOptions{}))
	o.s.Eventually(o.String()+" is deleted", Fails(func() error { return Equal(o.Field(".metadata.uid"), uid) }))
}

// AwaitGone waits until there is no such object.
func (o *Object) AwaitGone() {
	o.s.Helper()
	o.s.Eventually(o.String()+" is gone", func() error {
		if err := o.Exists(); !apierrors.IsNotFound(err) {
			return fmt.Errorf("it has the finalizers %s", o.Field(".metadata.finalizers"))
		}
		return nil
	})
}

func (o *Object) remove() error {
	if err := o.resource.Delete(o.s.Ctx, o.Name, metav1.DeleteOptions{}); !apierrors.IsNotFound(err) {
		return err
	}
	return nil
}

var parentKinds = map[string]api.Kind{
	"Service": api.KindService, "Ingress": api.KindIngress, "Gateway": api.KindGateway, "Connector": api.KindConnector,
	"ProxyGroup": api.KindProxyGroup, "Recorder": api.KindRecorder, "PeerRelay": api.KindPeerRelay,
}

// Ref names a Service, Ingress, Gateway, Connector, ProxyGroup, Recorder or PeerRelay as a parent.
func (o *Object) Ref() api.Ref {
	return api.Ref{Kind: parentKinds[o.Kind], Namespace: o.Namespace, Name: o.Name}
}

func (o *Object) childSelector() string { return labels.Set(o.Ref().Labels()).String() }

// Pods returns a parent's proxy Pods, by name.
func (o *Object) Pods() []corev1.Pod {
	o.s.Helper()
	return o.s.Pods(cluster.Namespace, o.childSelector())
}

// AwaitPods waits until a parent has exactly n proxy Pods, all ready, and returns them.
func (o *Object) AwaitPods(n int) (pods []corev1.Pod) {
	o.s.Helper()
	o.s.Eventually(fmt.Sprintf("%s has %d ready Pods", o, n), func() error {
		pods = o.Pods()
		if i := slices.IndexFunc(pods, func(pod corev1.Pod) bool { return !api.IsPodReady(&pod) }); i >= 0 {
			return fmt.Errorf("%s is not ready", pods[i].Name)
		}
		return Equal(len(pods), n)
	})
	return pods
}

// Children returns a parent's children of the given kinds, or of all.
func (o *Object) Children(kinds ...string) (children []*Object) {
	o.s.Helper()
	for _, kind := range manifest.ChildKinds {
		if len(kinds) > 0 && !slices.Contains(kinds, kind.Kind) {
			continue
		}
		list, err := o.s.Object(kind.GroupVersion().String(), kind.Kind, cluster.Namespace, "").resource.List(o.s.Ctx, metav1.ListOptions{LabelSelector: o.childSelector()})
		o.s.Must(err)
		for _, item := range list.Items {
			children = append(children, o.s.Object(kind.GroupVersion().String(), kind.Kind, cluster.Namespace, item.GetName()))
		}
	}
	return children
}

// Child waits until a parent has exactly one child of a kind, and returns it.
func (o *Object) Child(kind string) *Object {
	o.s.Helper()
	var children []*Object
	o.s.Eventually(fmt.Sprintf("%s has one %s", o, kind), func() error {
		children = o.Children(kind)
		return Equal(len(children), 1)
	})
	return children[0]
}

// AwaitNoChildren waits until nothing that the operator made for a parent is left.
func (o *Object) AwaitNoChildren() {
	o.s.Helper()
	o.s.Eventually(o.String()+" has no children", func() error { return Equal(fmt.Sprint(o.Children()), "[]") })
}
