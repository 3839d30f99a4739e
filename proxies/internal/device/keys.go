package device

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	"tailscale.com/kube/kubetypes"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/proxies/internal/site"
	"github.com/tailbridge/tailbridge/proxies/tailnet"
)

const (
	// keyLife bounds the harm of a key that a crash kept from being stored or revoked.
	keyLife = 24 * time.Hour
	// A replica that keeps failing to log in gets keys at intervals that double between these.
	firstReissue, slowestReissue = 10 * time.Second, 10 * time.Minute
)

type authKey struct {
	secret, id, issuedAt string
	fresh                bool // made in this reconcile
}

func (r Replica) key() authKey {
	if r.Config == nil {
		return authKey{}
	}
	return authKey{secret: r.Configured().AuthKey, id: r.Config.Annotations[api.AnnotationKeyID], issuedAt: r.Config.Annotations[api.AnnotationKeyIssuedAt]}
}

// keyFor returns the key that belongs in the replica's config: none once it has logged in, and a
// new one if it has none that works. With an error it returns the present key.
func (k *Keeper) keyFor(ctx context.Context, r Replica, want Want, recheck *site.Recheck) (Replica, authKey, error) {
	key := r.key()
	failedKey, failed := r.failedKey()
	switch {
	case !failed && r.ID() != "":
		if r.Running() {
			k.reissues.forget(r.Name)
		}
		return r, authKey{issuedAt: key.issuedAt}, nil
	case key.secret != "" && (!failed || key.secret != failedKey):
		return r, key, nil
	}
	if r.Config != nil {
		issued, _ := time.Parse(time.RFC3339Nano, key.issuedAt) // never, for a key that is not ours
		if !recheck.Reached(issued.Add(min(firstReissue<<min(k.reissues.get(r.Name), 10), slowestReissue))) {
			return r, key, nil
		}
		var cleared bool
		var err error
		if r, cleared, err = k.clearOldIdentity(ctx, r); err != nil || !cleared {
			return r, key, err
		}
	}
	if _, err := k.reclaim(ctx, want); err != nil {
		return r, key, err
	}
	made, err := k.Tailnet.CreateKey(ctx, k.deviceTags(want), "tailbridge "+r.Name, keyLife)
	if err != nil {
		return r, key, err
	}
	if r.Config != nil {
		k.reissues.set(r.Name, k.reissues.get(r.Name)+1)
	}
	return r, authKey{secret: made.Secret, id: made.ID, issuedAt: time.Now().UTC().Format(time.RFC3339Nano), fresh: true}, nil
}

// clearOldIdentity removes the key and the device that a new key will replace. A device that
// still exists first gets a second chance, since the proxy also asks for a key when it merely
// could not reach the coordination server, and a new device has other addresses.
func (k *Keeper) clearOldIdentity(ctx context.Context, r Replica) (_ Replica, cleared bool, err error) {
	if err := errors.Join(k.Secrets.Confirm(ctx, r.State), k.Secrets.Confirm(ctx, r.Config)); err != nil {
		return r, false, err
	}
	id := r.ID()
	if id != "" && !k.restarted.get(id) {
		switch _, err := k.Tailnet.Device(ctx, id); {
		case err == nil:
			k.restarted.set(id, true)
			if r, err = k.unreport(ctx, r, kubetypes.KeyReissueAuthkey); err != nil || r.Pod == nil {
				return r, false, err
			}
			return r, false, k.Pods.Delete(ctx, r.Pod)
		case !errors.Is(err, tailnet.ErrNotFound):
			return r, false, err
		}
	}
	if err := errors.Join(k.Tailnet.RevokeKey(ctx, r.key().id), k.Tailnet.DeleteDevice(ctx, id)); err != nil {
		return r, false, err
	}
	r, err = k.unreport(ctx, r, kubetypes.KeyDeviceID, kubetypes.KeyDeviceFQDN, kubetypes.KeyDeviceIPs)
	return r, err == nil, err
}

// unreport removes keys that the proxy wrote and that no longer hold.
func (k *Keeper) unreport(ctx context.Context, r Replica, keys ...string) (Replica, error) {
	state, err := k.Secrets.Edit(ctx, r.State, func(next *corev1.Secret) {
		for _, key := range keys {
			delete(next.Data, key)
		}
	})
	if r.State = state; r.Config.Name == state.Name {
		r.Config = state
	}
	return r, err
}
