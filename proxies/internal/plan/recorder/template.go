package recorder

import (
	"cmp"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/device"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/pod"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/workload"
)

const (
	defaultImage    = "tailscale/tsrecorder:v1.102.5"
	localRecordings = "/data/recordings"
	// annotationLoginServer repeats a variable, since the cache keeps no containers.
	annotationLoginServer = "tailbridge/login-server"
)

// template keeps references to the maps and slices of asked, so pass it a copy.
func template(spec *workload.Spec, asked *api.RecorderSpec, loginServer string, slots int) corev1.PodTemplateSpec {
	settings, meta := asked.StatefulSet.Pod, spec.Parent.Child("", "")
	meta.Labels, meta.Annotations = labels.Merge(labels.Merge(settings.Labels, meta.Labels), spec.Selector), labels.Merge(settings.Annotations, meta.Annotations)
	meta.Annotations[annotationLoginServer] = loginServer
	container := corev1.Container{
		Name: "recorder", Command: []string{"/tsrecorder"},
		Image: cmp.Or(strings.TrimSpace(settings.Container.Image), defaultImage), ImagePullPolicy: cmp.Or(settings.Container.ImagePullPolicy, corev1.PullIfNotPresent),
		Resources: settings.Container.Resources, SecurityContext: settings.Container.SecurityContext,
		Env: variables(asked, loginServer), VolumeMounts: []corev1.VolumeMount{{Name: "data", MountPath: "/data"}},
	}
	if s3 := asked.Storage.S3; s3 != nil && s3.Credentials.Secret.Name != "" {
		container.EnvFrom = []corev1.EnvFromSource{{SecretRef: &corev1.SecretEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: api.CanonicalName(s3.Credentials.Secret.Name)}}}}
	}
	volumes := []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}}
	for i := range slots {
		name, replica := pod.AuthKeyVolume+strconv.Itoa(i), pod.ReplicaName(spec.Name, i)
		volumes = append(volumes, corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: spec.Kind.ConfigSecretName(replica), Optional: new(true)}}})
		container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{Name: name, MountPath: "/etc/tailscaled/" + replica, ReadOnly: true})
	}
	return corev1.PodTemplateSpec{ObjectMeta: meta, Spec: corev1.PodSpec{
		ServiceAccountName: spec.ServiceAccount, EnableServiceLinks: new(false), Containers: []corev1.Container{container}, Volumes: volumes,
		Affinity: settings.Affinity, Tolerations: settings.Tolerations, NodeSelector: settings.NodeSelector, TopologySpreadConstraints: spec.Spreading(),
		SecurityContext: settings.SecurityContext, ImagePullSecrets: settings.ImagePullSecrets,
	}}
}

// variables are in the order of Tailscale's operator. Of two with one name, the later counts.
func variables(asked *api.RecorderSpec, loginServer string) []corev1.EnvVar {
	all := []corev1.EnvVar{
		pod.FieldVariable("POD_NAME", "metadata.name"), pod.FieldVariable("POD_UID", "metadata.uid"),
		{Name: "TS_AUTHKEY_FILE", Value: "/etc/tailscaled/$(POD_NAME)/" + device.RecorderKeyFile}, {Name: "TS_STATE", Value: "kube:$(POD_NAME)"},
		{Name: "TSRECORDER_HOSTNAME", Value: "$(POD_NAME)"}, {Name: "TSRECORDER_LOGIN_SERVER", Value: loginServer},
	}
	for _, variable := range asked.StatefulSet.Pod.Container.Env {
		all = append(all, corev1.EnvVar{Name: variable.Name, Value: variable.Value})
	}
	return append(all, storageVariables(asked)...)
}

func storageVariables(asked *api.RecorderSpec) []corev1.EnvVar {
	all := []corev1.EnvVar{{Name: "TSRECORDER_DST", Value: localRecordings}}
	if s3 := asked.Storage.S3; s3 != nil {
		endpoint := strings.TrimRight(strings.TrimPrefix(strings.TrimSpace(s3.Endpoint), "https://"), "/")
		all = []corev1.EnvVar{{Name: "TSRECORDER_DST", Value: "s3://" + endpoint}, {Name: "TSRECORDER_BUCKET", Value: strings.TrimSpace(s3.Bucket)}}
	}
	if asked.EnableUI {
		all = append(all, corev1.EnvVar{Name: "TSRECORDER_UI", Value: "true"})
	}
	return all
}
