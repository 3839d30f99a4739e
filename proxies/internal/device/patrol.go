package device

import (
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/proxies/tailnet"
	"github.com/tailbridge/tailbridge/subsys"
)

// Patrol looks for deleted devices at intervals until ctx ends, since a running proxy need not
// notice that its own, or its target's, has gone. It wakes their parents in the queue that
// queueOf, which may return nil, gives.
func (k *Keeper) Patrol(ctx context.Context, interval time.Duration, queueOf func(api.Ref) *subsys.Queue) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		k.lost.expire()
		k.missing.expire()
		k.restarted.expire()
		k.reissues.expire()
		k.targets.expire()
		if err := k.findMissing(ctx, queueOf); err != nil && ctx.Err() == nil {
			k.Telemetry.Log.WarnContext(ctx, "cannot check for deleted devices", "error", err)
		}
	}
}

func (k *Keeper) findMissing(ctx context.Context, queueOf func(api.Ref) *subsys.Queue) error {
	owners := map[string]api.Ref{} // by device ID
	for _, secret := range k.Secrets.List() {
		owner, _ := api.OwnerOf(secret)
		if id, queue := (Replica{State: secret}).ID(), queueOf(owner); id != "" && queue != nil && queue.Holds(owner) {
			owners[id] = owner
		}
	}
	if len(owners) == 0 {
		return nil
	}
	devices, err := k.Tailnet.Devices(ctx)
	if err != nil {
		return err
	}
	listed := sets.New[string]()
	for _, device := range devices {
		listed.Insert(device.ID)
	}
	for id, owner := range owners {
		if !listed.Has(id) && !k.restarted.get(id) {
			k.missing.set(id, true)
			queueOf(owner).Add(owner)
		}
	}
	k.findLostTargets(devices, func(owner api.Ref) {
		if queue := queueOf(owner); queue != nil && queue.Holds(owner) {
			queue.Add(owner)
		}
	})
	return nil
}

// restartIfDeleted has the proxy of a deleted device try to log in, upon which it asks for a new
// key. We do not replace the identity on the API's word alone: credentials for the wrong tailnet
// make every device look deleted.
func (k *Keeper) restartIfDeleted(ctx context.Context, r Replica) error {
	id := r.ID()
	if !k.missing.get(id) || !r.Running() {
		return nil
	}
	_, err := k.Tailnet.Device(ctx, id)
	if errors.Is(err, tailnet.ErrNotFound) {
		k.Telemetry.Log.InfoContext(ctx, "restarting a proxy whose device was deleted", "pod", r.Name)
		if err = k.Pods.Delete(ctx, r.Pod); err == nil {
			k.restarted.set(id, true)
		}
	}
	if err == nil {
		k.missing.forget(id)
	}
	return err
}
