package memapi

import (
	"cmp"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// setDefaults completes an object that replaces live, which is nil for a new one.
func (s *Server) setDefaults(c *collection, object, live Object) error {
	switch object := object.(type) {
	case *corev1.Secret:
		object.Type = cmp.Or(object.Type, corev1.SecretTypeOpaque)
	case *corev1.Pod:
		object.Status.Phase = cmp.Or(object.Status.Phase, corev1.PodPending)
		setPodDefaults(&object.Spec)
	case *appsv1.StatefulSet:
		object.Spec.Replicas = cmp.Or(object.Spec.Replicas, new(int32(1)))
		object.Spec.PodManagementPolicy = cmp.Or(object.Spec.PodManagementPolicy, appsv1.OrderedReadyPodManagement)
		object.Spec.UpdateStrategy.Type = cmp.Or(object.Spec.UpdateStrategy.Type, appsv1.RollingUpdateStatefulSetStrategyType)
		setPodDefaults(&object.Spec.Template.Spec)
	case *corev1.Service:
		var had string
		if live != nil {
			had = live.(*corev1.Service).Spec.ClusterIP
		}
		if has := object.Spec.ClusterIP; has != "" && had != "" && has != had {
			return c.invalid(object, "spec.clusterIP", "may not change once set")
		}
		object.Spec.ClusterIP = cmp.Or(object.Spec.ClusterIP, had)
		s.setServiceDefaults(object)
	}
	return nil
}

// setPodDefaults sets enough that a stored template differs from the one that was sent, as in a real cluster.
func setPodDefaults(spec *corev1.PodSpec) {
	spec.RestartPolicy = cmp.Or(spec.RestartPolicy, corev1.RestartPolicyAlways)
	spec.DNSPolicy = cmp.Or(spec.DNSPolicy, corev1.DNSClusterFirst)
	spec.SchedulerName = cmp.Or(spec.SchedulerName, corev1.DefaultSchedulerName)
	spec.TerminationGracePeriodSeconds = cmp.Or(spec.TerminationGracePeriodSeconds, new(int64(corev1.DefaultTerminationGracePeriodSeconds)))
}

// setServiceDefaults sets the defaults of an IPv4-only cluster.
func (s *Server) setServiceDefaults(service *corev1.Service) {
	spec := &service.Spec
	spec.Type = cmp.Or(spec.Type, corev1.ServiceTypeClusterIP)
	spec.SessionAffinity = cmp.Or(spec.SessionAffinity, corev1.ServiceAffinityNone)
	for i := range spec.Ports {
		port := &spec.Ports[i]
		port.Protocol = cmp.Or(port.Protocol, corev1.ProtocolTCP)
		port.TargetPort = cmp.Or(port.TargetPort, intstr.FromInt32(port.Port))
	}
	if spec.Type != corev1.ServiceTypeLoadBalancer {
		service.Status.LoadBalancer = corev1.LoadBalancerStatus{}
	}
	if spec.Type == corev1.ServiceTypeExternalName {
		spec.ClusterIP, spec.ClusterIPs, spec.IPFamilies, spec.IPFamilyPolicy = "", nil, nil, nil
		return
	}
	if spec.ClusterIP == "" {
		s.clusterIPs++
		spec.ClusterIP = fmt.Sprintf("10.96.%d.%d", s.clusterIPs/256, s.clusterIPs%256)
	}
	spec.ClusterIPs, spec.IPFamilies = []string{spec.ClusterIP}, []corev1.IPFamily{corev1.IPv4Protocol}
	spec.IPFamilyPolicy = cmp.Or(spec.IPFamilyPolicy, new(corev1.IPFamilyPolicySingleStack))
}
