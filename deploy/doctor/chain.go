package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"tailscale.com/kube/kubetypes"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/deploy/internal/inventory"
	"github.com/tailbridge/tailbridge/deploy/internal/stored"
)

// A step is one thing that a parent's traffic depends on.
type step struct {
	check string
	// applies says that the parent has this step, and readable that the user may read the objects that it checks.
	applies, readable bool
	// run assumes that the earlier steps found no fault. It returns the zero finding if it has nothing to report.
	run func(*inventory.Parent) finding
}

func (s *snapshot) steps(p *inventory.Parent) []step {
	name := p.Target
	if service := s.proxyService(p); name == "" && service != nil {
		name = inventory.RecordName(service)
	}
	ignoringParent := func(run func() finding) func(*inventory.Parent) finding {
		return func(*inventory.Parent) finding { return run() }
	}
	seesEndpoints := s.SeesOwn("services", "endpointslices")
	return []step{
		{"deletion", true, true, s.checkDeletion},
		{"annotation", true, true, s.checkRequest},
		{"claims", name != "", s.SeesOwn("services"), ignoringParent(func() finding { return s.checkClaims(name) })},
		{checkOfPolicies, true, true, s.checkAllowed},
		{"tailnet", p.Group != "" || p.Ref.Namespace == "", s.seesTailnetOf(p), s.checkTailnet},
		{"target", true, true, s.checkTarget},
		{"group", p.Group != "", s.seesWorkloadParent(p), s.checkGroup},
		{"class", true, s.seesWorkloadParent(p) && s.Sees("", "proxyclasses") && s.SeesOwn("deployments"), s.checkClass},
		{"Pod", true, s.SeesOwn("pods"), s.checkPods},
		{"device", true, s.SeesOwn("pods"), s.checkDevices},
		{"service", true, true, s.checkTailscaleService},
		{"endpoints", p.Egress != nil || s.machine != nil, seesEndpoints, s.checkEndpoints},
		{checkOfPort, true, true, s.checkPort},
		{"routes", true, true, s.checkRoutes},
		{"backends", true, true, s.checkBackends},
		{"status", true, true, s.checkStatus},
		{"nameserver", name != "", s.seesNameserver(), ignoringParent(s.checkNameserver)},
		{"record", name != "", s.seesNameserver() && seesEndpoints, ignoringParent(func() finding { return s.checkRecord(name) })},
		{"cluster DNS", name != "", s.seesNameserver() && s.seesOperators(), ignoringParent(s.checkClusterDNS)},
	}
}

// chain checks a parent's steps in order. It stops at the first fault, because later faults are only its consequences.
func (s *snapshot) chain(p *inventory.Parent) (findings []finding) {
	var skipped []string
	// Traffic needs no operator, so one that is down is only context.
	if !s.seesOperators() {
		skipped = append(skipped, "operators")
	} else if operators := s.checkOperators(); operators.Status != statusOK {
		// With neither an operator nor a proxy there, the namespace is probably the wrong one.
		if !s.HasOperator() && s.Upstream() == nil && len(inventory.ChildrenOf(s.Snapshot, s.Pods, p.Workload())) == 0 {
			return append(s.checkAccess(nil), operators)
		}
		operators.Status = statusWarning
		findings = append(findings, operators)
	}
	for _, step := range s.steps(p) {
		switch {
		case !step.applies:
		case !step.readable:
			skipped = append(skipped, step.check)
		case faults(findings) == 0:
			if f := step.run(p); f.Status != "" {
				findings = append(findings, f)
			}
		}
	}
	return append(s.checkAccess(skipped), findings...)
}

