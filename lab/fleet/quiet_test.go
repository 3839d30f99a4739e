package fleet

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/lab/relay"
	"github.com/tailbridge/tailbridge/lab/rig"
	"github.com/tailbridge/tailbridge/lab/tailnet"
)

// oneOfEachAtRest adds the egress Service's target, whose absence the next poll would report.
func oneOfEachAtRest(r *rig.Rig) []parent {
	key, err := r.Tailnet.CreateKey(context.Background(), tailnet.Identity{Tags: []string{"tag:k8s"}})
	r.Must(err)
	_, err = r.Tailnet.Join(context.Background(), key.Secret, "ledger")
	r.Must(err)
	return oneOfEach(r)
}

// The caches are Go maps, so each reconcile meets its objects in another order.
func TestSettledClusterCostsNoWrites(t *testing.T) {
	r := start(t, rig.Options{Replicas: 2, Flags: []string{briefLeases}})
	parents := oneOfEachAtRest(r)
	first, second := r.Operators[0], r.Operators[1]
	quiet := func(name string, disturb func(*rig.Rig)) {
		t.Run(name, func(t *testing.T) {
			r := r.With(t)
			r.AssertQuiet(func() {
				disturb(r)
				r.AwaitShards()
			})
		})
	}
	quiet("100 reconciles of everything", func(r *rig.Rig) {
		for i := range 100 {
			before := r.Metric("tailbridge_reconciles_total")
			for _, p := range parents {
				p.Patch(fmt.Sprintf(`metadata: {annotations: {example.com/touched: "%d"}}`, i))
			}
			awaitMetric(r, before+float64(len(parents)), "tailbridge_reconciles_total")
		}
	})
	quiet("a rolling restart", func(*rig.Rig) {
		first.Restart()
		second.Restart()
	})
	quiet("a crash", func(*rig.Rig) { first.Kill() })
	quiet("a cold start", func(*rig.Rig) {
		second.Stop()
		first.Start()
	})
}

func TestWriteBudgetOfADedicatedEgressService(t *testing.T) {
	r := start(t, rig.Options{Replicas: 2, Flags: []string{longLeases}})
	r.Settle()
	before := len(r.Writes())
	within := func(budget int, until string) {
		r.Settle()
		writes := where(r.Writes()[before:], isChange)
		t.Logf("%d writes until %s", len(writes), until)
		if len(writes) > budget {
			t.Errorf("the budget is %d:\n%s", budget, rig.Listing(writes))
		}
	}
	release := r.Node.Park("")
	service := r.Apply(rig.Egress("ledger"))
	service.Await(api.ConditionProxyReady, "False", "nodes are available")
	within(10, "the Pod is parked")
	release()
	service.Await(api.ConditionProxyReady, "True")
	within(13, "ready")
	if keys := r.TailnetState().Count(tailnet.Call{Op: tailnet.OpCreateKey}); keys != 1 {
		t.Errorf("made %d auth keys", keys)
	}
}

func TestLostRacesAreRetriedQuietly(t *testing.T) {
	r := start(t, rig.Options{Flags: []string{longLeases}})
	seen := map[string]bool{} // the relay calls When under its lock
	races := r.Operators[0].Relay.Inject(relay.Fault{Status: http.StatusConflict, When: func(c relay.Call) bool {
		target := strings.Join([]string{c.Method, c.Resource, c.Subresource, c.Namespace, c.Name}, " ")
		first := isChange(c) && !seen[target] && c.Name != "tailbridge-nodeport-range" // a probe that is always refused
		seen[target] = true
		return first
	}})
	oneOfEachAtRest(r)
	r.Settle()

	if races.Hits() < 20 {
		t.Errorf("only %d writes lost a race", races.Hits())
	}
	if complaints := r.Complaints(); len(complaints) > 0 {
		t.Errorf("the log has:\n%s", strings.Join(complaints, ""))
	}
	events, err := r.Client.CoreV1().Events("").List(t.Context(), metav1.ListOptions{FieldSelector: "type=Warning"})
	r.Must(err)
	if i := slices.IndexFunc(events.Items, func(e corev1.Event) bool {
		return !rig.FromAllocator(e) && (e.Namespace == r.Namespace || strings.HasSuffix(e.InvolvedObject.Name, r.Namespace))
	}); i >= 0 {
		t.Errorf("a warning: %s", events.Items[i].Message)
	}
	for _, write := range r.Writes() {
		if text := string(write.Body); write.Method == http.MethodPatch && (strings.Contains(text, `Failed"`) || strings.Contains(text, "injected")) {
			t.Errorf("a failed condition: %s", write)
		}
	}
	wantNoStrayKeys(t, r)
}

// wantNoStrayKeys fails the test if a usable auth key remains once every proxy has joined.
func wantNoStrayKeys(t *testing.T, r *rig.Rig) {
	t.Helper()
	if stray := where(r.TailnetState().Keys, tailnet.Key.Usable); len(stray) > 0 {
		t.Errorf("%d auth keys are still usable, such as %q", len(stray), stray[0].Description)
	}
}
