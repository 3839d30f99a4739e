package subsys

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/tailbridge/tailbridge/api"
)

// callTimeout bounds one call to the API server.
const callTimeout = 20 * time.Second

// Ensure creates want, or brings the object of that name in line with it: its labels,
// annotations and owners are merged in, and sync, which may be nil, copies the rest onto live.
// It writes only if something differs. An object that is not the same owner's is left alone,
// with a *TakenError.
func (s *Store[T]) Ensure(ctx context.Context, want T, sync func(live T)) (T, error) {
	live, exists := s.Get(want.GetNamespace(), want.GetName())
	if !exists {
		return s.Create(ctx, want)
	}
	if err := s.CheckOwner(live, want); err != nil {
		var none T
		return none, err
	}
	return s.Edit(ctx, live, func(next T) {
		MergeMetadata(next, want)
		if sync != nil {
			sync(next)
		}
	})
}

// CheckOwner returns a *TakenError unless live has the owner that want has.
func (s *Store[T]) CheckOwner(live, want T) error {
	wanted, _ := api.OwnerOf(want)
	// The nameserver's objects pass from one DNSConfig to the next.
	if owner, managed := api.OwnerOf(live); !managed || owner != wanted && (owner.Kind != api.KindNameserver || wanted.Kind != api.KindNameserver) {
		return &TakenError{Resource: s.resource, Name: live.GetName(), Owner: owner}
	}
	return nil
}

// Create makes an object, which it may change.
func (s *Store[T]) Create(ctx context.Context, object T) (T, error) {
	if api.IsManaged(object) {
		MergeMetadata(object, object.DeepCopyObject().(T))
	}
	addTraceparent(ctx, object)
	request := s.request(ctx, s.client.Post(), object.GetNamespace()).Body(object)
	return s.send(ctx, "create", request, object)
}

// Edit applies change to a copy of live and writes the difference, if there is one. The write
// fails with a stale error (see Fault) unless live is still the current version.
func (s *Store[T]) Edit(ctx context.Context, live T, change func(next T)) (T, error) {
	return s.patch(ctx, live, change)
}

// EditStatus is Edit for the status subresource.
func (s *Store[T]) EditStatus(ctx context.Context, live T, change func(next T)) (T, error) {
	return s.patch(ctx, live, change, "status")
}

// Rewrite is Edit for fields that the cache trims away: it reads the whole object first.
func (s *Store[T]) Rewrite(ctx context.Context, live T, change func(next T)) (T, error) {
	whole, err := s.Fetch(ctx, live.GetNamespace(), live.GetName())
	switch {
	case apierrors.IsNotFound(err):
		s.forget(live)
		return live, &staleError{err}
	case err != nil:
		return live, err
	case whole.GetResourceVersion() != live.GetResourceVersion():
		s.remember(s.trimmed(whole))
		return live, &staleError{fmt.Errorf("%s %s has changed", s.resource, live.GetName())}
	}
	written, err := s.patch(ctx, whole, change)
	if written == whole {
		return live, err
	}
	return written, err
}

func (s *Store[T]) patch(ctx context.Context, live T, change func(next T), subresource ...string) (T, error) {
	next := live.DeepCopyObject().(T)
	change(next)
	// The first comparison is several times quicker, and settles nearly every case.
	if reflect.DeepEqual(live, next) || equality.Semantic.DeepEqual(live, next) {
		return live, nil
	}
	addTraceparent(ctx, next)
	patch, err := mergePatch(live, next)
	if err != nil {
		return live, err
	}
	request := s.request(ctx, s.client.Patch(types.MergePatchType), live.GetNamespace()).
		Name(live.GetName()).SubResource(subresource...).Body(patch)
	written, err := s.send(ctx, "update", request, live)
	if err != nil {
		return live, err
	}
	noteWrite(ctx, live, written)
	if isFinished(next) {
		s.forget(live)
	}
	return written, nil
}

// isFinished reports whether the API server removes an object as soon as it looks like this.
func isFinished(object metav1.Object) bool {
	grace := object.GetDeletionGracePeriodSeconds()
	return object.GetDeletionTimestamp() != nil && len(object.GetFinalizers()) == 0 && (grace == nil || *grace == 0)
}

// mergePatch returns the JSON merge patch from live to next. It carries live's UID and resource
// version, which makes it harmless when it arrives late.
func mergePatch[T Object](live, next T) ([]byte, error) {
	before := live.DeepCopyObject().(T)
	before.SetUID("")
	before.SetResourceVersion("")
	from, fromErr := json.Marshal(before)
	to, toErr := json.Marshal(next)
	if err := errors.Join(fromErr, toErr); err != nil {
		return nil, err
	}
	return jsonpatch.CreateMergePatch(from, to)
}

// Delete removes this version of an object, and its dependents in the background. Already gone is success.
func (s *Store[T]) Delete(ctx context.Context, live T) error {
	if live.GetDeletionTimestamp() != nil {
		return nil
	}
	return s.delete(ctx, live, nil)
}

// ForceDelete is Delete for a Pod whose kubelet cannot confirm that it has stopped.
func (s *Store[T]) ForceDelete(ctx context.Context, live T) error {
	return s.delete(ctx, live, new(int64(0)))
}

