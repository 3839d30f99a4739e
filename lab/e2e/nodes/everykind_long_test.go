//go:build e2e && long

package nodes

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/lab/cluster"
	"github.com/tailbridge/tailbridge/lab/internal/recovery"
	"github.com/tailbridge/tailbridge/lab/internal/workers"
	"github.com/tailbridge/tailbridge/lab/scenario"
	"github.com/tailbridge/tailbridge/lab/tailnet"
	"github.com/tailbridge/tailbridge/lab/tailnet/machine"
)

// everyKind is a scenario with one of every kind of proxy on one worker.
type everyKind struct {
	*scenario.Scenario
	*recovery.Setup
}

func beginWithEveryKind(t *testing.T) everyKind {
	s := scenario.Exclusive(t)
	s.AddPolicy(recovery.Policy)
	laptop := s.MachineWith(machine.Spec{Hostname: s.Name("laptop"), AcceptRoutes: true})
	e := everyKind{s, &recovery.Setup{Lab: s.Lab, ID: s.ID, Laptop: laptop.Machine, Apply: func(text string) error {
		s.Apply(text)
		return nil
	}}}
	s.Must(e.Start(s.Ctx))
	// Kubernetes and the coordination server each take most of a minute to notice that a node is lost.
	s.Must(s.CheckStatus(90 * time.Second))
	return e
}

// do returns a function that undoes the action, which also happens at the scenario's end.
func (e everyKind) do(node string, action workers.Action) (restore func()) {
	e.Helper()
	restore = func() {
		e.Must(workers.Do(e.Ctx, node, workers.Restore))
		e.Object("v1", "Node", "", node).AwaitTrue("Ready")
	}
	e.Cleanup(restore)
	e.Must(workers.Do(e.Ctx, node, action))
	return restore
}

// awaitFlows waits until the given flows, or all if none is given, work steadily. It logs how long each took to
// recover.
func (e everyKind) awaitFlows(since time.Time, names ...string) {
	e.Helper()
	if len(names) == 0 {
		names = slices.Sorted(maps.Keys(e.Flows))
	}
	ctx, cancel := context.WithTimeout(e.Ctx, 3*time.Minute)
	defer cancel()
	for name, at := range e.AwaitAll(ctx, names...) {
		if at.IsZero() {
			e.Must(fmt.Errorf("%s has not recovered: %w", name, errors.Join(ctx.Err(), e.Flows[name](e.Ctx))))
		}
		e.Logf("%4.1f s until %s works", at.Sub(since).Seconds(), name)
	}
}

func (e everyKind) proxies() []corev1.Pod {
	return e.Pods(cluster.Namespace, api.LabelManaged+"=true,statefulset.kubernetes.io/pod-name")
}

func (e everyKind) service(name string) *scenario.Object {
	return e.Object("v1", "Service", e.Namespace, name)
}

// identities describes each proxy's device and the keys in its Secret, and counts the auth keys ever made for tagged devices.
func (e everyKind) identities() string {
	e.Helper()
	state := e.Tailnet()
	text := fmt.Sprintln(len(slices.DeleteFunc(slices.Clone(state.Keys), func(key tailnet.Key) bool { return len(key.Tags) == 0 })), "auth keys")
	for _, pod := range e.proxies() {
		secret, err := scenario.Read[corev1.Secret](e.Object("v1", "Secret", pod.Namespace, pod.Name))
		e.Must(err)
		device, exists := state.Device(string(secret.Data["device_id"]))
		text += fmt.Sprintf("%s: %t %s %s %v, machine key %.8s, written by its Pod: %t\n",
			pod.Name, exists, device.ID, device.Name, device.Addresses, api.Digest(secret.Data["_machinekey"]), string(secret.Data["pod_uid"]) == string(pod.UID))
	}
	return text
}
