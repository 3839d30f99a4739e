package doctor

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/deploy/internal/inventory"
)

const checkOfPort = "port"

// policyHint names the one cause of a timeout that no object in the cluster shows.
const policyHint = "If connections still time out, the tailnet policy may deny them. Doctor does not read that policy"

// checkPort checks the port that the user has put after the name.
func (s *snapshot) checkPort(p *inventory.Parent) finding {
	if s.port == 0 {
		return finding{}
	}
	ports, fix := p.Ports, "Add the port to the Service's spec.ports."
	switch {
	case s.machine != nil:
		ports, fix = nil, "Add the port to the entry in spec.machines that selects the machine."
		for _, port := range s.machine.Spec.Ports {
			ports = append(ports, port.Port)
		}
	case p.Ref.Kind == api.KindGateway:
		fix = "Add a listener for the port."
	case p.Ref.Kind == api.KindIngress:
		fix = "Use one of those ports. For any other port, expose a Service."
	case p.Ref.Kind != api.KindService:
		return warning(checkOfPort, fmt.Sprintf("port %d was not checked, because %s has no list of ports. %s", s.port, p.Ref.Describe(), policyHint), "")
	}
	unlisted := fault(checkOfPort, fmt.Sprintf("port %d is not forwarded; %s has %s", s.port, p.Ref.Describe(), describePorts(ports)), fix)
	switch every, known := s.forwardsEveryPort(p); {
	case every || slices.Contains(ports, s.port):
		return ok(checkOfPort, fmt.Sprintf("port %d is forwarded. If connections to it time out, check that the tailnet policy %s", s.port, s.policyRule(p)))
	case !known:
		return warning(checkOfPort, fmt.Sprintf("port %d is not in spec.ports, so it is forwarded only if the proxy has the runtime tailscale. You may not read the proxy's Pod", s.port), fix)
	case p.Ref.Kind == api.KindGateway && !s.Sees("", "listenersets"):
		unlisted.Status, unlisted.Message = statusWarning, fmt.Sprintf("no listener that you may read has port %d", s.port)
	case p.Ref.Kind == api.KindIngress && len(ports) == 0:
		return warning(checkOfPort, fmt.Sprintf("port %d was not checked, because the status of %s lists no port yet", s.port, p.Ref.Describe()), "")
	}
	return unlisted
}

// forwardsEveryPort is true of a dedicated proxy on Tailscale's image, unless it leads to a cluster IP, which has only the Service's ports.
func (s *snapshot) forwardsEveryPort(p *inventory.Parent) (every, known bool) {
	service, isService := p.Object.(*corev1.Service)
	if !isService || s.machine != nil || p.Group != "" || p.Egress == nil && service.Spec.Type != corev1.ServiceTypeExternalName {
		return false, true
	}
	pods := inventory.ChildrenOf(s.Snapshot, s.Pods, p.Ref)
	return len(pods) > 0 && pods[0].Annotations[api.AnnotationRuntime] != api.RuntimeBuiltin, len(pods) > 0
}

func (s *snapshot) policyRule(p *inventory.Parent) string {
	if p.Egress != nil || s.machine != nil {
		return "lets the proxy's tags reach that port of the target"
	}
	return "lets your device reach that port"
}

func describePorts(ports []int32) string {
	if len(ports) == 0 {
		return "no port"
	}
	return "only " + strings.ReplaceAll(strings.Trim(fmt.Sprint(slices.Compact(slices.Sorted(slices.Values(ports)))), "[]"), " ", ", ")
}

func (s *snapshot) checkAPIServerProxyPort() []finding {
	switch s.port {
	case 0:
		return nil
	case 443:
		return []finding{ok(checkOfPort, "it listens on port 443. "+policyHint)}
	}
	return []finding{fault(checkOfPort, fmt.Sprintf("the API server proxy does not listen on port %d", s.port), "Use port 443.")}
}
