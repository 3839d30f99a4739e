package election

import (
	"errors"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/lab/relay"
	"github.com/tailbridge/tailbridge/lab/rig"
)

func TestShardsFollowReplicasWithoutWaitingForExpiry(t *testing.T) {
	f := newFleet(t, forever)
	f.windDown = func(string) { time.Sleep(200 * time.Millisecond) } // an early release would show as an overlap
	a := f.start("a", 5)
	f.awaitSpread(5, "a")
	b := f.start("b", 5)
	f.awaitSpread(5, "a", "b")
	f.start("c", 5)
	f.awaitSpread(5, "a", "b", "c")
	a.stop()
	f.awaitSpread(5, "b", "c")
	b.stop()
	f.awaitSpread(5, "c")
	f.awaitLeases("member", 1)
}

func TestCutOffReplicaIsFencedAndRejoins(t *testing.T) {
	f := newFleet(t, brief)
	a := f.start("a", 4)
	f.start("b", 4)
	f.awaitSpread(4, "a", "b")
	before := f.current()

	heal := a.relay.Partition()
	defer heal()
	f.awaitSpread(4, "b")
	for _, s := range before {
		if err := sendThroughFence(s.ctx, http.MethodPatch); s.replica == "a" && !errors.Is(err, errLapsed) {
			t.Errorf("a write for %v gave %v", s.shard, err)
		}
	}
	f.awaitLeases("member", 1)
	heal()
	f.awaitSpread(4, "a", "b")
}

func TestShardsOfAnExitedProcessMoveWithoutWaitingForExpiry(t *testing.T) {
	f := newFleet(t, forever)
	crashed := f.start("a", 4)
	f.awaitSpread(4, "a")
	f.start("b", 4)
	f.awaitSpread(4, "a", "b")

	// It releases nothing, as after a crash.
	crashed.relay.Inject(relay.Fault{Status: http.StatusInternalServerError, When: func(relay.Call) bool { return true }})
	crashed.stop()
	<-crashed.done
	f.mu.Lock()
	f.exited = f.announced[:1]
	f.mu.Unlock()
	f.awaitSpread(4, "b")
	f.awaitLeases("member", 1)

	// The Pod has since lost the proof, and its next process has the same name.
	f.mu.Lock()
	f.exited = nil
	f.mu.Unlock()
	f.start("a", 4)
	f.awaitSpread(4, "a", "b")
}

func TestChangingTheCountInARollingUpgrade(t *testing.T) {
	f := newFleet(t, brief)
	f.windDown = func(string) { time.Sleep(200 * time.Millisecond) }
	old1, old2 := f.start("old1", 2), f.start("old2", 2)
	f.awaitSpread(2, "old1", "old2")
	f.start("new1", 5)
	f.awaitSpread(2, "old1", "old2", "new1")
	old1.stop()
	f.start("new2", 5)
	f.awaitSpread(2, "old2", "new1", "new2")
	old2.stop()
	f.awaitSpread(5, "new1", "new2")
	f.awaitLeases("-of-2", 0)
}

// The newcomer's view is empty here, as it is when its watch is behind.
func TestWinnerYieldsToAHolderUnderAnotherCount(t *testing.T) {
	f := newFleet(t, forever)
	f.start("old", 2)
	f.awaitSpread(2, "old")

	shard := api.Shard{Subsystem: "busy", Count: 3}
	newCampaign(t.Context(), f.prepare("new", 3).replica, shard).run()
	lease, err := f.leases.Get(t.Context(), shard.LeaseName(), metav1.GetOptions{})
	if err != nil || holderOf(lease) != "" {
		t.Errorf("want a Lease that was won and released, got %v, %v", lease, err)
	}
	f.awaitSpread(2, "old")
}

func TestFailedReleaseIsRepeated(t *testing.T) {
	f := newFleet(t, forever)
	a := f.start("a", 3)
	f.awaitSpread(3, "a")
	refusals := a.relay.Inject(relay.Fault{Status: http.StatusInternalServerError, Times: 4, When: func(c relay.Call) bool {
		return c.Method == http.MethodPut && !strings.Contains(c.Name, "member")
	}})
	f.start("b", 3)
	f.awaitSpread(3, "a", "b")
	if refusals.Hits() == 0 {
		t.Error("no release was refused")
	}
}

func TestSlowHeartbeatCostsNoConnection(t *testing.T) {
	f := newFleet(t, forever)
	a := f.prepare("a", 1)
	disconnects := 0
	a.disconnect = func() { disconnects++ }
	a.relay.Inject(relay.Fault{Hang: true, When: func(relay.Call) bool { return true }})
	a.timing = timing{brief}
	for want, heard := range []time.Time{time.Now().Add(time.Hour), time.Now()} {
		a.view.leases["a peer's"] = observedLease{at: heard}
		if err := a.heartbeat(); err == nil || disconnects != want {
			t.Errorf("the heartbeat gave %v, after %d disconnections; want %d", err, disconnects, want)
		}
	}
}

func TestDeletedLeasesComeBack(t *testing.T) {
	f := newFleet(t, brief)
	f.start("a", 4)
	f.start("b", 4)
	f.awaitSpread(4, "a", "b")
	if err := f.leases.DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}); err != nil {
		t.Fatal(err)
	}
	f.awaitLeases("tailbridge", 7)
	f.awaitSpread(4, "a", "b")
}

func TestWorkersThatNeverStopAreFencedAndReported(t *testing.T) {
	f := newFleet(t, brief)
	f.windDown = func(replica string) {
		if replica == "a" {
			<-t.Context().Done()
		}
	}
	a := f.start("a", 1)
	f.awaitSpread(1, "a")
	f.start("b", 1)
	rig.Eventually(t, "b to take over while a's workers hang", func() error {
		if a.workersStop() == nil {
			return errors.New("a passes its liveness check")
		}
		if !slices.ContainsFunc(f.current(), func(s span) bool { return s.replica == "b" }) {
			return errors.New("b has no shard")
		}
		return nil
	})
}

func TestValidate(t *testing.T) {
	for want, config := range map[string]Config{
		"--shards is 0":            {LeaseDuration: 15 * time.Second},
		"--shards is 65":           {Shards: 65, LeaseDuration: 15 * time.Second},
		"--lease-duration is 1s":   {Shards: 4, LeaseDuration: time.Second},
		"--lease-duration is 2.5s": {Shards: 4, LeaseDuration: 2500 * time.Millisecond},
	} {
		if err := Run(t.Context(), config, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}
