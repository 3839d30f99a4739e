package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/metadata"

	"github.com/tailbridge/tailbridge/api"
)

// operatorPods selects the Pods of our operator, and those of Tailscale's.
var operatorPods = []string{api.OperatorSelector, "app=operator"}

// Clear forcibly removes our operator or Tailscale's from the lab, together with its namespace, its CRDs, every
// object that it served, and its devices.
func (l *Lab) Clear(ctx context.Context) error {
	if err := l.ClearCluster(ctx); err != nil {
		return err
	}
	return l.removeDevices(ctx)
}

// ClearCluster is Clear without any change to the tailnet, as when a cluster is lost.
func (l *Lab) ClearCluster(ctx context.Context) error {
	for _, step := range []func(context.Context) error{l.stopOperators, l.removeServed, l.recreateNamespace} {
		if err := step(ctx); err != nil {
			return fmt.Errorf("clearing the lab: %w", err)
		}
	}
	return nil
}

func (l *Lab) stopOperators(ctx context.Context) error {
	if err := l.Client.AppsV1().Deployments(Namespace).DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{}); err != nil {
		return err
	}
	return Poll(ctx, func(ctx context.Context) error {
		for _, selector := range operatorPods {
			pods, err := l.Client.CoreV1().Pods(Namespace).List(ctx, metav1.ListOptions{LabelSelector: selector})
			if err != nil {
				return err
			}
			if len(pods.Items) > 0 {
				return fmt.Errorf("the Pod %s is still there", pods.Items[0].Name)
			}
		}
		return nil
	})
}

func (l *Lab) removeServed(ctx context.Context) error {
	client, err := metadata.NewForConfig(l.Config)
	if err != nil {
		return err
	}
	resources := []schema.GroupVersionResource{{Version: "v1", Resource: "services"}, {Group: "networking.k8s.io", Version: "v1", Resource: "ingresses"}}
	definitions := schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}
	defined, err := client.Resource(definitions).List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	installed := []string{"ingressclass/tailscale"}
	for _, definition := range defined.Items {
		if plural, ours := strings.CutSuffix(definition.Name, "."+api.GroupVersion.Group); ours {
			resources = append(resources, api.GroupVersion.WithResource(plural))
			installed = append(installed, "crd/"+definition.Name)
		}
	}
	for _, resource := range resources {
		if err := removeFinalized(ctx, client.Resource(resource)); err != nil {
			return err
		}
	}
	for _, name := range []string{Release, "tailscale-operator", "tailscale-auth-proxy", api.APIServerProxyName} {
		installed = append(installed, "clusterrole/"+name, "clusterrolebinding/"+name)
	}
	_, err = l.Kubectl(ctx, append([]string{"delete", "--ignore-not-found", "--timeout=" + waitTimeout.String()}, installed...)...)
	if err != nil {
		return err
	}
	// In a lab, every admission policy was created by an operator.
	_, err = l.Kubectl(ctx, "delete", "validatingadmissionpolicybindings,validatingadmissionpolicies", "--all")
	return err
}

// removeFinalized deletes the objects that have an operator's finalizer, after removing their finalizers.
func removeFinalized(ctx context.Context, resource metadata.Getter) error {
	list, err := resource.List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	for _, object := range list.Items {
		if !slices.ContainsFunc(object.Finalizers, func(name string) bool { return strings.HasPrefix(name, "tailscale.com/") }) {
			continue
		}
		objects := resource.Namespace(object.Namespace)
		_, err := objects.Patch(ctx, object.Name, types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`), metav1.PatchOptions{})
		if err == nil {
			err = objects.Delete(ctx, object.Name, metav1.DeleteOptions{})
		}
		if err != nil && !apierrors.IsNotFound(err) {
			return err
		}
	}
	return nil
}

func (l *Lab) recreateNamespace(ctx context.Context) error {
	core := l.Client.CoreV1()
	if err := core.Namespaces().Delete(ctx, Namespace, metav1.DeleteOptions{}); err != nil {
		return err
	}
	// Delete the Pods without a grace period, because proxies are slow to drain.
	if err := core.Pods(Namespace).DeleteCollection(ctx, *metav1.NewDeleteOptions(0), metav1.ListOptions{}); err != nil {
		return err
	}
	return Poll(ctx, func(ctx context.Context) error {
		_, err := core.Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: Namespace}}, metav1.CreateOptions{})
		return err
	})
}

func (l *Lab) removeDevices(ctx context.Context) error {
	admin := l.Admin()
	state, err := admin.State(ctx)
	for _, service := range state.Services {
		err = errors.Join(err, admin.DeleteService(ctx, service.Name))
	}
	for _, device := range state.Devices {
		if device.Is("tag:k8s") || device.Is("tag:k8s-operator") {
			err = errors.Join(err, admin.DeleteDevice(ctx, device.ID))
		}
	}
	return err
}

// ApplyClass applies a ProxyClass, as soon as its kind is served, and waits until an operator has accepted it.
func (l *Lab) ApplyClass(ctx context.Context, class string) error {
	var name string
	if err := Poll(ctx, func(ctx context.Context) error {
		stored, err := l.Manifests.Apply(ctx, "", []byte(class))
		if err == nil {
			name = stored[0].GetName()
		}
		return err
	}); err != nil {
		return err
	}
	_, err := l.Kubectl(ctx, "wait", "proxyclass/"+name, "--for=condition="+api.ConditionProxyClassReady, "--timeout="+waitTimeout.String())
	return err
}
