package election

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/utils/ptr"

	"github.com/tailbridge/tailbridge/api"
)

// view holds our Leases and when each was last seen to change. Expiry is timed
// from that moment on this process's clock, so other clocks do not matter.
type view struct {
	changed func()

	mu     sync.Mutex
	leases map[string]observedLease // by Lease name
}

type observedLease struct {
	lease *coordinationv1.Lease
	at    time.Time
	// exited is true if its holder has exited, which counts as expiry.
	exited bool
}

func (s observedLease) duration() time.Duration {
	return time.Duration(ptr.Deref(s.lease.Spec.LeaseDurationSeconds, 0)) * time.Second
}

func (s observedLease) held() bool {
	return holderOf(s.lease) != "" && !s.exited && time.Since(s.at) < s.duration()
}

func holderOf(lease *coordinationv1.Lease) string { return ptr.Deref(lease.Spec.HolderIdentity, "") }

func newView(changed func()) *view {
	return &view{changed: changed, leases: map[string]observedLease{}}
}

// follow lists the Leases and watches them until the watch breaks or stays
// silent for longer than maxSilence, which our own heartbeat rules out on a
// sound connection. An informer would not notice the silence, and after an
// outage it backs off for longer than a Lease lasts.
func (v *view) follow(ctx context.Context, leases coordinationclient.LeaseInterface, maxSilence time.Duration) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	silence := time.AfterFunc(maxSilence, cancel)
	defer silence.Stop()

	list, err := leases.List(ctx, metav1.ListOptions{LabelSelector: api.LabelLease})
	if err != nil {
		return err
	}
	v.replace(list.Items)
	watcher, err := leases.Watch(ctx, metav1.ListOptions{LabelSelector: api.LabelLease, ResourceVersion: list.ResourceVersion})
	if err != nil {
		return err
	}
	defer watcher.Stop()
	for event := range watcher.ResultChan() {
		lease, ok := event.Object.(*coordinationv1.Lease)
		if !ok {
			return apierrors.FromObject(event.Object)
		}
		silence.Reset(maxSilence)
		v.mu.Lock()
		if event.Type == watch.Deleted {
			v.forget(lease.Name)
		} else {
			v.note(lease)
		}
		v.mu.Unlock()
		v.changed()
	}
	if ctx.Err() != nil {
		return errors.New("the watch fell silent")
	}
	return nil
}

func (v *view) replace(leases []coordinationv1.Lease) {
	defer v.changed()
	v.mu.Lock()
	defer v.mu.Unlock()
	for name := range v.leases {
		if !slices.ContainsFunc(leases, func(l coordinationv1.Lease) bool { return l.Name == name }) {
			v.forget(name)
		}
	}
	for i := range leases {
		v.note(&leases[i])
	}
}

func (v *view) note(lease *coordinationv1.Lease) {
	if last, ok := v.leases[lease.Name]; !ok || last.lease.ResourceVersion != lease.ResourceVersion {
		v.leases[lease.Name] = observedLease{lease: lease, at: time.Now()}
	}
}

// noteExits marks the Leases whose holders have exited, and reports whether it found any. The mark
// outlasts the proof, which a Pod keeps only until its next crash.
func (v *view) noteExits(exits Exits) (found bool) {
	v.mu.Lock()
	defer v.mu.Unlock()
	for name, s := range v.leases {
		if s.held() && exits.HasExited(holderOf(s.lease)) {
			s.exited, found = true, true
			v.leases[name] = s
		}
	}
	return found
}

// forget keeps a held shard's Lease in view, because deleting it does not stop
// its holder, who will soon make it again.
func (v *view) forget(name string) {
	if s, ok := v.leases[name]; ok && (!s.held() || s.lease.Labels[api.LabelLease] != api.LeaseShard) {
		delete(v.leases, name)
	}
}

// silentFor reports whether no Lease has been seen to change for so long.
func (v *view) silentFor(d time.Duration) bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, s := range v.leases {
		if time.Since(s.at) < d {
			return false
		}
	}
	return true
}

// members returns the live members, oldest first.
func (v *view) members() []member {
	v.mu.Lock()
	defer v.mu.Unlock()
	var live []member
	for _, s := range v.leases {
		if m, ok := memberOf(s.lease); ok && s.held() {
			live = append(live, m)
		}
	}
	slices.SortFunc(live, byAge)
	return live
}

// holders returns who holds each shard whose Lease has not expired.
func (v *view) holders() map[api.Shard]string {
	v.mu.Lock()
	defer v.mu.Unlock()
	holders := map[api.Shard]string{}
	for _, s := range v.leases {
		if shard, ok := api.ShardOfLease(s.lease.Labels); ok && s.held() {
			holders[shard] = holderOf(s.lease)
		}
	}
	return holders
}

// vacant reports whether a Lease just read from the API server has no holder, has
// one that has exited, or has stood unchanged for its whole duration.
func (v *view) vacant(lease *coordinationv1.Lease) bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	s, seen := v.leases[lease.Name]
	return holderOf(lease) == "" || seen && s.lease.ResourceVersion == lease.ResourceVersion && !s.held()
}

// abandoned returns the Leases whose holders have exited, or that have stood unchanged for two durations.
func (v *view) abandoned() []*coordinationv1.Lease {
	v.mu.Lock()
	defer v.mu.Unlock()
	var leases []*coordinationv1.Lease
	for _, s := range v.leases {
		if s.exited || time.Since(s.at) > 2*s.duration() {
			leases = append(leases, s.lease)
		}
	}
	return leases
}
