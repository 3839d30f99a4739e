package continuity

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/tailbridge/tailbridge/lab/apiserver"
	"github.com/tailbridge/tailbridge/lab/relay"
	"github.com/tailbridge/tailbridge/lab/tailnet"
)

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		check(t, err)
		return value
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// The test delays the checker's watch of Secrets, and later restarts the API server.
func TestLateAndMissedEventsAreJudgedByWhenTheyHappened(t *testing.T) {
	ctx, server := t.Context(), apiserver.New(t, apiserver.Options{NoCRDs: true})
	stand := must(tailnet.Listen("127.0.0.1:0"))(t)
	defer stand.Close()
	link := must(relay.Start(server.Config, nil))(t)
	defer link.Close()
	admin, secrets := stand.Admin(), server.Client.CoreV1().Secrets("tailscale")
	must(server.Client.CoreV1().Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "tailscale"}}, metav1.CreateOptions{}))(t)
	device := must(admin.Join(ctx, must(admin.CreateKey(ctx, tailnet.Identity{Tags: []string{"tag:k8s"}}))(t).Secret, "edge"))(t)
	must(secrets.Create(ctx, state(0, device.ID), metav1.CreateOptions{}))(t)

	checker := must(Start(ctx, must(kubernetes.NewForConfig(link.Config))(t), "tailscale", admin))(t)
	delay := func() *relay.Injection {
		held := link.Inject(relay.Fault{Hang: true, When: func(call relay.Call) bool { return call.Resource == "secrets" }})
		link.Drop()
		return held
	}
	wantViolations := func(want ...string) {
		t.Helper()
		var got []string
		for _, violation := range must(checker.Violations(ctx))(t) {
			got = append(got, violation.Detail)
		}
		if !slices.Equal(got, want) {
			t.Fatalf("got %q, want %q", got, want)
		}
	}

	check(t, checker.Protect(ctx, group))
	held := delay()
	must(secrets.Update(ctx, state(0, "second"), metav1.UpdateOptions{}))(t)
	check(t, admin.DeleteDevice(ctx, device.ID))
	check(t, checker.Release(ctx, group))
	must(secrets.Update(ctx, state(0, "third"), metav1.UpdateOptions{}))(t)
	held.Clear()
	early := []string{"the device n1CNTRL in Secret edge-0 was removed", "the device n1CNTRL was deleted from the tailnet"}
	wantViolations(early...)

	check(t, checker.Protect(ctx, group))
	held = delay()
	check(t, secrets.Delete(ctx, "edge-0", metav1.DeleteOptions{}))
	check(t, server.Restart(ctx))
	held.Clear()
	wantViolations(append(early, "the device third in Secret edge-0 was removed")...)
}
