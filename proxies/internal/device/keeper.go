package device

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/proxies/internal/pod"
	"github.com/tailbridge/tailbridge/proxies/internal/site"
	"github.com/tailbridge/tailbridge/subsys"
)

// Keeper looks after the devices of one installation.
type Keeper struct {
	*site.Site
	// holders finds the Secrets that name a device.
	holders func(id string) []*corev1.Secret

	// What follows only saves time or calls: a restart may forget it.
	lost      memory[api.Ref, []string]   // the devices of Secrets that were deleted
	missing   memory[string, bool]        // by device ID: absent from the last listing
	restarted memory[string, bool]        // by device ID: its Pod was restarted to try logging in again
	reissues  memory[string, int]         // by replica: keys given since it last logged in
	targets   memory[types.UID, sighting] // by egress Pod
}

// NewKeeper starts following the proxies' Secrets.
func NewKeeper(s *site.Site) *Keeper {
	k := &Keeper{Site: s}
	k.holders = s.Secrets.Index("device", func(secret *corev1.Secret) []string {
		return strings.Fields(Replica{State: secret}.anyID())
	})
	s.Secrets.OnChange(k.noteLoss)
	return k
}

// Want is what a replica's device and Secrets should be.
type Want struct {
	Parent        api.Ref
	State, Config metav1.ObjectMeta // of the Secrets
	Settings      Config            // but for the key
	Render        func(Config) Files
	Tags          []string
	// Reclaim lets the replica take its name from a dead device of this installation's.
	Reclaim bool
}

// Ensure brings a replica's Secrets and device in line. What it returns has no Config only if
// the replica cannot start yet.
func (k *Keeper) Ensure(ctx context.Context, r Replica, want Want, recheck *site.Recheck) (Replica, error) {
	if r.State == nil && r.Pod != nil && r.Pod.Status.Phase == corev1.PodRunning && len(k.lostDevices(want.Parent)) > 0 {
		// The Pod runs on an identity that is now only in its memory.
		if err := k.Pods.Delete(ctx, r.Pod); err != nil {
			return r, err
		}
	}
	var err error
	if want.State.Name != want.Config.Name {
		if r.State, err = k.Secrets.Ensure(ctx, &corev1.Secret{ObjectMeta: want.State}, nil); err != nil {
			return r, err
		}
	}
	if named, exists := k.Secrets.Get(k.Namespace, want.Config.Name); exists {
		if err := k.Secrets.CheckOwner(named, &corev1.Secret{ObjectMeta: want.Config}); err != nil {
			return r, err
		}
	}
	// A failure at Tailscale does not keep the rest of the config from a proxy that has one.
	r, key, keyErr := k.keyFor(ctx, r, want, recheck)
	if keyErr != nil && r.Config == nil {
		return r, keyErr
	}
	tags, tagsErr := k.tag(ctx, r, want, key)
	r, err = k.write(ctx, r, want, key, tags, recheck)
	if err != nil && key.fresh {
		return r, errors.Join(err, k.Tailnet.RevokeKey(ctx, key.id))
	}
	return r, errors.Join(keyErr, tagsErr, err, k.reclaimGranted(ctx, r, want), k.restartIfDeleted(ctx, r), k.restartIfTargetLost(ctx, r))
}

func (k *Keeper) write(ctx context.Context, r Replica, want Want, key authKey, tags string, recheck *site.Recheck) (Replica, error) {
	want.Settings.AuthKey = key.secret
	files := want.Render(want.Settings)
	describe := func(secret *corev1.Secret) {
		subsys.Annotate(secret, api.AnnotationKeyID, key.id)
		subsys.Annotate(secret, api.AnnotationKeyIssuedAt, key.issuedAt)
		subsys.Annotate(secret, api.AnnotationDeviceTags, tags)
	}
	secret := &corev1.Secret{ObjectMeta: want.Config, Data: files}
	if r.Config == nil {
		describe(secret)
	}
	written, err := k.Secrets.Ensure(ctx, secret, func(next *corev1.Secret) {
		describe(next)
		want.Settings.AuthKey = r.Configured().AuthKey
		// Dropping a spent key is no news to the proxy, so it needs no nudge.
		changed := key.fresh || !holds(next, want.Render(want.Settings))
		again := !changed && missedAtBoot(r, recheck)
		if !holds(next, files) || again {
			store(next, files, again)
		}
		if changed || again {
			subsys.Annotate(next, api.AnnotationConfigChangedAt, time.Now().UTC().Format(time.RFC3339Nano))
		}
	})
	if err != nil {
		return r, err
	}
	if r.Config = written; want.State.Name == want.Config.Name {
		r.State = written
	}
	return r, nil
}

func holds(secret *corev1.Secret, files Files) bool {
	for name, content := range files {
		if !bytes.Equal(bytes.TrimSpace(secret.Data[name]), content) {
			return false
		}
	}
	return true
}

// store puts files in a Secret. With differ, each gets other bytes than it has, and the same meaning.
func store(secret *corev1.Secret, files Files, differ bool) {
	data := Files{}
	maps.Copy(data, secret.Data)
	for name, content := range files {
		if differ && bytes.Equal(data[name], content) {
			content = append(slices.Clip(content), '\n')
		}
		data[name] = content
	}
	secret.Data = data
}

// missedAtBoot reports whether the last change may have landed after the proxy read its config
// and before it began to watch the file. It notices only a change of bytes after that.
func missedAtBoot(r Replica, recheck *site.Recheck) bool {
	// The kubelet's times are in whole seconds, and a mount follows its Secret with a delay.
	const slack = 2 * time.Second
	changed, err := time.Parse(time.RFC3339Nano, r.Config.Annotations[api.AnnotationConfigChangedAt])
	if err != nil || !r.Running() {
		return false
	}
	started, _ := pod.Started(r.Pod)
	booted, _ := pod.Since(r.Pod, corev1.ContainersReady)
	return changed.After(started.Add(-slack)) && changed.Before(booted) && recheck.Reached(booted)
}

// tag gives the device its tags if they were edited, and returns those that it now has.
func (k *Keeper) tag(ctx context.Context, r Replica, want Want, key authKey) (string, error) {
	wanted := k.deviceTags(want)
	if key.fresh || r.Config == nil && r.ID() == "" {
		return strings.Join(wanted, ","), nil
	}
	// A device that we did not tag is taken to have its parent's tags.
	had := strings.Join(want.Tags, ",")
	if r.Config != nil && r.Config.Annotations[api.AnnotationDeviceTags] != "" {
		had = r.Config.Annotations[api.AnnotationDeviceTags]
	}
	if had == strings.Join(wanted, ",") || r.ID() == "" || r.LoginFailed() || r.Config == nil {
		return had, nil
	}
	if err := k.Secrets.Confirm(ctx, r.Config); err != nil {
		return had, err
	}
	if err := k.Tailnet.SetTags(ctx, r.ID(), wanted); err != nil {
		return had, err
	}
	return strings.Join(wanted, ","), nil
}

func (k *Keeper) deviceTags(want Want) []string {
	return k.TagsOr(slices.Concat(want.Tags, strings.Fields(k.InstallationTag)))
}
