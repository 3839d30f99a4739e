package fleet

import (
	"fmt"
	"net/http"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/lab/relay"
	"github.com/tailbridge/tailbridge/lab/rig"
	"github.com/tailbridge/tailbridge/lab/scenario"
	"github.com/tailbridge/tailbridge/lab/tailnet"
)

// pauseAfter stops whichever replica first completes a call of this sort. The
// function that it returns waits for that, and names the replica.
func pauseAfter(r *rig.Rig, when func(relay.Call) bool) func() *rig.Operator {
	paused := make(chan *rig.Operator, 1)
	var once sync.Once
	for _, o := range r.Operators {
		o.Relay.Inject(relay.Fault{When: when, After: func(relay.Call) {
			once.Do(func() {
				o.Signal(syscall.SIGSTOP)
				paused <- o
			})
		}})
	}
	return func() *rig.Operator {
		r.Eventually("a replica to be paused", func() error {
			if len(paused) == 0 {
				return fmt.Errorf("the writes were:\n%s", rig.Listing(r.Writes()))
			}
			return nil
		})
		return <-paused
	}
}

func TestOwnerPausedAfterItsFirstCreate(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		apply            func(*rig.Rig) parent
		secrets, devices int
	}{
		"dedicated": {func(r *rig.Rig) parent { return parent{r.Apply(rig.LoadBalancer("wiki")), api.ConditionProxyReady} }, 1, 1},
		"group":     {func(r *rig.Rig) parent { return parent{group(r, "out", "type: egress"), api.ConditionProxyGroupReady} }, 4, 2},
	} {
		t.Run(name, func(t *testing.T) {
			r := start(t, rig.Options{Replicas: 2, Flags: []string{briefLeases}})
			r.Settle()
			awaitPause := pauseAfter(r, isCreate)
			p := tc.apply(r)
			owner := awaitPause()
			p.await()

			resumed := time.Now()
			owner.Signal(syscall.SIGCONT)
			awaitMetric(r, 1, "tailbridge_shard_handovers_total", `outcome="lost"`)
			r.AwaitShards()
			r.Settle()
			late := where(owner.Relay.Writes(), func(c relay.Call) bool { return isChange(c) && c.At.After(resumed) && c.Status < 300 })
			if len(late) > 0 {
				t.Errorf("the old owner went on writing:\n%s", rig.Listing(late))
			}
			children, devices := p.Children(), r.TailnetState().Devices
			if countOf("StatefulSet", children) != 1 || countOf("Secret", children) != tc.secrets || len(devices) != tc.devices {
				t.Errorf("there are %d devices and %q", len(devices), children)
			}
			wantNoOverlap(t, r, nil)
		})
	}
}

// Two of Tailscale's operators, which elect no leader, each make a proxy under a random name.
func TestDuplicatesOfAnEarlierInstallationAreReportedAndRemoved(t *testing.T) {
	r := start(t, rig.Options{Replicas: -1})
	service := r.Apply(rig.LoadBalancer("wiki"))
	for _, name := range []string{"ts-wiki-aaaaa", "ts-wiki-bbbbb"} {
		key, err := r.Tailnet.CreateKey(t.Context(), tailnet.Identity{Tags: []string{"tag:k8s"}})
		r.Must(err)
		labels := fmt.Sprintf(`tailscale.com/managed: "true", tailscale.com/parent-resource: wiki, tailscale.com/parent-resource-ns: %s, tailscale.com/parent-resource-type: svc`, r.Namespace)
		r.Applyf(`
{apiVersion: v1, kind: Service, metadata: {name: %[1]s, namespace: %[2]s, labels: {%[3]s}}, spec: {clusterIP: None, selector: {app: old}}}
---
{apiVersion: v1, kind: Secret, metadata: {name: %[1]s-0, namespace: %[2]s, labels: {%[3]s}},
  stringData: {cap-107.hujson: '{"Version":"alpha0","Hostname":"wiki","AuthKey":"%[4]s"}'}}
---
{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: %[1]s, namespace: %[2]s, labels: {%[3]s}},
  spec: {serviceName: %[1]s, selector: {matchLabels: {app: old}}, template: {metadata: {labels: {app: old, %[3]s}}, spec: {containers: [{name: tailscale, image: tailscale}]}}}}`,
			name, r.OperatorNamespace, labels, key.Secret)
	}
	r.Eventually("both proxies to join", func() error { return scenario.Equal(len(r.TailnetState().Devices), 2) })

	r.StartOperator()
	service.Await(api.ConditionProxyReady, "True")
	service.Await(api.ConditionSettingsApplied, "False", "ts-wiki-bbbbb", "duplicate")
	service.Delete()
	service.AwaitGone()
	r.Eventually("nothing to be left", func() error { return scenario.Equal(len(service.Children())+len(r.TailnetState().Devices), 0) })
}

