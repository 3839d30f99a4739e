package scenario

import (
	"fmt"
	"strconv"
	"time"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/lab/cluster"
)

// Operators selects the operator's Pods.
const Operators = api.OperatorSelector

func (s *Scenario) mustBeExclusive() {
	s.Helper()
	if !s.exclusive {
		s.Fatal("this disturbs other scenarios: begin with scenario.Exclusive")
	}
}

// Upgrade runs helm upgrade with flags such as "--set", "a=b" on top of the
// lab's values, and waits for the operators. It is undone at the scenario's end.
func (s *Scenario) Upgrade(flags ...string) {
	s.Helper()
	s.mustBeExclusive()
	s.Cleanup(func() { s.Must(s.Lab.Install(s.Ctx)) })
	s.Must(s.Lab.Install(s.Ctx, flags...))
}

// ScaleOperators sets the number of operators and waits for it. It is undone at the scenario's end.
func (s *Scenario) ScaleOperators(replicas int) {
	s.Helper()
	s.mustBeExclusive()
	operators := s.Object("apps/v1", "Deployment", cluster.Namespace, cluster.Release)
	scale := func(replicas string) {
		operators.Patch("spec: {replicas: " + replicas + "}")
		s.Must(s.Lab.AwaitRollout(s.Ctx, cluster.Namespace, cluster.Release))
	}
	before := operators.Field(".spec.replicas")
	s.Cleanup(func() { scale(before) })
	scale(fmt.Sprint(replicas))
}

// EditCorefile changes cluster DNS and waits until only Pods with the new
// text serve. It is undone at the scenario's end.
func (s *Scenario) EditCorefile(edit func(corefile string) string) {
	s.Helper()
	s.mustBeExclusive()
	config := s.Object("v1", "ConfigMap", "kube-system", "coredns")
	set := func(corefile string) {
		config.Patch(fmt.Sprintf("data: {Corefile: %q}", corefile))
		s.restart("kube-system", "coredns")
	}
	before := config.Field(".data.Corefile")
	s.Cleanup(func() { set(before) })
	set(edit(before))
}

func (s *Scenario) restart(namespace, deployment string) {
	s.Helper()
	s.mustBeExclusive()
	s.Object("apps/v1", "Deployment", namespace, deployment).Patch(
		fmt.Sprintf("spec: {template: {metadata: {annotations: {kubectl.kubernetes.io/restartedAt: %q}}}}", time.Now().Format(time.RFC3339Nano)))
	s.Must(s.Lab.AwaitRollout(s.Ctx, namespace, deployment))
}

// Drain evicts a worker's Pods as kubectl drain does. The worker takes Pods again at the scenario's end.
func (s *Scenario) Drain(node string) {
	s.Helper()
	s.mustBeExclusive()
	s.Cleanup(func() { s.Object("v1", "Node", "", node).Patch("spec: {unschedulable: null}") })
	// A built-in proxy keeps temporary files in an emptyDir.
	_, err := s.Lab.Kubectl(s.Ctx, "drain", node, "--timeout=5m", "--delete-emptydir-data="+strconv.FormatBool(cluster.Builtin()))
	s.Must(err)
}
