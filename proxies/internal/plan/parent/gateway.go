package parent

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
	"tailscale.com/kube/kubetypes"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/proxies/internal/plan"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/gateway"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/pod"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/table"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/unapplied"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/workload"
	"github.com/tailbridge/tailbridge/proxies/internal/proxyconfig"
)

var gatewayReasons = plan.Reasons{
	plan.Ready: string(gatewayv1.GatewayReasonProgrammed), plan.Pending: string(gatewayv1.GatewayReasonPending),
	plan.Invalid: string(gatewayv1.GatewayReasonInvalid), plan.Failed: string(gatewayv1.GatewayReasonNoResources),
}

const noTailnetCertificates = "a listener has no certificateRefs, and HTTPS certificates are not enabled in the tailnet; enable them on the DNS page of Tailscale's admin console, or give the listener a certificate"

type gatewayPlanner struct {
	*Inputs
	gateway  *gatewayv1.Gateway
	intent   api.GatewayIntent
	compiled *gateway.Result
	// invalid is why its proxies stay as they are.
	invalid error
	at      place
	// notes and side are what its table adds to the status.
	notes []string
	side  []metav1.Condition
}

// Gateway plans for a Gateway. While it is invalid its proxies stay as they are, but still follow its listeners and routes, which may be others'.
func Gateway(in *Inputs, from *gateway.Inputs) Plan {
	return in.enforce(gatewayAsAllowed(in, from), from.Gateway, true)
}

func gatewayAsAllowed(in *Inputs, from *gateway.Inputs) Plan {
	p := &gatewayPlanner{Inputs: in, gateway: from.Gateway, at: in.place(from.Gateway)}
	p.intent, p.invalid = gateway.Read(p.gateway, from.Class)
	switch newer := in.NewerFormat(); {
	case newer != "":
		return leave(in, p.describe(plan.Status{State: plan.Invalid, Message: newer}))
	case p.gateway.DeletionTimestamp != nil || !api.IsOurGateway(p.gateway, from.Class):
		return release(in, p.gateway, p.describe)
	}
	p.compiled, p.invalid = gateway.Compile(from, in.Timer), cmp.Or(p.invalid, in.refusal())
	inCluster, _ := api.Switch(p.gateway.Annotations, api.AnnotationInCluster) // a value that is unclear is in the notes
	routes, side := in.keepTable(p.compiled.Table, inCluster || in.staysInCluster(p.gateway), p.at)
	p.notes, p.side = slices.Concat(p.compiled.Notes, routes.Notes, unapplied.Gateway(p.gateway)), side
	isNew := len(in.Replicas)+len(in.ServingGroups) == 0
	switch {
	case isNew && (p.invalid != nil || !p.compiled.HasAcceptedListener):
		return withTable(leave(in, p.describe(p.asIs())), table.Remove(&in.Inputs), "")
	case p.invalid != nil:
		if in.Tenancy.Stop == "" {
			p.invalid = fmt.Errorf("%w; the proxy keeps running with its earlier settings", p.invalid)
		}
		return withTable(leave(in, p.describe(p.asIs())), routes, p.at.fqdn)
	case p.intent.Group != "":
		return withTable(p.member(), routes, p.at.fqdn)
	}
	return withTable(p.dedicated(), routes, p.at.fqdn)
}

func (p *gatewayPlanner) asIs() plan.Status {
	status := invalid(cmp.Or(p.invalid, errors.New(p.compiled.Unserved())))
	status.Side = plan.Unapplied(p.notes)
	return status
}

func (p *gatewayPlanner) describe(status plan.Status) Status {
	out := Status{MetricKind: kindGateway, InvalidEvent: "InvalidGateway"}
	if p.intent.Group != "" {
		out.MetricKind = kindGroupGateway
	}
	if p.compiled != nil && status.State != "" {
		if len(p.compiled.Web.Listeners) == 0 && p.invalid == nil && status.State != plan.Failed {
			status.State, status.Message = plan.Invalid, p.compiled.Unserved()
		}
		status.Side = slices.Concat(status.Side, p.side)
		out.Gateway, out.SetsAddresses, out.GatewayAddresses = p.compiled.Status(p.invalid, status.State == plan.Ready), true, p.at.addresses
	}
	out.State, out.Conditions = status.State, status.Conditions(string(gatewayv1.GatewayConditionProgrammed), gatewayReasons)
	return out
}

func (p *gatewayPlanner) dedicated() Plan {
	spec, secret := singleReplicaSpec(pod.Ingress, p.Parent, p.gateway, p.intent.Hostname, p.intent.Tags), table.SecretName(p.Parent)
	spec.NeedsBuiltin, spec.Tables, spec.Serves.Device.Table = true, []string{secret}, &proxyconfig.TableRef{Secret: secret, Certify: p.compiled.Certify}
	out, statusAfter := dedicated(p.Inputs, p.gateway, spec, workload.Losses{}, p.notes...)
	replicas := out.Workload.State.Replicas
	out.Status = func(outcome plan.Outcome) Status {
		status := statusAfter(outcome)
		switch {
		case status.State != plan.Ready:
		case !replicas[0].ServesTable(secret):
			status.State, status.Message = plan.Pending, p.awaitingTable(replicas[0].Name)
		case p.compiled.NeedsTailnetCertificate && string(replicas[0].Reported(kubetypes.KeyHTTPSEndpoint)) == kubetypes.ValueNoHTTPS:
			status.State, status.Message = plan.Invalid, noTailnetCertificates
		}
		return p.describe(status)
	}
	return out
}

func (in *Inputs) awaitingTable(pod string) string {
	return "waiting for Pod " + in.Settings.Namespace + "/" + pod + " to read its routes"
}

func (p *gatewayPlanner) member() Plan {
	out, membershipAfter := join(p.Inputs, p.gateway, p.intent.Group, api.ProxyGroupTypeIngress, api.FinalizerGroupIngress)
	out.Status = func(outcome plan.Outcome) Status {
		m := membershipAfter(outcome)
		switch {
		case outcome.Conflict:
			return Status{}
		case m.State == "":
			m.State, m.Message = plan.Pending, m.awaited()
		case m.State == plan.Ready && p.compiled.NeedsTailnetCertificate && !m.HTTPS:
			m.State, m.Message = plan.Pending, "waiting for a certificate for "+p.at.fqdn+"; if this lasts, check that HTTPS certificates are enabled on the DNS page of the tailnet's admin console"
		case m.State == plan.Ready:
			m.Message = m.served() + ", which is " + p.at.fqdn
		}
		return p.describe(plan.Status{State: m.State, Message: m.Message, Side: m.sideConditions(p.gateway, p.notes...)})
	}
	return out
}
