package election

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailbridge/tailbridge/api"
)

// member is what a replica tells the others about itself.
type member struct {
	identity string
	since    int64 // when it started, in microseconds by its own clock
	shards   int   // its --shards
	// The subsystems it can run, which differ between versions.
	sharded, single string
}

func newMember(identity string, shards int, groups []Group) member {
	names := map[bool][]string{}
	for _, group := range groups {
		names[group.Sharded] = append(names[group.Sharded], group.Name)
	}
	return member{
		identity: identity,
		since:    time.Now().UnixMicro(),
		shards:   shards,
		sharded:  strings.Join(names[true], ","),
		single:   strings.Join(names[false], ","),
	}
}

// subsystems gives the shard count of each of the member's subsystems.
func (m member) subsystems(shards int) map[string]int {
	counts := map[string]int{}
	for name := range strings.SplitSeq(m.single, ",") {
		counts[name] = 1
	}
	for name := range strings.SplitSeq(m.sharded, ",") {
		counts[name] = shards
	}
	delete(counts, "")
	return counts
}

func (m member) lease(name string, t timing) *coordinationv1.Lease {
	return &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{
			Name:        name,
			Labels:      map[string]string{api.LabelLease: api.LeaseMember, api.LabelShards: strconv.Itoa(m.shards)},
			Annotations: map[string]string{api.AnnotationShardedSubsystems: m.sharded, api.AnnotationSingleSubsystems: m.single},
		},
		Spec: coordinationv1.LeaseSpec{
			HolderIdentity:       &m.identity,
			LeaseDurationSeconds: new(t.seconds()),
			AcquireTime:          &metav1.MicroTime{Time: time.UnixMicro(m.since)},
			RenewTime:            new(metav1.NowMicro()),
		},
	}
}

func memberOf(lease *coordinationv1.Lease) (member, bool) {
	shards, err := strconv.Atoi(lease.Labels[api.LabelShards])
	if lease.Labels[api.LabelLease] != api.LeaseMember || lease.Spec.AcquireTime == nil || err != nil || shards < 1 || shards > maxShards {
		return member{}, false
	}
	return member{
		identity: holderOf(lease),
		since:    lease.Spec.AcquireTime.UnixMicro(),
		shards:   shards,
		sharded:  lease.Annotations[api.AnnotationShardedSubsystems],
		single:   lease.Annotations[api.AnnotationSingleSubsystems],
	}, true
}

// heartbeat renews the member Lease. It is not cut short by shutdown, since a
// write still on its way could then undo the Lease's deletion.
func (r *replica) heartbeat() error {
	ctx, cancel := context.WithTimeout(context.Background(), r.timing.call())
	defer cancel()
	lease := r.self.lease(r.leaseName, r.timing)
	lease.ResourceVersion = r.leaseVersion

	var written *coordinationv1.Lease
	var err error
	if lease.ResourceVersion == "" {
		written, err = r.leases.Create(ctx, lease, metav1.CreateOptions{})
	} else {
		written, err = r.leases.Update(ctx, lease, metav1.UpdateOptions{})
	}
	switch {
	case apierrors.IsConflict(err), apierrors.IsAlreadyExists(err):
		// An earlier write arrived, and its answer did not.
		written, err = r.leases.Get(ctx, r.leaseName, metav1.GetOptions{})
	case errors.Is(err, context.DeadlineExceeded) && r.view.silentFor(r.timing.call()):
		// After a partition the connection can be dead without saying so. One that
		// is only slow is kept, since closing it would fail every renewal on it.
		r.disconnect()
	}
	if apierrors.IsNotFound(err) {
		r.leaseVersion = ""
	}
	if err != nil {
		return err
	}
	r.leaseVersion = written.ResourceVersion
	r.hasJoined.Store(true)
	return nil
}

// joined is a readiness check. It does not ask for a shard, or a rolling
// upgrade could wait for ever.
func (r *replica) joined() error {
	if !r.hasJoined.Load() {
		return errors.New("this replica has not been able to write its member Lease")
	}
	return nil
}

// leave tells the other replicas to plan without this one.
func (r *replica) leave() {
	ctx, cancel := context.WithTimeout(context.Background(), r.timing.call())
	defer cancel()
	if err := r.leases.Delete(ctx, r.leaseName, metav1.DeleteOptions{}); err != nil && !apierrors.IsNotFound(err) {
		r.logFailure("deleting the member Lease", err)
	}
}

// deleteAbandonedLeases deletes the Leases of dead replicas and of shard counts no longer in
// use. The precondition spares one that has been renewed meanwhile.
func (r *replica) deleteAbandonedLeases(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, r.timing.call())
	defer cancel()
	for _, lease := range r.view.abandoned() {
		if shard, ok := api.ShardOfLease(lease.Labels); ok && r.plan[shard] != "" {
			continue
		}
		err := r.leases.Delete(ctx, lease.Name, *metav1.NewRVDeletionPrecondition(lease.ResourceVersion))
		if err != nil && !apierrors.IsNotFound(err) && !apierrors.IsConflict(err) {
			r.logFailure("deleting an abandoned Lease", err)
			return
		}
	}
}
