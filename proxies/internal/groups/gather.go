package groups

import (
	"context"
	"maps"
	"slices"
	"time"

	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"tailscale.com/kube/kubetypes"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/apiserver"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/device"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/group"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/members"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/pod"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/report"
	"github.com/tailbridge/tailbridge/proxies/internal/tenants"
	"github.com/tailbridge/tailbridge/proxies/internal/workloads"
)

// gather reads all that a group's plan depends on from the caches. It calls no API.
func (r *Reconciler) gather(ctx context.Context, ref api.Ref) *group.Inputs {
	op := r.Operator
	in := &group.Inputs{Inputs: members.Inputs{Inputs: r.Workloads.Gather(ctx, ref), Groups: map[string]*api.ProxyGroup{}, Reports: r.Reports.All(), Rules: r.Workloads.ServiceRules()}}
	inOtherTailnet := func(name string) bool { return r.Tailnet.NameOf(api.GroupRef(name)) != in.Tailnet.Name }
	maps.DeleteFunc(in.Reports, func(name string, _ report.Report) bool { return inOtherTailnet(name) })
	in.Reports[ref.Name], in.ReportConfigMap = r.Reports.Of(ref.Name)
	for _, one := range op.ProxyGroups.List() {
		in.Groups[one.Name] = one
	}
	in.Group = in.Groups[ref.Name]
	if in.Group != nil {
		in.Class = r.Workloads.Class(group.ClassOf(in.Group, r.Settings))
	}
	for _, configMap := range op.ConfigMaps.OwnedBy(ref) {
		if configMap.Name != report.ConfigMapName(ref.Name) && configMap.Name != device.RecordName(ref) && (in.Group == nil || configMap.Name == group.ConfigMapName(in.Group)) {
			in.Config = configMap
		}
	}
	for _, secret := range op.Secrets.OwnedBy(ref) {
		if secret.Labels[api.LabelSecretType] == kubetypes.LabelSecretTypeCerts {
			in.Certificates = append(in.Certificates, secret)
		}
	}
	// Skip the EndpointSlices that Kubernetes manages. They look like children because it copies a Service's labels to
	// them.
	in.EndpointSlices = slices.DeleteFunc(op.EndpointSlices.OwnedBy(ref), func(slice *discoveryv1.EndpointSlice) bool { return slice.Labels[api.LabelProxyGroup] == "" })
	_, in.HasIdentity = op.ConfigMaps.Get(op.Namespace, api.IdentityConfigMap)
	_, in.MayImpersonate = op.ServiceAccounts.Get(op.Namespace, apiserver.ImpersonatingServiceAccount)
	if since, waiting := r.partlyAppliedSince.Load(ref.Name); waiting {
		in.PartlyAppliedSince = since.(time.Time)
	}
	r.gatherMembers(&in.Inputs, inOtherTailnet)
	if in.Group != nil && len(in.Group.Spec.Machines) > 0 {
		in.Machines = r.gatherMachines(ctx, &in.Inputs)
	}
	return in
}

// gatherMembers finds the objects that name the group or still have children or Tailscale Services in it. For an
// ingress group, it also finds the members of the other ingress groups in the same tailnet.
func (r *Reconciler) gatherMembers(in *members.Inputs, inOtherTailnet func(group string) bool) {
	refs, snapshot := r.objectsNaming(in.Parent.Name), r.Tenants.Snapshot()
	addParentsOf(refs, in.Services)
	addParentsOf(refs, in.EndpointSlices)
	addParentsOf(refs, in.Certificates)
	for _, name := range in.Reports[in.Parent.Name].Names {
		if ref, ok := api.ParseRef(name.Member); ok {
			refs.Insert(ref)
		}
	}
	isIngressGroup := in.Group != nil && in.Group.Spec.Type == api.ProxyGroupTypeIngress
	for _, ref := range slices.SortedFunc(maps.Keys(refs.Delete(in.Parent)), members.CompareRefs) {
		m := r.member(ref, snapshot)
		m.HasDedicatedProxy = isIngressGroup && r.Workloads.HasProxy(ref)
		if isIngressGroup && m.Ingress != nil {
			m.Backends = r.Workloads.Backends(m.Ingress)
		}
		m.HasReadyEndpoint = isIngressGroup && m.Service != nil && r.Workloads.HasReadyEndpoint(m.Service)
		in.Members = append(in.Members, m)
	}
	for name, other := range in.Groups {
		if isIngressGroup && other != in.Group && other.Spec.Type == api.ProxyGroupTypeIngress && !inOtherTailnet(name) {
			for ref := range r.objectsNaming(name) {
				in.Neighbours = append(in.Neighbours, r.member(ref, snapshot))
			}
		}
	}
}

