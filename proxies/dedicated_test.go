package proxies_test

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/lab/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

// awaitEmpty waits until nothing is left in the cluster or the tailnet.
func awaitEmpty(r *rig.Rig) {
	r.Eventually("everything to be removed", func() error {
		if children, state := r.Children(), r.TailnetState(); len(children)+len(state.Devices)+len(state.Services) > 0 {
			return fmt.Errorf("left are %v, the devices %+v and the Services %+v", children, state.Devices, state.Services)
		}
		return nil
	})
}

func equal[T comparable](what string, got, want T) error {
	if got != want {
		return fmt.Errorf("%s is %v, want %v", what, got, want)
	}
	return nil
}

func TestEgressFromCreationToDeletion(t *testing.T) {
	t.Parallel()
	r := rig.New(t, rig.Options{Flags: []string{"--cluster-domain=Corp.Internal."}})
	ledger := r.Apply(rig.Egress("ledger"))
	ledger.Await(api.ConditionProxyReady, "True")
	name := ledger.Ref().ChildName()
	rig.Await(ledger, func(service *corev1.Service) error {
		return equal("externalName", service.Spec.ExternalName, name+"."+r.OperatorNamespace+".svc.corp.internal")
	})
	rig.Await(r.Object("v1", "Service", name), func(front *corev1.Service) error {
		return equal("the record", front.Annotations[api.AnnotationDNSName], "ledger.lab.ts.net")
	})
	r.AssertQuiet(func() { r.Operators[0].Restart() })
	ledger.Delete()
	ledger.AwaitGone()
	awaitEmpty(r)
}
