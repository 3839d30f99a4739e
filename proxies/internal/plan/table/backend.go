package table

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/tailbridge/tailbridge/api"
)

// BackendAddress returns the host and port at which a proxy reaches a port of a Service.
// It is never a Pod's address, so backends can roll while no operator runs.
func BackendAddress(service *corev1.Service, port corev1.ServicePort, clusterDomain string) string {
	if clusterIP, err := netip.ParseAddr(service.Spec.ClusterIP); err == nil {
		return netip.AddrPortFrom(clusterIP, uint16(port.Port)).String()
	}
	if service.Spec.Type == corev1.ServiceTypeExternalName {
		return fmt.Sprint(api.CanonicalName(service.Spec.ExternalName), ":", port.Port)
	}
	// A headless Service's name resolves to its Pods, so the proxy must dial the targetPort. A named targetPort has no
	// number while there is no Pod. Keep the route anyway, or its requests would go to another route's backend.
	return fmt.Sprint(service.Name, ".", service.Namespace, ".svc.", clusterDomain, ":", cmp.Or(port.TargetPort.IntVal, port.Port))
}

// DeclaresTLS reports whether a port's appProtocol is one that uses TLS.
func DeclaresTLS(port corev1.ServicePort) bool {
	return HasAppProtocol(port, "https", "wss", "tls", "grpcs")
}

// DeclaresH2C reports whether a port's appProtocol is one that uses HTTP/2 without TLS.
func DeclaresH2C(port corev1.ServicePort) bool { return HasAppProtocol(port, "h2c", "grpc") }

// HasAppProtocol reports whether a port's appProtocol is one of names, ignoring case and the prefix kubernetes.io/.
func HasAppProtocol(port corev1.ServicePort, names ...string) bool {
	return slices.Contains(names, strings.TrimPrefix(strings.ToLower(ptr.Deref(port.AppProtocol, "")), "kubernetes.io/"))
}
