package parents

import (
	"context"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/proxies/internal/plan"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/parent"
	"github.com/tailbridge/tailbridge/proxies/internal/workloads"
	"github.com/tailbridge/tailbridge/subsys"
)

// kind is all that the subsystem knows of one kind of parent.
type kind[T subsys.Object] struct {
	store *subsys.Store[T]
	// isParent, if set, is false for objects of the kind that cannot be parents, such as the operator's own Services.
	isParent func(T) bool
	// concerns is true for an object that asks for a proxy, even if its request is invalid, or that once had one.
	concerns func(T) bool
	// classAndGroup returns the names of an object's ProxyClass and ProxyGroup.
	classAndGroup func(T) (class, group string)
	planFor       func(*parent.Inputs, T) parent.Plan
	// statefulSet, if set, returns the name of a parent's StatefulSet. The default is api.Ref.ChildName.
	statefulSet func(parent string) string
	// editSpec, if set, makes the part of an edit that is particular to the kind.
	editSpec func(next T, edit *parent.Edit)
	// setStatus writes a status whose State is set, and returns the conditions that the object had before.
	// clearStatus, if set, removes what the operator wrote to the status.
	setStatus   func(context.Context, T, parent.Status) (written T, before []metav1.Condition, err error)
	clearStatus func(ctx context.Context, object T, keep []metav1.Condition) (written T, err error)
}

// parentKind hides the type parameter of kind.
type parentKind interface {
	plan(ctx context.Context, r *Reconciler, ref api.Ref) pass
	watch(r *Reconciler, name api.Kind)
	each(name api.Kind, visit func(parent api.Ref, class, group string))
}

func (k *kind[T]) plan(ctx context.Context, r *Reconciler, ref api.Ref) pass {
	object, exists := k.store.Get(ref.Namespace, ref.Name)
	if !exists || k.isParent != nil && !k.isParent(object) {
		in := r.gather(ctx, ref, "", "")
		return pass{in: in, plan: parent.Absent(in)}
	}
	class, group := k.classAndGroup(object)
	in := r.gather(ctx, ref, class, group)
	in.Tenancy = r.Tenants.Snapshot().Decide(ref, object)
	name := ref.ChildName()
	if k.statefulSet != nil {
		name = k.statefulSet(ref.Name)
	}
	return pass{in: in, plan: k.planFor(in, object), statefulSet: name, object: &typedObject[T]{kind: k, reconciler: r, ref: ref, current: object}}
}

func (k *kind[T]) watch(r *Reconciler, name api.Kind) {
	workloads.FollowParents(r.Workloads, name, k.store)
	k.store.OnEach(func(object T) {
		if k.concerns(object) {
			r.queue.Add(api.RefTo(name, object))
		}
	})
}

func (k *kind[T]) each(name api.Kind, visit func(parent api.Ref, class, group string)) {
	for _, object := range k.store.List() {
		if k.concerns(object) {
			class, group := k.classAndGroup(object)
			visit(api.RefTo(name, object), class, group)
		}
	}
}

// parentObject hides the type parameter of typedObject.
type parentObject interface {
	deleting() bool
	edit(context.Context, *parent.Edit) error
	writeStatus(context.Context, parent.Status) error
}

type typedObject[T subsys.Object] struct {
	kind       *kind[T]
	reconciler *Reconciler
	ref        api.Ref
	// current is the version that the plan was made from, or the result of this reconcile's last write to it.
	current T
}

func (o *typedObject[T]) deleting() bool { return o.current.GetDeletionTimestamp() != nil }

func (o *typedObject[T]) edit(ctx context.Context, edit *parent.Edit) (err error) {
	o.current, err = o.kind.store.Edit(ctx, o.current, func(next T) {
		subsys.SetFinalizers(next, edit.Finalizers...)
		workloads.Annotate(next, edit.Annotations)
		if o.kind.editSpec != nil {
			o.kind.editSpec(next, edit)
		}
	})
	return err
}

// writeStatus also updates the metric of parents, and records an event for a new problem.
func (o *typedObject[T]) writeStatus(ctx context.Context, status parent.Status) (err error) {
	status.Conditions = workloads.Conditions(status.Conditions)
	if status.Clear && o.kind.clearStatus != nil {
		o.current, err = o.kind.clearStatus(ctx, o.current, status.Conditions)
	}
	if status.State == "" {
		return err
	}
	var before []metav1.Condition
	object := o.current
	if o.current, before, err = o.kind.setStatus(ctx, object, status); err != nil {
		// An admission policy that refuses other writes to the parent may refuse its status too. The failure is then
		// reported only in an event and in the metric.
		if status.State == plan.Failed && subsys.Fault(err) != nil && o.reconciler.collector.Set(o.ref, status.MetricKind, status.State) {
			o.reconciler.Operator.WarnIfNew(object, nil, status.Conditions[0], status.Conditions[0].Reason)
		}
		return err
	}
	o.reconciler.collector.Set(o.ref, status.MetricKind, status.State)
	switch main := status.Conditions[0]; status.State {
	case plan.Invalid:
		o.reconciler.Operator.WarnIfNew(o.current, before, main, status.InvalidEvent)
	case plan.Failed:
		o.reconciler.Operator.WarnIfNew(o.current, before, main, main.Reason)
	default:
	}
	if certificates := meta.FindStatusCondition(status.Conditions, api.ConditionCertificatesValid); certificates != nil {
		o.reconciler.Operator.WarnIfNew(o.current, before, *certificates, certificates.Reason)
	}
	return nil
}
