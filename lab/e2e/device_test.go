//go:build e2e

package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/lab/cluster"
	"github.com/tailbridge/tailbridge/lab/scenario"
	"github.com/tailbridge/tailbridge/lab/tailnet"
)

// applyUnschedulableClass returns a ProxyClass whose Pods cannot be scheduled until makeSchedulable is called.
func applyUnschedulableClass(s *scenario.Scenario) (name string, makeSchedulable func()) {
	class := s.Apply(`
apiVersion: tailscale.com/v1alpha1
kind: ProxyClass
metadata: {name: parked-$ID}
spec: {statefulSet: {pod: {nodeSelector: {lab.test/$ID: room}}}}`)
	node := s.Object("v1", "Node", "", cluster.NodeName)
	return class.Name, func() {
		s.Cleanup(func() { node.Patch("metadata: {labels: {lab.test/$ID: null}}") })
		node.Patch("metadata: {labels: {lab.test/$ID: room}}")
	}
}

// withClass is the replacement that gives an example a class.
func withClass(name string) []string {
	return []string{"  annotations:", "  labels: {tailscale.com/proxy-class: " + name + "}\n  annotations:"}
}

// ownKeys returns the auth keys with the scenario's tag, all of them and those that a device could still use.
func ownKeys(s *scenario.Scenario) (all, usable []tailnet.Key) {
	all = slices.DeleteFunc(s.Tailnet().Keys, func(key tailnet.Key) bool { return !key.Is(s.Tag) })
	return all, slices.DeleteFunc(slices.Clone(all), func(key tailnet.Key) bool { return !key.Usable() })
}

func TestDeviceRejoinsAfterItsKeyExpires(t *testing.T) {
	s := scenario.Shared(t)
	class, makeSchedulable := applyUnschedulableClass(s)
	service := applyExposed(s, "wiki", withClass(class)...)
	connector := s.ApplyExample("connector-exit-node.yaml", ": way-out", ": "+s.Name("exit"), "exitNode: true", "exitNode: true\n  tags: [$TAG]\n  proxyClass: "+class)
	service.AwaitFalse(api.ConditionProxyReady, "node affinity/selector")
	connector.AwaitFalse(api.ConditionConnectorReady, "node affinity/selector")
	_, waiting := ownKeys(s)
	s.Must(scenario.Equal(len(waiting), 2))
	for _, key := range waiting {
		s.Must(s.Admin.ExpireKey(s.Ctx, key.ID))
	}

	makeSchedulable()
	s.Backend("wiki")
	s.Eventually("the Service carries traffic", s.Machine("laptop").Fetches("http://"+s.FQDN("wiki"), "wiki 8080"))
	service.AwaitTrue(api.ConditionProxyReady)
	connector.AwaitTrue(api.ConditionConnectorReady)
	all, usable := ownKeys(s)
	s.Must(scenario.Equal(fmt.Sprint(len(all), " keys, ", len(usable), " usable"), "4 keys, 0 usable"))
}

func TestDeviceRejoinsAfterItIsDeleted(t *testing.T) {
	s := scenario.Shared(t)
	service := applyExposed(s, "wiki")
	connector := s.ApplyExample("connector-subnet-router.yaml", ": services", ": "+s.Name("router"), "tag:k8s", s.Tag, "10.96.0.0/16", "192.0.2.0/24")
	s.Backend("wiki")
	reached := s.Machine("laptop").Fetches("http://"+s.FQDN("wiki"), "wiki 8080")
	s.Eventually("the Service carries traffic", reached)
	healthy, healthyDevice := connector.AwaitPods(2)[0], s.AwaitDevice(s.Name("router")+"-0")

	names := []string{s.Name("wiki"), s.Name("router") + "-1"}
	for _, name := range names {
		s.Must(s.Admin.DeleteDevice(s.Ctx, s.AwaitDevice(name).ID))
	}
	s.AwaitDevice(names[0])
	connector.AwaitField(".status.devices[1].tailnetIPs[0]", s.AwaitDevice(names[1]).Addresses[0].String())
	s.Eventually("the Service carries traffic again", reached)
	service.AwaitTrue(api.ConditionProxyReady)
	connector.AwaitTrue(api.ConditionConnectorReady)

	s.Must(s.NotRestarted(healthy)())
	s.Must(scenario.Equal(s.AwaitDevice(healthyDevice.Name).ID, healthyDevice.ID))
	all, usable := ownKeys(s)
	s.Must(scenario.Equal(fmt.Sprint(len(all), " keys, ", len(usable), " usable"), "5 keys, 0 usable"))
}

