package parent

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/proxies/internal/plan"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/pod"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/workload"
)

const selectorLabel = "app"

// dedicated plans a parent's dedicated proxy. It also returns a function that gives the status once the outcome of the writes is known.
// While its class cannot be used, a running proxy keeps its Pod template, and still gets changes to the parent's routes.
func dedicated(in *Inputs, object metav1.Object, spec *workload.Spec, losses workload.Losses, notes ...string) (Plan, func(plan.Outcome) plan.Status) {
	spec.Name, spec.Selector = identify(in, object.GetUID())
	spec.ServiceAccount, spec.Class, spec.Restoring = spec.Name, in.Class.Object, in.Settings.Restoring(in.Parent, object, in.Timer)
	set := in.StatefulSet(spec.Name)
	in.ChooseRuntime(spec, losses)
	blocked, usable := in.Class.Usable()
	if usable && spec.NeedsBuiltin && pod.RuntimeOf(in.Class.Object) == api.RuntimeTailscale {
		blocked, usable = invalid(fmt.Errorf("ProxyClass %s is for Tailscale's image, which cannot serve a Gateway; name one with the runtime builtin, or none, in %s", in.Class.Name, api.AnnotationProxyClass)), false
	}
	if err := spec.CheckVariables(in.Settings); usable && err != nil {
		blocked, usable = invalid(err), false
	}
	if usable && len(in.ServingGroups) > 0 {
		blocked, usable = plan.Status{State: plan.Pending, Message: "waiting for ProxyGroup " + in.ServingGroups[0] + " to release this object"}, false
	}
	if !usable && set.Exists() {
		spec.Pause(set)
	}
	// Without ports, a built-in proxy that is running would stop forwarding, so it keeps the config that it has.
	if spec.Builtin && spec.LacksPorts() && (usable || set.Exists()) {
		blocked, usable, set = invalid(errors.New(needsPorts+"; list them, or use the runtime tailscale")), false, workload.StatefulSet{}
	}
	if !usable && !set.Exists() {
		out := leave(in, Status{})
		out.Edit = in.serve(object, api.Finalizer, len(in.ServingGroups) > 0, false)
		return out, func(plan.Outcome) plan.Status { return blocked }
	}
	proxies := workload.Run(&in.Inputs, spec)
	state := &proxies.State
	out := Plan{Workload: &proxies, Disrupts: proxies.Disrupts, Edit: in.serve(object, api.Finalizer, len(in.ServingGroups) > 0, state.Waiting == "")}
	// A restored proxy gets its name from its Secret, so its Service waits for that too.
	if usable && len(state.Replicas) == spec.Replicas {
		out.Service = proxyService(in, spec)
		out.Disrupts = out.Disrupts || out.Service.Withdraws(in.Service(spec.Name))
	}
	// An Ingress needs no note: it loses only what its manifest did not ask for, or what its other notes already describe.
	if loss := losses.On(spec.Builtin); loss != "" && in.Parent.Kind != api.KindIngress {
		notes = append(notes, loss)
	}
	state.Unapplied = append(state.Unapplied, notes...)
	state.Conditions = append(state.Conditions, recordCondition(in, in.Service(spec.Name))...)
	return out, func(outcome plan.Outcome) plan.Status {
		if !usable {
			return blocked
		}
		return state.Status(outcome)
	}
}

// asksForBuiltin is for notes that are written before the proxy is planned.
func (in *Inputs) asksForBuiltin(object metav1.Object) bool {
	name, _ := identify(in, object.GetUID())
	return in.AsksForBuiltin(in.StatefulSet(name), in.Class.Object)
}

// identify returns the name and selector of a parent's proxy. An existing proxy keeps both, because Tailscale's
// operator chooses names at random, and a parent that was restored from a backup has a new UID.
func identify(in *Inputs, uid types.UID) (name string, selector map[string]string) {
	selector = map[string]string{selectorLabel: string(uid)}
	if len(in.StatefulSets) > 0 {
		oldest := slices.MinFunc(in.StatefulSets, api.CompareClaims)
		return oldest.Name, oldest.Spec.Selector.MatchLabels
	}
	if len(in.Replicas) > 0 {
		return in.Replicas[0].StatefulSet(), selector
	}
	if i := slices.IndexFunc(in.Services, workload.IsProxyService); i >= 0 {
		return in.Services[i].Name, selector
	}
	return in.Parent.ChildName(), selector
}

func proxyService(in *Inputs, spec *workload.Spec) *workload.ProxyService {
	out := &workload.ProxyService{Want: &corev1.Service{
		ObjectMeta: in.Parent.Child(in.Settings.Namespace, spec.Name),
		Spec:       corev1.ServiceSpec{ClusterIP: corev1.ClusterIPNone, Selector: spec.Selector},
	}}
	want := &out.Want.Spec
	switch spec.Kind {
	case pod.Egress:
		want.IPFamilyPolicy, want.IPFamilies = egressFamilies(in, spec)
		out.Record = spec.TargetName
	case pod.ForwardingIngress:
		want.IPFamilyPolicy = new(corev1.IPFamilyPolicySingleStack) // the proxy forwards only its Pod's first address
		out.Record = in.Wanted(spec)[0].FQDN()
	default:
		want.IPFamilyPolicy, want.IPFamilies = workload.Families(netip.Addr{}, "")
	}
	return out
}

// RecordOf returns the DNS name that a child Service claims, or "".
func RecordOf(service *corev1.Service) string {
	if service == nil || service.DeletionTimestamp != nil {
		return ""
	}
	return api.CanonicalName(service.Annotations[api.AnnotationDNSName])
}

// recordCondition sets DNSRecordPublished to false if an older Service claims the same DNS name.
func recordCondition(in *Inputs, own *corev1.Service) []metav1.Condition {
	name, oldest := RecordOf(own), own
	for _, other := range in.Claimants {
		if name != "" && RecordOf(other) == name && api.OlderClaim(other, oldest) {
			oldest = other
		}
	}
	if oldest == own || oldest.Name == own.Name {
		return nil
	}
	reason := api.ReasonNameClaimed
	message := fmt.Sprintf("an older object also claims %s, so Pods that look it up reach that one's proxy; `tailbridge doctor %[1]s` shows which", name)
	if oldest.Spec.ClusterIP != corev1.ClusterIPNone && !slices.Equal(portsOf(oldest), portsOf(own)) {
		reason, message = api.ReasonPortsDiffer, message+"; it forwards only the ports "+strings.Join(portsOf(oldest), ", ")
	}
	return []metav1.Condition{plan.Condition(api.ConditionDNSRecordPublished, false, reason, message)}
}

func portsOf(service *corev1.Service) (ports []string) {
	for _, port := range service.Spec.Ports {
		if port.Name != workload.HealthPortName {
			ports = append(ports, fmt.Sprintf("%d/%s", port.Port, port.Protocol))
		}
	}
	slices.Sort(ports)
	return ports
}
