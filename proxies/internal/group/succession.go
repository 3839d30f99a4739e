package group

import (
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/proxies/internal/group/round"
	"github.com/tailbridge/tailbridge/proxies/internal/pod"
)

// peerTrust is how long Tailscale keeps sending to an address, and to it alone, after the last
// answer from there. A handshake with a replica's next Pod in that time can go to the old Pod's
// address, and WireGuard tries again only after 5 s.
const peerTrust = 6500 * time.Millisecond

// succession holds, by replica name, until when peers may still send to its previous Pod.
// Standbys keep it too, so it outlasts a handover.
type succession struct{ trustedUntil sync.Map }

func (s *succession) note(before, after *corev1.Pod) {
	if before == nil || after != nil && after.UID == before.UID {
		return
	}
	if owner, _ := api.OwnerOf(before); owner.Kind == api.KindProxyGroup {
		name, until := before.Name, time.Now().Add(peerTrust)
		s.trustedUntil.Store(name, until)
		time.AfterFunc(peerTrust, func() { s.trustedUntil.CompareAndDelete(name, until) })
	}
}

// resting returns the ordinals of the new Pods that should get no traffic yet. There are none
// unless another replica can take it, since a slow connection is better than none.
func (s *succession) resting(one *round.Round) sets.Set[int] {
	resting, covered := sets.New[int](), false
	for _, replica := range one.Replicas {
		if !one.Serving(replica) {
			continue
		}
		until, replaced := s.trustedUntil.Load(replica.Name)
		if replaced && !pod.Is(replica.Pod, pod.Gate) && !one.Recheck.Reached(until.(time.Time)) {
			resting.Insert(replica.Ordinal)
		} else if replica.Ready() {
			covered = true
		}
	}
	if !covered {
		return nil
	}
	return resting
}
