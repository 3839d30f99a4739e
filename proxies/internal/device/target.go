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
func (s sighting) next(target tailnet.Device, ready time.Time) sighting {
	// A device that is younger than the proxy's start cannot be the one that it found then. That
	// holds across our own restarts. The kubelet's times are in whole seconds.
	replaced := target.Created.After(ready.Add(time.Second))
	return sighting{deviceID: target.ID, lost: s.lost || replaced || s.deviceID != "" && s.deviceID != target.ID}
}

// findLostTargets wakes the parents of egress proxies whose target has gone or been replaced.
func (k *Keeper) findLostTargets(devices []tailnet.Device, wake func(api.Ref)) {
	named := map[string]tailnet.Device{}
	for _, device := range devices {
		named[api.CanonicalName(device.Name)] = device
	}
	for _, p := range k.Pods.List() {
		name := pod.TargetName(p)
		ready, isReady := pod.Since(p, corev1.ContainersReady)
		if name == "" || !isReady {
			k.targets.forget(p.UID)
			continue
		}
		seen := k.targets.get(p.UID).next(named[name], ready)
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
