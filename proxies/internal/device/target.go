package device

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/proxies/internal/pod"
	"github.com/tailbridge/tailbridge/proxies/tailnet"
)

// An egress proxy whose target leaves the tailnet stops following changes for good, and still
// passes its health check. Only a restart makes it look the name up again.

// A sighting is what the listings have shown of one Pod's target.
type sighting struct {
	deviceID string // empty if the name is no device's, like that of a Tailscale Service
	lost     bool
}

// next takes in the device that now has the name, which is the zero Device if none does.
// The proxy first looked the name up at some moment after it both had started and had a device.
func (s sighting) next(target, proxy tailnet.Device, started time.Time) sighting {
	// Only an older device is surely the one that it found. In doubt, one needless restart is
	// better than a dead address. This needs no memory, so it holds across our own restarts.
	replaced := !target.Created.Before(started) && !target.Created.Before(proxy.Created)
	return sighting{deviceID: target.ID, lost: s.lost || replaced || s.deviceID != "" && s.deviceID != target.ID}
}

// findLostTargets wakes the parents of egress proxies whose target has gone or been replaced.
func (k *Keeper) findLostTargets(devices []tailnet.Device, wake func(api.Ref)) {
	named, byID := map[string]tailnet.Device{}, map[string]tailnet.Device{}
	for _, device := range devices {
		named[api.CanonicalName(device.Name)], byID[device.ID] = device, device
	}
	for _, p := range k.Pods.List() {
		name := pod.TargetName(p)
		started, running := pod.Started(p)
		state, _ := k.Secrets.Get(p.Namespace, p.Name)
		proxy, listed := byID[Replica{State: state}.ID()]
		if name == "" || !running || !listed || !pod.Is(p, corev1.ContainersReady) {
			k.targets.forget(p.UID)
			continue
		}
		seen := k.targets.get(p.UID).next(named[name], proxy, started)
		k.targets.set(p.UID, seen)
		if owner, _ := api.OwnerOf(p); seen.lost {
			wake(owner)
		}
	}
}

func (k *Keeper) restartIfTargetLost(ctx context.Context, r Replica) error {
	if !r.Running() || !k.targets.get(r.Pod.UID).lost {
		return nil
	}
	k.Telemetry.Log.InfoContext(ctx, "restarting a proxy whose target has left the tailnet", "pod", r.Name)
	return k.Pods.Delete(ctx, r.Pod)
}
