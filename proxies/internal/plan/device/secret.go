package device

import (
	"bytes"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/proxies/internal/plan"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/pod"
)

// A SecretEdit creates a Secret or changes part of it. The keys that the proxy wrote stay, except those in Unset.
type SecretEdit struct {
	Meta metav1.ObjectMeta
	// Annotations with an empty value are removed.
	Annotations map[string]string
	Set         Files
	Unset       []string
}

// configure adds a replica's config to an edit, and reports whether its settings change.
func (p *Planner) configure(edit *SecretEdit, r Replica, want Want, key authKey, tags string) (changed bool) {
	key.describe(edit.Annotations)
	edit.Annotations[api.AnnotationDeviceTags] = tags
	want.Settings.AuthKey, want.Settings.Refresh = key.secret, p.followLostNode(r, edit.Annotations)
	files := want.Render(want.Settings)
	if r.Config == nil {
		edit.Set = files
		return false
	}
	if !holds(r.Config, files) {
		edit.Set = files
		// The proxy need not see that a used key was dropped, so that alone does not count as a change.
		want.Settings.AuthKey = r.key().secret
		changed = !holds(r.Config, want.Render(want.Settings))
	}
	switch {
	case changed || key.fresh:
	case p.missedAtBoot(r) || p.missedServices(r):
		edit.Set = differing(files, r.Config)
	default:
		return false
	}
	edit.Annotations[api.AnnotationConfigChangedAt] = p.Stamp()
	return changed
}

func holds(secret *corev1.Secret, files Files) bool {
	for name, content := range files {
		if !bytes.Equal(bytes.TrimSpace(secret.Data[name]), content) {
			return false
		}
	}
	return true
}

// differing gives each unchanged file one more final newline than it has in the Secret, so that the proxy sees a change
// and reloads it. Removing a newline would not do, because the kubelet can skip the version in between.
func differing(files Files, secret *corev1.Secret) Files {
	for name, content := range files {
		if stored := secret.Data[name]; bytes.Equal(bytes.TrimSpace(stored), content) {
			files[name] = append(slices.Clip(stored), '\n')
		}
	}
	return files
}

// missedAtBoot reports whether the last change may have arrived after the proxy read its config
// and before it began to watch the file. The proxy would then miss it until the bytes change again.
func (p *Planner) missedAtBoot(r Replica) bool {
	// The kubelet's times are in whole seconds, and a mount follows its Secret with a delay.
	const slack = 2 * time.Second
	changed := plan.ParseStamp(r.Config.Annotations[api.AnnotationConfigChangedAt])
	if changed.IsZero() || !r.Running() || r.Builtin() || r.Recorder {
		return false
	}
	started, _ := pod.Started(r.Pod)
	booted, _ := pod.Since(r.Pod, corev1.ContainersReady)
	return changed.After(started.Add(-slack)) && changed.Before(booted) && p.Reached(booted)
}

// missedServices reports whether a group's replica has had time to reload its config, and still advertises other
// Tailscale Services than the config lists. It covers the changes at boot that missedAtBoot cannot tell from the
// kubelet's times. The config's final newlines count the rewrites so far, and the wait doubles with each.
func (p *Planner) missedServices(r Replica) bool {
	const (
		firstWait   = 15 * time.Second
		maxRewrites = 4
	)
	stored, changed := r.Config.Data[api.GroupConfigKey], plan.ParseStamp(r.Config.Annotations[api.AnnotationConfigChangedAt])
	if stored == nil || changed.IsZero() || !r.Running() || r.NodeDown || r.Builtin() {
		return false
	}
	rewrites := len(stored) - len(bytes.TrimRight(stored, "\n"))
	booted, ready := pod.Since(r.Pod, corev1.ContainersReady)
	if !ready || rewrites >= maxRewrites || sets.New(r.Advertising...).Equal(sets.New(r.Configured().AdvertiseServices...)) {
		return false
	}
	return p.Reached(changed.Add(firstWait<<rewrites)) && p.Reached(booted.Add(firstWait))
}
