// Package members defines the inputs and the result that the planners of the three types of ProxyGroup share.
package members

import (
	"cmp"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/device"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/remote"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/report"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/serve"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/tenancy"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/workload"
)

// Inputs are what the caches show of one group and its members.
type Inputs struct {
	workload.Inputs
	// Group is nil if the group does not exist. Groups has every ProxyGroup, by name.
	Group  *api.ProxyGroup
	Groups map[string]*api.ProxyGroup
	// Reports has the reports of the groups in the same tailnet, by group. ReportConfigMap holds this group's stored
	// report, and is nil if there is none.
	Reports         map[string]report.Report
	ReportConfigMap *corev1.ConfigMap
	Rules           api.ServiceRules

	// Members are the objects that name the group, or that still have a child or a Tailscale Service in it. They are
	// sorted by kind, namespace and name.
	Members []Member
	// Neighbours are the members of the other ingress groups in the same tailnet. They may ask for the same host names.
	Neighbours []Member

	// Config is the ConfigMap that the replicas mount, or nil.
	Config         *corev1.ConfigMap
	EndpointSlices []*discoveryv1.EndpointSlice
	Certificates   []*corev1.Secret
	Machines       Machines
	// HasIdentity says that the ConfigMap api.IdentityConfigMap exists.
	HasIdentity bool
}

// Machines are gathered for a group that has spec.machines.
type Machines struct {
	remote.Machines
	// Headroom is how many more Service addresses this group may take. KnowsRanges is false if the cluster's ranges are unknown.
	Headroom    int
	KnowsRanges bool
	// NameClaimed has the names of the machines' Services whose DNS name an older Service also claims.
	NameClaimed sets.Set[string]
}

// Mounted returns the files that the replicas are given now.
func (in *Inputs) Mounted() map[string][]byte {
	if in.Config == nil {
		return nil
	}
	return in.Config.BinaryData
}

// Member is a Service, an Ingress or a Gateway. All three fields are nil if the object does not exist.
type Member struct {
	Ref     api.Ref
	Service *corev1.Service
	Ingress *networkingv1.Ingress
	Gateway *gatewayv1.Gateway
	// Unwatched says that a cache miss does not mean that the member was deleted, because its namespace is not watched
	// or because it could not be read again.
	Unwatched   bool
	SeenDeleted bool
	Tenancy     tenancy.Decision

	// These are gathered only for an ingress group.
	Backends          serve.Backends
	HasReadyEndpoint  bool
	HasDedicatedProxy bool
	// GatewayClass is nil if it does not exist. Table is the Secret of the member's route table, or nil.
	GatewayClass *gatewayv1.GatewayClass
	Table        *corev1.Secret
}

// Object returns the Service, the Ingress or the Gateway, or nil.
func (m Member) Object() metav1.Object {
	switch {
	case m.Service != nil:
		return m.Service
	case m.Ingress != nil:
		return m.Ingress
	case m.Gateway != nil:
		return m.Gateway
	}
	return nil
}

// CanServe reports whether the named group exists, has this type and is not being deleted. A member moves to a group
// only once that is true.
func (in *Inputs) CanServe(name, groupType string) bool {
	group := in.Groups[name]
	return group != nil && group.DeletionTimestamp == nil && group.Spec.Type == groupType
}

// Action is what a group should do for a member.
type Action int

// The actions.
const (
	// Withdraw removes whatever the group serves for the member.
	Withdraw Action = iota
	// Keep leaves the member with what it has, because what it asks for is unknown or cannot be done.
	Keep
	// Serve gives the member what it asks for.
	Serve
)

// ActionFor decides what to do for a member. group is the group that the member names, if any, groupType is the type of
// group that it needs, and invalid is the error from reading its request.
func (in *Inputs) ActionFor(m Member, group, groupType string, invalid error) Action {
	switch object := m.Object(); {
	case m.Unwatched:
		return Keep
	case object == nil || object.GetDeletionTimestamp() != nil:
		return Withdraw
	case invalid != nil || m.Tenancy.Refusal != "" || group != "" && !in.CanServe(group, groupType):
		return Keep
	case group != in.Parent.Name:
		return Withdraw
	}
	return Serve
}

// ServiceAction reads the request of a Service that is or was a member, and decides what to do for it.
func (in *Inputs) ServiceAction(m Member) (intent api.ServiceIntent, action Action) {
	var invalid error
	if m.Service != nil {
		intent, invalid = api.ReadService(m.Service, in.Rules)
	}
	groupType := api.ProxyGroupTypeIngress
	if intent.Role == api.RoleEgress {
		groupType = api.ProxyGroupTypeEgress
	}
	return intent, in.ActionFor(m, intent.Group, groupType, invalid)
}

// Replica is a replica that the group should have.
type Replica struct {
	device.Replica
	// Serving says that traffic may be sent to it.
	Serving bool
}

// PodAddress returns the Pod's address in a family, or "".
func (r Replica) PodAddress(family corev1.IPFamily) string {
	for _, address := range r.Pod.Status.PodIPs {
		if parsed, err := netip.ParseAddr(address.IP); err == nil && workload.FamilyOf(parsed) == family {
			return address.IP
		}
	}
	return ""
}

// IsOwnReport reports whether the Pod addresses in a replica's reported rules are those of its current Pod. If not, an
// earlier Pod set those rules.
func (r Replica) IsOwnReport(reportedV4, reportedV6 string) bool {
	v4 := r.PodAddress(corev1.IPv4Protocol)
	// Older images report no IPv6 address.
	return reportedV4 == v4 && (reportedV6 == r.PodAddress(corev1.IPv6Protocol) || reportedV6 == "" && v4 != "")
}

// Result is what the planner of any type of group returns.
type Result struct {
	// Files is the content of the ConfigMap that the replicas mount, if they mount one.
	Files  map[string][]byte
	Report report.Report
	// Applied has the ordinals of the serving replicas that have applied their whole config, and Behind those of the
	// other serving replicas.
	Applied, Behind sets.Set[int]
	Withdrawals
}

// Withdrawals names the members that would lose something that is being served, and the replicas
// that would stop serving something. A cache may be behind, so these are read again from the API server first.
type Withdrawals struct {
	// Members has the zero api.Ref for a withdrawal that belongs to no known member, so that the group itself is still read again.
	Members  sets.Set[api.Ref]
	Replicas sets.Set[int]
}

// NewResult returns an empty result that can be added to.
func NewResult() *Result {
	return &Result{Report: report.New(), Applied: sets.New[int](), Behind: sets.New[int](), Withdrawals: Withdrawals{sets.New[api.Ref](), sets.New[int]()}}
}

// SetApplied records whether a replica has applied what it was given.
func (r *Result) SetApplied(replica Replica, applied bool) {
	switch {
	case !replica.Serving:
	case applied:
		r.Applied.Insert(replica.Ordinal)
	default:
		r.Behind.Insert(replica.Ordinal)
	}
}

// Find returns the member with that reference. For an unknown reference, it returns a Member without an object.
func (in *Inputs) Find(ref api.Ref) Member {
	if i, found := slices.BinarySearchFunc(in.Members, ref, func(m Member, ref api.Ref) int { return CompareRefs(m.Ref, ref) }); found {
		return in.Members[i]
	}
	return Member{Ref: ref}
}

// CompareRefs is the order of Inputs.Members.
func CompareRefs(a, b api.Ref) int {
	return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
}
