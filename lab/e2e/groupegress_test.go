//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"net"
	"strings"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/lab/cluster"
	"github.com/tailbridge/tailbridge/lab/scenario"
)

// rollout is ample for replicas that each drain for up to 25 s and then start.
const rollout = 5 * time.Minute

func proxyGroup(s *scenario.Scenario, base string) *scenario.Object {
	return s.Object(api.GroupVersion.String(), "ProxyGroup", "", s.Name(base))
}

// applyEgressGroup applies the example, whose Service is for the machine s.Name("ledger").
func applyEgressGroup(s *scenario.Scenario, oldnew ...string) (group, ledger *scenario.Object) {
	s.Helper()
	ledger = s.ApplyExample("group-egress.yaml", append(oldnew, "outbound", s.Name("outbound"), "ledger.lab.ts.net", s.FQDN("ledger"), "tag:k8s", s.Tag)...)
	return proxyGroup(s, "outbound"), ledger
}

// applyEgressMember adds a Service for a name's HTTPS to the group of applyEgressGroup.
func applyEgressMember(s *scenario.Scenario, name string) *scenario.Object {
	s.Helper()
	return s.Apply(fmt.Sprintf(`
apiVersion: v1
kind: Service
metadata: {name: to-%[1]s, annotations: {tailscale.com/proxy-group: outbound-$ID, tailscale.com/tailnet-fqdn: %[1]s-$ID.$DOMAIN}}
spec: {type: ExternalName, externalName: pending.invalid, ports: [{port: 443}]}`, name))
}

// awaitReplaced waits until a group is ready with as many Pods as before, and none of these.
func awaitReplaced(s *scenario.Scenario, group *scenario.Object, count int, old ...corev1.Pod) []corev1.Pod {
	s.Helper()
	s.Within(rollout, "the Pods are replaced", func() error {
		for _, pod := range group.Pods() {
			for _, was := range old {
				if pod.UID == was.UID {
					return fmt.Errorf("%s is still there", pod.Name)
				}
			}
		}
		return nil
	})
	group.AwaitTrue(api.ConditionProxyGroupReady)
	return group.AwaitPods(count)
}

// disturbGroup rolls, evicts and scales a group of two, none of which may fail a connection. It
// then kills a replica outright, and logs what that costs.
func disturbGroup(s *scenario.Scenario, group *scenario.Object, serving func() corev1.Pod, attempt func() error) {
	s.Helper()
	group.AwaitTrue(api.ConditionProxyGroupReady)
	pods := group.AwaitPods(2)
	stop := s.Steady(attempt)

	s.Apply(`{apiVersion: tailscale.com/v1alpha1, kind: ProxyClass, metadata: {name: next-$ID}, spec: {statefulSet: {pod: {labels: {release: next}}}}}`)
	group.Patch("spec: {proxyClass: next-$ID}")
	pods = awaitReplaced(s, group, 2, pods...)

	evict := func(pod corev1.Pod) error {
		return s.Lab.Client.PolicyV1().Evictions(pod.Namespace).Evict(s.Ctx, &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name}})
	}
	s.Eventually("one replica is evicted", func() error { return evict(pods[0]) })
	if err := evict(pods[1]); !apierrors.IsTooManyRequests(err) {
		s.Fatalf("the budget did not protect the other replica: %v", err)
	}
	pods = awaitReplaced(s, group, 2, pods[0])

	group.Patch("spec: {replicas: 1}")
	s.Within(rollout, "the second replica's device is deleted", s.NoDevice(pods[1].Name))
	group.Patch("spec: {replicas: 2}")
	group.AwaitTrue(api.ConditionProxyGroupReady)
	s.Must(errors.Join(s.NotRestarted(pods[0])(), stop().Err()))

	// TCP's retransmissions can turn an outage into one slow connection.
	var slowest time.Duration
	stop = s.Steady(func() error {
		began := time.Now()
		err := attempt()
		slowest = max(slowest, time.Since(began))
		return err
	})
	victim := serving()
	s.Must(s.Lab.Signal(s.Ctx, &victim, syscall.SIGKILL))
	s.Eventually("the kubelet has restarted it", scenario.Fails(s.NotRestarted(victim)))
	group.AwaitTrue(api.ConditionProxyGroupReady)
	s.Eventually("traffic flows again", attempt)
	traffic := stop()
	s.Logf("killing a replica outright failed %d of %d connections, and held traffic up for %s",
		len(traffic.Failures), traffic.Attempts, max(slowest, traffic.LongestGap).Round(100*time.Millisecond))
}

