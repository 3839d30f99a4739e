package group

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/proxies/internal/plan"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/apiserver"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/device"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/egress"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/ingress"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/pod"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/workload"
)

var podKinds = map[string]pod.Kind{
	api.ProxyGroupTypeEgress: pod.EgressGroup, api.ProxyGroupTypeIngress: pod.IngressGroup, api.ProxyGroupTypeKubeAPIServer: pod.APIServerGroup,
}

// ClassOf names a group's ProxyClass.
func ClassOf(group *api.ProxyGroup, settings *plan.Settings) string {
	return cmp.Or(api.CanonicalName(group.Spec.ProxyClass), settings.DefaultClass)
}

// StatefulSetName names a group's StatefulSet.
func StatefulSetName(group string) string {
	if len(group) > workload.LongestName || strings.Contains(group, ".") {
		return api.GroupRef(group).ChildName()
	}
	return group
}

// ConfigMapName names the ConfigMap that a group's replicas mount, if they mount one.
func ConfigMapName(group *api.ProxyGroup) string {
	return podKinds[group.Spec.Type].ConfigMapName(StatefulSetName(group.Name))
}

// specOf describes a group's replicas. If the group cannot run as written, the status says why. The spec then keeps the
// existing replicas as they are, or is nil if there are none.
func specOf(in *Inputs) (*workload.Spec, plan.Status) {
	group, ref, name := in.Group, in.Parent, StatefulSetName(in.Parent.Name)
	spec := &workload.Spec{
		Spec:     pod.Spec{Kind: podKinds[group.Spec.Type], Parent: ref, Name: name, Selector: ref.Labels(), ServiceAccount: name, Class: in.Class.Object},
		Owners:   []metav1.OwnerReference{*metav1.NewControllerRef(group, api.GroupVersion.WithKind("ProxyGroup"))},
		Replicas: group.ReplicaCount(), Tags: group.Spec.Tags, Reclaim: api.ReclaimsHostname(group),
		Restoring: in.Settings.Restoring(ref, group, in.Timer),
		Hostname: func(ordinal int) string {
			return api.DefaultHostname(pod.ReplicaName(cmp.Or(group.Spec.HostnamePrefix, group.Name), ordinal))
		},
		Render: func(_ int, settings device.Config) device.Files { return settings.ForGroup() },
	}
	if apiserver.Impersonates(group) {
		spec.ServiceAccount = apiserver.ImpersonatingServiceAccount
	}
	var losses workload.Losses
	changesRuntime := len(in.StatefulSets) > 0 && in.AsksForBuiltin(in.StatefulSets[0], spec.Class) != pod.IsBuiltin(in.StatefulSets[0].Spec.Template.Annotations)
	if changesRuntime && spec.Kind == pod.IngressGroup {
		losses = ingress.Losses(&in.Inputs)
	} else if changesRuntime {
		losses = egress.Losses(&in.Inputs)
	}
	in.ChooseRuntime(spec, losses)
	notRunnable, usable := in.Class.Usable()
	// Accept a ProxyClass whose only problem is its environment variables, because k8s-proxy reads none of those that
	// are refused.
	if refused := pod.RefusedVariables(spec.Class); spec.Kind == pod.APIServerGroup && !spec.Builtin && len(refused) > 0 &&
		strings.HasSuffix(notRunnable.Message, "not valid: "+strings.Join(slices.Sorted(slices.Values(refused)), "; ")) {
		notRunnable, usable = plan.Status{}, true
	}
	if in.Tailnet.Moved != "" {
		notRunnable, usable = plan.Status{State: plan.Invalid, Message: in.Tailnet.Moved}, false
	}
	if usable {
		err := cmp.Or(validate(group, spec, in.Settings, in.MayImpersonate), spec.CheckVariables(in.Settings))
		if err == nil {
			return spec, notRunnable
		}
		notRunnable = plan.Status{State: plan.Invalid, Message: err.Error()}
	}
	if len(in.StatefulSets) == 0 {
		return nil, notRunnable
	}
	spec.Pause(in.StatefulSets[0])
	return spec, notRunnable
}

func validate(group *api.ProxyGroup, spec *workload.Spec, settings *plan.Settings, mayImpersonate bool) error {
	impersonating := []string{apiserver.ImpersonatingServiceAccount}
	if settings.APIServerProxyTags != nil {
		impersonating = append(impersonating, api.APIServerProxyName, "operator") // "operator" is the ServiceAccount of Tailscale's operator.
	}
	classPod, program := pod.ClassPod(spec.Class), pod.ProgramOf(spec.Class)
	switch forAPI := spec.Kind == pod.APIServerGroup; {
	case len(group.Name) > validation.LabelValueMaxLength:
		return fmt.Errorf("the name has %d characters; it must fit in a label, which holds %d", len(group.Name), validation.LabelValueMaxLength)
	case slices.Contains(impersonating, group.Name) && !apiserver.Impersonates(group):
		return errors.New("the name is that of a ServiceAccount that may impersonate users; choose another")
	case spec.Replicas > workload.MaxReplicas:
		return fmt.Errorf("spec.replicas: %d is above the limit of %d", spec.Replicas, workload.MaxReplicas)
	case apiserver.Impersonates(group) && !mayImpersonate:
		return fmt.Errorf("auth mode needs the ServiceAccount %s; set the chart's apiServerProxyConfig.allowImpersonation to \"true\", or use the mode noauth", apiserver.ImpersonatingServiceAccount)
	case forAPI && !spec.Builtin && classPod.TailscaleInitContainer != nil:
		return fmt.Errorf("ProxyClass %s configures an init container, which a kube-apiserver group does not have; give the group a class of its own", spec.Class.Name)
	case forAPI && program == "tailscale", !forAPI && program == "k8s-proxy":
		return fmt.Errorf("the image %s of ProxyClass %s cannot run a group of type %s; give the group a class of its own", classPod.TailscaleContainer.Image, spec.Class.Name, group.Spec.Type)
	}
	return nil
}
