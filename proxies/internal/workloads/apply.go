package workloads

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/proxies/internal/plan"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/device"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/nodeloss"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/pod"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/workload"
	"github.com/tailbridge/tailbridge/subsys"
)

// Errors holds the errors from applying a plan.
type Errors struct {
	Writes error
	// Record is the error from writing the device record. It is separate because the proxy still carries traffic after
	// it.
	Record error
}

// Add joins more errors to Writes.
func (e *Errors) Add(errs ...error) { e.Writes = errors.Join(append(errs, e.Writes)...) }

// Err joins all of the errors.
func (e Errors) Err() error { return errors.Join(e.Writes, e.Record) }

// Outcome describes the errors for a status.
func (e Errors) Outcome() plan.Outcome {
	return plan.Outcome{Fault: FaultText(e.Writes), Conflict: e.Writes != nil && subsys.Fault(e.Writes) == nil, Note: FaultText(e.Record)}
}

// FaultText describes an error without the conflicts in it, which are retried at once.
func FaultText(err error) string {
	if fault := subsys.Fault(err); fault != nil {
		return fault.Error()
	}
	return ""
}

// Apply makes the writes of a plan, which may be nil. A failed write stops only the writes that depend on it. The
// caller sets mayStart to false if a write that new Pods depend on has already failed.
func (c *Client) Apply(ctx context.Context, in *workload.Inputs, p *workload.Plan, mayStart bool) (errs Errors) {
	if p == nil {
		return errs
	}
	for _, lost := range p.LostPods {
		errs.Add(c.deleteLostPod(ctx, in.Parent, lost))
	}
	if p.Prune != nil {
		errs.Add(c.stop(ctx, in))
	}
	for _, set := range p.Stop {
		_, err := c.op.StatefulSets.Edit(ctx, set, func(next *appsv1.StatefulSet) { next.Spec.Replicas = new(int32(0)) })
		errs.Add(err)
	}
	isolationErr := c.applyIsolation(ctx, in, p.Isolation)
	errs.Add(isolationErr, c.applyLoadBalancers(ctx, p, mayStart))
	mayStart = mayStart && isolationErr == nil
	// If this fails, no new Pod may start, because it could run as someone else's ServiceAccount of the same name.
	rbacErr := c.applyRBAC(ctx, in.Parent, p.RBAC)
	errs.Add(rbacErr)
	configured := true
	for _, replica := range p.Replicas {
		err := c.applyReplica(ctx, replica)
		configured = configured && (err == nil || replica.Replica.Config != nil)
		errs.Add(err)
		if err == nil && replica.Replaced != "" {
			c.op.Events.Event(c.tailnet.ReferenceTo(in.Parent), corev1.EventTypeWarning, "DeviceReplaced", replica.Replaced)
		}
	}
	if set := p.StatefulSet; set != nil && (set.Live != nil || mayStart && configured && rbacErr == nil) {
		// A dedicated proxy that is stopped, or has another job, must not become an egress proxy before it is isolated.
		isolated := isolationErr == nil || in.Parent.Kind == api.KindProxyGroup
		errs.Add(c.applyStatefulSet(ctx, set, rbacErr == nil && isolated && !set.OnlyScaleDown))
	}
	for _, edit := range p.Pods {
		errs.Add(c.applyPod(ctx, edit))
	}
	if p.Metrics != nil {
		errs.Add(c.applyMetrics(ctx, in, p.Metrics))
	}
	if p.Prune != nil && p.Prune.RBAC {
		errs.Add(c.op.RoleBindings.Prune(ctx, in.Parent, nil), c.op.Roles.Prune(ctx, in.Parent, nil), c.op.ServiceAccounts.Prune(ctx, in.Parent, nil))
	}
	errs.Record = c.applyRecord(ctx, in.Record, p.Record)
	return errs
}

// stop deletes the objects that carry a parent's traffic, except the Services of a group's members.
func (c *Client) stop(ctx context.Context, in *workload.Inputs) error {
	errs := []error{c.applyMetrics(ctx, in, &workload.Metrics{}), c.op.DisruptionBudgets.Prune(ctx, in.Parent, nil)}
	for _, service := range in.Services {
		if workload.IsProxyService(service) && service.Labels[api.LabelProxyGroup] == "" {
			errs = append(errs, c.RemoveService(ctx, service))
		}
	}
	err := c.op.StatefulSets.Prune(ctx, in.Parent, nil)
	if err == nil {
		// Delete the Pods too, because the garbage collector is slow when there are many, and skips Pods that were
		// orphaned.
		err = c.op.Pods.Prune(ctx, in.Parent, nil)
	}
	return errors.Join(append(errs, err)...)
}

