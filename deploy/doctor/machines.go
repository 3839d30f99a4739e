package doctor

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/deploy/internal/inventory"
	"github.com/tailbridge/tailbridge/deploy/internal/stored"
)

const checkOfSelection = "selection"

// machineParent returns a group as the parent of the machine for which it answers a name, or nil.
func (s *snapshot) machineParent(name string) *inventory.Parent {
	claims := s.claims(name)
	if len(claims) == 0 || claims[0].Labels[api.LabelMachine] == "" {
		return nil
	}
	owner, _ := api.OwnerOf(claims[0])
	p := s.workloadParent(&inventory.Parent{Ref: owner})
	if p != nil {
		p.Target, s.machine = name, claims[0]
	}
	return p
}

func (s *snapshot) checkSelection(p *inventory.Parent) finding {
	var ports []string
	for _, port := range s.machine.Spec.Ports {
		ports = append(ports, fmt.Sprintf("%d/%s", port.Port, port.Protocol))
	}
	users := "every Pod"
	if namespaces := inventory.Named(s.Groups, "", p.Ref.Name).Spec.MachineNamespaces; len(namespaces) > 0 {
		users = "the namespaces " + strings.Join(namespaces, ", ")
	}
	return ok(checkOfSelection, fmt.Sprintf("%s selects it, and forwards %s for %s", p.Ref.Describe(), strings.Join(ports, ", "), users))
}

func (s *snapshot) checkMachineEndpoints(service *corev1.Service) finding {
	const check = "endpoints"
	if addresses := s.readyAddresses(service); len(addresses) > 0 {
		return ok(check, fmt.Sprintf("Service %s/%s leads to %v", s.Namespace, service.Name, addresses))
	}
	return fault(check, "no replica forwards to it", "If this lasts, the tailnet policy probably hides the machine from the replicas. Let the group's tags reach it.")
}

// whyUnselected explains a name that nothing claims. It returns the zero finding if no group's tailnet is known to have such a machine.
func (c Command) whyUnselected(ctx context.Context, s *snapshot, name string) (why finding) {
	views := map[string]tailnetView{}
	var passedOver []string
	for _, group := range s.Groups {
		if len(group.Spec.Machines) == 0 {
			continue
		}
		in := s.tailnetOf(s.workloadParent(&inventory.Parent{Ref: api.GroupRef(group.Name)}))
		if _, asked := views[in]; !asked {
			views[in] = c.readTailnetNamed(ctx, s, in)
		}
		id, tags, exists := views[in].machine(name)
		switch selected := slices.ContainsFunc(group.Spec.Machines, func(entry api.MachineSelector) bool { return entry.Selects(name, tags) }); {
		case !views[in].known() && why.Status == "":
			why = fault(checkOfSelection, "no Service leads to "+name+", and no ProxyGroup serves it. Doctor could not look up the machine's tags, because "+views[in].whyUnknown(), views[in].howToCompare(group))
		case !exists:
		case selected && s.isEgressProxy(id):
			return fault(checkOfSelection, name+" is one of the operator's own egress proxies, which are never selected", "")
		case selected:
			return fault(checkOfSelection, "ProxyGroup "+group.Name+" selects "+name+", but does not serve it", machinesCondition(group))
		default:
			passedOver = append(passedOver, group.Name)
			why = fault(checkOfSelection, fmt.Sprintf("%s has the tags %v, and no entry in spec.machines of ProxyGroup %s selects it", name, tags, strings.Join(passedOver, " or ")),
				"Tag the machine, or add an entry. An entry that has both tags and names selects only the machines that match both.")
		}
	}
	return why
}

func machinesCondition(group *api.ProxyGroup) string {
	if c := meta.FindStatusCondition(group.Status.Conditions, api.ConditionMachinesReady); c != nil {
		return "ProxyGroup " + group.Name + " says: " + c.Message
	}
	return "See why ProxyGroup " + group.Name + " is not ready."
}

func (s *snapshot) isEgressProxy(id string) bool {
	return slices.ContainsFunc(s.Secrets, func(secret *corev1.Secret) bool {
		if id == "" || stored.DeviceIn(secret).ID != id {
			return false
		}
		owner, _ := api.OwnerOf(secret)
		p := s.workloadParent(&inventory.Parent{Ref: owner})
		return p == nil || p.Egress != nil || p.GroupType == api.ProxyGroupTypeEgress
	})
}

// machine finds the device or the Tailscale Service of a name. The latter has no ID.
func (t tailnetView) machine(name string) (id string, tags []string, exists bool) {
	label, _, _ := strings.Cut(name, ".")
	for _, device := range t.devices {
		if device.Name == name || device.Name == label { // Headscale lists only the first label
			return device.ID, device.Tags, true
		}
	}
	return "", t.serviceTags[label], slices.Contains(t.names(), name)
}

func (t tailnetView) whyUnknown() string {
	if t.err != nil {
		return "the call to the Tailscale API failed: " + t.err.Error()
	}
	return t.skipped
}

// howToCompare says how to learn, without this view, whether a group should select a machine.
func (t tailnetView) howToCompare(group *api.ProxyGroup) string {
	again := map[string]string{
		skippedByFlag:  "Run doctor again without --no-tailnet. Or look",
		skippedForHTTP: "If you trust the network, run doctor again with --allow-http. Or look",
	}[t.skipped]
	return cmp.Or(again, "Look") + " the machine up in the tailnet's admin console, and check that its name and tags match an entry here:\n" +
		"kubectl get proxygroup " + group.Name + " -o jsonpath='{.spec.machines}'"
}
