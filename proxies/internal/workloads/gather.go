// Package workloads gathers the inputs of a workload's plan from the caches, and applies that plan.
// It serves dedicated proxies and groups alike.
package workloads

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"tailscale.com/kube/kubetypes"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/proxies/internal/plan"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/device"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/nodeloss"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/pod"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/serve"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/table"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/workload"
	"github.com/tailbridge/tailbridge/proxies/internal/tailscale"
	"github.com/tailbridge/tailbridge/subsys"
)

// Client reads and writes workloads.
type Client struct {
	op       *subsys.Operator
	settings *plan.Settings
	tailnet  *tailscale.Tailnets
	// rejections finds the events about Pods that could not be created, by their StatefulSet's UID.
	rejections func(uid string) []*corev1.Event
	// byRolloutRequest finds the StatefulSets that have asked for a turn to restart, under the key requested.
	byRolloutRequest func(requested string) []*appsv1.StatefulSet
	// These two indexes take a Service's "namespace/name".
	ingressesByBackend func(service string) []*networkingv1.Ingress
	slicesByService    func(service string) []*discoveryv1.EndpointSlice
	// servicesByClaim finds the child Services that claim a DNS name.
	servicesByClaim func(name string) []*corev1.Service

	// deleted maps a parent's api.Ref to the time at which a watch reported its deletion. Standby replicas fill it too.
	// The next plan stores the deletion. If the operator restarts before that, the parent's state is kept.
	deleted       sync.Map
	refreshParent map[api.Kind]func(ctx context.Context, namespace, name string) error
}

// New returns a Client, and adds its indexes to the caches.
func New(op *subsys.Operator, settings *plan.Settings, tailnet *tailscale.Tailnets) *Client {
	c := &Client{
		op: op, settings: settings, tailnet: tailnet, refreshParent: map[api.Kind]func(ctx context.Context, namespace, name string) error{},
		rejections:       op.Rejections.Index("subject", func(event *corev1.Event) []string { return []string{string(event.InvolvedObject.UID)} }),
		byRolloutRequest: op.StatefulSets.Index("rollout", indexRequest),
		slicesByService: op.EndpointSlices.Index("service", func(slice *discoveryv1.EndpointSlice) []string {
			return []string{slice.Namespace + "/" + serviceOf(slice)}
		}),
		ingressesByBackend: op.Ingresses.Index("backend", func(ingress *networkingv1.Ingress) (services []string) {
			if api.IsOurIngress(ingress, settings.IngressClass) {
				for _, name := range serve.BackendNames(ingress) {
					services = append(services, ingress.Namespace+"/"+name)
				}
			}
			return services
		}),
	}
	c.servicesByClaim = op.Services.Index("claim", func(service *corev1.Service) []string { return strings.Fields(c.ClaimedName(service)) })
	return c
}

// Gather reads a parent's children from the caches. It calls no API.
func (c *Client) Gather(ctx context.Context, parent api.Ref) workload.Inputs {
	op := c.op
	in := workload.Inputs{
		Settings: c.settings, Parent: parent, SeenDeleted: c.SeenDeleted(parent), Services: op.Services.OwnedBy(parent), ServiceMonitors: op.HasServiceMonitors(),
		HasRBAC: len(op.Roles.OwnedBy(parent)) > 0 || len(op.RoleBindings.OwnedBy(parent)) > 0 || len(op.ServiceAccounts.OwnedBy(parent)) > 0,
	}
	if policies := op.NetworkPolicies.OwnedBy(parent); len(policies) > 0 {
		in.NetworkPolicy = policies[0]
	}
	in.StatefulSets, in.Replicas = c.Proxies(parent)
	in.Record = c.record(parent)
	in.Rollout, _ = c.Rollout()
	in.Requests = c.tailnet.Gather(ctx, parent, in.Replicas)
	return in
}

// Proxies returns a parent's StatefulSets and replicas.
func (c *Client) Proxies(parent api.Ref) (sets []workload.StatefulSet, replicas []device.Replica) {
	for _, set := range c.op.StatefulSets.OwnedBy(parent) {
		sets = append(sets, c.statefulSet(set))
	}
	return sets, c.replicas(parent, device.ReadRecord(c.record(parent)))
}

// Collision returns an error if a name that a parent needs for its StatefulSet, Role, RoleBinding or ServiceAccount
// belongs to an object with another owner.
func (c *Client) Collision(parent api.Ref, name, serviceAccount string) error {
	op := c.op
	return cmp.Or(checkNameIsFree(op.StatefulSets, parent, op.Namespace, name), checkNameIsFree(op.Roles, parent, op.Namespace, name),
		checkNameIsFree(op.RoleBindings, parent, op.Namespace, name), checkNameIsFree(op.ServiceAccounts, parent, op.Namespace, serviceAccount))
}

func checkNameIsFree[T subsys.Object](store *subsys.Store[T], parent api.Ref, namespace, name string) error {
	live, exists := store.Get(namespace, name)
	if !exists {
		return nil
	}
	want := live.DeepCopyObject().(T)
	want.SetLabels(nil)
	want.SetAnnotations(parent.Child(namespace, name).Annotations)
	return store.CheckOwner(live, want)
}

func (c *Client) statefulSet(set *appsv1.StatefulSet) workload.StatefulSet {
	rejection, at := c.rejection(set)
	return workload.StatefulSet{StatefulSet: set, PodSpec: podSpecHash(set), Rejection: rejection, RejectedAt: at}
}