// objectsNaming returns the Services, Ingresses and Gateways that name a group.
func (r *Reconciler) objectsNaming(group string) sets.Set[api.Ref] {
	refs := sets.New[api.Ref]()
	for _, service := range r.servicesByGroup(group) {
		refs.Insert(api.RefTo(api.KindService, service))
	}
	for _, ingress := range r.ingressesByGroup(group) {
		refs.Insert(api.RefTo(api.KindIngress, ingress))
	}
	for _, gateway := range r.gatewaysByGroup(group) {
		refs.Insert(api.RefTo(api.KindGateway, gateway))
	}
	return refs
}

func addParentsOf[T metav1.Object](refs sets.Set[api.Ref], children []T) {
	for _, child := range children {
		if ref, ok := api.ParentOf(child); ok {
			refs.Insert(ref)
		}
	}
}

func (r *Reconciler) member(ref api.Ref, snapshot *tenants.Snapshot) members.Member {
	m := members.Member{Ref: ref, Unwatched: !r.Operator.Serves(ref.Namespace), SeenDeleted: r.Workloads.SeenDeleted(ref)}
	switch {
	case m.Unwatched:
	case ref.Kind == api.KindService:
		m.Service, _ = r.Operator.Services.Get(ref.Namespace, ref.Name)
	case ref.Kind == api.KindIngress:
		m.Ingress, _ = r.Operator.Ingresses.Get(ref.Namespace, ref.Name)
	case ref.Kind == api.KindGateway:
		m.Gateway, _ = r.Operator.Gateways.Get(ref.Namespace, ref.Name)
		if m.Gateway != nil {
			m.GatewayClass, _ = r.Operator.GatewayClasses.Get("", string(m.Gateway.Spec.GatewayClassName))
			m.Table = r.Workloads.Table(ref)
		}
	}
	m.Tenancy = snapshot.Decide(ref, m.Object())
	return m
}

// addEvidence makes the refresher read again every object whose stale copy could have caused the plan to withdraw or
// restart something.
func (r *Reconciler) addEvidence(refresher *workloads.Refresher, in *group.Inputs, p group.Plan) {
	op, withdrawn := r.Operator, p.Withdrawals
	if !p.Disrupts && len(withdrawn.Members)+len(withdrawn.Replicas) == 0 {
		return
	}
	refresher.Parent(in.Parent)
	refresher.Class(in.Class.Name)
	if in.Group == nil || in.Group.Spec.Type != api.ProxyGroupTypeEgress {
		workloads.RefreshIfPossible(refresher, op.ConfigMaps, op.Namespace, report.ConfigMapName(in.Parent.Name))
	}
	if in.Group == nil {
		return
	}
	if in.Group.Spec.Type != api.ProxyGroupTypeKubeAPIServer {
		workloads.RefreshIfPossible(refresher, op.ConfigMaps, op.Namespace, group.ConfigMapName(in.Group))
	}
	for _, replica := range p.Workload.Replicas {
		if withdrawn.Replicas.Has(replica.Replica.Ordinal) || p.Disrupts {
			refresher.Replica(replica.Replica)
		}
	}
	if in.Group.DeletionTimestamp != nil {
		workloads.RefreshIfPossible(refresher, op.Secrets, op.Namespace, pod.ReplicaName(group.StatefulSetName(in.Parent.Name), 0))
		return
	}
	for _, name := range p.Report.Names {
		if member, _ := api.ParseRef(name.Member); withdrawn.Members.Has(member) && member.Kind != api.KindService && name.FQDN != "" {
			workloads.RefreshIfPossible(refresher, op.Secrets, op.Namespace, name.FQDN)
		}
	}
	for ref := range withdrawn.Members {
		r.addMemberEvidence(refresher, in, ref)
	}
}

func (r *Reconciler) addMemberEvidence(refresher *workloads.Refresher, in *group.Inputs, ref api.Ref) {
	op, m := r.Operator, in.Find(ref)
	if m.Object() != nil && m.Object().GetDeletionTimestamp() != nil {
		return // A deletion cannot be undone, so the cache cannot be wrong about it.
	}
	r.Tenants.AddEvidence(refresher, m.Tenancy)
	if m.Object() != nil && api.GroupOf(m.Object()) != in.Parent.Name {
		refresher.Member(ref, api.GroupRef(api.GroupOf(m.Object())))
	}
	refresher.Member(ref)
	if m.Service == nil {
		return
	}
	if in.Group.Spec.Type == api.ProxyGroupTypeEgress {
		workloads.RefreshIfPossible(refresher, op.Services, op.Namespace, ref.ChildName())
	} else if !m.HasReadyEndpoint {
		refresher.Add("endpoints of "+ref.String(), func(ctx context.Context) error {
			// If the EndpointSlices cannot be read, trust the cache: a Service without a ready endpoint serves nothing
			// anyway.
			listed, err := op.Client.DiscoveryV1().EndpointSlices(ref.Namespace).List(ctx, metav1.ListOptions{LabelSelector: discoveryv1.LabelServiceName + "=" + ref.Name})
			for i := 0; err == nil && i < len(listed.Items); i++ {
				err = op.EndpointSlices.Refresh(ctx, ref.Namespace, listed.Items[i].Name)
			}
			return nil
		})
	}
}