func (s *snapshot) checkRequest(p *inventory.Parent) finding {
	const check = "annotation"
	subject := p.Ref.Describe()
	switch {
	case s.machine != nil:
		return s.checkSelection(p)
	case p.Invalid != nil:
		return fault(check, subject+": "+strings.ReplaceAll(p.Invalid.Error(), "\n", "; "), "Correct it:\nkubectl -n "+p.Ref.Namespace+" edit "+string(p.Ref.Kind)+" "+p.Ref.Name)
	case p.MayBeOurs:
		return fault(checkOfAccess, "no controller has programmed "+subject+", and you may not read its GatewayClass",
			"Ask the cluster's administrator whether that class has the controllerName "+api.GatewayController+".")
	case p.AsksFor == "" && p.Ref.Kind == api.KindIngress && !s.seesOperators():
		return fault(check, "no operator has reported on "+subject, "Check its spec.ingressClassName. The operator serves the class tailscale, unless it was given another.")
	case p.AsksFor == "" && p.Ref.Kind == api.KindIngress:
		return fault(check, subject+" does not have the class that tailbridge serves", "Set its spec.ingressClassName to "+s.IngressClass()+".")
	case p.AsksFor == "" && p.Ref.Kind == api.KindGateway:
		return fault(check, subject+" does not have a class that tailbridge serves", "Give it a GatewayClass whose controllerName is "+api.GatewayController+".")
	case p.AsksFor == "":
		return fault(check, subject+" asks for no proxy"+s.misspeltKey(p), fmt.Sprintf(`Annotate it with %s to reach the tailnet, or with %s: "true" to be reached.`, api.AnnotationTailnetFQDN, api.AnnotationExpose))
	case !s.Watches(p.Ref.Namespace):
		return fault(check, subject+" is in a namespace that the operator does not watch", "Add "+p.Ref.Namespace+" to the chart value watchNamespaces.")
	}
	return ok(check, subject+" asks for "+p.AsksFor)
}

func (s *snapshot) misspeltKey(p *inventory.Parent) string {
	var hints []string
	for key := range inventory.Named(s.Services, p.Ref.Namespace, p.Ref.Name).Annotations {
		for _, right := range []string{api.AnnotationTailnetFQDN, api.AnnotationTailnetIP, api.AnnotationExpose} {
			if key != right && levenshtein.ComputeDistance(strings.ToLower(key), right) <= 2 {
				hints = append(hints, fmt.Sprintf("; its annotation %s looks like a typo for %s", key, right))
			}
		}
	}
	slices.Sort(hints)
	return strings.Join(hints, "")
}

func (s *snapshot) checkTarget(p *inventory.Parent) finding {
	const check = "target"
	// A 4via6 name stands for an address behind a router, and is no device's.
	if p.Target == "" || !s.tailnet.known() || strings.Contains(p.Target, "-via-") {
		return finding{}
	}
	names := s.tailnet.names()
	label, _, _ := strings.Cut(p.Target, ".")
	for _, device := range s.tailnet.devices {
		switch {
		case device.Name == p.Target && !device.Online:
			return fault(check, p.Target+" is in the tailnet, but offline", "Start Tailscale on that machine.")
		case device.Name == label: // as Headscale lists it
			return ok(check, "the tailnet has a machine named "+label)
		}
	}
	if slices.Contains(names, p.Target) {
		return ok(check, p.Target+" is in the tailnet")
	}
	missing := fault(check, "the Tailscale API lists no machine or Service named "+p.Target+suggestion(p.Target, names),
		"Correct the annotation "+api.AnnotationTailnetFQDN+", or add the machine.")
	if p.Complaint() == "" { // the proxy has found it, and may see what the OAuth client cannot
		missing.Status = statusWarning
	}
	return missing
}

// workloadParent returns the parent whose Pods carry p's traffic, or nil for a group that does not exist.
func (s *snapshot) workloadParent(p *inventory.Parent) *inventory.Parent {
	all := s.Parents()
	if i := slices.IndexFunc(all, func(other *inventory.Parent) bool { return other.Ref == p.Workload() }); i >= 0 {
		return all[i]
	}
	return nil
}

func (s *snapshot) checkGroup(p *inventory.Parent) finding {
	const check = "group"
	switch group := s.workloadParent(p); {
	case p.Group == "":
		return finding{}
	case group == nil:
		var names []string
		for _, other := range s.Groups {
			names = append(names, other.Name)
		}
		return fault(check, "ProxyGroup "+p.Group+" does not exist"+suggestion(p.Group, names), "Create it, or correct the annotation "+api.AnnotationProxyGroup+".")
	case group.GroupType != p.GroupType:
		return fault(check, fmt.Sprintf("ProxyGroup %s is of type %s", p.Group, group.GroupType), "Name a group of type "+p.GroupType+".")
	}
	return ok(check, "ProxyGroup "+p.Group)
}

