//go:build e2e

package e2e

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
	"github.com/tailbridge/tailbridge/lab/internal/released/install"
	"github.com/tailbridge/tailbridge/lab/scenario"
	"github.com/tailbridge/tailbridge/lab/tailnet"
	"github.com/tailbridge/tailbridge/lab/upstream"
)

// upgradeManifests add the remaining kinds, and two Services to delete after the upgrade.
const upgradeManifests = upstream.ClassManifest + `---
apiVersion: tailscale.com/v1alpha1
kind: DNSConfig
metadata: {name: $ID}
spec: {nameserver: {service: {clusterIP: "$NAMESERVER"}}}
---
apiVersion: v1
kind: Service
metadata: {name: spare, annotations: {tailscale.com/expose: "true", tailscale.com/hostname: spare}}
spec: {selector: {app: web}, ports: [{port: 80}]}
---
apiVersion: v1
kind: Service
metadata: {name: spare-member, annotations: {tailscale.com/proxy-group: in, tailscale.com/hostname: spare-member}}
spec: {type: LoadBalancer, loadBalancerClass: tailscale, selector: {app: web}, ports: [{port: 80}]}
`

// TestUpgradeAndRestore upgrades from the last release to the checkout, and then follows
// docs/backup.md. The two share a scenario because starting every kind of proxy is slow.
func TestUpgradeAndRestore(t *testing.T) {
	s := beginWithoutOperator(t)
	s.Must(install.Release(s.Ctx, s.Lab))
	s.Must(s.Lab.AwaitRollout(s.Ctx, cluster.Namespace, cluster.Release))
	// A new cluster would derive a different ID, but the lab restores into the same cluster. Start with an ID that
	// cannot be derived, so that it has to come from the backup.
	_, err := s.Lab.Kubectl(s.Ctx, "create", "configmap", api.IdentityConfigMap, "--namespace", cluster.Namespace, "--from-literal", api.IdentityKey+"="+s.Name("installation"))
	s.Must(err)
	e := newEveryKind(s, upgradeManifests)
	e.awaitTraffic()
	e.awaitReady()
	e.service("spare").AwaitTrue(api.ConditionProxyReady)
	e.service("spare-member").AwaitTrue(api.ConditionIngressConfigured)

	e.upgrade()
	e.changeWhatTheReleaseStored()
	e.backUpAndRestore()
	e.editAndDelete()
}

func (e *everyKind) upgrade() {
	checkout, err := e.Lab.Build()
	e.Must(err)
	e.Must(scenario.Fails(e.secretsHaveNoOwners)())
	before, pods, stop := e.addresses(), e.proxies(), e.steadyTraffic()
	undisturbed := e.NotRestarted(pods...)
	overlapping := func() error { return e.bothVersionsOwnShards(checkout.Image) }

	e.Log("Upgrading, with the rollout held after its first Pod")
	operators := e.Object("apps/v1", "Deployment", cluster.Namespace, cluster.Release)
	operators.Patch("spec: {minReadySeconds: 590}") // it must be under the progress deadline
	old := e.Pods(cluster.Namespace, scenario.Operators)
	e.Must(install.Build(e.Ctx, e.Lab, checkout))
	e.Eventually("both versions own shards", overlapping)
	e.Consistently(10*time.Second, "no proxy restarts", undisturbed)

	// The new replica takes over the shards of these Pods, and hands some back to their replacements, which read what it stored.
	for _, pod := range old {
		e.Must(e.Lab.Client.CoreV1().Pods(pod.Namespace).Delete(e.Ctx, pod.Name, metav1.DeleteOptions{}))
	}
	for _, pod := range old {
		e.Object("v1", "Pod", pod.Namespace, pod.Name).AwaitGone()
	}
	e.Eventually("both versions own shards again", overlapping)
	e.Consistently(10*time.Second, "no proxy restarts", undisturbed)

	operators.Patch("spec: {minReadySeconds: null}")
	e.Must(e.Lab.AwaitRollout(e.Ctx, cluster.Namespace, cluster.Release))
	e.Object("apps/v1", "Deployment", cluster.Namespace, api.NameserverName).AwaitField(".spec.template.spec.containers[0].image", checkout.Image)
	e.Must(e.Lab.AwaitRollout(e.Ctx, cluster.Namespace, api.NameserverName))
	e.Eventually("no proxy's Secret has an owner", e.secretsHaveNoOwners)
	e.awaitReady()
	e.Consistently(withdrawalDelay, "no proxy restarts", undisturbed)
	stop()
	e.Must(before.same(e.addresses()))
}

// bothVersionsOwnShards is a check that replicas with the new image, and replicas with
// another, each hold a shard of the two subsystems that make proxies.
func (e *everyKind) bothVersionsOwnShards(newImage string) error {
	leases, err := e.Lab.Client.CoordinationV1().Leases(cluster.Namespace).List(e.Ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	versions := map[string]string{}
	for _, pod := range e.Pods(cluster.Namespace, scenario.Operators) {
		versions[pod.Name] = "old"
		if pod.Spec.Containers[0].Image == newImage {
			versions[pod.Name] = "new"
		}
	}
	var owners []string
	for _, lease := range leases.Items {
		if shard, isShard := api.ShardOfLease(lease.Labels); isShard && lease.Spec.HolderIdentity != nil {
			owners = append(owners, shard.Subsystem+"="+versions[api.ReplicaOfHolder(*lease.Spec.HolderIdentity)])
		}
	}
	return scenario.Contains(strings.Join(owners, " "), "proxies=old", "proxies=new", "groups=old", "groups=new")
}

// secretsHaveNoOwners is a check that the garbage collector cannot delete an identity or a certificate.
func (e *everyKind) secretsHaveNoOwners() error {
	secrets, err := e.Lab.Client.CoreV1().Secrets(cluster.Namespace).List(e.Ctx, metav1.ListOptions{LabelSelector: api.LabelManaged + "=true"})
	e.Must(err)
	if i := slices.IndexFunc(secrets.Items, func(secret corev1.Secret) bool { return len(secret.OwnerReferences) > 0 }); i >= 0 {
		return fmt.Errorf("the Secret %s has an owner reference", secrets.Items[i].Name)
	}
	return nil
}

func (e *everyKind) changeWhatTheReleaseStored() {
	device := e.AwaitDevice("named")
	e.service("named").Annotate(api.AnnotationHostname, "called")
	e.flows["exposed ExternalName"] = e.laptop.Fetches("http://called", "web 80")
	e.service("db").Patch("spec: {ports: [{name: sql, port: 5432}, {name: http, port: 80}]}")
	e.flows["Service on a group"] = e.laptop.Fetches("http://db."+tailnet.Domain, "web 80")
	for _, name := range []string{"spare", "spare-member"} {
		e.service(name).Delete()
		e.service(name).AwaitNoChildren()
	}
	e.awaitTraffic()
	_, remains := e.Tailnet().Service("svc:spare-member")
	e.Must(errors.Join(e.NoDevice("spare")(), scenario.Equal(remains, false), scenario.Equal(e.AwaitDevice("called").ID, device.ID)))
}
