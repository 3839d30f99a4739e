package device

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"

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
	if err := errors.Join(k.Tailnet.RevokeKey(ctx, r.key().id), k.Tailnet.DeleteDevice(ctx, r.anyID())); err != nil {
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
