// Package workload runs a set of proxy replicas, dedicated or in a group: the StatefulSet and all
// that goes with it, from rights to metrics.
package workload

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"tailscale.com/kube/kubetypes"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/proxies/internal/device"
	"github.com/tailbridge/tailbridge/proxies/internal/pod"
	"github.com/tailbridge/tailbridge/proxies/internal/site"
)

// MaxReplicas is the most that one Connector or ProxyGroup can have.
const MaxReplicas = 256

// Runner makes and removes workloads.
type Runner struct {
	*site.Site
	Devices *device.Keeper
	// rejections finds the refusals to create Pods, by their StatefulSet's UID.
	rejections func(uid string) []*corev1.Event
}

// NewRunner prepares the caches that a Runner needs.
func NewRunner(s *site.Site) *Runner {
	return &Runner{Site: s, Devices: device.NewKeeper(s), rejections: s.Rejections.Index("subject", func(event *corev1.Event) []string {
		return []string{string(event.InvolvedObject.UID)}
	})}
}

// Spec is a workload as it should be.
type Spec struct {
	pod.Spec
	Owners   []metav1.OwnerReference
	Replicas int
	// Held leaves the StatefulSet, and whatever else comes from the class, as it is.
	Held bool

	// Hostname returns the name that a replica asks for.
	Hostname func(ordinal int) string
	Tags     []string // nil for the default ones
	Reclaim  bool
	// Render returns a replica's config files.
	Render func(ordinal int, settings device.Config) device.Files

	// Certificates names the shared Secrets that the replicas may read and write.
	Certificates []string
	// Mounted stands for the content of a group's ConfigMap.
	Mounted string
	// Behind holds the ordinals of replicas that report other config than they were given.
	Behind sets.Set[int]
}

func (r *Runner) child(spec *Spec, name string) metav1.ObjectMeta {
	meta := spec.Parent.Child(r.Namespace, name)
	meta.OwnerReferences = spec.Owners
	return meta
}

// Replica gathers one replica's objects from the caches. A Pod or Secret of that name that is
// another's does not count.
func (r *Runner) Replica(parent api.Ref, kind pod.Kind, statefulSet string, ordinal int) device.Replica {
	replica := device.Replica{Name: pod.ReplicaName(statefulSet, ordinal), Ordinal: ordinal}
	ours := func(object metav1.Object) bool {
		owner, _ := api.OwnerOf(object)
		return owner == parent
	}
	if secret, ok := r.Secrets.Get(r.Namespace, replica.Name); ok && ours(secret) {
		replica.State = secret
	}
	if replica.Config = replica.State; kind.IsGroup() {
		replica.Config = nil
		if secret, ok := r.Secrets.Get(r.Namespace, kind.ConfigSecretName(replica.Name)); ok && ours(secret) {
			replica.Config = secret
		}
	}
	if found, ok := r.Pods.Get(r.Namespace, replica.Name); ok && ours(found) {
		replica.Pod = found
	}
	return replica
}

// Found returns every replica of which a Secret or a Pod exists, whatever its StatefulSet.
func (r *Runner) Found(parent api.Ref) []device.Replica {
	kind := pod.Expose
	if parent.Kind == api.KindProxyGroup {
		kind = pod.EgressGroup // all groups lay their Secrets out alike
	}
	names := map[string]bool{}
	for _, secret := range r.Secrets.OwnedBy(parent) {
		switch secret.Labels[api.LabelSecretType] {
		case kubetypes.LabelSecretTypeCerts:
		case kubetypes.LabelSecretTypeConfig:
			names[strings.TrimSuffix(secret.Name, "-config")] = true
		default:
			names[secret.Name] = true
		}
	}
	for _, found := range r.Pods.OwnedBy(parent) {
		names[found.Name] = true
	}
	var replicas []device.Replica
	for _, name := range slices.Sorted(maps.Keys(names)) {
		cut := strings.LastIndexByte(name, '-')
		if ordinal, err := strconv.Atoi(name[cut+1:]); err == nil && cut > 0 {
			replicas = append(replicas, r.Replica(parent, kind, name[:cut], ordinal))
		}
	}
	return replicas
}