func (c *Client) applyRBAC(ctx context.Context, parent api.Ref, want *workload.RBAC) error {
	if want == nil {
		return nil
	}
	if want.ServiceAccount != nil {
		if _, err := c.op.ServiceAccounts.Ensure(ctx, want.ServiceAccount, nil); err != nil {
			return err
		}
	}
	if _, err := c.op.Roles.Ensure(ctx, want.Role, func(live *rbacv1.Role) { live.Rules = want.Role.Rules }); err != nil {
		return err
	}
	_, err := c.op.RoleBindings.Ensure(ctx, want.RoleBinding, func(live *rbacv1.RoleBinding) { live.Subjects = want.RoleBinding.Subjects })
	if err != nil || want.KeepServiceAccounts == nil {
		return err
	}
	return c.op.ServiceAccounts.Prune(ctx, parent, func(serviceAccount *corev1.ServiceAccount) bool {
		return slices.Contains(want.KeepServiceAccounts, serviceAccount.Name)
	})
}

func (c *Client) applyIsolation(ctx context.Context, in *workload.Inputs, p *workload.Isolation) error {
	switch {
	case p == nil:
		return nil
	case p.Policy == nil:
		return c.op.NetworkPolicies.Prune(ctx, in.Parent, nil)
	}
	return Write(ctx, c.op.NetworkPolicies, in.NetworkPolicy, p.Policy, func(next *networkingv1.NetworkPolicy) { next.Spec = p.Policy.Spec })
}

func (c *Client) applyReplica(ctx context.Context, p device.Plan) error {
	r := p.Replica
	if p.Delete {
		// Delete the state Secret last, because the operator finds the device through it.
		for _, secret := range []*corev1.Secret{r.Config, r.State} {
			if secret != nil {
				if err := c.op.Secrets.Delete(ctx, secret); err != nil || r.State == r.Config {
					return err
				}
			}
		}
		return nil
	}
	if p.Restart != "" {
		if err := c.applyPod(ctx, workload.PodEdit{Pod: r.Pod, Restart: p.Restart}); err != nil {
			return err
		}
	}
	// Update an existing config Secret even if the state Secret could not be written, so that a withdrawn route is
	// still removed.
	stateErr := c.applySecret(ctx, r.State, p.State)
	if stateErr != nil && r.Config == nil {
		return stateErr
	}
	return errors.Join(stateErr, c.applySecret(ctx, r.Config, p.Config))
}

func (c *Client) applySecret(ctx context.Context, live *corev1.Secret, edit *device.SecretEdit) error {
	if edit == nil {
		return nil
	}
	return Write(ctx, c.op.Secrets, live, &corev1.Secret{ObjectMeta: edit.Meta}, func(next *corev1.Secret) {
		Annotate(next, edit.Annotations)
		if next.Data == nil && len(edit.Set) > 0 {
			next.Data = map[string][]byte{}
		}
		maps.Copy(next.Data, edit.Set)
		for _, key := range edit.Unset {
			delete(next.Data, key)
		}
	})
}

// Write applies change to live, the version that the plan was made from. If live is nil, it applies change to want and
// creates that. Unlike Store.Ensure, it fails with a conflict if the object has changed since the plan was made.
func Write[T subsys.Object](ctx context.Context, store *subsys.Store[T], live, want T, change func(next T)) (err error) {
	var none T
	if live != none {
		_, err = store.Edit(ctx, live, func(next T) {
			subsys.MergeMetadata(next, want)
			change(next)
		})
		return err
	}
	if named, exists := store.Get(want.GetNamespace(), want.GetName()); exists {
		if err := store.CheckOwner(named, want); err != nil {
			return err
		}
	}
	change(want)
	_, err = store.Create(ctx, want)
	return err
}

// Annotate sets annotations, and removes those whose value is empty.
func Annotate(object metav1.Object, annotations map[string]string) {
	for key, value := range annotations {
		if current, has := object.GetAnnotations()[key]; current != value || has && value == "" {
			subsys.Annotate(object, key, value)
		}
	}
}

