//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/lab/cluster"
	"github.com/tailbridge/tailbridge/lab/scenario"
	"github.com/tailbridge/tailbridge/lab/tailnet"
)

func TestRepairOfDeletedAndEditedChildren(t *testing.T) {
	s := scenario.Shared(t)
	ledger := s.Machine("ledger")
	service := applyEgress(s, "ledger")
	reached := s.Client().Fetches("https://"+ledger.Name, ledger.Name)
	s.Eventually("a Pod reaches the machine", reached)
	device := s.AwaitDevice(s.Namespace + "-ledger")
	s.Eventually("the spent key has left the config", scenario.Fails(func() error {
		secret, err := scenario.Read[corev1.Secret](service.Child("Secret"))
		s.Must(err)
		return scenario.Contains(string(secret.Data["cap-107.hujson"]), "tskey-")
	}))

	for kind, edit := range map[string]struct{ patch, path string }{
		"Service":     {"spec: {selector: {app: other}}", ".spec.selector"},
		"Role":        {"rules: []", ".rules"},
		"RoleBinding": {"subjects: []", ".subjects"},
		"Secret":      {"data: {cap-107.hujson: e30=}", `.data.cap-107\.hujson`},
		"StatefulSet": {"spec: {template: {spec: {hostIPC: true}}}", ".spec.template.spec.hostIPC"},
	} {
		child := service.Child(kind)
		before := child.Field(edit.path)
		child.Patch("metadata: {labels: {theirs: label}, annotations: {theirs: annotation}}\n" + edit.patch)
		child.AwaitField(edit.path, before)
		s.Must(scenario.Equal(child.Field(".metadata.labels.theirs")+" "+child.Field(".metadata.annotations.theirs"), "label annotation"))
	}
	for _, kind := range []string{"Service", "Role", "RoleBinding", "ServiceAccount", "StatefulSet"} {
		service.Child(kind).Delete()
		service.Child(kind)
	}
	set := service.Child("StatefulSet").Field(".metadata.uid")
	service.Child("Pod").AwaitField(".metadata.ownerReferences[0].uid", set)
	service.AwaitPods(1)
	s.Eventually("the repaired proxy carries traffic", reached)
	s.Must(scenario.Equal(s.AwaitDevice(device.Name).ID, device.ID))

	// The Secret holds the device's identity, so losing it creates a new device, which gets the old device's name.
	service.Child("Secret").Delete()
	s.Eventually("the old device is removed", s.NoDevice(device.ID))
	s.AwaitDevice(device.Name)
	s.Eventually("the new one carries traffic", reached)
	service.AwaitTrue(api.ConditionProxyReady)
}

func TestDeletionFinishesWhateverWentFirst(t *testing.T) {
	s := scenario.Shared(t)
	class := applyClass(s)
	// The longest names that Kubernetes accepts for each kind.
	service := applyExposed(s, "wiki", append(withClass(class.Name), " name: wiki", " name: "+strings.Repeat("s", 63))...)
	ingress := s.ApplyExample("ingress-same-url.yaml", "Ingress\nmetadata:\n  name: wiki", "Ingress\nmetadata:\n  name: 1."+strings.Repeat("i", 251), "  tls:\n    - hosts: [wiki]\n", "")
	connector := s.ApplyExample("connector-exit-node.yaml", "  hostname: way-out\n", "", "way-out", s.ID+"."+strings.Repeat("c", 247))
	service.AwaitTrue(api.ConditionProxyReady)
	ingress.AwaitTrue(api.ConditionProxyReady)
	connector.AwaitTrue(api.ConditionConnectorReady)
	s.Backend("wiki")
	ingressName, connectorName := ingress.Field(".status.loadBalancer.ingress[0].hostname"), connector.Field(".status.hostname")
	s.Eventually("the Ingress carries traffic", s.Client().Fetches("https://"+ingressName, "wiki 8080"))

	s.Must(s.Admin.DeleteDevice(s.Ctx, s.AwaitDevice(connectorName).ID))
	connector.Delete()
	class.Delete()
	s.Object("v1", "Namespace", "", s.Namespace).Delete()
	service.AwaitReleased(s.Name("wiki"))
	ingress.AwaitReleased(ingressName)
	connector.AwaitReleased(connectorName)
}

func TestParentSaysWhyItsPodDoesNotRun(t *testing.T) {
	s := scenario.Shared(t)
	s.Apply(`
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: $ID}
spec:
  matchConstraints:
    objectSelector: {matchLabels: {lab.test/refuse: $ID}}
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
  validations: [{expression: "false", message: not in this cluster}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: $ID}
spec: {policyName: $ID, validationActions: [Deny]}`)
	s.Eventually("the policy is in force", func() error {
		_, err := s.Lab.Kubectl(s.Ctx, "run", "trial", "--namespace", s.Namespace, "--dry-run=server", "--image", cluster.ProbeImage, "--labels", "lab.test/refuse="+s.ID)
		return scenario.Contains(fmt.Sprint(err), "not in this cluster")
	})
	class := s.Apply(`
apiVersion: tailscale.com/v1alpha1
kind: ProxyClass
metadata: {name: $ID}
spec: {statefulSet: {pod: {labels: {lab.test/refuse: $ID}}}}`)
	service := applyExposed(s, "wiki", append(withClass(class.Name), "tag:k8s", tailnet.UnownedTag)...)
	service.AwaitFalse(api.ConditionProxyReady, api.ReasonProxyFailed, tailnet.UnownedTag)
	service.Annotate(api.AnnotationTags, s.Tag)
	service.AwaitFalse(api.ConditionProxyReady, "not in this cluster")

	// Each correction must replace a Pod that never became ready, which a StatefulSet does not do by itself.
	class.Patch("spec: {statefulSet: {pod: {labels: null, nodeSelector: {lab.test/nowhere: x}}}}")
	service.AwaitFalse(api.ConditionProxyReady, "node affinity/selector")
	class.Patch("spec: {runtime: " + runtimeName() + ", statefulSet: {pod: {nodeSelector: null, tailscaleContainer: {image: lab.test/missing:1}}}}")
	service.AwaitFalse(api.ConditionProxyReady, "lab.test/missing:1")
	// The first keeps Tailscale's image from finding the API server, and the second is refused by the built-in proxy.
	class.Patch("spec: {statefulSet: {pod: {dnsPolicy: None, dnsConfig: {nameservers: [127.0.0.1]}, tailscaleContainer: {image: null, env: [{name: OPERATOR_LOGGING, value: loud}]}}}}")
	service.AwaitFalse(api.ConditionProxyReady, "has exited; see the log of its container tailscale")
	class.Patch("spec: {statefulSet: null}")
	service.AwaitTrue(api.ConditionProxyReady)
}
