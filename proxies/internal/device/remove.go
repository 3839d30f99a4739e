package device

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	"tailscale.com/ipn"
	"tailscale.com/types/key"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/proxies/internal/site"
	"github.com/tailbridge/tailbridge/proxies/tailnet"
)

// stuckAfter is how long past its deadline a Pod is waited for. One on a dead node never goes.
const stuckAfter = time.Minute

// Remove deletes an unwanted replica's key, device and Secrets, once its Pod has gone: until then
// the Pod may be draining, or about to log in.
func (k *Keeper) Remove(ctx context.Context, r Replica, recheck *site.Recheck) error {
	if r.Pod != nil && (r.Pod.DeletionTimestamp == nil || !recheck.Reached(r.Pod.DeletionTimestamp.Add(stuckAfter))) {
		return nil
	}
	secrets := []*corev1.Secret{r.Config}
	if r.State != r.Config {
		secrets = append(secrets, r.State)
	}
	for _, secret := range secrets {
		if secret == nil {
			continue
		}
		if err := k.Secrets.Confirm(ctx, secret); err != nil {
			return err
		}
	}
	// The key goes first, so that nothing can join after the search for the device.
	if err := k.Tailnet.RevokeKey(ctx, r.key().id); err != nil {
		return err
	}
	id, err := k.deviceOf(ctx, r)
	if err == nil {
		err = k.Tailnet.DeleteDevice(ctx, id)
	}
	if err != nil {
		return err
	}
	for _, secret := range secrets {
		if secret == nil {
			continue
		}
		if err := k.Secrets.Delete(ctx, secret); err != nil {
			return err
		}
	}
	return nil
}

// deviceOf also finds a device whose Pod ended between joining and recording that. tailscaled
// stores its machine key before it joins, and the API shows the public half.
func (k *Keeper) deviceOf(ctx context.Context, r Replica) (id string, err error) {
	const machineKey = string(ipn.MachineKeyStateKey)
	if id = r.anyID(); id != "" || len(r.Reported(machineKey)) == 0 {
		return id, nil
	}
	state, err := k.Secrets.Fetch(ctx, r.State.Namespace, r.State.Name) // the cache holds no private key
	if err != nil {
		return "", err
	}
	var private key.MachinePrivate
	if private.UnmarshalText(state.Data[machineKey]) != nil || private.IsZero() {
		return "", nil // no device can have joined with it
	}
	devices, err := k.Tailnet.Devices(ctx)
	public := private.Public().String()
	for _, device := range devices {
		if device.MachineKey == public {
			return device.ID, nil
		}
	}
	return "", err
}

// noteLoss remembers the device of a deleted Secret, which held the only record of it.
func (k *Keeper) noteLoss(before, after *corev1.Secret) {
	if before == nil || after != nil && after.UID == before.UID {
		return
	}
	owner, managed := api.OwnerOf(before)
	if id := (Replica{State: before}).anyID(); managed && id != "" {
		k.lost.update(owner, func(ids []string) []string { return append(ids, id) })
	}
}

func (k *Keeper) lostDevices(owner api.Ref) (ids []string) {
	for _, id := range k.lost.get(owner) {
		if len(k.holders(id)) == 0 {
			ids = append(ids, id)
		}
	}
	return ids
}

// RemoveLost deletes the devices whose Secrets someone else deleted.
func (k *Keeper) RemoveLost(ctx context.Context, owner api.Ref) error {
	handled := len(k.lost.get(owner))
	for _, id := range k.lostDevices(owner) {
		// Most are of Secrets that an operator deleted, after their devices.
		_, err := k.Tailnet.Device(ctx, id)
		if err == nil {
			err = k.Tailnet.DeleteDevice(ctx, id)
		}
		if err != nil && !errors.Is(err, tailnet.ErrNotFound) {
			return err
		}
	}
	if handled > 0 {
		k.lost.update(owner, func(ids []string) []string { return ids[min(handled, len(ids)):] })
	}
	return nil
}