// applyStatefulSet creates or updates a StatefulSet. If mayCreatePods is false, it only scales the StatefulSet down.
func (c *Client) applyStatefulSet(ctx context.Context, p *workload.SetPlan, mayCreatePods bool) (err error) {
	update := func(next *appsv1.StatefulSet) {
		Annotate(next, p.Annotations)
		next.Spec.Replicas = new(int32(p.Replicas))
		if p.Template != nil {
			maps.DeleteFunc(next.Spec.Template.Annotations, func(key, _ string) bool { return pod.IsJobAnnotation(key) })
			subsys.MergeMetadata(&next.Spec.Template, p.Template)
			next.Spec.Template.Spec = p.Template.Spec
		}
	}
	want := &appsv1.StatefulSet{ObjectMeta: p.Meta, Spec: appsv1.StatefulSetSpec{Selector: &metav1.LabelSelector{MatchLabels: p.Selector}, ServiceName: p.ServiceName}}
	switch {
	case !mayCreatePods && p.Replicas >= int(*p.Live.Spec.Replicas):
		return nil
	case !mayCreatePods:
		_, err = c.op.StatefulSets.Edit(ctx, p.Live, func(next *appsv1.StatefulSet) { next.Spec.Replicas = new(int32(p.Replicas)) })
		return err
	case p.Live == nil || p.Template == nil:
		return Write(ctx, c.op.StatefulSets, p.Live, want, update)
	}
	written, err := c.op.StatefulSets.Rewrite(ctx, p.Live, func(next *appsv1.StatefulSet) {
		subsys.MergeMetadata(next, want)
		update(next)
	})
	if err == nil {
		_, err = c.op.StatefulSets.Edit(ctx, written, func(next *appsv1.StatefulSet) {
			subsys.Annotate(next, api.AnnotationTemplateHash, subsys.ObservedPodSpec(written))
		})
	}
	return err
}

func (c *Client) applyPod(ctx context.Context, edit workload.PodEdit) error {
	if edit.Restart != "" {
		c.op.Telemetry.Log.InfoContext(ctx, "restarting a proxy, because "+edit.Restart, "pod", edit.Pod.Name)
		return c.op.Pods.Delete(ctx, edit.Pod)
	}
	_, err := c.op.Pods.Edit(ctx, edit.Pod, func(next *corev1.Pod) { subsys.Annotate(next, api.AnnotationConfigHash, edit.ConfigHash) })
	return err
}

// deleteLostPod force-deletes a Pod on a lost node. It reads the Node again first, because the cache of an operator
// that was cut off from the API server may wrongly show it as not ready.
func (c *Client) deleteLostPod(ctx context.Context, parent api.Ref, lost *corev1.Pod) error {
	if err := c.op.Nodes.Refresh(ctx, "", lost.Spec.NodeName); err != nil {
		return err
	}
	// A grace period of zero means that the Pod was already force-deleted, and that only another controller's finalizer
	// keeps it.
	if node, _ := c.op.Nodes.Get("", lost.Spec.NodeName); !nodeloss.IsDown(node) || ptr.Deref(lost.DeletionGracePeriodSeconds, 1) == 0 {
		return nil
	}
	if err := c.op.Pods.ForceDelete(ctx, lost); err != nil {
		return err
	}
	message := fmt.Sprintf("Pod %s was deleted by force, because node %s is not ready and its device is offline. The next Pod is the same device; check the node", lost.Name, lost.Spec.NodeName)
	c.op.Telemetry.Log.WarnContext(ctx, message)
	c.op.Events.Event(c.tailnet.ReferenceTo(parent), corev1.EventTypeWarning, "NodeLost", message)
	return nil
}

func (c *Client) applyRecord(ctx context.Context, live *corev1.ConfigMap, want workload.Record) error {
	switch {
	case want.ConfigMap != nil:
		return Write(ctx, c.op.ConfigMaps, live, want.ConfigMap, func(next *corev1.ConfigMap) {
			next.Data = want.ConfigMap.Data
			Annotate(next, want.Annotations)
		})
	case live != nil:
		return c.op.ConfigMaps.Delete(ctx, live)
	}
	return nil
}

// Disown removes the parent's owner references from its Secrets. Otherwise the garbage collector could delete a Secret
// before its device, in a foreground deletion of the parent or after a restore has given the parent a new UID.
func (c *Client) Disown(ctx context.Context, parent api.Ref) error {
	var errs []error
	for _, secret := range c.op.Secrets.OwnedBy(parent) {
		if len(secret.OwnerReferences) > 0 {
			_, err := c.op.Secrets.Edit(ctx, secret, func(next *corev1.Secret) {
				next.OwnerReferences = slices.DeleteFunc(next.OwnerReferences, func(owner metav1.OwnerReference) bool { return owner.APIVersion == api.GroupVersion.String() })
			})
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}
