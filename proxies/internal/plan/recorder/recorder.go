// Package recorder plans for a Recorder. Its objects have the names and the form that Tailscale's operator gives them.
package recorder

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/proxies/internal/plan"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/device"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/parent"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/pod"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/unapplied"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/workload"
)

// defaultTag is that of Tailscale's operator, which users' policies name.
const defaultTag = "tag:k8s"

var reasons = plan.Reasons{
	plan.Ready: api.ReasonRecorderCreated, plan.Pending: api.ReasonRecorderCreating,
	plan.Invalid: api.ReasonRecorderInvalid, plan.Failed: api.ReasonRecorderCreationFailed,
}

// ServiceAccountName names a Recorder's ServiceAccount.
func ServiceAccountName(recorder *api.Recorder) string {
	return cmp.Or(recorder.Spec.StatefulSet.Pod.ServiceAccount.Name, recorder.Name)
}

// Plan plans for a Recorder. collision says that another object has the name of its StatefulSet, Role or ServiceAccount.
func Plan(in *parent.Inputs, recorder *api.Recorder, collision error) parent.Plan {
	spec := specOf(in, recorder)
	if spec.Own.PodData != "" {
		// Its node may come back, and the recordings with it.
		for i := range in.Replicas {
			in.Replicas[i].PodLost = false
		}
	}
	resource := parent.Resource{
		Object: recorder, Condition: api.ConditionRecorderReady, Reasons: reasons, Unavailable: api.ReasonRecorderTailnetUnavailable,
		Spec: spec, Collision: collision, Notes: slices.Concat(unapplied.Resource(recorder), overruled(recorder, spec), formerLoginServer(in, spec)),
		Complete: func(proxies *workload.Plan) func(*plan.Status, *parent.Status) {
			return func(_ *plan.Status, fields *parent.Status) { fields.Recorder = statusOf(recorder, proxies.State) }
		},
	}
	if err := cmp.Or(parent.CheckReplicas(recorder.Name, spec.Replicas), check(recorder.Spec, spec.Replicas)); err != nil {
		resource.Invalid = plan.Status{State: plan.Invalid, Message: err.Error()}
	}
	return parent.Replicas(in, resource)
}

func specOf(in *parent.Inputs, recorder *api.Recorder) *workload.Spec {
	asked := recorder.Spec
	spec := &workload.Spec{
		Spec: pod.Spec{
			Kind: pod.Recorder, Parent: in.Parent, Name: recorder.Name, Selector: selectorOf(in, recorder.Name), ServiceAccount: ServiceAccountName(recorder),
			Class: &api.ProxyClass{Spec: api.ProxyClassSpec{StatefulSet: &api.ClassStatefulSet{Labels: asked.StatefulSet.Labels, Annotations: asked.StatefulSet.Annotations}}},
		},
		Owners:   []metav1.OwnerReference{*metav1.NewControllerRef(recorder, api.GroupVersion.WithKind("Recorder"))},
		Replicas: int(ptr.Deref(asked.Replicas, 1)), Tags: asked.Tags,
		Hostname: func(ordinal int) string { return pod.ReplicaName(recorder.Name, ordinal) },
	}
	if len(spec.Tags) == 0 {
		spec.Tags = []string{defaultTag}
	}
	spec.Render = func(ordinal int, settings device.Config) device.Files {
		return settings.ForRecorder(in.Wanted(spec)[ordinal])
	}
	edited := api.RecorderSpec{EnableUI: asked.EnableUI, Storage: asked.Storage, StatefulSet: api.RecorderStatefulSet{Pod: asked.StatefulSet.Pod}}
	edited.StatefulSet.Pod.ServiceAccount.Annotations = nil
	spec.Own = &workload.OwnTemplate{
		Render: func(slots int) corev1.PodTemplateSpec {
			return template(spec, asked.DeepCopy(), in.Tailnet.LoginServer, slots)
		},
		Edited: string(plan.Encode(edited)), ServiceAccountAnnotations: asked.StatefulSet.Pod.ServiceAccount.Annotations,
	}
	if asked.Storage.S3 == nil {
		spec.Own.PodData = "its recordings from " + localRecordings
	}
	return spec
}