func (s *snapshot) checkClass(p *inventory.Parent) finding {
	const check = "class"
	name := s.workloadParent(p).Class
	class := inventory.Named(s.Classes, "", name)
	switch {
	case name == "":
		return ok(check, "no ProxyClass")
	case class == nil:
		var names []string
		for _, other := range s.Classes {
			names = append(names, other.Name)
		}
		return fault(check, "ProxyClass "+name+" does not exist"+suggestion(name, names), "Create it, or name one that exists.")
	case meta.IsStatusConditionFalse(class.Status.Conditions, api.ConditionProxyClassReady):
		cause := meta.FindStatusCondition(class.Status.Conditions, api.ConditionProxyClassReady).Message
		return fault(check, "ProxyClass "+name+" is not valid: "+cause, "Correct it:\nkubectl edit proxyclass "+name)
	}
	return ok(check, "ProxyClass "+name)
}

func (s *snapshot) checkPods(p *inventory.Parent) finding {
	const check = "Pod"
	pods := inventory.ChildrenOf(s.Snapshot, s.Pods, p.Workload())
	cause := cmp.Or(inventory.Trouble(pods), cmp.Or(s.workloadParent(p), p).Complaint())
	switch ready := inventory.ReadyOf(pods); {
	case len(pods) == 0:
		cause = cmp.Or(cause, "none has been created")
		return fault(check, "there is no proxy Pod: "+cause, s.adviceFor(p, cause, s.seeOperatorLog()))
	case len(ready) == 0:
		cause = cmp.Or(cause, "Pod "+pods[0].Name+" is not ready")
		return fault(check, cause, s.adviceFor(p, cause, "See its log:\nkubectl -n "+s.Namespace+" logs "+pods[0].Name))
	case len(ready) < len(pods):
		return warning(check, strings.TrimSuffix(fmt.Sprintf("%d of %d ready: %s", len(ready), len(pods), cause), ": "), s.adviceFor(p, cause, ""))
	case len(ready) == 1:
		return ok(check, ready[0].Name+" is ready")
	}
	return ok(check, fmt.Sprintf("all %d are ready", len(pods)))
}

func (s *snapshot) checkDevices(p *inventory.Parent) finding {
	const check = "device"
	if s.SecretsErr != nil {
		return warning(check, fmt.Sprintf("not checked: %v", s.SecretsErr), "")
	}
	var joined, lost []string
	for _, pod := range inventory.ReadyOf(inventory.ChildrenOf(s.Snapshot, s.Pods, p.Workload())) {
		state := cmp.Or(inventory.Named(s.Secrets, s.Namespace, pod.Name), &corev1.Secret{})
		id := stored.DeviceIn(state).ID
		name := cmp.Or(inventory.DeviceName(state), s.recordedName(p, id), "the device of Pod "+pod.Name)
		_, loginFailed := state.Data[kubetypes.KeyReissueAuthkey]
		switch device := s.tailnet.device(id); {
		case id == "" || loginFailed:
			lost = append(lost, "Pod "+pod.Name+" has not logged in")
		case s.tailnet.known() && device == nil:
			lost = append(lost, name+" has been removed from the tailnet")
		case s.tailnet.known() && device.Obstacle != "":
			lost = append(lost, name+" "+device.Obstacle)
		case s.tailnet.known() && !device.Online:
			lost = append(lost, name+" is offline")
		default:
			joined = append(joined, name)
		}
	}
	const fix = "The operator replaces a removed device by itself. If a device stays offline, check that the Pod can reach the coordination server."
	switch {
	case len(joined) == 0:
		return fault(check, strings.Join(lost, "; "), fix)
	case len(lost) > 0:
		return warning(check, strings.Join(lost, "; "), fix)
	}
	return ok(check, "in the tailnet as "+strings.Join(joined, ", "))
}

// recordedName returns the name of a Recorder's device, which its Secret lacks.
func (s *snapshot) recordedName(p *inventory.Parent, id string) string {
	for _, configMap := range inventory.ChildrenOf(s.Snapshot, s.ConfigMaps, p.Workload()) {
		for _, device := range stored.RecordedIn(configMap) {
			if device.ID == id {
				return device.Name
			}
		}
	}
	return ""
}

func (s *snapshot) checkTailscaleService(p *inventory.Parent) finding {
	const check = "service"
	// One that is not ready may have no Tailscale Service yet, and its status says why.
	if p.Group == "" || p.Hostname == "" || p.Complaint() != "" || !s.tailnet.listedServices {
		return finding{}
	}
	if !slices.Contains(s.tailnet.services, p.Hostname) {
		return fault(check, "the Tailscale Service svc:"+p.Hostname+" has been removed from the tailnet",
			"The operator creates it again, with new addresses. If it does not, see the operator's log:\n"+s.operatorLog())
	}
	return ok(check, "the Tailscale Service svc:"+p.Hostname+" exists")
}