func TestLateCreateIsUndone(t *testing.T) {
	r := start(t, rig.Options{Flags: []string{briefLeases}})
	slow := r.Operators[0]
	held := slow.Relay.Inject(relay.Fault{Hang: true, When: func(c relay.Call) bool { return isCreate(c) && c.Resource == "statefulsets" }})
	service := r.Apply(rig.Egress("ledger"))
	awaitHit(r, held)
	slow.Kill()
	r.StartOperator()
	service.Await(api.ConditionProxyReady, "True")
	service.Delete()
	service.AwaitGone()

	held.Clear()
	r.Eventually("the late StatefulSet to come and go", func() error {
		arrived := slices.ContainsFunc(slow.Relay.Writes(), func(c relay.Call) bool { return c.Resource == "statefulsets" && c.Status == http.StatusCreated })
		if children, devices := service.Children(), r.TailnetState().Devices; !arrived || len(children)+len(devices) > 0 {
			return fmt.Errorf("arrived: %t; there are %q and %d devices", arrived, children, len(devices))
		}
		return nil
	})
}

func awaitHit(r *rig.Rig, fault *relay.Injection) {
	r.Eventually("the fault to strike", func() error {
		if fault.Hits() == 0 {
			return fmt.Errorf("the writes were:\n%s", rig.Listing(r.Writes()))
		}
		return nil
	})
}

// After a broken connection, each watch resumes at a different time. A replica that sees a child before its parent
// must not treat the child as an orphan.
func TestSuccessorWithALaggingWatchDestroysNothing(t *testing.T) {
	t.Parallel()
	for _, lagging := range []string{"services", "secrets", "statefulsets", "proxyclasses", "ingresses"} {
		t.Run(lagging, func(t *testing.T) {
			r := start(t, rig.Options{Replicas: 2, Flags: []string{briefLeases}})
			first, successor := r.Operators[0], r.Operators[1]
			lag := successor.Relay.Inject(relay.Fault{Hang: true, When: func(c relay.Call) bool {
				return c.Method == http.MethodGet && c.Resource == lagging && c.Name == ""
			}})
			successor.Relay.Drop()
			awaitHit(r, lag)
			successor.Signal(syscall.SIGSTOP)
			parents := oneOfEach(r)
			first.Stop()
			devices := r.TailnetState().Devices

			successor.Signal(syscall.SIGCONT)
			awaitMetric(r, 1, "tailbridge_shard_handovers_total", `outcome="lost"`)
			r.AwaitShards()
			awaitMetric(r, 2*float64(len(parents)), "tailbridge_reconciles_total")
			lag.Clear()
			r.Settle()
			for _, p := range parents {
				p.await()
			}
			if deletes := where(successor.Relay.Writes(), func(c relay.Call) bool { return isChange(c) && c.Method == http.MethodDelete }); len(deletes) > 0 {
				t.Errorf("the successor deleted:\n%s", rig.Listing(deletes))
			}
			for _, device := range devices {
				if _, exists := r.TailnetState().Device(device.ID); !exists {
					t.Errorf("the successor removed the device %s", device.Name)
				}
			}
		})
	}
}

func TestChangingTheShardCountInARollingUpgrade(t *testing.T) {
	r := start(t, rig.Options{Replicas: 2, Flags: []string{"--shards=2"}})
	var services []*rig.Object
	step := func() {
		for range 3 {
			services = append(services, r.Apply(rig.Egress(fmt.Sprint("ledger", len(services)))))
		}
	}
	for _, old := range slices.Clone(r.Operators) {
		step()
		r.StartOperator("--shards=5")
		step()
		old.Stop()
	}
	step()
	awaitMetric(r, 2*5, "tailbridge_shards", `subsystem="proxies"`)
	r.AwaitShards()
	for _, service := range services {
		service.Await(api.ConditionProxyReady, "True")
		rig.Await(service, func(s *corev1.Service) error { return pointsAtItsProxy(r, s) })
	}
	if devices := r.TailnetState().Devices; len(devices) != len(services) {
		t.Errorf("%d Services have %d devices", len(services), len(devices))
	}
	terms := wantNoOverlap(t, r, nil)
	for _, count := range []int{2, 5} {
		if !slices.ContainsFunc(terms, func(t term) bool { return t.Shards == count }) {
			t.Errorf("no term was under the count %d", count)
		}
	}
}