func (s *Store[T]) delete(ctx context.Context, live T, gracePeriod *int64) error {
	if err := confirmParentsOf(ctx, live); err != nil {
		return err
	}
	options := &metav1.DeleteOptions{
		Preconditions:      &metav1.Preconditions{UID: new(live.GetUID()), ResourceVersion: new(live.GetResourceVersion())},
		PropagationPolicy:  new(metav1.DeletePropagationBackground),
		GracePeriodSeconds: gracePeriod,
	}
	err := s.client.Delete().Timeout(callTimeout).NamespaceIfScoped(live.GetNamespace(), live.GetNamespace() != "").
		Resource(s.resource).Name(live.GetName()).Body(options).Do(ctx).Error()
	switch {
	case apierrors.IsNotFound(err):
		s.forget(live)
	case err != nil:
		return s.explain(ctx, "delete", live, err)
	case len(live.GetFinalizers()) == 0 && s.resource != "pods":
		s.forget(live)
	default:
		s.refresh(ctx, live)
	}
	return nil
}

// Prune deletes the objects that an owner writes, except those for which keep is true. keep may be nil.
func (s *Store[T]) Prune(ctx context.Context, owner api.Ref, keep func(T) bool) error {
	var errs []error
	for _, child := range s.OwnedBy(owner) {
		if keep == nil || !keep(child) {
			errs = append(errs, s.Delete(ctx, child))
		}
	}
	return errors.Join(errs...)
}

// Fetch reads an object from the API server, untrimmed, in any namespace.
func (s *Store[T]) Fetch(ctx context.Context, namespace, name string) (T, error) {
	object := s.empty()
	err := s.client.Get().Timeout(callTimeout).NamespaceIfScoped(namespace, namespace != "").
		Resource(s.resource).Name(name).Do(ctx).Into(object)
	return object, err
}

// Confirm returns a stale error unless live is the current version of its object. Call it
// before calls to Tailscale, which no resource version can guard.
func (s *Store[T]) Confirm(ctx context.Context, live T) error {
	if err := confirmParentsOf(ctx, live); err != nil {
		return err
	}
	_, err := s.Rewrite(ctx, live, func(T) {})
	return err
}

func (s *Store[T]) request(ctx context.Context, request *rest.Request, namespace string) *rest.Request {
	return request.Timeout(callTimeout).NamespaceIfScoped(namespace, namespace != "").
		Resource(s.resource).Param("fieldManager", fieldManager(ctx))
}

func (s *Store[T]) send(ctx context.Context, verb string, request *rest.Request, subject T) (T, error) {
	written := s.empty()
	if err := request.Do(ctx).Into(written); err != nil {
		var none T
		return none, s.explain(ctx, verb, subject, err)
	}
	s.remember(s.trimmed(written))
	return written, nil
}

// explain wraps the error of a write. After a conflict it also brings the cache up to date,
// so that the retry need not wait for the watch.
func (s *Store[T]) explain(ctx context.Context, verb string, subject T, err error) error {
	wrapped := fmt.Errorf("%s %s %s: %w", verb, s.resource, subject.GetName(), err)
	replaced := apierrors.IsInvalid(err) && hasCause(err, "metadata.uid")
	if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || replaced || apierrors.IsNotFound(err) && verb != "create" {
		s.refresh(ctx, subject)
		return &staleError{wrapped}
	}
	return wrapped
}

func hasCause(err error, field string) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	return ok && status.ErrStatus.Details != nil &&
		slices.ContainsFunc(status.ErrStatus.Details.Causes, func(cause metav1.StatusCause) bool { return cause.Field == field })
}

func (s *Store[T]) refresh(ctx context.Context, subject T) {
	_ = s.Refresh(ctx, subject.GetNamespace(), subject.GetName()) // otherwise the watch does it
}

// Refresh brings the cache up to date for one object, which it may not have, without waiting for the watch.
func (s *Store[T]) Refresh(ctx context.Context, namespace, name string) error {
	cached, exists := s.Get(namespace, name)
	switch current, err := s.Fetch(ctx, namespace, name); {
	case err == nil:
		s.remember(s.trimmed(current))
	case !apierrors.IsNotFound(err):
		return fmt.Errorf("read %s %s: %w", s.resource, name, err)
	case exists:
		s.forget(cached)
	}
	return nil
}

// RefreshAll adds to the cache what the watch has yet to deliver of a namespace, or of a cluster-scoped kind. It removes nothing.
func (s *Store[T]) RefreshAll(ctx context.Context, namespace string) error {
	list, err := s.client.Get().Timeout(callTimeout).NamespaceIfScoped(namespace, namespace != "").Resource(s.resource).Do(ctx).Get()
	if apierrors.IsNotFound(err) && s.optional {
		return nil
	} else if err != nil {
		return fmt.Errorf("list %s: %w", s.resource, err)
	}
	return meta.EachListItemWithAlloc(list, func(item runtime.Object) error {
		s.remember(s.trimmed(item.(T)))
		return nil
	})
}
