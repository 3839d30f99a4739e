package pod

import (
	"cmp"
	"fmt"
	"net/netip"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"tailscale.com/kube/kubetypes"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/proxies/internal/plan"
)

const (
	// DefaultListenPort is fixed so that static endpoints can be added without a restart.
	DefaultListenPort = 41641
	// LocalPort serves health checks and metrics.
	LocalPort = 9002
	debugPort = 9001

	// ServeConfigKey is in an Ingress proxy's Secret, and GroupServeConfigKey in a group's ConfigMap.
	ServeConfigKey      = "serve-config"
	GroupServeConfigKey = "serve-config.json"

	// Gate is the readiness gate of a group's Pods, whose health check passes before they carry anything.
	Gate corev1.PodConditionType = "tailbridge/carries-traffic"

	// AuthKeyVolume begins the names of a Recorder's volumes, one for each replica.
	AuthKeyVolume = "authkey-"

	startupAnnotation = "tailbridge/startup-config"
	configVolume      = "tailscaledconfig-"
	// slotBlock is how many replicas' Secrets are declared at a time, so that scaling seldom changes the template.
	slotBlock = 16
	// groupGrace covers the egress hook's 10 s and the 25 s for which a replica withdraws its Services.
	groupGrace = 60
	// dedicatedGrace is short because such a proxy drains nothing and its successor waits for it.
	// One that has lost its target ignores SIGTERM.
	dedicatedGrace = 10
)

// Spec is what one proxy's template depends on.
type Spec struct {
	Kind           Kind
	Parent         api.Ref
	Name           string // of the StatefulSet
	Selector       map[string]string
	ServiceAccount string
	Class          *api.ProxyClass

	// Builtin runs the operator's own image in place of Tailscale's.
	Builtin bool
	// EgressPorts are the TCP ports on which a built-in egress proxy listens.
	EgressPorts []uint16

	// The target of an Expose or Egress proxy.
	TargetIP   netip.Addr
	TargetName string
	// StartupConfig stands for settings that the proxy reads only when it starts.
	StartupConfig string
	// Restart stands for the last request to restart the Pods, if there was one.
	Restart string
}

// Slots counts the replicas whose config a Pod spec mounts.
func Slots(spec *corev1.PodSpec) (n int) {
	for _, volume := range spec.Volumes {
		if strings.HasPrefix(volume.Name, configVolume) || strings.HasPrefix(volume.Name, AuthKeyVolume) {
			n++
		}
	}
	return n
}

// SlotsFor returns how many replicas' Secrets a template declares for this number of replicas.
func SlotsFor(replicas int) int { return max(1, (replicas+slotBlock-1)/slotBlock) * slotBlock }

// Template returns a template that serves at least this many replicas.
func Template(spec Spec, settings *plan.Settings, replicas, listenPort int) corev1.PodTemplateSpec {
	template := corev1.PodTemplateSpec{
		ObjectMeta: spec.Parent.Child("", ""),
		Spec: corev1.PodSpec{
			ServiceAccountName: spec.ServiceAccount,
			PriorityClassName:  settings.PriorityClass,
			// The operator's namespace has a Service for each proxy, and each would add variables.
			EnableServiceLinks:            new(false),
			TerminationGracePeriodSeconds: new(int64(dedicatedGrace)),
		},
	}
	template.Labels = labels.Merge(template.Labels, spec.Selector)
	if spec.StartupConfig != "" {
		template.Annotations[startupAnnotation] = spec.StartupConfig
	}
	if spec.Restart != "" {
		template.Annotations[api.AnnotationRestart] = spec.Restart
	}
	if spec.Builtin {
		spec.runBuiltin(&template, settings, listenPort)
	} else {
		spec.runTailscale(&template, settings, replicas, listenPort)
	}
	if spec.Kind.scales() {
		template.Spec.TopologySpreadConstraints = spec.Spreading()
	}
	if spec.Kind.IsGroup() {
		template.Spec.ReadinessGates = []corev1.PodReadinessGate{{ConditionType: Gate}}
		template.Spec.TerminationGracePeriodSeconds = new(int64(groupGrace))
	}
	if applyClass(&template, spec.Class); spec.Builtin {
		spec.completeBuiltin(&template.Spec, settings)
	}
	return template
}

func (s Spec) runTailscale(template *corev1.PodTemplateSpec, settings *plan.Settings, replicas, listenPort int) {
	container := s.container(settings)
	container.Env = s.environment(settings, listenPort)
	if s.debug() {
		container.Ports = append(container.Ports, corev1.ContainerPort{Name: "debug", ContainerPort: debugPort})
	}
	if s.Kind == EgressGroup && classVariable(s.Class, localAddressVariable) == "" {
		// The hook keeps the rules in place while nodes learn that the Pod has left the EndpointSlices.
		container.Lifecycle = &corev1.Lifecycle{PreStop: &corev1.LifecycleHandler{
			HTTPGet: &corev1.HTTPGetAction{Port: intstr.FromInt(LocalPort), Path: kubetypes.EgessServicesPreshutdownEP},
		}}
	}
	if !s.Kind.userspace() && s.Kind != APIServerGroup {
		container.SecurityContext = &corev1.SecurityContext{Privileged: new(true)}
		template.Spec.InitContainers = []corev1.Container{forwardingContainer(settings.ProxyImage)}
	}
	if template.Spec.Containers = []corev1.Container{container}; s.Kind != APIServerGroup {
		s.mountConfig(&template.Spec, replicas)
	}
	if _, annotation, target := s.target(); target != "" {
		template.Annotations[annotation] = target
	}
}

