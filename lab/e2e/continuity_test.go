//go:build e2e

package e2e

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/lab/cluster"
	"github.com/tailbridge/tailbridge/lab/scenario"
	"github.com/tailbridge/tailbridge/lab/tailnet"
)

// withdrawalDelay is long enough for a proxy to reload its config, and for peers to leave a host that withdrew.
const withdrawalDelay = 20 * time.Second

func TestDeviceSurvivesFailingLogins(t *testing.T) {
	s := scenario.Shared(t)
	service := applyExposed(s, "wiki")
	s.Backend("wiki")
	reached := s.Machine("laptop").Fetches("http://"+s.FQDN("wiki"), "wiki 8080")
	s.Eventually("the Service carries traffic", reached)
	service.AwaitTrue(api.ConditionProxyReady)
	device := s.AwaitDevice(s.Name("wiki"))
	kept := func() error {
		now, _ := s.Tailnet().Device(device.Name)
		keys, _ := ownKeys(s)
		return errors.Join(scenario.Equal(fmt.Sprint(now.ID, now.Addresses), fmt.Sprint(device.ID, device.Addresses)), scenario.Equal(len(keys), 1))
	}

	for _, status := range []int{http.StatusTooManyRequests, http.StatusBadGateway} {
		clearFault, err := s.Admin.Inject(s.Ctx, tailnet.Fault{Op: tailnet.OpLogin, Tag: s.Tag, Status: status})
		s.Must(err)
		s.Cleanup(clearFault)
		// The operator restarts a Pod that cannot log in, so there may be none at this moment.
		s.Eventually("the Pod is deleted", func() error {
			return s.Lab.Client.CoreV1().Pods(cluster.Namespace).Delete(s.Ctx, service.Ref().ChildName()+"-0", metav1.DeleteOptions{})
		})
		s.Eventually("a login fails", func() error {
			return scenario.Equal(s.Tailnet().Count(tailnet.Call{Op: tailnet.OpLogin, Tag: s.Tag, Status: status}) > 0, true)
		})
		s.Consistently(15*time.Second, "the device is kept", kept)
		clearFault()
	}
	s.Within(rollout, "the Service carries traffic again", reached)
	service.AwaitTrue(api.ConditionProxyReady)
	s.Must(kept())
}

// refuseWrites makes the API server refuse changes to a ConfigMap, until the returned object is deleted.
func refuseWrites(s *scenario.Scenario, configMap string) (binding *scenario.Object) {
	s.Helper()
	binding = s.Apply(`
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: $ID}
spec:
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [CREATE, UPDATE], resourceNames: [` + configMap + `]}]}
  validations: [{expression: "false", reason: Forbidden}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: $ID}
spec: {policyName: $ID, validationActions: [Deny]}`)
	s.Eventually("the policy is in force", func() error {
		_, err := s.Lab.Client.CoreV1().ConfigMaps(cluster.Namespace).Patch(s.Ctx, configMap, types.MergePatchType,
			[]byte(`{"data": {"trial": ""}}`), metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}})
		return scenario.Contains(fmt.Sprint(err), "ValidatingAdmissionPolicy")
	})
	return binding
}

// applyIngressMember adds an Ingress for s.Name(name) to the group of applyIngressGroup.
func applyIngressMember(s *scenario.Scenario, name string) *scenario.Object {
	s.Helper()
	return s.Apply(fmt.Sprintf(`
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: %[1]s, annotations: {tailscale.com/proxy-group: inbound-$ID, tailscale.com/tags: $TAG}}
spec: {ingressClassName: tailscale, tls: [{hosts: [%[1]s-$ID]}], defaultBackend: {service: {name: wiki, port: {name: http}}}}`, name))
}

