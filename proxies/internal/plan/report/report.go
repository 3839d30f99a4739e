// Package report defines the report in which a group's reconcile stores the status of each member. The members' own
// reconciles read it, and may run on other replicas of the operator. The report also lists the Tailscale Services
// that the group must eventually release.
package report

import (
	"fmt"
	"net/netip"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/proxies/internal/plan"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/remote"
)

// Key is the key of the ConfigMap's data that holds the report, as JSON.
const Key = "report.json"

// maxMembers keeps a report within the size of a ConfigMap, however many members are refused.
const maxMembers = 1500

// Report is the state of one group's members and Tailscale Services.
type Report struct {
	// Members are keyed by api.Ref.String. A healthy member of an egress group has no entry.
	Members map[string]Member `json:"members,omitempty"`
	// Names are the Tailscale Services, without "svc:", that the group may own, alone or with other clusters.
	Names map[string]Name `json:"names,omitempty"`
}

// Member is the status of one Service, Ingress or Gateway.
type Member struct {
	// State is Ready unless Message says what is wrong.
	State   plan.State `json:"state"`
	Message string     `json:"message,omitempty"`
	// Note describes a setting that is not applied, or a problem that does not stop the member's traffic.
	Note string `json:"note,omitempty"`
	// Name is the key in Names under which some replica advertises the member.
	Name  string `json:"name,omitempty"`
	HTTPS bool   `json:"https,omitempty"`
	// Stopped says that a TenantPolicy forbids what the group used to serve for the member.
	Stopped bool `json:"stopped,omitempty"`
	// Builtin says that the group runs the built-in proxy.
	Builtin bool `json:"builtin,omitempty"`
}

// Name is one Tailscale Service. It is listed before it is created, so that the operator can still find and release
// it after a crash.
type Name struct {
	// Member is the api.Ref.String of the member that the Tailscale Service is for, if that is known.
	Member string `json:"member,omitempty"`
	FQDN   string `json:"fqdn,omitempty"`
	// Addresses are set once the Tailscale Service has been created.
	Addresses []netip.Addr `json:"addresses,omitempty"`
	// Tags are the tags that the Tailscale Service had when it was last read.
	Tags []string `json:"tags,omitempty"`
	// Client is the remote.Tailnet.Client of its tailnet.
	Client string `json:"client,omitempty"`
	// Releasing is set once the Tailscale Service is known to be no longer wanted, and says why.
	Releasing remote.Reason `json:"releasing,omitempty"`
}

// TagsOr returns the name's tags, or others if those are not known.
func (n Name) TagsOr(others []string) []string {
	if n.Tags == nil {
		return others
	}
	return n.Tags
}

// New returns an empty report that can be added to.
func New() Report { return Report{Members: map[string]Member{}, Names: map[string]Name{}} }

// ConfigMapName names a group's report.
func ConfigMapName(group string) string { return api.LabelValue(group) + "-report" }

// SetMemberStatus sets a member's status, and shortens a long message. It adds no member to a report that is full.
func (r Report) SetMemberStatus(member api.Ref, status Member) {
	if _, listed := r.Members[member.String()]; listed || len(r.Members) < maxMembers {
		status.Message = fmt.Sprintf("%.400s", status.Message)
		r.Members[member.String()] = status
	}
}
