// Package table turns a Snapshot into the rows of `tailbridge status`, and prints them.
package table

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"tailscale.com/kube/kubetypes"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/deploy/internal/inventory"
)

// KindAPIServerProxy is the Kind of the row for the chart's API server proxy, which has no object of its own.
const KindAPIServerProxy = "APIServerProxy"

// The directions of traffic. A Connector, a Recorder and an API server proxy are reached from the tailnet, so they are ingress.
const (
	ingress = "ingress"
	egress  = "egress"
	relay   = "relay"
)

// A Row is one thing that the cluster has on the tailnet. Scripts rely on its JSON form.
type Row struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
	Direction string `json:"direction"`
	// Names and Addresses are its own in the tailnet, or for an egress Service those of its target.
	Names     []string `json:"tailnetNames,omitempty"`
	Addresses []string `json:"addresses,omitempty"`
	Domains   []string `json:"domains,omitempty"`
	Ports     []int32  `json:"ports,omitempty"`
	// Proxy is the StatefulSet of its own proxy, and Group the ProxyGroup that serves it in place of one.
	Proxy   string `json:"proxy,omitempty"`
	Group   string `json:"proxyGroup,omitempty"`
	Class   string `json:"proxyClass,omitempty"`
	Tailnet string `json:"tailnet,omitempty"`
	// Replicas is nil if the user may not read the Pods.
	Replicas *Replicas              `json:"replicas,omitempty"`
	Machines *api.MachineCounts     `json:"machines,omitempty"`
	Ready    metav1.ConditionStatus `json:"ready"`
	Reason   string                 `json:"reason,omitempty"`
	Warnings []string               `json:"warnings,omitempty"`
}

// Replicas counts the Pods that carry an object's traffic.
type Replicas struct {
	Ready  int `json:"ready"`
	Wanted int `json:"wanted"`
}

// Object is the row's kind and name, as kubectl writes them.
func (r Row) Object() string { return strings.ToLower(r.Kind) + "/" + r.Name }

// An index finds a parent's children without a search, since a cluster can have thousands of parents.
type index struct {
	*inventory.Snapshot
	pods     map[api.Ref][]*corev1.Pod
	secrets  map[api.Ref][]*corev1.Secret
	services map[api.Ref][]*corev1.Service
	parents  map[api.Ref]*inventory.Parent
	// advertised are the Tailscale Services that groups report, by the api.Ref.String of their members.
	advertised map[string]advertisement
}

type advertisement struct {
	Member    string   `json:"member"`
	FQDN      string   `json:"fqdn"`
	Addresses []string `json:"addresses"`
	Releasing string   `json:"releasing"`
}

// key is the same for a parent and for a child's labels, in which a long name is shortened.
func key(ref api.Ref) api.Ref {
	ref.Name = api.LabelValue(ref.Name)
	return ref
}

func byParent[T metav1.Object](namespace string, objects []T) map[api.Ref][]T {
	children := map[api.Ref][]T{}
	for _, object := range objects {
		if ref, isChild := api.ParentOf(object); isChild && object.GetNamespace() == namespace {
			children[key(ref)] = append(children[key(ref)], object)
		}
	}
	return children
}

func advertisements(configMaps []*corev1.ConfigMap) map[string]advertisement {
	all := map[string]advertisement{}
	for _, configMap := range configMaps {
		var report struct{ Names map[string]advertisement }
		_ = json.Unmarshal([]byte(configMap.Data["report.json"]), &report) // most ConfigMaps are not reports
		for _, name := range report.Names {
			if name.Releasing == "" {
				all[name.Member] = name
			}
		}
	}
	return all
}

// Rows returns a row for everything that asks to be on the tailnet: namespaced objects first, by namespace and name.
func Rows(s *inventory.Snapshot) []Row {
	x := index{s, byParent(s.Namespace, s.Pods), byParent(s.Namespace, s.Secrets), byParent(s.Namespace, s.Services), map[api.Ref]*inventory.Parent{}, advertisements(s.ConfigMaps)}
	parents, rows := s.Parents(), []Row{}
	for _, p := range parents {
		x.parents[p.Ref] = p
	}
	for _, p := range parents {
		if p.Listed() {
			rows = append(rows, x.row(p))
		}
	}
	if s.APIServerProxy() != nil || s.Operator() != nil && s.WantsAPIServerProxy() {
		rows = append(rows, x.apiServerProxy())
	}
	slices.SortStableFunc(rows, func(a, b Row) int {
		const last = "~" // sorts after every namespace
		return cmp.Or(cmp.Compare(cmp.Or(a.Namespace, last), cmp.Or(b.Namespace, last)), cmp.Compare(a.Object(), b.Object()))
	})
	return rows
}