func TestRefusedReportDelaysOnlyTheNewIngress(t *testing.T) {
	s := scenario.Shared(t)
	group, wiki, database := applyIngressGroup(s)
	laptop := s.Machine("laptop")
	wiki.AwaitTrue(api.ConditionProxyReady)
	database.AwaitTrue(api.ConditionIngressConfigured)
	hosted := func() error { return errors.Join(hostedBy(s, "wiki", 2)(), hostedBy(s, "database", 2)()) }
	s.Eventually("both replicas host both names", hosted)
	pods, stop := group.AwaitPods(2), s.Steady(laptop.Fetches("https://"+s.FQDN("wiki"), "wiki 8080"))

	report := group.Name + "-report"
	binding := refuseWrites(s, report)
	blog := applyIngressMember(s, "blog")
	s.Eventually("a write of the operator is refused", func() error {
		writes, err := s.Lab.Writes(0)
		refused := slices.ContainsFunc(writes, func(write cluster.Write) bool {
			return write.ObjectRef.Name == report && write.ResponseStatus.Code == http.StatusForbidden
		})
		return errors.Join(err, scenario.Equal(refused, true))
	})
	s.Consistently(withdrawalDelay, "the old names are hosted and the new one waits", func() error {
		return errors.Join(hosted(), noTailscaleService(s, "blog")())
	})

	binding.Delete()
	blog.AwaitTrue(api.ConditionProxyReady)
	s.Eventually("the new Ingress answers", laptop.Fetches("https://"+s.FQDN("blog"), "wiki 8080"))
	s.Must(errors.Join(stop().Err(), s.NotRestarted(pods...)()))
}

// markNodeNotReady keeps overwriting the kubelet's status so that the lab's Node stays NotReady until stop is
// called. The Pods keep running.
func markNodeNotReady(s *scenario.Scenario) (stop func()) {
	s.Helper()
	mark := func(ctx context.Context) error {
		_, err := s.Lab.Client.CoreV1().Nodes().PatchStatus(ctx, cluster.NodeName, []byte(`{"status": {"conditions": [{"type": "Ready", "status": "False"}]}}`))
		return err
	}
	s.Must(mark(s.Ctx))
	ctx, cancel := context.WithCancel(s.Ctx)
	var marking wait.Group
	marking.Start(func() { wait.UntilWithContext(ctx, func(ctx context.Context) { _ = mark(ctx) }, 100*time.Millisecond) }) // the next call makes up for a failed one
	stop = func() {
		cancel()
		marking.Wait()
		s.Object("v1", "Node", "", cluster.NodeName).AwaitTrue("Ready")
	}
	s.Cleanup(stop)
	return stop
}

func TestGroupsServeThroughABriefNodeFailure(t *testing.T) {
	s := scenario.Exclusive(t)
	outbound, ledger := applyEgressGroup(s)
	inbound, _, database := applyIngressGroup(s)
	machine, client := s.Machine("ledger"), s.Client()
	ledger.AwaitTrue(api.ConditionEgressReady, "every replica")
	database.AwaitTrue(api.ConditionIngressConfigured)
	serving := func() error {
		var endpoints []string
		for _, slice := range ledger.Children("EndpointSlice") {
			endpoints = append(endpoints, strings.Fields(slice.Field(".endpoints[?(@.conditions.ready==true)].addresses[0]"))...)
		}
		const replicas, families = 2, 2
		return errors.Join(scenario.Equal(len(endpoints), replicas*families), hostedBy(s, "wiki", replicas)(), hostedBy(s, "database", replicas)())
	}
	s.Eventually("every replica serves", serving)
	pods := append(outbound.AwaitPods(2), inbound.AwaitPods(2)...)
	stopEgress := s.Steady(client.Fetches("https://"+machine.Name, machine.Name))
	stopIngress := s.Steady(machine.Fetches("https://"+s.FQDN("wiki"), "wiki 8080"))

	recoverNode := markNodeNotReady(s)
	// A new member makes the operator reconcile its group.
	applyEgressMember(s, "late").Child("Service")
	applyIngressMember(s, "blog")
	s.Eventually("the new Ingress has a Tailscale Service", scenario.Fails(noTailscaleService(s, "blog")))
	s.Consistently(6*time.Second, "every replica serves", serving)
	recoverNode()
	s.Consistently(3*time.Second, "every replica still serves", serving)
	s.Must(errors.Join(stopEgress().Err(), stopIngress().Err(), s.NotRestarted(pods...)()))
}
