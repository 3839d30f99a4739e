package election

import (
	"context"
	"errors"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"github.com/tailbridge/tailbridge/api"
)

// lock is a shard's Lease as client-go's elector sees it. It differs from
// resourcelock.LeaseLock in three ways. A Lease that the view has watched
// expire is shown as free, where a new elector would wait a whole duration
// more. Each good write extends the term. And losing ends the term at once.
type lock struct {
	replica *replica
	shard   api.Shard
	term    *term

	lease *coordinationv1.Lease // as last read or written
	won   bool
}

func (l *lock) Identity() string   { return l.replica.self.identity }
func (l *lock) Describe() string   { return l.shard.LeaseName() }
func (l *lock) RecordEvent(string) {}

func (l *lock) Get(ctx context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	ctx, cancel := context.WithTimeout(ctx, l.replica.timing.call())
	defer cancel()
	lease, err := l.replica.leases.Get(ctx, l.shard.LeaseName(), metav1.GetOptions{})
	if err != nil {
		if !apierrors.IsNotFound(err) { // the elector goes on to create it
			l.failed(err)
		}
		return nil, nil, err
	}
	l.lease = lease
	record := resourcelock.LeaseSpecToLeaderElectionRecord(&lease.Spec)
	switch {
	case record.HolderIdentity == l.Identity():
	case !l.won && l.replica.view.vacant(lease):
		record.HolderIdentity = ""
	default:
		l.term.end()
	}
	return record, []byte(lease.ResourceVersion), nil
}

func (l *lock) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	l.lease = &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: l.shard.LeaseName()}}
	return l.write(ctx, record, func(ctx context.Context) (*coordinationv1.Lease, error) {
		return l.replica.leases.Create(ctx, l.lease, metav1.CreateOptions{})
	})
}

func (l *lock) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.write(ctx, record, func(ctx context.Context) (*coordinationv1.Lease, error) {
		return l.replica.leases.Update(ctx, l.lease, metav1.UpdateOptions{})
	})
}

func (l *lock) write(ctx context.Context, record resourcelock.LeaderElectionRecord, send func(context.Context) (*coordinationv1.Lease, error)) error {
	began := time.Now()
	if l.term.over() {
		return errLapsed
	}
	ctx, cancel := context.WithTimeout(ctx, l.replica.timing.call())
	defer cancel()
	l.lease.Spec = resourcelock.LeaderElectionRecordToLeaseSpec(&record)
	for key, value := range l.shard.LeaseLabels() {
		metav1.SetMetaDataLabel(&l.lease.ObjectMeta, key, value)
	}
	written, err := send(ctx)
	if err != nil {
		l.failed(err)
		return err
	}
	l.lease, l.won = written, true
	l.term.extend(began)
	return nil
}

// failed gives up a campaign that has not been won, because the replica starts
// another sooner than the elector would try again.
func (l *lock) failed(err error) {
	if !l.won {
		l.term.end()
	}
	if !apierrors.IsConflict(err) && !apierrors.IsAlreadyExists(err) && !errors.Is(err, context.Canceled) {
		l.replica.logFailure("holding "+l.shard.LeaseName(), err)
	}
}