func (x index) row(p *inventory.Parent) Row {
	kind, _ := p.Ref.Kind.Info() // every parent has a registered kind
	row := Row{Kind: kind.Name, Namespace: p.Ref.Namespace, Name: p.Ref.Name, Direction: ingress, Group: p.Group, Ports: p.Ports}
	switch {
	case p.GroupType == api.ProxyGroupTypeEgress:
		row.Direction = egress
	case p.Ref.Kind == api.KindPeerRelay:
		row.Direction = relay
	}
	row.Names, row.Addresses = x.names(p)
	row.Domains = slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(p.Domains))), func(domain string) bool { return domain == "" })
	pods, host := x.pods[key(p.Workload())], x.parents[p.Workload()]
	if host != nil {
		row.Class, row.Tailnet = host.Class, host.Tailnet
	}
	if len(pods) > 0 && p.Group == "" {
		row.Proxy = pods[0].Name[:max(strings.LastIndex(pods[0].Name, "-"), 0)]
	}
	if x.seesPods() && host != nil {
		row.Replicas = &Replicas{Ready: len(inventory.ReadyOf(pods)), Wanted: host.Replicas}
		if host.Ref.Namespace != "" {
			row.Replicas.Wanted = 1
		}
	}
	if group, isGroup := p.Object.(*api.ProxyGroup); isGroup {
		row.Machines = group.Status.Machines
	}
	row.Ready, row.Reason = x.readiness(p, row.Replicas)
	routeFaults, _ := p.RouteFaults()
	row.Warnings = slices.DeleteFunc(append(inventory.SideNotes(p.Conditions), routeFaults...), func(note string) bool { return strings.HasSuffix(row.Reason, note) })
	return row
}

// seesPods is false if the operator is elsewhere, where its Pods were not looked for.
func (x index) seesPods() bool { return x.SeesOwn("pods") && x.HasOperator() }

// names prefers the object's status, which everyone who sees the row may read.
func (x index) names(p *inventory.Parent) (names, addresses []string) {
	if p.TargetIP.IsValid() {
		return nil, []string{p.TargetIP.String()}
	} else if p.Egress != nil {
		return nonEmpty(p.Target), nil
	}
	if p.Group != "" {
		names, addresses = nonEmpty(x.advertised[p.Ref.String()].FQDN), x.advertised[p.Ref.String()].Addresses
	} else {
		names, addresses = devicesIn(x.secrets[key(p.Ref)]...)
	}
	if len(p.Addresses) > 0 {
		addresses = p.Addresses
	}
	if len(p.Hostnames) > 0 {
		names = p.Hostnames
	} else if len(names) == 0 && p.Complaint() == "" {
		names = nonEmpty(cmp.Or(p.NameInMessage(), p.Hostname))
	}
	return names, addresses
}

func nonEmpty(texts ...string) []string {
	return slices.DeleteFunc(texts, func(text string) bool { return text == "" })
}

func devicesIn(secrets ...*corev1.Secret) (names, addresses []string) {
	for _, secret := range secrets {
		if name := inventory.DeviceName(secret); name != "" {
			var own []string
			_ = json.Unmarshal(secret.Data[kubetypes.KeyDeviceIPs], &own) // it may not have reported them yet
			names, addresses = append(names, name), append(addresses, own...)
		}
	}
	return names, addresses
}

// readiness trusts the operator's conditions, unless something shows that they are out of date.
func (x index) readiness(p *inventory.Parent, replicas *Replicas) (metav1.ConditionStatus, string) {
	const no = metav1.ConditionFalse
	switch complaint := p.Complaint(); {
	case p.Object.GetDeletionTimestamp() != nil:
		return no, strings.TrimSuffix("it is being deleted: "+complaint, ": ")
	case p.MayBeOurs:
		return metav1.ConditionUnknown, "no controller has programmed it, and you may not read whether its GatewayClass is tailbridge's"
	case p.Invalid != nil:
		return no, strings.ReplaceAll(p.Invalid.Error(), "\n", "; ")
	case !x.Watches(p.Ref.Namespace):
		return metav1.ConditionUnknown, "the operator in the namespace " + x.Namespace + " does not watch its namespace"
	case p.Refusal() != "":
		return no, p.Refusal()
	case complaint != "":
		return no, complaint
	case p.ReadyCondition().ObservedGeneration < p.Generation || x.leadsElsewhere(p):
		return no, inventory.ChangeUnreported
	case meta.IsStatusConditionFalse(p.Conditions, api.ConditionReplicasReady):
		return no, meta.FindStatusCondition(p.Conditions, api.ConditionReplicasReady).Message
	case replicas != nil && replicas.Ready == 0:
		return no, cmp.Or(inventory.Trouble(x.pods[key(p.Workload())]), "no Pod of its proxy is ready")
	}
	return metav1.ConditionTrue, ""
}

// leadsElsewhere notices an edited target, which no generation shows because it is an annotation.
func (x index) leadsElsewhere(p *inventory.Parent) bool {
	var records []string
	for _, service := range x.services[key(p.Ref)] {
		records = append(records, nonEmpty(inventory.RecordName(service))...)
	}
	return p.Egress != nil && len(records) > 0 && !slices.Contains(records, p.Target)
}

func (x index) apiServerProxy() Row {
	row := Row{Kind: KindAPIServerProxy, Name: api.APIServerProxyName, Direction: ingress, Proxy: api.APIServerProxyName, Ports: []int32{443}, Ready: metav1.ConditionFalse}
	row.Names, row.Addresses = devicesIn(x.APIServerProxySecret())
	switch pod := x.APIServerProxy(); {
	case !x.Sees(x.Namespace, "pods"):
		row.Ready, row.Reason = metav1.ConditionUnknown, "you may not read its Pod"
	case pod == nil:
		row.Replicas, row.Reason = &Replicas{0, 1}, "it has no Pod"
	case !api.IsPodReady(pod):
		row.Replicas, row.Reason = &Replicas{0, 1}, cmp.Or(inventory.Trouble([]*corev1.Pod{pod}), "Pod "+pod.Name+" is not ready")
	default:
		row.Replicas, row.Ready = &Replicas{1, 1}, metav1.ConditionTrue
	}
	return row
}
