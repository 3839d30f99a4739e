package workload

import (
	"context"
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/proxies/internal/device"
	"github.com/tailbridge/tailbridge/proxies/internal/pod"
	"github.com/tailbridge/tailbridge/subsys"
)

// setPlan is the template that the spec asks for, and whether it must be written.
type setPlan struct {
	template corev1.PodTemplateSpec
	inputs   string // its hash
	rewrite  bool
	// listenPort is empty for an adopted template that fixes none.
	listenPort string
}

func replicasOf(set *appsv1.StatefulSet) int {
	if set == nil {
		return 0
	}
	return int(ptr.Deref(set.Spec.Replicas, 1))
}

func (r *Runner) planSet(spec *Spec, set *appsv1.StatefulSet) (plan setPlan) {
	if spec.Held {
		return plan
	}
	slots := spec.Replicas
	if set != nil {
		slots, plan.listenPort = max(slots, pod.Slots(&set.Spec.Template.Spec)), r.listenPortOf(set)
	}
	port, err := strconv.Atoi(plan.listenPort)
	if err != nil {
		port = pod.DefaultListenPort
	}
	plan.template = pod.Template(spec.Spec, &r.Settings, slots, port)
	plan.inputs = api.Digest(device.Encode(&plan.template))[:16]
	plan.template.Annotations[api.AnnotationInputsHash] = plan.inputs
	plan.rewrite = set == nil || outdated(set, plan) ||
		spec.Kind != pod.APIServerGroup && spec.Replicas > pod.Slots(&set.Spec.Template.Spec) ||
		spec.usesStaticEndpoints() && plan.listenPort == ""
	if plan.rewrite {
		plan.listenPort = strconv.Itoa(spec.ListenPort(port))
	}
	return plan
}

// outdated reports whether a template's inputs have changed, or someone has edited it. One that
// Tailscale's operator made is taken as it is, since any difference would restart its Pods.
func outdated(set *appsv1.StatefulSet, plan setPlan) bool {
	live := &set.Spec.Template
	ours := live.Annotations[api.AnnotationParent] != ""
	for key, value := range plan.template.Annotations {
		if found, has := live.Annotations[key]; ours && found != value || has && api.CanonicalName(found) != api.CanonicalName(value) {
			return true
		}
	}
	if ours && !labels.SelectorFromValidatedSet(plan.template.Labels).Matches(labels.Set(live.Labels)) {
		return true
	}
	inputs, accepted := set.Annotations[api.AnnotationInputsHash], set.Annotations[api.AnnotationTemplateHash]
	switch {
	case inputs == "":
		return ours
	case accepted == "":
		// Recording what the API server made of a new template would cost each proxy a write.
		return inputs != plan.inputs || set.Generation > 1
	}
	return inputs != plan.inputs || accepted != subsys.ObservedPodSpec(set)
}

func (r *Runner) ensureSet(ctx context.Context, spec *Spec, set *appsv1.StatefulSet, plan setPlan, replicas []device.Replica) (*appsv1.StatefulSet, error) {
	// A Pod without its config would only crash, and then be slow to restart.
	count := spec.Replicas
	if unprovided := slices.IndexFunc(replicas, func(replica device.Replica) bool { return replica.Config == nil }); unprovided >= 0 {
		count = min(count, max(unprovided, replicasOf(set)))
	}
	meta := r.setMetadata(spec)
	describe := func(next *appsv1.StatefulSet) {
		next.Spec.Replicas = new(int32(count))
		subsys.Annotate(next, api.AnnotationInputsHash, plan.inputs)
		subsys.Annotate(next, api.AnnotationListenPort, plan.listenPort)
		subsys.Annotate(next, api.AnnotationStaticEndpointsClass, "")
		if spec.usesStaticEndpoints() {
			subsys.Annotate(next, api.AnnotationStaticEndpointsClass, spec.Class.Name)
		}
		if plan.rewrite {
			subsys.MergeMetadata(&next.Spec.Template, &plan.template)
			next.Spec.Template.Spec = plan.template.Spec
			subsys.Annotate(next, api.AnnotationTemplateHash, "")
		}
	}
	if set == nil {
		if count == 0 && spec.Replicas > 0 {
			return nil, nil
		}
		set = &appsv1.StatefulSet{ObjectMeta: meta, Spec: appsv1.StatefulSetSpec{Selector: &metav1.LabelSelector{MatchLabels: spec.Selector}}}
		if !spec.Kind.IsGroup() {
			set.Spec.ServiceName = spec.Name
		}
		describe(set)
		return r.StatefulSets.Create(ctx, set)
	}
	if plan.rewrite {
		var err error
		if set, err = r.StatefulSets.Rewrite(ctx, set, func(next *appsv1.StatefulSet) {
			subsys.MergeMetadata(next, &meta)
			dropTargets(&next.Spec.Template)
			describe(next)
		}); err != nil {
			return set, err
		}
	}
	asCreated := !plan.rewrite && set.Generation == 1 && replicasOf(set) == count &&
		set.Annotations[api.AnnotationInputsHash] != "" && set.Annotations[api.AnnotationTemplateHash] == ""
	plan.rewrite = false
	return r.StatefulSets.Edit(ctx, set, func(next *appsv1.StatefulSet) {
		subsys.MergeMetadata(next, &meta)
		describe(next)
		if !asCreated {
			subsys.Annotate(next, api.AnnotationTemplateHash, subsys.ObservedPodSpec(set))
		}
	})
}

// dropTargets removes the annotations that repeat a former target.
func dropTargets(template *corev1.PodTemplateSpec) {
	for key := range template.Annotations {
		if pod.IsTargetAnnotation(key) {
			delete(template.Annotations, key)
		}
	}
}

func (r *Runner) setMetadata(spec *Spec) metav1.ObjectMeta {
	meta := r.child(spec, spec.Name)
	if spec.Class != nil && spec.Class.Spec.StatefulSet != nil {
		extra := spec.Class.Spec.StatefulSet
		meta.Labels, meta.Annotations = labels.Merge(labels.Set(extra.Labels), meta.Labels), labels.Merge(extra.Annotations, meta.Annotations)
	}
	return meta
}
