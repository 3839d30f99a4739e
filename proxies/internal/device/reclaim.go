package device

import (
	"context"
	"errors"
	"slices"
	"strings"
)

// reclaim deletes the device that holds the wanted name, if the parent opted in and the device is
// provably a dead one of ours: offline, with the installation's tag, and in none of our Secrets.
func (k *Keeper) reclaim(ctx context.Context, want Want) (freed bool, err error) {
	if !want.Reclaim || k.InstallationTag == "" {
		return false, nil
	}
	devices, err := k.Tailnet.Devices(ctx)
	for _, device := range devices {
		if strings.HasPrefix(device.Name, want.Settings.Hostname+".") && !device.Online &&
			slices.Contains(device.Tags, k.InstallationTag) && len(k.holders(device.ID)) == 0 {
			return true, k.Tailnet.DeleteDevice(ctx, device.ID)
		}
	}
	return false, err
}

// reclaimGranted is reclaim for a replica that has already been given another name. A device is
// named when it joins, so the replica's own goes too, and it joins again.
func (k *Keeper) reclaimGranted(ctx context.Context, r Replica, want Want) error {
	if !r.Running() || r.Hostname() == want.Settings.Hostname {
		return nil
	}
	if freed, err := k.reclaim(ctx, want); !freed || err != nil {
		return err
	}
	return errors.Join(k.Tailnet.DeleteDevice(ctx, r.ID()), k.Pods.Delete(ctx, r.Pod))
}