// selectorOf keeps that of a StatefulSet that exists, into which Tailscale's operator also puts the user's labels.
func selectorOf(in *parent.Inputs, name string) map[string]string {
	if set := in.StatefulSet(name); set.Exists() {
		return set.Spec.Selector.MatchLabels
	}
	selector := in.Parent.Labels()
	maps.DeleteFunc(selector, func(key, _ string) bool { return !strings.HasPrefix(key, "app.kubernetes.io/") })
	return selector
}

func check(asked api.RecorderSpec, replicas int) error {
	switch s3 := asked.Storage.S3; {
	case s3 == nil && !asked.EnableUI:
		return errors.New("nobody could read the recordings; set spec.enableUI or spec.storage.s3")
	case s3 == nil && replicas > 1:
		return errors.New("more than one replica needs spec.storage.s3")
	case s3 != nil && strings.TrimSpace(s3.Bucket) == "":
		return errors.New("spec.storage.s3.bucket is missing")
	}
	set := field.NewPath("spec", "statefulSet")
	return parent.FirstError(slices.Concat(
		metavalidation.ValidateLabels(asked.StatefulSet.Labels, set.Child("labels")),
		metavalidation.ValidateLabels(asked.StatefulSet.Pod.Labels, set.Child("pod", "labels")),
		metavalidation.ValidateLabels(asked.StatefulSet.Pod.NodeSelector, set.Child("pod", "nodeSelector")),
		apivalidation.ValidateAnnotations(asked.StatefulSet.Annotations, set.Child("annotations")),
		apivalidation.ValidateAnnotations(asked.StatefulSet.Pod.Annotations, set.Child("pod", "annotations")),
		apivalidation.ValidateAnnotations(asked.StatefulSet.Pod.ServiceAccount.Annotations, set.Child("pod", "serviceAccount", "annotations"))))
}

// overruled describes the labels and variables for which the operator's own value wins.
func overruled(recorder *api.Recorder, spec *workload.Spec) (notes []string) {
	asked := recorder.Spec.StatefulSet.Pod
	for _, key := range slices.Sorted(maps.Keys(asked.Labels)) {
		if selected, inSelector := spec.Selector[key]; inSelector && selected != asked.Labels[key] {
			notes = append(notes, fmt.Sprintf("the Pods keep the label %s=%s, because their StatefulSet selects on it", key, selected))
		}
	}
	for _, variable := range asked.Container.Env {
		if slices.ContainsFunc(storageVariables(&recorder.Spec), func(ours corev1.EnvVar) bool { return ours.Name == variable.Name }) {
			notes = append(notes, "the variable "+variable.Name+" has no effect, because spec.storage and spec.enableUI set it")
		}
	}
	return notes
}

// formerLoginServer reports Pods that keep their old login server. They are not restarted, because a mistake in the new URL would stop a recorder that works.
func formerLoginServer(in *parent.Inputs, spec *workload.Spec) []string {
	set := in.StatefulSet(spec.Name)
	if !set.Exists() || in.Tailnet.LoginServer == "" {
		return nil
	}
	if had := set.Spec.Template.Annotations[annotationLoginServer]; had != "" && had != in.Tailnet.LoginServer {
		return []string{fmt.Sprintf("the Pods keep the login server %s until the StatefulSet gets the annotation %s, which replaces them", had, api.AnnotationRestart)}
	}
	return nil
}

func statusOf(recorder *api.Recorder, state workload.State) *api.RecorderStatus {
	status := &api.RecorderStatus{}
	for _, joined := range state.Devices() {
		one := api.RecorderDevice{Hostname: joined.Hostname, TailnetIPs: joined.TailnetIPs}
		if recorder.Spec.EnableUI {
			one.URL = "https://" + joined.Hostname
		}
		status.Devices = append(status.Devices, one)
	}
	return status
}
