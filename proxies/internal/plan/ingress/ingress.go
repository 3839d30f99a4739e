// Package ingress plans for the members of an ingress group, each served as a Tailscale Service:
// an Ingress or a Gateway through the replicas' web server, and a Service by forwarding its packets.
package ingress

import (
	"bytes"
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
	"tailscale.com/kube/ingressservices"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/proxies/internal/plan"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/device"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/members"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/tenancy"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/tsservice"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/workload"
	"github.com/tailbridge/tailbridge/proxies/internal/proxyconfig"
)

type planner struct {
	*members.Inputs
	out         *members.Result
	names       *tsservice.Planner
	replicas    []replica
	live, next  files // the replicas' config files as they are stored, and as they should be
	statefulSet string
	builtin     bool
}

type replica struct {
	members.Replica
	// rules are the forwarding rules that the replica's current Pod has reported.
	rules ingressservices.Configs
	// configured has the Tailscale Services that the replica's config tells it to advertise, advertising those that it
	// advertises now, and next those that it should advertise.
	configured, advertising, next sets.Set[string]
	// applied says that the replica has applied everything that is planned for it.
	applied bool
}

// Plan plans the Tailscale Services and routes of a group's members, and completes the spec of its replicas.
func Plan(in *members.Inputs, replicas []members.Replica, spec *workload.Spec, out *members.Result) tsservice.Plan {
	p := &planner{Inputs: in, out: out, statefulSet: spec.Name, builtin: spec.Builtin, live: readFiles(in.Mounted())}
	p.next.web, p.next.forwarded = map[string]json.RawMessage{}, ingressservices.Configs{}
	if in.HasBuiltin(spec) {
		p.next.sites = map[string]proxyconfig.Site{}
	}
	p.names = tsservice.New(in, out.Report, p.live.services()...)
	for _, r := range replicas {
		p.replicas = append(p.replicas, readReplica(r))
	}
	for _, m := range p.activeMembers() {
		p.acquire(m)
		for _, claim := range m.claims() {
			if why := p.policyViolation(m, claim); why != "" {
				m.stopped = why
				continue
			}
			p.configure(m, claim)
			p.advertise(m, claim)
		}
		p.setStatus(m)
	}
	p.noteWithdrawals()
	p.names.Release(replicas)
	for _, r := range p.replicas {
		out.SetApplied(r.Replica, r.applied)
	}
	out.Files, spec.Tables = p.next.encode(), p.next.tables()
	spec.Render = func(ordinal int, settings device.Config) device.Files {
		settings.AdvertiseServices = slices.Sorted(maps.Keys(p.replicas[ordinal].next))
		return settings.ForGroup()
	}
	return p.names.Plan
}

func readReplica(r members.Replica) replica {
	one := replica{Replica: r, configured: sets.New(r.Configured().AdvertiseServices...), advertising: sets.New(r.Advertising...), next: sets.New[string](), applied: true}
	var rules ingressservices.Status
	if r.Running() && json.Unmarshal(r.Reported(ingressservices.IngressConfigKey), &rules) == nil && r.IsOwnReport(rules.PodIPv4, rules.PodIPv6) {
		one.rules = rules.Configs
	}
	return one
}

// acquire claims a member's Tailscale Services. A renamed member keeps its former names until the new one is served.
func (p *planner) acquire(m *member) {
	if m.requested != nil {
		p.names.Acquire(m.requested)
		m.former = slices.DeleteFunc(m.former, func(former *tsservice.Claim) bool {
			return m.requested.Created && (p.isServed(m.requested) || !p.isServed(former))
		})
	}
	for _, former := range m.former {
		p.names.Acquire(former)
	}
}

// policyViolation returns why a TenantPolicy forbids serving a name, or "". A forbidden name keeps its addresses and
// its certificate.
func (p *planner) policyViolation(m *member, claim *tsservice.Claim) string {
	served := tenancy.Request{Group: p.Parent.Name, Hostname: claim.Hostname, Tags: claim.CurrentTags}
	if served.Tags == nil && (m.action == members.Serve || m.Tenancy.Refusal != "") {
		served.Tags = m.tags
	}
	why := m.Tenancy.Stops(m.Ref, served)
	if why == "" && p.Reports[p.Parent.Name].Members[m.Ref.String()].Stopped {
		return m.Tenancy.Refusal // A stopped member stays stopped if its policy becomes invalid.
	}
	return why
}

// isServed reports whether a serving replica has a name in its config and advertises it.
func (p *planner) isServed(claim *tsservice.Claim) bool {
	return slices.ContainsFunc(p.replicas, func(r replica) bool {
		return r.Serving && r.configured.Has(claim.Service()) && r.advertising.Has(claim.Service())
	})
}

