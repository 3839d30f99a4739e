package serve

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/table"
)

// A target is where the proxy connects for one backend.
type target struct {
	address string // host and port
	port    int32  // the Service's port
	// declared is the scheme that the Service's port asks for. legacy is the one that Tailscale's operator chooses, as did our stored
	// format 1. It is empty for a backend that they do not serve.
	declared, legacy string
	// h2c says that the port speaks HTTP/2 without TLS.
	h2c bool
	// warning is set for a port that is served as written, but probably does not work.
	warning string
}

func findTarget(backend *networkingv1.IngressBackend, in Surroundings) (target, error) {
	wanted := backend.Service
	if wanted == nil {
		return target{}, fmt.Errorf("its backend is a %s, not a Service", backend.Resource.Kind)
	}
	service := in.Backends[wanted.Name]
	if service == nil {
		return target{}, fmt.Errorf("the Service %s does not exist", wanted.Name)
	}
	port := corev1.ServicePort{Port: wanted.Port.Number}
	i := slices.IndexFunc(service.Spec.Ports, func(one corev1.ServicePort) bool {
		return one.Port == port.Port && cmp.Or(one.Protocol, corev1.ProtocolTCP) == corev1.ProtocolTCP || wanted.Port.Name != "" && one.Name == wanted.Port.Name
	})
	if i >= 0 {
		port = service.Spec.Ports[i]
	} else if wanted.Port.Name != "" {
		return target{}, fmt.Errorf("the Service %s has no port named %s", wanted.Name, wanted.Port.Name)
	}
	out, external := target{port: port.Port, declared: declaredProtocol(port), h2c: table.DeclaresH2C(port)}, service.Spec.Type == corev1.ServiceTypeExternalName
	if i < 0 && !external && service.Spec.ClusterIP != corev1.ClusterIPNone {
		out.warning = fmt.Sprintf("the Service %s has no TCP port %d, so requests for it fail; give the Service's port, not its Pods'", wanted.Name, port.Port)
	} else if external && (port.TargetPort.StrVal != "" || cmp.Or(port.TargetPort.IntVal, port.Port) != port.Port) {
		out.warning = fmt.Sprintf("the targetPort of port %d has no effect on the ExternalName Service %s; give the host's own port", port.Port, wanted.Name)
	}
	if external && IsOwnHost(api.CanonicalName(service.Spec.ExternalName)) {
		return target{}, fmt.Errorf("the externalName of the Service %s would lead to the proxy itself or to its node; name another host", wanted.Name)
	}
	if out.address = table.BackendAddress(service, port, in.ClusterDomain); !external && service.Spec.ClusterIP != corev1.ClusterIPNone {
		if out.legacy = "http"; port.Port == 443 || wanted.Port.Name == "https" {
			out.legacy = "https"
		}
	}
	return out, nil
}

// IsOwnHost reports whether a canonical name or an address is known to lead to a proxy itself or to its node.
func IsOwnHost(host string) bool {
	ip, _ := netip.ParseAddr(host)
	return ip.IsValid() && !ip.IsGlobalUnicast() || host == "localhost" || strings.HasSuffix(host, ".localhost")
}

// declaredProtocol infers the scheme from a port's appProtocol, or else from its name, its targetPort's name and its number.
func declaredProtocol(port corev1.ServicePort) string {
	switch {
	case table.DeclaresTLS(port):
		return "https"
	case table.HasAppProtocol(port, "http", "ws", "h2c"):
		return "http"
	}
	words := strings.Split(port.Name+"-"+port.TargetPort.StrVal, "-")
	if port.TargetPort.StrVal == "http" || slices.Contains(words, "no") || slices.Contains(words, "non") {
		return "http"
	}
	if port.Port == 443 || slices.Contains(words, "https") || slices.Contains(words, "tls") || slices.Contains(words, "ssl") {
		return "https"
	}
	return "http"
}

// IsTakenOver reports whether an Ingress was first served by Tailscale's operator or under our stored format 1, which read rules and
// ports differently. Both left a finalizer without api.AnnotationServedAs. The write that adds that annotation also sets
// api.AnnotationTakenOver.
func IsTakenOver(ingress *networkingv1.Ingress) bool {
	served := slices.ContainsFunc(ingress.Finalizers, func(name string) bool { return slices.Contains(api.Finalizers(), name) })
	return ingress.Annotations[api.AnnotationTakenOver] != "" || served && ingress.Annotations[api.AnnotationServedAs] == ""
}
