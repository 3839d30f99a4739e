package peerrelay

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/device"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/parent"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/pod"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/workload"
)

const (
	cloudPrefix = "service.beta.kubernetes.io/"
	awsPrefix   = cloudPrefix + "aws-load-balancer-"
)

// planBalancers gives each replica a load balancer, and removes one only once its Pod is gone.
func planBalancers(in *parent.Inputs, relay *api.PeerRelay, spec *workload.Spec, proxies *workload.Plan) {
	for ordinal := range spec.Replicas {
		proxies.LoadBalancers = append(proxies.LoadBalancers, balancer(in, relay, pod.ReplicaName(spec.Name, ordinal), ordinal))
	}
	for _, service := range in.Services {
		ordinal, err := strconv.Atoi(service.Labels[api.LabelPeerRelayReplica])
		running := slices.ContainsFunc(in.Replicas, func(r device.Replica) bool { return r.Ordinal == ordinal && r.Pod != nil })
		if err == nil && ordinal >= int(ptr.Deref(relay.Spec.Replicas, 1)) && !running {
			proxies.RemoveServices = append(proxies.RemoveServices, service)
		}
	}
}

func balancer(in *parent.Inputs, relay *api.PeerRelay, replica string, ordinal int) *corev1.Service {
	meta := in.Parent.Child(in.Settings.Namespace, replica)
	meta.Labels[api.LabelPeerRelayReplica] = strconv.Itoa(ordinal)
	// A load balancer has an address in each zone, and its one Pod is in only one of them.
	annotations := labels.Merge(labels.Set{awsPrefix + "attributes": "load_balancing.cross_zone.enabled=true"}, relay.Spec.Service.Annotations)
	meta.Annotations = labels.Merge(labels.Merge(annotations, cloudAnnotations(relay, ordinal)), meta.Annotations)
	return &corev1.Service{ObjectMeta: meta, Spec: corev1.ServiceSpec{
		Type: corev1.ServiceTypeLoadBalancer, Selector: map[string]string{appsv1.StatefulSetPodNameLabel: replica},
		Ports: []corev1.ServicePort{{Name: "peerrelay", Protocol: corev1.ProtocolUDP, Port: port, TargetPort: intstr.FromInt32(port)}},
	}}
}

// cloudAnnotations make a load balancer public. They are those of Tailscale's operator, since a change of some replaces the load balancer.
func cloudAnnotations(relay *api.PeerRelay, ordinal int) map[string]string {
	annotations := map[string]string{
		cloudPrefix + "azure-load-balancer-internal": "false",
		awsPrefix + "type":                           "external",
		awsPrefix + "nlb-target-type":                "ip",
		awsPrefix + "scheme":                         "internet-facing",
		awsPrefix + "ip-address-type":                "ipv4",
		awsPrefix + "healthcheck-protocol":           "http",
		awsPrefix + "healthcheck-port":               strconv.Itoa(pod.LocalPort),
		awsPrefix + "healthcheck-path":               "/healthz",
	}
	if aws := relay.Spec.AWS; aws != nil && ordinal < len(aws.ElasticIPs) {
		annotations[awsPrefix+"eip-allocations"], annotations[awsPrefix+"subnets"] = aws.ElasticIPs[ordinal].AllocationID, aws.ElasticIPs[ordinal].SubnetID
	}
	return annotations
}

func overruled(relay *api.PeerRelay) (notes []string) {
	ours := cloudAnnotations(relay, 0)
	for _, key := range slices.Sorted(maps.Keys(relay.Spec.Service.Annotations)) {
		if value, set := ours[key]; set && value != relay.Spec.Service.Annotations[key] {
			notes = append(notes, "the annotation "+key+" in spec.service.annotations has no effect, because the operator sets it to "+value)
		}
	}
	return notes
}

// endpointsOf returns the addresses of a replica's load balancer, which may be nil. While there are none, the replica keeps those that it has.
func endpointsOf(balancer *corev1.Service, replica device.Replica, relayIn Inputs) (endpoints []netip.AddrPort) {
	var given, resolved []netip.Addr
	for _, entry := range cmp.Or(balancer, &corev1.Service{}).Status.LoadBalancer.Ingress {
		if address, err := netip.ParseAddr(entry.IP); err == nil {
			given = append(given, address)
		} else if entry.Hostname != "" {
			resolved = append(resolved, relayIn.Addresses(entry.Hostname)...)
		}
	}
	if len(given) == 0 {
		given = resolved
	}
	for _, address := range slices.Compact(slices.SortedFunc(slices.Values(given), netip.Addr.Compare)) {
		endpoints = append(endpoints, netip.AddrPortFrom(address, port))
	}
	if len(endpoints) == 0 {
		return replica.Configured().RelayServerStaticEndpoints
	}
	return endpoints
}
