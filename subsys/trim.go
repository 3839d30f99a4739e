package subsys

import (
	"encoding/json"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailbridge/tailbridge/api"
)

// Trimming keeps the caches to the fields that we use. It empties the values of a map and never
// removes its keys: a merge patch that leaves a map empty deletes it, unseen keys included.
// Every function here is idempotent, because client-go trims the objects of a streaming list twice.

func trimMetadata(object metav1.Object) {
	object.SetManagedFields(nil)
	if _, set := object.GetAnnotations()[corev1.LastAppliedConfigAnnotation]; set {
		object.GetAnnotations()[corev1.LastAppliedConfigAnnotation] = ""
	}
}

// trimUserObject also keeps a user's labels from passing for those of a child, in the indexes:
// only the operator's namespace is trusted to hold children.
func trimUserObject(object metav1.Object) {
	for _, values := range []map[string]string{object.GetLabels(), object.GetAnnotations()} {
		for key := range values {
			if !isOurKey(key) && key != api.AnnotationIngressClass || key == api.LabelParentKind || key == api.AnnotationParent {
				values[key] = ""
			}
		}
	}
	if _, set := object.GetLabels()[api.LabelProxyGroup]; set {
		object.GetLabels()[api.LabelProxyGroup] = ""
	}
}

func (c *Cluster) trimService(service *corev1.Service) {
	if service.Namespace != c.Namespace {
		trimUserObject(service)
	}
}

func trimIngress(ingress *networkingv1.Ingress) { trimUserObject(ingress) }

// trimSlice reduces the slices of users' Services to whether they have a ready endpoint, and to the ports of a headless one.
func (c *Cluster) trimSlice(slice *discoveryv1.EndpointSlice) {
	if slice.Namespace == c.Namespace {
		return
	}
	serving := slices.ContainsFunc(slice.Endpoints, IsReadyEndpoint)
	_, headless := slice.Labels[corev1.IsHeadlessService]
	if slice.Labels = map[string]string{discoveryv1.LabelServiceName: slice.Labels[discoveryv1.LabelServiceName]}; headless {
		slice.Labels[corev1.IsHeadlessService] = ""
	} else {
		slice.Ports = nil
	}
	slice.Annotations, slice.OwnerReferences, slice.Endpoints = nil, nil, nil
	if serving {
		slice.Endpoints = []discoveryv1.Endpoint{{}}
	}
}

// IsReadyEndpoint applies the rule that an endpoint of unknown readiness is ready.
func IsReadyEndpoint(endpoint discoveryv1.Endpoint) bool {
	return endpoint.Conditions.Ready == nil || *endpoint.Conditions.Ready
}

// trimSecret keeps private keys out of memory. The only certificates that it keeps are a group's shared ones. In a Secret that
// the operator did not create, it keeps only the values that can be a Tailnet's credentials.
func trimSecret(secret *corev1.Secret) {
	for key, value := range secret.Data {
		private := key == "_machinekey" || key == "_profiles" || strings.HasSuffix(key, ".key") ||
			strings.HasSuffix(key, ".crt") && key != corev1.TLSCertKey || strings.HasSuffix(key, ".pem")
		switch {
		case len(value) == 0, key == "client_id", key == "client_secret", key == "audience":
		case private || !api.IsManaged(secret):
			secret.Data[key] = []byte{0}
		case strings.HasPrefix(key, "profile-"):
			secret.Data[key] = trimProfile(value)
		}
	}
}

// Profile is what we read of the preferences that tailscaled stores in its Secret.
type Profile struct {
	AdvertiseServices []string
	Config            struct{ NodeID string }
}

// ProfileOf returns the profile in use, which is empty until the first login.
func ProfileOf(secret *corev1.Secret) (profile Profile) {
	if secret != nil {
		_ = json.Unmarshal(secret.Data[string(secret.Data["_current-profile"])], &profile) // a damaged profile reads as an empty one
	}
	return profile
}

func trimProfile(stored []byte) []byte {
	var profile Profile
	_ = json.Unmarshal(stored, &profile) // a damaged profile reads as an empty one
	trimmed, _ := json.Marshal(profile)
	return trimmed
}

func trimConfigMap(configMap *corev1.ConfigMap) {
	if !api.IsManaged(configMap) || configMap.Name == "dnsrecords" {
		for key := range configMap.Data {
			configMap.Data[key] = ""
		}
		for key := range configMap.BinaryData {
			configMap.BinaryData[key] = nil
		}
	}
}

// observedTemplate is an annotation that exists only in the cache.
const observedTemplate = "tailbridge/observed-template"

// trimStatefulSet replaces the Pod spec, the largest thing that we would cache, with its hash.
// The ServiceAccount and the volumes stay, since they say what the Pods depend on. Keep exactly those:
// format 1 may have stored the hash of what is left here as api.AnnotationTemplateHash.
func (c *Cluster) trimStatefulSet(set *appsv1.StatefulSet) {
	spec := &set.Spec.Template.Spec
	if len(spec.Containers) == 0 {
		return // trimmed already: the API server stores no template without a container
	}
	var hash string
	if known, ok := c.StatefulSets.Get(set.Namespace, set.Name); ok && known.UID == set.UID && known.Generation == set.Generation {
		hash = ObservedPodSpec(known) // most changes are of the status alone
	} else {
		hash = HashPodSpec(spec)
	}
	metav1.SetMetaDataAnnotation(&set.ObjectMeta, observedTemplate, hash)
	*spec = corev1.PodSpec{ServiceAccountName: spec.ServiceAccountName, Volumes: spec.Volumes}
}

// ObservedPodSpec returns HashPodSpec of a cached StatefulSet's template.
func ObservedPodSpec(set *appsv1.StatefulSet) string { return set.Annotations[observedTemplate] }

// HashPodSpec identifies a Pod spec.
func HashPodSpec(spec *corev1.PodSpec) string {
	encoded, _ := json.Marshal(spec) // an API type always encodes
	return api.Digest(encoded)[:16]
}

func trimPod(pod *corev1.Pod) {
	pod.Spec = corev1.PodSpec{NodeName: pod.Spec.NodeName, ReadinessGates: pod.Spec.ReadinessGates, ServiceAccountName: pod.Spec.ServiceAccountName}
	for _, statuses := range [][]corev1.ContainerStatus{pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses} {
		for i := range statuses {
			statuses[i].VolumeMounts, statuses[i].Resources, statuses[i].AllocatedResources, statuses[i].User = nil, nil, nil, nil
		}
	}
}

// trimNode drops what a heartbeat changes.
func trimNode(node *corev1.Node) {
	status := corev1.NodeStatus{Addresses: node.Status.Addresses}
	for _, condition := range node.Status.Conditions {
		if condition.Type == corev1.NodeReady {
			status.Conditions = []corev1.NodeCondition{{Type: condition.Type, Status: condition.Status}}
		}
	}
	node.Spec, node.Status = corev1.NodeSpec{Unschedulable: node.Spec.Unschedulable}, status
}

func trimNamespace(namespace *corev1.Namespace) {
	namespace.Annotations, namespace.Spec, namespace.Status = nil, corev1.NamespaceSpec{}, corev1.NamespaceStatus{}
}

// trimAddress leaves the name, which is the address.
func trimAddress(address *networkingv1.IPAddress) {
	address.Labels, address.Spec = nil, networkingv1.IPAddressSpec{}
}
