package parent

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"tailscale.com/net/netutil"
	"tailscale.com/net/tsaddr"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/proxies/internal/plan"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/device"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/pod"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/serve"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/workload"
	"github.com/tailbridge/tailbridge/proxies/internal/proxyconfig"
)

// maxRoutes keeps a Connector's config far below the size limit of a Secret.
const maxRoutes = 10000

// singleReplicaSpec describes a proxy with one replica, which has the given host name and tags.
func singleReplicaSpec(kind pod.Kind, parent api.Ref, object metav1.Object, hostname string, tags []string) *workload.Spec {
	return &workload.Spec{
		Spec:     pod.Spec{Kind: kind, Parent: parent},
		Replicas: 1, Tags: tags, Reclaim: api.ReclaimsHostname(object),
		Hostname: func(int) string { return hostname },
		Render:   func(_ int, settings device.Config) device.Files { return settings.ForDedicated(nil, false) },
	}
}

// serviceSpec describes the proxy of an exposed or an egress Service.
func serviceSpec(service *corev1.Service, intent api.ServiceIntent) *workload.Spec {
	spec := singleReplicaSpec(pod.Expose, api.RefTo(api.KindService, service), service, intent.Hostname, intent.Tags)
	if intent.Role == api.RoleEgress {
		spec.Kind = pod.Egress
	}
	spec.TargetIP, spec.TargetName = intent.TargetIP, intent.TargetName
	if forward := serve.Forward(service, intent); intent.Role == api.RoleEgress {
		spec.Serves.Egress, spec.EgressPorts = forward, forward.TCP
	} else {
		forward.TCP, forward.UDP, spec.Serves.Device.Forward = nil, nil, forward
	}
	return spec
}

// needsPorts is why a built-in egress proxy cannot serve a Service that lists none.
const needsPorts = "the runtime builtin forwards only the TCP and UDP ports in spec.ports, and the Service lists none"

func serviceLosses(service *corev1.Service, intent api.ServiceIntent, spec *workload.Spec) workload.Losses {
	losses := workload.Losses{OnBuiltin: serve.LossOnBuiltin(service, intent), OnTailscale: serve.LossOnTailscale(intent)}
	if spec.LacksPorts() {
		losses.OnBuiltin = needsPorts
	}
	return losses
}

// connectorLosses reports a route that the runtime builtin cannot forward to.
func connectorLosses(asked api.ConnectorSpec) (losses workload.Losses) {
	routes, _ := routesOf(asked) // connectorSpec reports the error
	for _, route := range routes {
		if address := tsaddr.UnmapVia(route.Addr()); address.IsLinkLocalUnicast() || address.IsLoopback() || address.IsMulticast() {
			losses.OnBuiltin = fmt.Sprintf("the route %s is link-local, loopback or multicast, and the runtime builtin refuses such addresses", route)
		}
	}
	return losses
}

// ingressSpec describes the proxy of an Ingress.
func ingressSpec(ingress *networkingv1.Ingress, intent api.IngressIntent, routes serve.Routes, fqdn string) *workload.Spec {
	spec := singleReplicaSpec(pod.Ingress, api.RefTo(api.KindIngress, ingress), ingress, intent.Hostname, intent.Tags)
	if intent.ForwardClusterTraffic {
		spec.Kind = pod.ForwardingIngress
	}
	spec.Serves.Device = proxyconfig.Site{Web: routes.Web("", intent), Table: serve.TableRef(ingress, intent, "")}
	if ref := spec.Serves.Device.Table; ref != nil {
		spec.Tables = []string{ref.Secret}
	}
	serveConfig := plan.Encode(routes.Dedicated(intent, fqdn))
	spec.Render = func(_ int, settings device.Config) device.Files {
		files := settings.ForDedicated(nil, false)
		files[pod.ServeConfigKey] = serveConfig
		return files
	}
	return spec
}

// connectorSpec describes a Connector's proxies. It returns an error for the mistakes that the CRD's validation cannot catch.
func connectorSpec(connector *api.Connector) (*workload.Spec, error) {
	asked := connector.Spec
	hostname := cmp.Or(asked.Hostname, api.DefaultHostname(connector.Name, "connector"))
	spec := singleReplicaSpec(pod.Connector, api.RefTo(api.KindConnector, connector), connector, hostname, asked.Tags)
	if spec.Replicas = int(ptr.Deref(asked.Replicas, 1)); spec.Replicas > workload.MaxReplicas {
		return nil, fmt.Errorf("spec.replicas: %d is above the limit of %d", spec.Replicas, workload.MaxReplicas)
	}
	if asked.HostnamePrefix != "" {
		spec.Hostname = func(ordinal int) string { return api.LabelValue(pod.ReplicaName(asked.HostnamePrefix, ordinal)) }
	}
	routes, err := routesOf(asked)
	spec.Render = func(_ int, settings device.Config) device.Files {
		return settings.ForDedicated(routes, asked.AppConnector != nil)
	}
	return spec, err
}

func routesOf(asked api.ConnectorSpec) (routes []netip.Prefix, err error) {
	var texts []string
	if asked.SubnetRouter != nil {
		texts = asked.SubnetRouter.AdvertiseRoutes
	}
	if asked.AppConnector != nil {
		texts = slices.Concat(texts, asked.AppConnector.Routes)
	}
	if len(texts) > maxRoutes {
		return nil, fmt.Errorf("%d routes are above the limit of %d", len(texts), maxRoutes)
	}
	for _, text := range texts {
		route, err := netip.ParsePrefix(text)
		switch {
		case err != nil:
			return nil, fmt.Errorf("route %.100q is not a network such as 10.0.0.0/24", text)
		case route != route.Masked():
			return nil, fmt.Errorf("route %s has host bits set; write %s", route, route.Masked())
		case tsaddr.IsViaPrefix(route):
			if err := netutil.ValidateViaPrefix(route); err != nil {
				return nil, fmt.Errorf("4via6 route %s: %w", route, err)
			}
		}
		routes = append(routes, route)
	}
	if asked.ExitNode {
		routes = append(routes, tsaddr.ExitRoutes()...)
	}
	if slices.Contains(routes, tsaddr.AllIPv4()) != slices.Contains(routes, tsaddr.AllIPv6()) {
		return nil, errors.New("the routes 0.0.0.0/0 and ::/0 go together; list both, or set exitNode instead")
	}
	slices.SortFunc(routes, netip.Prefix.Compare)
	return slices.Compact(routes), nil
}
