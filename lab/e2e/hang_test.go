//go:build e2e

package e2e

import (
	"errors"
	"os/exec"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/lab/cluster"
	"github.com/tailbridge/tailbridge/lab/process"
	"github.com/tailbridge/tailbridge/lab/scenario"
	"github.com/tailbridge/tailbridge/lab/tools"
)

// hang stops tailscaled, and leaves running the process that started it. The built-in proxy is only one process.
func hang(s *scenario.Scenario, pod corev1.Pod) (at time.Time) {
	s.Helper()
	if isBuiltin(pod) {
		s.Must(s.Lab.Signal(s.Ctx, &pod, syscall.SIGSTOP))
		return time.Now()
	}
	_, err := s.Exec(pod.Namespace, pod.Name, "killall", "-STOP", "tailscaled")
	s.Must(err)
	return time.Now()
}

func TestHungDedicatedProxyIsRestarted(t *testing.T) {
	s := scenario.Shared(t)
	machine := s.Machine("ledger")
	wiki, ledger := applyExposed(s, "wiki"), applyEgress(s, "ledger")
	s.Backend("wiki")
	flows := map[*scenario.Object]func() error{
		wiki:   machine.Fetches("http://"+s.FQDN("wiki"), "wiki 8080"),
		ledger: s.Client().Fetches("https://"+machine.Name, machine.Name),
	}
	for service, flow := range flows {
		service.AwaitTrue(api.ConditionProxyReady)
		s.Eventually(service.Name+" carries traffic", flow)
	}
	device := s.AwaitDevice(s.Name("wiki"))

	began := hang(s, wiki.AwaitPods(1)[0])
	hang(s, ledger.AwaitPods(1)[0])
	for service := range flows {
		service.AwaitFalse(api.ConditionProxyReady, "has stopped answering")
	}
	s.Logf("the conditions were false after %s", time.Since(began).Round(time.Second))
	for service, flow := range flows {
		s.Within(rollout, service.Name+" carries traffic again", flow)
		service.AwaitTrue(api.ConditionProxyReady)
	}
	s.Logf("both carried traffic again after %s", time.Since(began).Round(time.Second))
	s.Must(scenario.Equal(s.AwaitDevice(s.Name("wiki")).ID, device.ID))
}

func TestHungReplicaOfAGroupIsRestarted(t *testing.T) {
	s := scenario.Shared(t)
	machine := s.Machine("ledger")
	group, ledger := applyEgressGroup(s)
	ledger.AwaitTrue(api.ConditionEgressReady, "every replica")
	reached := s.Client().Fetches("https://"+machine.Name, machine.Name)
	s.Eventually("the group carries traffic", reached)
	pods := group.AwaitPods(2)

	began := hang(s, pods[0])
	s.Eventually("the replica is withdrawn", func() error {
		condition, err := ledger.Condition(api.ConditionEgressReady)
		return errors.Join(err, scenario.Equal(condition.Reason, api.ReasonPartiallyReadyToRoute))
	})
	s.Logf("the replica was withdrawn after %s", time.Since(began).Round(time.Second))
	s.Eventually("the other carries the traffic", reached)
	s.Eventually("the kubelet restarts it", scenario.Fails(s.NotRestarted(pods[0])))
	ledger.AwaitTrue(api.ConditionEgressReady, "every replica")
	s.Must(s.NotRestarted(pods[1])())
}

func TestProxyThatIsCutOffIsNotTakenForHung(t *testing.T) {
	s := scenario.Shared(t)
	// Of all proxies, a group's have the probes that restart a Pod soonest.
	group, _ := applyEgressGroup(s, "type: egress", "type: egress\n  replicas: 1")
	group.AwaitTrue(api.ConditionProxyGroupReady)
	pod := group.AwaitPods(1)[0]
	// The coordination server and the relay listen on the node's address. The kubelet's probes come from the bridge's
	// address.
	blackhole := func(verb string) {
		proc, err := s.Lab.ProcDir(s.Ctx, &pod)
		s.Must(err)
		for _, address := range []string{s.Object("v1", "Service", "default", "kubernetes").Field(".spec.clusterIP"), cluster.NodeIPv4} {
			s.Must(process.InNetwork(proc+"/ns/net", exec.CommandContext(s.Ctx, tools.Must(t, "ip"), "route", verb, "blackhole", address).Run))
		}
	}
	blackhole("add")
	s.Consistently(45*time.Second, "the proxy is left alone", func() error {
		return errors.Join(s.NotRestarted(pod)(), scenario.Equal(api.IsPodReady(&group.Pods()[0]), true))
	})
	blackhole("del")
}
