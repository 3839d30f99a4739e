package doctor

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/deploy/internal/inventory"
)

func (s *snapshot) overview() (findings []finding) {
	if s.seesOperators() {
		findings = []finding{s.checkOperators()}
		switch {
		case s.beforeSwitch(): // the other checks read what only our operator reports
			return slices.Concat(s.checkAccess(nil), findings, []finding{s.checkCredentials()}, s.checkAccount(), s.checkUnserved())
		case s.Operator() == nil && len(s.Members()) == 0 && s.seesAllParents():
			return slices.Concat(s.checkAccess(nil), findings, s.checkUnclaimed())
		}
	}
	var skipped []string
	for _, step := range []struct {
		checks   string
		readable bool
		run      func() []finding
	}{
		{"operators, shards, credentials", s.seesOperators(), func() []finding { return append(s.checkShards(), s.checkCredentials()) }},
		{"nameserver, cluster DNS", s.seesNameserver() && s.seesOperators(), s.checkDNS},
		{"tailnet", s.Sees("", "tailnets"), s.checkTailnets},
		{checkOfPolicies, true, s.checkPolicies},
		{"proxies", true, s.checkProxies},
		{"API proxy", s.SeesOwn("pods"), s.checkAPIServerProxy},
		{"probes, images", s.SeesOwn("pods"), func() []finding { return append(s.checkHangProbes(), s.checkBuiltinImages()...) }},
		{"account", true, s.checkAccount},
		{"unclaimed", s.seesAllParents(), s.checkUnclaimed},
		{"not served", s.SeesOwn("pods"), s.checkUnserved},
	} {
		if step.readable {
			findings = append(findings, step.run()...)
		} else {
			skipped = append(skipped, step.checks)
		}
	}
	return append(s.checkAccess(skipped), findings...)
}

func (s *snapshot) checkDNS() []finding {
	nameserver := s.checkNameserver()
	switch {
	case s.dnsConfig() == nil: // a cluster that only exposes Services needs none
		nameserver.Status = statusWarning
	case nameserver.Status != statusFault:
		return []finding{nameserver, s.checkClusterDNS()}
	}
	return []finding{nameserver}
}

func (s *snapshot) checkProxies() (findings []finding) {
	const check = "proxies"
	total, ready := 0, 0
	for _, p := range s.Parents() {
		if deletion := s.checkDeletion(p); deletion.Status != "" && s.Watches(p.Ref.Namespace) {
			findings = append(findings, deletion)
			continue
		}
		if p.AsksFor == "" && p.Invalid == nil {
			if hint := meta.FindStatusCondition(p.Conditions, api.ConditionSettingsApplied); hint != nil && hint.Status == metav1.ConditionFalse {
				findings = append(findings, warning(check, p.Ref.Describe()+": "+hint.Message, ""))
			}
			continue
		}
		total++
		subject, cause := p.Ref.Describe(), p.Complaint()
		switch request, allowed := s.checkRequest(p), s.checkAllowed(p); {
		case !s.Watches(p.Ref.Namespace): // it may be another installation's
			findings = append(findings, warning(check, request.Message, request.Fix))
		case request.Status == statusFault:
			findings = append(findings, fault(check, request.Message, request.Fix))
		case allowed.Status == statusFault:
			findings = append(findings, allowed)
		case cause != "":
			findings = append(findings, fault(check, subject+": "+cause, s.adviceFor(p, cause, closerLook(p.Ref))))
		default:
			ready++
			if routes := s.checkRoutes(p); routes.Status == statusFault || routes.Status == statusWarning {
				findings = append(findings, warning(routes.Check, subject+": "+routes.Message, routes.Fix))
			}
			for _, note := range inventory.SideNotes(p.Conditions) {
				findings = append(findings, warning(check, subject+": "+note, ""))
			}
		}
	}
	counted := fmt.Sprintf("%d of %d ready", ready, total)
	if !s.seesAllParents() {
		counted += ", among the objects that you may read"
	}
	if ready < total {
		return append([]finding{warning(check, counted, "")}, findings...)
	}
	return append([]finding{ok(check, counted)}, findings...)
}

func closerLook(ref api.Ref) string {
	return "For details, run: tailbridge doctor " + pathOf(ref)
}

// checkUnserved finds what would stop with Tailscale's operator.
func (s *snapshot) checkUnserved() (findings []finding) {
	const check = "not served"
	if upstream := s.Upstream(); upstream != nil && s.APIServerProxy() == nil {
		for _, variable := range []string{"APISERVER_PROXY", "AUTH_PROXY"} {
			if mode := inventory.Setting(upstream.Spec.Template.Spec, "", variable); mode != "" && mode != "false" {
				findings = append(findings, warning(check, fmt.Sprintf("the API server proxy inside Tailscale's operator (%s=%s) stops when that operator does, and tailbridge's own is turned off", variable, mode),
					"Install tailbridge with the same apiServerProxyConfig.mode before you stop that operator."))
			}
		}
	}
	if len(findings) == 0 && s.Upstream() != nil {
		return []finding{ok(check, "nothing here uses a feature that tailbridge lacks")}
	}
	return findings
}
