package rig

import (
	"context"
	"fmt"
	"net/url"
	"os/exec"
	"path/filepath"
	"strings"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/tailbridge/tailbridge/lab/manifest"
	"github.com/tailbridge/tailbridge/lab/process"
	"github.com/tailbridge/tailbridge/lab/relay"
	"github.com/tailbridge/tailbridge/lab/tools"
)

// labelRig says which installation a tailscale.com resource is meant for.
const labelRig = "lab.tailbridge/rig"

func (r *Rig) shared() bool { return r.options.OwnServer == nil }

// installChart applies the chart's ServiceAccounts and RBAC.
func (r *Rig) installChart() {
	ctx := context.Background()
	for _, name := range []string{r.Namespace, r.OtherNamespace, r.OperatorNamespace} {
		_, err := r.Client.CoreV1().Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
		r.Must(err)
	}
	for _, object := range r.renderChart() {
		if object.GetKind() != "ServiceAccount" && object.GroupVersionKind().Group != rbacv1.GroupName {
			continue
		}
		if r.shared() {
			r.makeUnique(object)
		}
		r.apply(object, r.OperatorNamespace)
	}
	var err error
	r.credentials, err = r.Server.ServiceAccountConfig(ctx, r.OperatorNamespace, "tailbridge")
	r.Must(err)
}

func (r *Rig) renderChart() []*unstructured.Unstructured {
	root, err := tools.Root()
	r.Must(err)
	args := []string{"template", "tailbridge", filepath.Join(root, "deploy", "chart"), "--namespace", r.OperatorNamespace, "--set", "installCRDs=false"}
	if r.shared() {
		args = append(args, "--set", fmt.Sprintf("watchNamespaces={%s,%s}", r.Namespace, r.OtherNamespace))
	}
	for _, value := range r.options.Values {
		args = append(args, "--set", value)
	}
	text, err := process.Output(exec.Command(tools.Must(r.t, "helm"), args...))
	r.Must(err)
	objects, err := manifest.Parse([]byte(text))
	r.Must(err)
	return objects
}

// makeUnique renames the roles and bindings that other installations on this
// API server would have too.
func (r *Rig) makeUnique(object *unstructured.Unstructured) {
	switch object.GetNamespace() {
	case r.Namespace, r.OtherNamespace, r.OperatorNamespace:
		return
	}
	suffix := "-" + r.OperatorNamespace
	object.SetName(object.GetName() + suffix)
	if role, found, _ := unstructured.NestedString(object.Object, "roleRef", "name"); found {
		r.Must(unstructured.SetNestedField(object.Object, role+suffix, "roleRef", "name"))
	}
}

// hideOthers adds a label selector that keeps other installations' cluster-scoped resources out of the operator's lists.
func (r *Rig) hideOthers(call relay.Call, target *url.URL) {
	if r.shared() && call.Group == "tailscale.com" && call.Name == "" {
		query := target.Query()
		query.Set("labelSelector", strings.TrimPrefix(query.Get("labelSelector")+","+labelRig+"="+r.OperatorNamespace, ","))
		target.RawQuery = query.Encode()
	}
}