// proxyService returns the Service through which Pods reach a parent's proxy, or nil.
func (s *snapshot) proxyService(p *inventory.Parent) *corev1.Service {
	if s.machine != nil {
		return s.machine
	}
	for _, service := range inventory.ChildrenOf(s.Snapshot, s.Services, p.Ref) {
		if s.asked != "" && service.Labels[api.LabelServiceType] == api.ServiceTypeInCluster && inventory.RecordName(service) != s.asked {
			continue
		}
		if service.Labels[api.LabelMetricsTarget]+service.Labels[api.LabelMachine] == "" && service.Spec.Type == corev1.ServiceTypeClusterIP && (p.Egress != nil || inventory.RecordName(service) != "") {
			return service
		}
	}
	return nil
}

func (s *snapshot) checkEndpoints(p *inventory.Parent) finding {
	const check = "endpoints"
	service, cause := s.proxyService(p), p.Complaint()
	seeLog := s.adviceFor(p, cause, s.seeOperatorLog())
	switch {
	case s.machine != nil:
		return s.checkMachineEndpoints(s.machine)
	case p.Egress == nil:
		return finding{}
	case service == nil:
		return fault(check, strings.TrimSuffix("the operator has not created a Service for its proxy: "+cause, ": "), seeLog)
	case len(s.readyAddresses(service)) == 0:
		return fault(check, strings.TrimSuffix(fmt.Sprintf("Service %s/%s has no ready endpoint: %s", s.Namespace, service.Name, cause), ": "), seeLog)
	case !strings.HasPrefix(p.Egress.Spec.ExternalName, service.Name+"."+s.Namespace+".svc."):
		return fault(check, fmt.Sprintf("its externalName is %q, which does not lead to Service %s/%s", p.Egress.Spec.ExternalName, s.Namespace, service.Name),
			"The operator sets that field. If a sync tool keeps restoring it, commit the operator's value or have the tool ignore the field.")
	}
	return ok(check, fmt.Sprintf("Service %s/%s leads to %v", s.Namespace, service.Name, s.readyAddresses(service)))
}

func (s *snapshot) checkBackends(p *inventory.Parent) finding {
	const check = "backends"
	var serving, broken, hidden []string
	for _, backend := range slices.Compact(slices.SortedFunc(slices.Values(p.Backends), func(a, b inventory.Backend) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})) {
		switch service, subject := inventory.Named(s.Services, backend.Namespace, backend.Name), "Service "+backend.Namespace+"/"+backend.Name; {
		case service == nil && s.Sees(backend.Namespace, "services"):
			broken = append(broken, subject+" does not exist")
		case service == nil || !s.Sees(backend.Namespace, "endpointslices"):
			hidden = append(hidden, "you may not read the endpoints of "+subject)
		case service.Spec.Type != corev1.ServiceTypeExternalName && len(s.readyAddresses(service)) == 0:
			broken = append(broken, subject+" has no ready endpoint")
		default:
			serving = append(serving, subject)
		}
	}
	const fix = "Check that the Service exists, that its selector matches your Pods, and that they are ready."
	switch {
	case len(p.Backends) == 0:
		return finding{}
	case len(serving)+len(hidden) == 0:
		return fault(check, strings.Join(broken, "; "), fix)
	case len(broken) > 0:
		return warning(check, strings.Join(append(broken, hidden...), "; "), fix)
	case len(hidden) > 0:
		return warning(check, strings.Join(hidden, "; "), "")
	}
	return ok(check, strings.Join(serving, ", "))
}

// checkStatus catches what only the operator can see.
func (s *snapshot) checkStatus(p *inventory.Parent) finding {
	const check = "status"
	if cause := p.Complaint(); cause != "" {
		return fault(check, cause, s.adviceFor(p, cause, s.seeOperatorLog()))
	}
	if notes := inventory.SideNotes(p.Conditions); len(notes) > 0 {
		return warning(check, strings.Join(notes, "; "), "")
	}
	if s.port != 0 { // checkPort has named the policy
		return ok(check, "the operator reports that it is ready")
	}
	return ok(check, "the operator reports that it is ready. "+policyHint)
}