// Image returns the image that the operator's settings give this proxy.
func (s Spec) Image(settings *plan.Settings) string {
	switch {
	case s.Builtin:
		return settings.BuiltinImage
	case s.Kind == APIServerGroup:
		return settings.K8sProxyImage
	}
	return settings.ProxyImage
}

// Redirects reports whether the proxy forwards every port of the Pod's address into the tailnet.
// Nothing can be probed or scraped at that address, and a NodePort would let outsiders in.
func (s Spec) Redirects() bool { return s.Kind.ServesPods() && !s.Builtin }

// MountsConfig is false for a proxy that watches its config through the API server.
func (s Spec) MountsConfig() bool { return !s.Builtin && s.Kind != APIServerGroup }

func (s Spec) container(settings *plan.Settings) corev1.Container {
	container := corev1.Container{
		Name:            "tailscale",
		Image:           s.Image(settings),
		ImagePullPolicy: corev1.PullIfNotPresent,
		StartupProbe:    s.startupProbe(),
		Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{
			corev1.ResourceCPU: resource.MustParse("1m"), corev1.ResourceMemory: resource.MustParse("1Mi"),
		}},
	}
	if s.Kind == PeerRelay {
		container.Name = "tailscaled" // after a switch back, Tailscale's operator would add a second container if the name differed
	}
	if s.Metrics() {
		container.Ports = append(container.Ports, corev1.ContainerPort{Name: "metrics", ContainerPort: s.LocalPort()})
	}
	return container
}

func forwardingContainer(image string) corev1.Container {
	const script = `echo 1 > /proc/sys/net/ipv4/ip_forward && v6=/proc/sys/net/ipv6/conf/all/forwarding && { [ ! -e $v6 ] || echo 1 > $v6; }`
	return corev1.Container{
		Name:            "sysctler",
		Image:           image,
		ImagePullPolicy: corev1.PullIfNotPresent,
		Command:         []string{"/bin/sh", "-c", script},
		SecurityContext: &corev1.SecurityContext{Privileged: new(true)},
	}
}

func (s Spec) mountConfig(pod *corev1.PodSpec, replicas int) {
	mount := func(name, path string, source corev1.VolumeSource) {
		pod.Volumes = append(pod.Volumes, corev1.Volume{Name: name, VolumeSource: source})
		pod.Containers[0].VolumeMounts = append(pod.Containers[0].VolumeMounts, corev1.VolumeMount{Name: name, MountPath: path, ReadOnly: true})
	}
	slots := 1
	if s.Kind.scales() {
		slots = SlotsFor(replicas)
	}
	for i := range slots {
		replica := ReplicaName(s.Name, i)
		secret := &corev1.SecretVolumeSource{SecretName: s.Kind.ConfigSecretName(replica), Optional: new(s.Kind.scales())}
		mount(configVolume+strconv.Itoa(i), "/etc/tsconfig/"+replica, corev1.VolumeSource{Secret: secret})
	}
	switch replica := ReplicaName(s.Name, 0); {
	case s.Kind.servesIngress():
		secret := &corev1.SecretVolumeSource{SecretName: replica, Items: []corev1.KeyToPath{{Key: ServeConfigKey, Path: ServeConfigKey}}}
		mount("serve-config-0", "/etc/tailscaled/"+replica, corev1.VolumeSource{Secret: secret})
	case s.Kind.IsGroup():
		name := corev1.LocalObjectReference{Name: s.Kind.ConfigMapName(s.Name)}
		mount("proxies", "/etc/proxies", corev1.VolumeSource{ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: name}})
	}
}

// Spreading prefers different nodes. It names one topology only: the scheduler gives no score to a node that lacks any of
// the keys, and many clusters have no zones.
func (s Spec) Spreading() []corev1.TopologySpreadConstraint {
	return []corev1.TopologySpreadConstraint{{
		MaxSkew: 1, TopologyKey: corev1.LabelHostname, WhenUnsatisfiable: corev1.ScheduleAnyway,
		LabelSelector: &metav1.LabelSelector{MatchLabels: s.Selector},
	}}
}

// ReplicaName names a replica's Pod and its state Secret.
func ReplicaName(statefulSet string, ordinal int) string {
	return fmt.Sprintf("%s-%d", statefulSet, ordinal)
}

// ConfigSecretName names the Secret that holds a replica's config.
func (k Kind) ConfigSecretName(replica string) string {
	switch {
	case k == Recorder:
		cut := strings.LastIndexByte(replica, '-')
		return replica[:cut] + "-auth" + replica[cut:]
	case k.IsGroup() || k == PeerRelay:
		return replica + "-config"
	}
	return replica
}

// ListenPort returns the UDP port that the proxy listens on: the class's variable PORT, or else the given port.
func (s Spec) ListenPort(port int) int {
	overridden, _ := strconv.Atoi(classVariable(s.Class, "PORT"))
	return cmp.Or(overridden, port)
}