// record returns the ConfigMap of a parent's device.Record, or nil.
func (c *Client) record(parent api.Ref) *corev1.ConfigMap {
	for _, configMap := range c.op.ConfigMaps.OwnedBy(parent) {
		if configMap.Labels[api.LabelDeviceRecord] != "" && configMap.Name == device.RecordName(parent) {
			return configMap
		}
	}
	return nil
}

// podSpecHash returns the hash of a StatefulSet's Pod spec. On an API server with streaming lists, format 1 recorded
// the hash of the spec as the cache trims it. Such a hash is accepted, so that it is not mistaken for an edit.
func podSpecHash(set *appsv1.StatefulSet) string {
	observed, accepted := subsys.ObservedPodSpec(set), set.Annotations[api.AnnotationTemplateHash]
	if accepted != "" && accepted != observed && accepted == subsys.HashPodSpec(&set.Spec.Template.Spec) {
		return accepted
	}
	return observed
}

// HasProxy reports whether a Secret or a Pod of a parent's own proxy exists.
func (c *Client) HasProxy(parent api.Ref) bool {
	return len(slices.DeleteFunc(c.op.Secrets.OwnedBy(parent), table.IsSecret)) > 0 || len(c.op.Pods.OwnedBy(parent)) > 0
}

// replicas returns every replica of which a Secret, a Pod or a recorded device exists, whatever its StatefulSet.
func (c *Client) replicas(parent api.Ref, record device.Record) (replicas []device.Replica) {
	found := map[string]*device.Replica{}
	named := func(name string) *device.Replica {
		if found[name] == nil {
			found[name] = &device.Replica{Name: name, Recorder: parent.Kind == api.KindRecorder, NoPodUID: parent.Kind == api.KindRecorder}
		}
		return found[name]
	}
	for _, secret := range c.op.Secrets.OwnedBy(parent) {
		if secret.Labels[api.LabelSecretType] == kubetypes.LabelSecretTypeCerts || table.IsSecret(secret) {
			continue
		}
		name, isState, isConfig := api.ReplicaOf(secret)
		replica := named(name)
		if isState {
			profile := subsys.ProfileOf(secret)
			replica.State, replica.LoggedInAs, replica.Advertising = secret, profile.Config.NodeID, device.WithoutRefresh(profile.AdvertiseServices)
		}
		if isConfig {
			replica.Config = secret
		}
	}
	for _, proxy := range c.op.Pods.OwnedBy(parent) {
		replica := named(proxy.Name)
		node, _ := c.op.Nodes.Get("", proxy.Spec.NodeName)
		replica.Pod, replica.TargetLost = proxy, c.tailnet.TargetLost(proxy.UID)
		// The template that Tailscale's operator gives a peer relay has no POD_UID.
		replica.NoPodUID = replica.NoPodUID || parent.Kind == api.KindPeerRelay && proxy.Annotations[api.AnnotationParent] == ""
		replica.NodeDown, replica.PodLost = nodeloss.IsDown(node) || pod.IsUnreachable(proxy), nodeloss.IsDown(node) && c.tailnet.PodLost(proxy.UID)
	}
	for _, entry := range record {
		named(entry.Replica)
	}
	for _, name := range slices.Sorted(maps.Keys(found)) {
		cut := strings.LastIndexByte(name, '-')
		if ordinal, err := strconv.Atoi(name[cut+1:]); err == nil && cut > 0 {
			_, named := c.op.Secrets.Get(c.op.Namespace, name)
			found[name].Ordinal, found[name].SecretTaken = ordinal, named && found[name].State == nil
			if config := found[name].Config; config != nil {
				lost, _ := c.op.Nodes.Get("", config.Annotations[device.AnnotationLostNode])
				found[name].LostNodeDown = nodeloss.IsDown(lost)
			}
			found[name].Entry = record[record.Current(*found[name])]
			found[name].Obstacle = found[name].Entry.Obstacle
			replicas = append(replicas, *found[name])
		}
	}
	return replicas
}

// rejection returns the API server's latest reason for refusing to create one of a StatefulSet's Pods, and its time.
func (c *Client) rejection(set *appsv1.StatefulSet) (cause string, at time.Time) {
	events := c.rejections(string(set.UID))
	if len(events) == 0 {
		return "", at
	}
	latest := slices.MaxFunc(events, func(a, b *corev1.Event) int { return a.LastTimestamp.Compare(b.LastTimestamp.Time) })
	_, cause, _ = strings.Cut(latest.Message, "error: ")
	if strings.Contains(cause, "already exists") {
		return "", at // The StatefulSet controller tried to create the Pod twice.
	}
	return cause, latest.LastTimestamp.Add(time.Second) // An event's timestamp is rounded down to a second.
}

// Class looks a ProxyClass up by its name, which may be empty.
func (c *Client) Class(name string) plan.Class {
	class, _ := c.op.ProxyClasses.Get("", name)
	return plan.Class{Name: name, Object: class}
}

// ServiceRules returns the settings that api.ReadService needs.
func (c *Client) ServiceRules() api.ServiceRules {
	return api.ServiceRules{DefaultLoadBalancer: c.settings.DefaultLoadBalancer, Zones: api.ZonesOf(c.op.DNSConfigs.List())}
}
