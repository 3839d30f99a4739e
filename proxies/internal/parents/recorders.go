package parents

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/parent"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/recorder"
	"github.com/tailbridge/tailbridge/subsys"
)

func (r *Reconciler) recorders() parentKind {
	store := r.Operator.Recorders
	return &kind[*api.Recorder]{
		store:         store,
		concerns:      func(*api.Recorder) bool { return true },
		classAndGroup: func(*api.Recorder) (class, group string) { return "", "" },
		statefulSet:   func(name string) string { return name },
		planFor: func(in *parent.Inputs, object *api.Recorder) parent.Plan {
			return recorder.Plan(in, object, r.Workloads.Collision(in.Parent, object.Name, recorder.ServiceAccountName(object)))
		},
		setStatus: func(ctx context.Context, object *api.Recorder, status parent.Status) (*api.Recorder, []metav1.Condition, error) {
			written, err := store.EditStatus(ctx, object, func(next *api.Recorder) {
				conditions := next.Status.Conditions
				subsys.SetConditions(&conditions, next.Generation, api.SideConditions(), status.Conditions...)
				if status.Recorder != nil {
					next.Status = *status.Recorder
				}
				next.Status.Conditions = conditions
			})
			return written, object.Status.Conditions, err
		},
	}
}