// configure adds a name to the replicas' config files. A former name gets the member's current routes too, so that a
// route that the user has removed is not served under any name.
func (p *planner) configure(m *member, claim *tsservice.Claim) {
	service := claim.Service()
	mapping, forwarded := p.live.forwarded[service]
	unchanged := m.unchanged || claim.FQDN == ""
	switch {
	case !claim.Created:
	case m.Ref.Kind == api.KindGateway:
		p.configureGateway(m, claim, unchanged)
		return
	case unchanged && p.live.web[service] != nil:
		p.next.web[service] = m.keptRoutes(p.live.web[service])
	case unchanged && forwarded:
		p.next.forwarded[service] = mapping
	case unchanged:
	case m.web == nil:
		p.next.forwarded[service] = forwarding(claim.Addresses, m.Service.Spec.ClusterIPs, mapping)
	case claim.HasSecret || claim.Configured: // Replica 0 asks for a certificate at once, and needs the Secret to store it.
		p.next.web[service] = plan.Encode(m.web(claim.FQDN))
	}
	switch stored, had := p.live.sites[service]; {
	case p.next.sites == nil || !p.next.has(service):
	case !unchanged:
		p.next.sites[service] = m.site(claim.FQDN)
	case had:
		p.next.sites[service] = m.keptSite(stored)
	}
}

// configureGateway adds a Gateway's name to the built-in proxy's config. It lets the proxy ask for a certificate only
// once the Secret for that certificate exists.
func (p *planner) configureGateway(m *member, claim *tsservice.Claim, unchanged bool) {
	switch service := claim.Service(); {
	case p.next.sites == nil:
	case !unchanged:
		p.next.sites[service] = m.site(claim.FQDN)
		p.next.sites[service].Table.Certify = claim.Certificate && claim.HasSecret || p.live.isGateway(service) && p.live.sites[service].Table.Certify
	case p.live.isGateway(service):
		p.next.sites[service] = p.live.sites[service]
	}
}

// advertise adds a name to the config of each replica that can serve it. A replica that is not serving
// gets no names, because its next Pod would advertise them before it had set its rules.
func (p *planner) advertise(m *member, claim *tsservice.Claim) {
	service := claim.Service()
	web := p.next.web[service] != nil && (claim.Certified || p.next.servesPlainHTTP(service)) || p.next.isGateway(service)
	mapping, forwarded := p.next.forwarded[service]
	site, hasSite := p.next.sites[service]
	hasBackend := m.HasReadyEndpoint || m.Unwatched || m.isExternalName()
	onServingReplica := slices.ContainsFunc(p.replicas, func(r replica) bool { return r.Serving && r.configured.Has(service) })
	for i := range p.replicas {
		r := &p.replicas[i]
		mapped := forwarded && reflect.DeepEqual(r.rules[service], mapping)
		r.applied = r.applied && mapped == forwarded
		// A running replica that should no longer serve keeps a name until another replica has it in its config.
		eligible := r.Serving || r.Running() && r.configured.Has(service) && !onServingReplica
		capable := r.Builtin() && hasSite || !r.Builtin() && (m.unchanged || !m.isExternalName()) && !p.next.isGateway(service)
		if r.Builtin() && site.Table != nil && !r.configured.Has(service) && !r.ServesTable(site.Table.Secret) {
			// A new Pod is not ready until it has read the route tables that other replicas serve. Otherwise a rollout
			// would replace those replicas too early.
			capable, r.applied = false, r.applied && !onServingReplica
		}
		// Advertise a name for the first time only after an earlier reconcile has stored its routes.
		if eligible && capable && (web && (claim.Configured || r.configured.Has(service)) || mapped && hasBackend) {
			r.next.Insert(service)
			r.applied = r.applied && r.advertising.Has(service)
		}
	}
}

// noteWithdrawals records the members whose config would change or be removed, and the replicas that would stop
// advertising a name.
func (p *planner) noteWithdrawals() {
	withdraw := func(service string) {
		// The zero Ref stands for a name that has no known member.
		member, _ := api.ParseRef(p.out.Report.Names[strings.TrimPrefix(service, tsservice.Prefix)].Member)
		p.out.Members.Insert(member)
	}
	for _, service := range p.live.services() {
		if !bytes.Equal(p.live.web[service], p.next.web[service]) || !reflect.DeepEqual(p.live.forwarded[service], p.next.forwarded[service]) ||
			p.live.sites != nil && p.next.sites != nil && !reflect.DeepEqual(p.live.sites[service], p.next.sites[service]) {
			withdraw(service)
		}
	}
	for _, r := range p.replicas {
		for service := range r.configured.Difference(r.next) {
			p.out.Replicas.Insert(r.Ordinal)
			if r.Serving {
				withdraw(service)
			}
		}
	}
}
