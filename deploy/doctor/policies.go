package doctor

import (
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/deploy/internal/inventory"
)

const checkOfPolicies = "policy"

// checkPolicies checks the policies themselves. An object that a policy forbids gets its own finding.
func (s *snapshot) checkPolicies() (findings []finding) {
	for _, policy := range s.TenantPolicies {
		subject, status, verb := "TenantPolicy "+policy.Name, policy.Status, "forbids"
		if cause := inventory.Complaint(status.Conditions, policy.Generation, api.ConditionTenantPolicyReady); cause != "" {
			findings = append(findings, fault(checkOfPolicies, subject+": "+cause, s.policyFix(cause, "It admits nothing new until you correct it:\nkubectl edit tenantpolicy "+policy.Name)))
			continue
		}
		if policy.Spec.ReportOnly {
			verb = "would forbid"
		}
		findings = append(findings, ok(checkOfPolicies, fmt.Sprintf("%s selects %s, and %s %s", subject, count(int(status.Namespaces), "namespace"), verb, count(int(status.Forbidden), "object"))))
		findings = append(findings, policyNotes(subject, status.Conditions)...)
	}
	for _, policy := range s.GroupPolicies {
		subject := "ProxyGroupPolicy " + policy.Namespace + "/" + policy.Name
		switch cause := inventory.Complaint(policy.Status.Conditions, policy.Generation, api.ConditionProxyGroupPolicyReady); {
		case !s.Watches(policy.Namespace): // it may be another installation's
			findings = append(findings, warning(checkOfPolicies, subject+" is in a namespace that the operator does not watch", "Add "+policy.Namespace+" to the chart value watchNamespaces."))
		case cause != "":
			findings = append(findings, fault(checkOfPolicies, subject+" is not enforced: "+cause,
				s.policyFix(cause, "The operator enforces it with a ValidatingAdmissionPolicy, which needs the chart value admissionPolicies and Kubernetes 1.30.")))
		default:
			findings = append(append(findings, ok(checkOfPolicies, subject+" is enforced")), policyNotes(subject, policy.Status.Conditions)...)
		}
	}
	return findings
}

// policyFix does not match a cause against the remedies for proxies, whose words a policy's message may quote.
func (s *snapshot) policyFix(cause, fix string) string {
	if inventory.IsUnreported(cause) {
		return s.advice(cause, s.seeOperatorLog())
	}
	return fix
}

func policyNotes(subject string, conditions []metav1.Condition) (findings []finding) {
	for _, note := range inventory.SideNotes(conditions) {
		findings = append(findings, warning(checkOfPolicies, subject+": "+note, ""))
	}
	return findings
}

// checkAllowed finds a parent that a TenantPolicy has refused or stopped.
func (s *snapshot) checkAllowed(p *inventory.Parent) finding {
	if p.Refusal() == "" {
		return finding{}
	}
	return fault(checkOfPolicies, p.Ref.Describe()+" is "+p.Refusal(), "Ask only for what the TenantPolicy allows, or have the cluster's administrator change the policy:\nkubectl get tenantpolicies")
}