// SetOf names the StatefulSet of a replica.
func SetOf(replica device.Replica) string {
	return strings.TrimSuffix(replica.Name, "-"+strconv.Itoa(replica.Ordinal))
}

// Ensure makes the workload match spec. The state that it returns holds even with an error.
func (r *Runner) Ensure(ctx context.Context, spec *Spec, recheck *site.Recheck) (State, error) {
	set, _ := r.StatefulSets.Get(r.Namespace, spec.Name)
	if set != nil {
		if err := r.StatefulSets.CheckOwner(set, &appsv1.StatefulSet{ObjectMeta: r.child(spec, spec.Name)}); err != nil {
			return State{}, err
		}
	}
	plan, existed := r.planSet(spec, set), set != nil
	// Without its own rights, a Pod could run as whichever account has this name.
	if err := r.ensureRights(ctx, spec, set, plan.rewrite); err != nil {
		return r.stateOf(spec, set, r.replicas(spec), recheck), err
	}
	replicas := r.replicas(spec)
	var errs []error
	for i := range replicas {
		var err error
		replicas[i], err = r.Devices.Ensure(ctx, replicas[i], r.want(spec, replicas[i]), recheck)
		errs = append(errs, err)
		if replicas[i].Config == nil {
			break // Pods start in order, so the rest can wait too
		}
	}
	if !spec.Held {
		var err error
		set, err = r.ensureSet(ctx, spec, set, plan, replicas)
		errs = append(errs, err, r.ensureMetrics(ctx, spec), r.removeSurplus(ctx, spec, set, recheck))
	}
	for _, replica := range replicas {
		errs = append(errs, r.tendPod(ctx, spec, set, replica, recheck))
	}
	errs = append(errs, r.Devices.RemoveLost(ctx, spec.Parent))
	state := r.stateOf(spec, set, replicas, recheck)
	state.Created = state.Exists && !existed
	return state, errors.Join(errs...)
}

func (r *Runner) replicas(spec *Spec) []device.Replica {
	replicas := make([]device.Replica, spec.Replicas)
	for i := range replicas {
		replicas[i] = r.Replica(spec.Parent, spec.Kind, spec.Name, i)
	}
	return replicas
}

func (r *Runner) want(spec *Spec, replica device.Replica) device.Want {
	want := device.Want{
		Parent: spec.Parent,
		State:  r.child(spec, replica.Name), Config: r.child(spec, spec.Kind.ConfigSecretName(replica.Name)),
		Settings: device.Config{ServerURL: r.LoginServer, Hostname: spec.Hostname(replica.Ordinal)},
		Render:   func(settings device.Config) device.Files { return spec.Render(replica.Ordinal, settings) },
		Tags:     r.TagsOr(spec.Tags), Reclaim: spec.Reclaim,
	}
	if spec.Kind.IsGroup() {
		want.State.Labels[api.LabelSecretType] = kubetypes.LabelSecretTypeState
		want.Config.Labels[api.LabelSecretType] = kubetypes.LabelSecretTypeConfig
	}
	switch {
	case spec.Held:
		present := replica.Configured()
		want.Settings.AcceptRoutes, want.Settings.StaticEndpoints = present.AcceptRoutes, present.StaticEndpoints
	case spec.Class != nil:
		want.Settings.AcceptRoutes = spec.Class.Spec.Tailscale != nil && spec.Class.Spec.Tailscale.AcceptRoutes
		want.Settings.StaticEndpoints = r.staticEndpoints(spec, replica)
	}
	return want
}

// removeSurplus removes the replicas that scaling down has left behind.
func (r *Runner) removeSurplus(ctx context.Context, spec *Spec, set *appsv1.StatefulSet, recheck *site.Recheck) error {
	var errs []error
	for _, replica := range r.Found(spec.Parent) {
		if SetOf(replica) == spec.Name && replica.Ordinal >= max(spec.Replicas, replicasOf(set)) {
			errs = append(errs, r.Devices.Remove(ctx, replica, recheck))
		}
	}
	return errors.Join(errs...)
}