func TestDeviceThatNeverJoinedLeavesNoKey(t *testing.T) {
	s := scenario.Shared(t)
	class, _ := applyUnschedulableClass(s)
	unused := applyExposed(s, "unused", withClass(class)...)
	unused.Child("Pod")
	unused.Delete()
	all, usable := ownKeys(s)
	s.Must(scenario.Equal(fmt.Sprint(len(all), " keys, ", len(usable), " usable"), "1 keys, 0 usable"))
}

func TestDeviceThatJoinedJustBeforeDeletionIsRemoved(t *testing.T) {
	s := scenario.Shared(t)
	service := applyExposed(s, "wiki")
	service.AwaitTrue(api.ConditionProxyReady)
	device := s.AwaitDevice(s.Name("wiki"))
	pod := service.Child("Pod")
	pod.Patch("metadata: {finalizers: [lab.test/hold]}")
	service.Annotate(api.AnnotationExpose, "")
	s.Eventually("the proxy has stopped", func() error { return scenario.Contains(pod.Field(".status.containerStatuses[0].state"), "terminated") })
	// This is all that a proxy has stored at the moment when it joins.
	secret := service.Child("Secret")
	stored, err := scenario.Read[corev1.Secret](secret)
	s.Must(err)
	for key := range stored.Data {
		if key != "_machinekey" && !strings.HasPrefix(key, "cap-") {
			secret.Patch("data: {" + key + ": null}")
		}
	}
	pod.Patch("metadata: {finalizers: null}")
	service.AwaitReleased(device.ID)
}

func TestDeviceThatCannotLogInGetsKeysAtALimitedRate(t *testing.T) {
	s := scenario.Shared(t)
	s.Must(s.Admin.SetPolicy(s.Ctx, s.Tag, tailnet.Policy{KeyLifetime: time.Nanosecond}))
	service := applyExposed(s, "wiki")
	service.AwaitFalse(api.ConditionProxyReady, "could not log in")
	s.Eventually("a second key is made", func() error { all, _ := ownKeys(s); return scenario.Equal(len(all) >= 2, true) })
	s.Must(s.Admin.SetPolicy(s.Ctx, s.Tag, tailnet.Policy{}))
	service.AwaitTrue(api.ConditionProxyReady)
	all, usable := ownKeys(s)
	s.Must(scenario.Equal(len(usable), 0))
	for i := 1; i < len(all); i++ {
		// A slow machine only widens the gap.
		if gap := all[i].Created.Sub(all[i-1].Created); gap < 10*time.Second {
			t.Errorf("key %d came %v after the one before", i, gap)
		}
	}
}

