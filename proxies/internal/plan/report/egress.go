package report

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/tailbridge/tailbridge/api"
)

// EgressHash identifies the target and ports of an egress Service. A healthy egress Service has no entry in the
// report. Its EndpointSlices carry this hash in api.AnnotationInputsHash instead, to show that they are up to date.
func EgressHash(service *corev1.Service, intent api.ServiceIntent) string {
	text := fmt.Appendln(nil, intent.TargetIP, intent.TargetName)
	for _, port := range service.Spec.Ports {
		text = fmt.Appendln(text, port.Name, port.Port, port.Protocol)
		if to := intent.TailnetPort(port); to != port.Port {
			text = fmt.Appendln(text, to)
		}
	}
	return api.Digest(text)[:16]
}
