package ingress

import (
	"cmp"
	"slices"

	"tailscale.com/kube/kubetypes"

	"github.com/tailbridge/tailbridge/proxies/internal/plan"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/members"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/pod"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/report"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/tsservice"
)

// staysServed reports whether a name is served, and will be after this plan.
func (p *planner) staysServed(claim *tsservice.Claim) bool {
	return p.isServed(claim) && slices.ContainsFunc(p.replicas, func(r replica) bool { return r.next.Has(claim.Service()) })
}

func (p *planner) setStatus(m *member) {
	if m.action == members.Keep {
		if m.stopped != "" {
			p.out.Report.SetMemberStatus(m.Ref, report.Member{State: plan.Invalid, Message: m.stopped, Stopped: true})
		}
		return // The member's own reconcile reports why it is invalid.
	}
	status := m.refusal
	if m.requested != nil {
		status = p.statusOf(m)
	}
	for _, claim := range m.claims() {
		if status.Name == "" && p.staysServed(claim) {
			status.Name, status.HTTPS = claim.Hostname, claim.Certified
		}
	}
	status.Builtin = p.builtin
	if status.State == plan.Ready && m.Service != nil {
		status.Note = cmp.Or(status.Note, m.losses.On(p.builtin))
	}
	// After a change of leader, keep the reported problems until the Tailscale API has answered the new leader.
	if before := p.Reports[p.Parent.Name].Members[m.Ref.String()]; m.requested != nil && m.requested.Unsettled {
		status.Note = before.Note
		if !m.requested.Created && (before.State == plan.Invalid || before.State == plan.Failed) {
			status.State, status.Message = before.State, before.Message
		}
	}
	p.out.Report.SetMemberStatus(m.Ref, status)
}

func (p *planner) statusOf(m *member) report.Member {
	claim := m.requested
	waiting := func(message string) report.Member { return report.Member{State: plan.Pending, Message: message} }
	switch {
	case p.staysServed(claim) && (claim.Certified || !claim.Certificate || m.Gateway != nil):
		return report.Member{State: plan.Ready, Note: claim.Problem.Message} // Traffic flows, so a problem is only a note.
	case claim.Problem.State != "":
		return claim.Problem
	case m.Gateway != nil:
	case claim.Certificate && !claim.Certified && slices.ContainsFunc(p.replicas, lacksHTTPS):
		return waiting("waiting for a certificate for " + claim.FQDN + "; check that HTTPS certificates are enabled on the DNS page of the tailnet's admin console")
	case claim.Certificate && !claim.Certified && claim.Created:
		return waiting(tsservice.AwaitingCertificate(p.Settings.Namespace, pod.ReplicaName(p.statefulSet, 0), claim.FQDN))
	case m.Service != nil && !m.HasReadyEndpoint && !m.isExternalName() && claim.Created:
		return waiting("the Service has no ready endpoint, so it is not advertised")
	}
	return waiting("waiting for a replica of ProxyGroup " + p.Parent.Name + " to advertise " + claim.Service())
}

func lacksHTTPS(r replica) bool {
	return string(r.Reported(kubetypes.KeyHTTPSEndpoint)) == kubetypes.ValueNoHTTPS
}