func TestEgressGroupCarriesManyServices(t *testing.T) {
	s := scenario.Shared(t)
	machine, client := s.Machine("ledger"), s.Client()
	group, ledger := applyEgressGroup(s)
	ledger.AwaitTrue(api.ConditionEgressReady, "every replica")
	reached := client.Fetches("https://"+machine.Name, "hello from "+machine.Name)
	s.Eventually("a Pod reaches the machine by its name", reached)
	front := ledger.Child("Service")
	addresses := strings.Fields(front.Field(".spec.clusterIPs[*]"))
	s.Must(scenario.Equal(len(addresses), 2))
	s.Eventually("the name leads to the Service", client.Resolves(machine.Name, addresses...))
	for _, address := range addresses {
		s.Eventually("TCP passes "+address, client.Echoes("tcp", net.JoinHostPort(address, "5432")))
		s.Eventually("UDP passes "+address, client.Echoes("udp", net.JoinHostPort(address, "7")))
	}
	pods := group.AwaitPods(2)
	applyEgress(s, "neighbour").Child("Secret")
	group.CheckConfined()

	stop := s.Steady(reached)
	late := applyEgressMember(s, "late")
	late.AwaitFalse(api.ConditionEgressReady, "cannot see", s.FQDN("late"))
	s.Machine("late")
	s.Eventually("a machine that comes later is reached", client.Fetches("https://"+s.FQDN("late"), s.FQDN("late")))
	late.AwaitTrue(api.ConditionEgressReady)
	ledger.Patch("spec: {ports: [{name: https, port: 443}, {name: http, port: 80}]}")
	s.Within(configReloadTimeout, "an added port is forwarded", client.Fetches("http://ledger."+s.Namespace, machine.Name))
	s.Object("v1", "ConfigMap", cluster.Namespace, group.Name+"-egress-config").Delete()
	late.Delete()
	late.AwaitNoChildren()
	s.Eventually("its record is gone", client.Resolves(s.FQDN("late")))
	s.Must(errors.Join(stop().Err(), s.NotRestarted(pods...)()))

	front.Delete()
	s.Eventually("a lost Service is rebuilt", reached)
	ledger.Annotate(api.AnnotationProxyGroup, "")
	ledger.AwaitTrue(api.ConditionProxyReady)
	s.Eventually("a dedicated proxy takes over", client.Resolves(machine.Name, scenario.Addresses(ledger.AwaitPods(1)[0])...))
	s.Eventually("and carries traffic", reached)
	group.Delete()
	group.AwaitReleased(pods[0].Name, pods[1].Name)
}

func TestEgressGroupLosesNoConnection(t *testing.T) {
	s := scenario.Shared(t)
	machine := s.Machine("ledger")
	group, ledger := applyEgressGroup(s)
	ledger.AwaitTrue(api.ConditionEgressReady, "every replica")
	disturbGroup(s, group, func() corev1.Pod { return group.Pods()[0] }, s.Client().Fetches("https://"+machine.Name, machine.Name))
}

func TestGroupReplicaHealsAndIsRetagged(t *testing.T) {
	s := scenario.Shared(t)
	machine := s.Machine("ledger")
	group, ledger := applyEgressGroup(s)
	ledger.AwaitTrue(api.ConditionEgressReady, "every replica")
	pods := group.AwaitPods(2)
	deleted := s.AwaitDevice(pods[1].Name)
	s.Must(s.Admin.DeleteDevice(s.Ctx, deleted.ID))
	s.Within(rollout, "the replica joins again", func() error {
		device, _ := s.Tailnet().Device(pods[1].Name)
		return scenario.Equal(device.Online && device.ID != deleted.ID, true)
	})
	ledger.AwaitTrue(api.ConditionEgressReady, "every replica")
	s.Eventually("traffic flows", s.Client().Fetches("https://"+machine.Name, machine.Name))

	group.Patch("spec: {tags: [tag:k8s]}")
	for _, pod := range pods {
		s.Eventually(pod.Name+" has the new tag", func() error { return scenario.Equal(fmt.Sprint(s.AwaitDevice(pod.Name).Tags), "[tag:k8s]") })
	}
	s.Must(s.NotRestarted(pods[0])())
}