func TestDeviceTakesEditedTags(t *testing.T) {
	s := scenario.Shared(t)
	service := applyExposed(s, "wiki")
	connector := s.ApplyExample("connector-exit-node.yaml", ": way-out", ": "+s.Name("exit"))
	pods := append(service.AwaitPods(1), connector.AwaitPods(1)...)
	hasTags := func(name, want string) func() error {
		return func() error { return scenario.Equal(fmt.Sprint(s.AwaitDevice(s.Name(name)).Tags), want) }
	}
	s.AddPolicy(`"tagOwners": {"tag:billing": ["tag:k8s-operator"]}`)
	service.Annotate(api.AnnotationTags, "tag:billing, "+s.Tag)
	connector.Patch("spec: {tags: [tag:billing]}")
	s.Eventually("the Service's device has the new tags", hasTags("wiki", "[tag:billing "+s.Tag+"]"))
	s.Eventually("and the Connector's", hasTags("exit", "[tag:billing]"))

	service.Annotate(api.AnnotationTags, tailnet.UnownedTag)
	service.AwaitFalse(api.ConditionSettingsApplied, tailnet.UnownedTag)
	s.Must(hasTags("wiki", "[tag:billing "+s.Tag+"]")())
	service.Annotate(api.AnnotationTags, s.Tag)
	s.Eventually("a corrected tag is taken", hasTags("wiki", "["+s.Tag+"]"))
	service.AwaitNoCondition(api.ConditionSettingsApplied)
	s.Must(s.NotRestarted(pods...)())
}

// leaveDevice adds an offline device, as a cluster that was destroyed would leave it.
func leaveDevice(s *scenario.Scenario, hostname string, tags ...string) tailnet.Device {
	s.Helper()
	key, err := s.Admin.CreateKey(s.Ctx, tailnet.Identity{Tags: tags})
	s.Must(err)
	device, err := s.Admin.Join(s.Ctx, key.Secret, hostname)
	s.Must(err)
	s.Cleanup(func() { _ = s.Admin.DeleteDevice(s.Ctx, device.ID) }) // the scenario may have deleted it already
	return device
}

func TestDeviceReportsANameClash(t *testing.T) {
	s := scenario.Shared(t)
	stranger := leaveDevice(s, s.Name("wiki"), s.Tag)
	// An offline device with the same name and tags may still belong to another cluster.
	service := applyExposed(s, "wiki", `expose: "true"`, `expose: "true"`+"\n    "+api.AnnotationReclaimHostname+`: "true"`)
	granted := s.Name("wiki") + "-1." + tailnet.Domain
	service.AwaitFalse(api.ConditionHostnameGranted, api.ReasonHostnameTaken, granted)
	s.Backend("wiki")
	s.Eventually("the granted name carries traffic", s.Machine("laptop").Fetches("http://"+granted, "wiki 8080"))
	service.Delete()
	service.AwaitReleased(granted)
	s.Must(scenario.Fails(s.NoDevice(stranger.ID))())
}

func TestDeviceOutlivesItsPodAndAnOutage(t *testing.T) {
	s := scenario.Shared(t)
	service := applyExposed(s, "wiki")
	service.AwaitPods(1)
	device := s.AwaitDevice(s.Name("wiki"))
	pod := service.Child("Pod")
	pod.Patch("metadata: {finalizers: [lab.test/hold]}")
	endOutage, err := s.Admin.Inject(s.Ctx, tailnet.Fault{Op: tailnet.OpDeleteDevice, Tag: s.Tag, Status: http.StatusBadGateway})
	s.Must(err)
	defer endOutage()
	attempts := func() int { return s.Tailnet().Count(tailnet.Call{Op: tailnet.OpDeleteDevice, Tag: s.Tag}) }

	service.Annotate(api.AnnotationExpose, "")
	s.Eventually("the Pod is ending", scenario.Fails(func() error { return scenario.Equal(pod.Field(".metadata.deletionTimestamp"), "") }))
	s.Consistently(3*time.Second, "the device is left alone", func() error { return scenario.Equal(attempts(), 0) })
	pod.Patch("metadata: {finalizers: null}")
	s.Eventually("the operator tries to delete the device", scenario.Fails(func() error { return scenario.Equal(attempts(), 0) }))
	s.Must(scenario.Contains(service.Field(".metadata.finalizers"), api.Finalizer))
	endOutage()
	service.AwaitReleased(device.ID)
}
