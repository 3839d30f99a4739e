package sweep

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/tailbridge/tailbridge/lab/internal/memapi"
	"github.com/tailbridge/tailbridge/lab/internal/node"
	"github.com/tailbridge/tailbridge/lab/tailnet"
)

// quiet is how long the operator must make no call to count as settled. It exceeds its longest backoff.
const quiet = 40 * time.Second

// lab is one run's cluster, tailnet and operator. It lives in a synctest bubble.
type lab struct {
	t        *testing.T
	ctx      context.Context
	running  sync.WaitGroup
	timeline *timeline
	step     step
	// changedAt is when the user's change began, and earlier are the identities before it.
	changedAt time.Time
	earlier   map[string]string
	// pending counts the faults that have yet to end.
	pending atomic.Int32

	server       *memapi.Server
	client       kubernetes.Interface
	node         *node.Node
	registry     *tailnet.Registry
	tailscaleAPI http.Handler
	admin        *tailnet.Admin

	mu       sync.Mutex
	operator *operator
	// total counts all of the operator's calls. counts and calls begin at the user's change.
	total  int
	counts map[call]int
	calls  []occurrence
	// hostnames are by device ID.
	hostnames map[string]string
	// versionBefore is the cluster's resource version before the user's change.
	versionBefore int
	always        func(*lab) error

	fault   fault
	target  occurrence
	struck  bool
	refuses func(call) bool
	// excusedKeys are the IDs of auth keys that the operator had no chance to store or revoke.
	excusedKeys []string
}

// newLab returns a lab in which everything that precedes a step's change is at work.
func newLab(t *testing.T, s step) *lab {
	ctx, cancel := context.WithCancel(context.Background())
	l := &lab{
		t: t, ctx: ctx, step: s, timeline: newTimeline(), server: memapi.New(), registry: tailnet.NewRegistry(),
		counts: map[call]int{}, hostnames: map[string]string{},
	}
	t.Cleanup(func() {
		if t.Failed() || *showTimeline && s.name != "" {
			t.Logf("what happened:\n%s", l.timeline)
		}
		cancel()
		l.running.Wait()
		time.Sleep(time.Minute) // a bubble's clock stops when the test returns, so sleepers must wake first
	})
	mux := http.NewServeMux()
	l.registry.Route(mux)
	l.tailscaleAPI, l.admin = mux, tailnet.NewAdmin("http://tailnet.invalid", &http.Client{Transport: handlerTransport{mux}})
	var err error
	l.client, err = kubernetes.NewForConfig(memapi.Config(l.server.Connect()))
	l.must(err)

	l.must(l.admin.Other().PutClient(ctx, spareClient))
	l.addMachines()
	for _, o := range slices.Concat(fixtures(), s.neighbours, s.members, []object{s.from}) {
		l.change(nil, o)
	}
	l.node, err = node.Start(l.client, operatorNamespace, l.admin, node.Options{Nodes: []string{"a", "b"}, IssueCertificates: true, Poll: time.Hour})
	l.must(err)
	t.Cleanup(func() {
		if err := l.node.Stop(); err != nil {
			l.timeline.note("the stand-in node's last error: %v", err)
		}
	})
	// This setup is most of a run's cost. Delivering events in batches makes it cheaper.
	client := l.server.Connect()
	client.Batch(time.Second)
	l.startOperator(client)
	l.settle()
	client.Batch(0)
	return l
}

type handlerTransport struct{ http.Handler }

func (h handlerTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	answer := httptest.NewRecorder()
	h.ServeHTTP(answer, request)
	return answer.Result(), nil
}

func (l *lab) must(err error) {
	l.t.Helper()
	if err != nil {
		l.t.Fatal(err)
	}
}

// tailnetState has the devices, Services and keys of both tailnets, which share no ID.
func (l *lab) tailnetState() tailnet.State {
	state, err := l.admin.State(context.Background())
	other, otherErr := l.admin.Other().State(context.Background())
	if err := errors.Join(err, otherErr); err != nil {
		l.t.Error(err)
	}
	state.Devices, state.Services, state.Keys = append(state.Devices, other.Devices...), append(state.Services, other.Services...), append(state.Keys, other.Keys...)
	return state
}

// change creates, edits or deletes an object as kubectl does.
func (l *lab) change(from, to object) {
	l.t.Helper()
	client := l.client.CoreV1().RESTClient()
	before, beforeErr := json.Marshal(from)
	after, afterErr := json.Marshal(to)
	l.must(errors.Join(beforeErr, afterErr))
	switch {
	case from != nil && to != nil:
		patch, err := jsonpatch.CreateMergePatch(before, after)
		l.must(err)
		l.must(client.Patch(types.MergePatchType).AbsPath(memapi.Path(to), to.GetName()).Body(patch).Do(l.ctx).Error())
	case from != nil:
		options := &metav1.DeleteOptions{}
		if l.step.foreground {
			options.PropagationPolicy = new(metav1.DeletePropagationForeground)
		}
		l.must(client.Delete().AbsPath(memapi.Path(from), from.GetName()).Body(options).Do(l.ctx).Error())
	case to != nil:
		l.must(client.Post().AbsPath(memapi.Path(to)).Body(after).Do(l.ctx).Error())
	}
}

// later ends a fault after a delay. The lab is not settled until then.
func (l *lab) later(delay time.Duration, end func()) {
	l.pending.Add(1)
	l.running.Go(func() {
		defer l.pending.Add(-1)
		select {
		case <-time.After(delay):
			end()
		case <-l.ctx.Done():
		}
	})
}

// settle waits until every fault has ended and the operator has stopped making calls.
func (l *lab) settle() {
	l.t.Helper()
	const look = 5 * time.Second
	began, busy, seen := time.Now(), time.Now(), -1
	for time.Since(busy) < quiet {
		if time.Since(began) > convergeTimeout {
			l.t.Fatalf("convergence: the operator is still making calls after %s", convergeTimeout)
		}
		time.Sleep(look)
		l.mu.Lock()
		if l.total != seen || l.pending.Load() > 0 {
			busy, seen = time.Now(), l.total
		}
		l.mu.Unlock()
	}
}

// checkAlways reports the first moment at which the step's own check fails. The caller holds the lock.
func (l *lab) checkAlways() {
	if l.always == nil {
		return
	}
	if err := l.always(l); err != nil {
		l.timeline.note("FAILED: %v", err)
		l.t.Errorf("continuity: %v", err)
		l.always = nil
	}
}
