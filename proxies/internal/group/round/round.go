// Package round is what the three types of ProxyGroup are given in one reconcile, and give back.
package round

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/proxies/internal/device"
	"github.com/tailbridge/tailbridge/proxies/internal/group/report"
	"github.com/tailbridge/tailbridge/proxies/internal/site"
	"github.com/tailbridge/tailbridge/proxies/internal/workload"
)

// maxReported keeps a report within the size of a ConfigMap, however many members are refused.
const maxReported = 1500

// Round is one reconcile of one group.
type Round struct {
	*workload.Runner
	Reports *report.Board
	Ref     api.Ref
	// Group and Spec are nil for a group that is being removed. A type completes the Spec.
	Group *api.ProxyGroup
	Spec  *workload.Spec
	// Replicas are the wanted ones, as they were when the round began.
	Replicas []device.Replica
	// Resting holds the ordinals of the replicas that run, and are not to be given traffic yet.
	Resting sets.Set[int]
	Recheck site.Recheck

	// Report begins empty, and is written at the end.
	Report report.Report
	// Carrying holds the ordinals of the replicas that do all that the group asks of them.
	Carrying sets.Set[int]
}

// Tell reports on a member.
func (r *Round) Tell(member api.Ref, entry report.Member) {
	if len(r.Report.Members) < maxReported {
		entry.Message = fmt.Sprintf("%.400s", entry.Message)
		r.Report.Members[member.String()] = entry
	}
}

// Serving reports whether traffic may be sent to a replica.
func (r *Round) Serving(replica device.Replica) bool {
	return replica.Running() && r.NodeIsUp(replica.Pod) && !r.Resting.Has(replica.Ordinal)
}

// Judge records whether a replica has applied what it was given.
func (r *Round) Judge(replica device.Replica, applied bool) {
	switch {
	case !r.Serving(replica):
	case applied:
		r.Carrying.Insert(replica.Ordinal)
	default:
		r.Spec.Behind.Insert(replica.Ordinal)
	}
}

// CanServe reports whether a group exists that members of a type can move to. Until then, they
// stay where they are.
func (r *Round) CanServe(name, groupType string) bool {
	group, exists := r.ProxyGroups.Get("", name)
	return exists && group.DeletionTimestamp == nil && group.Spec.Type == groupType && group.Spec.Tailnet == ""
}

// Standing is what a group should do for an object.
type Standing int

// The standings.
const (
	// Absent: nothing.
	Absent Standing = iota
	// Frozen: keep what it has, since what it asks for cannot be done.
	Frozen
	// Present: what it asks for.
	Present
)

// StandingOf judges an object that asks for the named group, or none, and needs one of a type.
func (r *Round) StandingOf(object metav1.Object, group, groupType string, invalid error) Standing {
	switch {
	case r.Group == nil || object.GetDeletionTimestamp() != nil:
		return Absent
	case invalid != nil || group != "" && !r.CanServe(group, groupType):
		return Frozen
	case group != r.Ref.Name:
		return Absent
	}
	return Present
}

// ServiceStanding reads a Service that is, or was, a member.
func (r *Round) ServiceStanding(member api.Ref, rules api.ServiceRules) (*corev1.Service, api.ServiceIntent, Standing) {
	service, exists := r.Services.Get(member.Namespace, member.Name)
	switch {
	case r.Group != nil && !r.Serves(member.Namespace):
		return nil, api.ServiceIntent{}, Frozen
	case !exists:
		return nil, api.ServiceIntent{}, Absent
	}
	intent, invalid := api.ReadService(service, rules)
	groupType := api.ProxyGroupTypeIngress
	if intent.Role == api.RoleEgress {
		groupType = api.ProxyGroupTypeEgress
	}
	return service, intent, r.StandingOf(service, intent.Group, groupType, invalid)
}

// Mounted returns the files that the replicas are given now.
func (r *Round) Mounted() map[string][]byte {
	if configMap, exists := r.ConfigMaps.Get(r.Namespace, r.Spec.Kind.ConfigMapName(r.Spec.Name)); exists {
		return configMap.BinaryData
	}
	return nil
}

// Mount gives the replicas these files.
func (r *Round) Mount(ctx context.Context, files map[string][]byte) error {
	want := &corev1.ConfigMap{ObjectMeta: r.Ref.Child(r.Namespace, r.Spec.Kind.ConfigMapName(r.Spec.Name)), BinaryData: files}
	want.OwnerReferences = r.Spec.Owners
	_, err := r.ConfigMaps.Ensure(ctx, want, func(live *corev1.ConfigMap) { live.Data, live.BinaryData = nil, files })
	mounted := r.Mounted()
	for _, name := range slices.Sorted(maps.Keys(mounted)) {
		r.Spec.Mounted += api.Digest(mounted[name])
	}
	return err
}

// PodAddresses returns a replica's address in each family, or "".
func PodAddresses(replica device.Replica) (v4, v6 string) {
	for _, address := range replica.Pod.Status.PodIPs {
		if strings.Contains(address.IP, ":") {
			v6 = address.IP
		} else {
			v4 = address.IP
		}
	}
	return v4, v6
}

// IsOwnReport reports whether rules that name these Pod addresses were set by the replica's present Pod.
func IsOwnReport(replica device.Replica, reportedV4, reportedV6 string) bool {
	v4, v6 := PodAddresses(replica)
	// Older images report no IPv6 address.
	return reportedV4 == v4 && (reportedV6 == v6 || reportedV6 == "" && v4 != "")
}
