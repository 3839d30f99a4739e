//go:build e2e && long

package nodes

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/lab/cluster"
	"github.com/tailbridge/tailbridge/lab/internal/recovery"
	"github.com/tailbridge/tailbridge/lab/internal/workers"
	"github.com/tailbridge/tailbridge/lab/scenario"
)

func TestLongEveryKindSurvivesAKilledNode(t *testing.T) { beginWithEveryKind(t).loseNode(workers.Kill) }

func TestLongEveryKindSurvivesAFrozenNode(t *testing.T) {
	beginWithEveryKind(t).loseNode(workers.Freeze)
}

// A partition is the hardest loss, because the old Pods are still running when the node returns.
func TestLongEveryKindSurvivesAPartitionedNode(t *testing.T) {
	beginWithEveryKind(t).loseNode(workers.Partition)
}

func (e everyKind) loseNode(action workers.Action) {
	before, old := e.identities(), e.proxies()
	spared := slices.DeleteFunc(slices.Clone(old), func(pod corev1.Pod) bool { return pod.Spec.NodeName == e.Victim })
	old = slices.DeleteFunc(old, func(pod corev1.Pod) bool { return pod.Spec.NodeName != e.Victim })
	e.Must(scenario.Equal(fmt.Sprint(len(old), len(spared)), "6 3"))
	client := e.Client()
	stopLookups := e.Steady(func() (err error) {
		for range 3 {
			if _, err = client.Probe("lookup", recovery.Record+"."); err == nil {
				break
			}
		}
		return err
	})

	restore, lost := e.do(e.Victim, action), time.Now()
	e.awaitFlows(lost, recovery.EgressGroup, recovery.Nameserver)
	if ready, err := e.Object("v1", "Node", "", e.Victim).Condition("Ready"); err != nil || ready.Status != "True" {
		e.Errorf("the replicas were withdrawn only once Kubernetes had noticed: %v, %v", ready, err)
	}
	e.service("exposed").AwaitFalse(api.ConditionProxyReady, "is on node "+e.Victim)
	e.awaitFlows(lost)
	e.service("exposed").AwaitEvent("NodeLost", e.Victim)
	e.Eventually("every replica is back", func() error { return e.Works(e.Ctx) })
	e.Must(errors.Join(stopLookups().Err(), e.NotRestarted(spared...)(), scenario.Equal(e.identities(), before)))

	stops := map[string]func() scenario.Traffic{}
	for name, flow := range e.Flows {
		stops[name] = e.Steady(func() error { return recovery.Attempt(e.Ctx, flow) })
	}
	moved, returned := e.proxies(), time.Now()
	restore()
	e.Eventually("the old Pods have stopped", func() error {
		for _, pod := range old {
			if _, err := e.Setup.Lab.ProcDir(e.Ctx, &pod); err == nil || !strings.Contains(err.Error(), "no running container") {
				return errors.Join(fmt.Errorf("%s may still be running", pod.Name), err)
			}
		}
		return nil
	})
	e.Logf("%4.1f s of two Pods with one identity", time.Since(returned).Seconds())
	// The coordination server may not show this. If an old Pod stops late, its report stays there until the next
	// change.
	e.Eventually("the new Pods are made to report again", func() error {
		secrets, err := e.Setup.Lab.Client.CoreV1().Secrets(cluster.Namespace).List(e.Ctx, metav1.ListOptions{})
		e.Must(err)
		reporting := slices.DeleteFunc(secrets.Items, func(secret corev1.Secret) bool {
			return secret.Annotations["tailbridge/lost-node"] == "" || !strings.Contains(fmt.Sprintf("%s", secret.Data), "svc:tailbridge-refresh")
		})
		return scenario.Equal(len(reporting), len(old))
	})
	e.awaitFlows(returned)
	// The old Pods may have reported their endpoints to the coordination server, and that they host no Tailscale
	// Service. A new machine knows only what the coordination server tells it.
	newcomer := e.Machine("newcomer")
	e.Within(3*time.Minute, "the coordination server knows only the new Pods", func() error { return errors.Join(e.Works(e.Ctx), e.pathsAreDirect(newcomer, moved)) })
	for name, stop := range stops {
		e.Logf("%4.1f s was the longest that %s failed after the return", stop().LongestGap.Seconds(), name)
	}
	e.Must(errors.Join(e.NotRestarted(moved...)(), scenario.Equal(e.identities(), before)))
	for _, pod := range spared { // the operator that was cut off got no answer from these Pods
		marks, err := e.Setup.Lab.Client.CoreV1().Events(pod.Namespace).List(e.Ctx, metav1.ListOptions{FieldSelector: "reason=NodeUnreachable,involvedObject.uid=" + string(pod.UID)})
		e.Must(errors.Join(err, scenario.Equal(fmt.Sprint(len(marks.Items), " marks on ", pod.Name), "0 marks on "+pod.Name)))
	}
}

// pathsAreDirect is a check that a machine reaches each of these Pods at the Pod's own address. That works only if
// the machine knows the Pod's current disco key and endpoints.
func (e everyKind) pathsAreDirect(from *scenario.Machine, pods []corev1.Pod) (errs error) {
	for _, pod := range pods {
		secret, err := scenario.Read[corev1.Secret](e.Object("v1", "Secret", pod.Namespace, pod.Name))
		e.Must(err)
		device := e.AwaitDevice(string(secret.Data["device_id"]))
		out, err := from.Tailscale(e.Ctx, "ping", "--c=2", "--timeout=1s", device.Addresses[0].String())
		errs = errors.Join(errs, err, scenario.Contains(pod.Name+": "+out, "via "+pod.Status.PodIP+":"))
	}
	return errs
}
