package fleet

import (
	"fmt"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/lab/relay"
	"github.com/tailbridge/tailbridge/lab/rig"
)

// The rig installs the chart's RBAC with watchNamespaces, and fails a test in which it refuses a write.
func TestLargeSharedCluster(t *testing.T) {
	r := start(t, rig.Options{Flags: []string{longLeases, "--pprof", "--shards=1"}})
	operator := r.Operators[0]
	elsewhere := r.Applyf(`{apiVersion: v1, kind: Namespace, metadata: {name: beside-%s}}`, r.Namespace).Name
	for _, resource := range [][2]string{{"", "services"}, {"networking.k8s.io", "ingresses"}, {"discovery.k8s.io", "endpointslices"}, {"", "secrets"}} {
		if mayList(t, r, elsewhere, resource[0], resource[1]) {
			t.Errorf("the operator may list %s in a namespace that it does not serve", resource[1])
		}
	}
	if !mayList(t, r, r.Namespace, "", "services") || mayList(t, r, r.Namespace, "", "secrets") {
		t.Error("in a served namespace, want the right to list Services and not Secrets")
	}

	before := liveObjects(r, operator)
	const crowd = 5000
	var creating errgroup.Group
	creating.SetLimit(4)
	for i := range crowd {
		creating.Go(func() error {
			_, err := r.Client.CoreV1().Services(elsewhere).Create(t.Context(), &corev1.Service{
				ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("other", i), Annotations: map[string]string{api.AnnotationTailnetIP: "100.64.0.9"}},
				Spec:       corev1.ServiceSpec{Type: corev1.ServiceTypeExternalName, ExternalName: "example.com"},
			}, metav1.CreateOptions{})
			return err
		})
	}
	r.Must(creating.Wait())
	r.AssertQuiet(operator.Restart)
	if grown := liveObjects(r, operator) - before; grown > 2*crowd {
		t.Errorf("the heap has %v more objects, as if it held the other namespace's Services", grown)
	}

	// More calls hang than the one shard has workers.
	hung := operator.Relay.Inject(relay.Fault{Hang: true, When: func(c relay.Call) bool { return isChange(c) && strings.HasPrefix(c.Name, "slow") }})
	var slow []*rig.Object
	for i := range 6 {
		slow = append(slow, r.Apply(rig.Egress(fmt.Sprint("slow", i))))
	}
	awaitMetric(r, float64(len(slow)), "tailbridge_reconciles_in_progress", `subsystem="proxies"`)
	oneOfEach(r)
	hung.Clear()
	for _, service := range slow {
		service.Await(api.ConditionProxyReady, "True")
	}
}

func mayList(t *testing.T, r *rig.Rig, namespace, group, resource string) bool {
	review, err := r.Client.AuthorizationV1().SubjectAccessReviews().Create(t.Context(), &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
		User:               "system:serviceaccount:" + r.OperatorNamespace + ":tailbridge",
		ResourceAttributes: &authorizationv1.ResourceAttributes{Namespace: namespace, Verb: "list", Group: group, Resource: resource},
	}}, metav1.CreateOptions{})
	r.Must(err)
	return review.Status.Allowed
}

// liveObjects counts what a replica's heap holds after a collection.
func liveObjects(r *rig.Rig, o *rig.Operator) float64 {
	_, err := o.Get("/debug/pprof/heap?gc=1")
	r.Must(err)
	m, err := o.Metrics()
	r.Must(err)
	return m.Sum("go_memstats_heap_objects")
}

func TestFullGroupRefusesTheNextMember(t *testing.T) {
	r := start(t, rig.Options{Flags: []string{longLeases}})
	outbound := group(r, "out", "type: egress, replicas: 1")
	ports := make([]string, 1000)
	for i := range ports {
		ports[i] = fmt.Sprintf("{name: p%d, port: %[1]d}", i+1)
	}
	wide := r.Apply(strings.Replace(rig.Egress("wide", memberOf(outbound)), "{name: sql, port: 5432}", strings.Join(ports, ","), 1))
	wide.Await(api.ConditionEgressReady, "True")
	next := r.Apply(rig.Egress("next", memberOf(outbound)))
	next.Await(api.ConditionEgressReady, "False", "is full", "1000 ports")
	r.AssertQuiet(r.Operators[0].Restart)
	wide.Await(api.ConditionEgressReady, "True")

	wide.Delete()
	next.Await(api.ConditionEgressReady, "True")
}
