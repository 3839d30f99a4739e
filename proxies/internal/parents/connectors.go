package parents

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/parent"
	"github.com/tailbridge/tailbridge/subsys"
)

func (r *Reconciler) connectors() parentKind {
	store := r.Operator.Connectors
	return &kind[*api.Connector]{
		store:    store,
		concerns: func(*api.Connector) bool { return true },
		classAndGroup: func(connector *api.Connector) (class, group string) {
			return api.CanonicalName(connector.Spec.ProxyClass), ""
		},
		planFor: parent.Connector,
		setStatus: func(ctx context.Context, connector *api.Connector, status parent.Status) (*api.Connector, []metav1.Condition, error) {
			written, err := store.EditStatus(ctx, connector, func(next *api.Connector) {
				conditions := next.Status.Conditions
				subsys.SetConditions(&conditions, next.Generation, api.SideConditions(), status.Conditions...)
				if status.Connector != nil {
					next.Status = *status.Connector
				}
				next.Status.Conditions = conditions
			})
			return written, connector.Status.Conditions, err
		},
	}
}
