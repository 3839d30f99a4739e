package dnsconfig_test

import (
	"errors"
	"fmt"
	"net"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/miekg/dns"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/lab/rig"
)

// A resolver stands in for cluster DNS. The lab has the real one.
type resolver struct {
	flag   string
	target atomic.Pointer[string] // where it forwards; nil denies every name
	server *dns.Server
}

func newResolver(t *testing.T) *resolver {
	conn, err := net.ListenPacket("udp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	r := &resolver{flag: "--cluster-dns-address=" + conn.LocalAddr().String()}
	r.server = &dns.Server{PacketConn: conn, Handler: r}
	go func() { _ = r.server.ActivateAndServe() }()
	return r
}

func (r *resolver) ServeDNS(w dns.ResponseWriter, query *dns.Msg) {
	reply := new(dns.Msg).SetRcode(query, dns.RcodeNameError)
	if target := r.target.Load(); target != nil {
		if reply, _ = dns.Exchange(query, *target); reply == nil {
			return
		}
	}
	_ = w.WriteMsg(reply) // the operator asks again
}

func TestClusterDNSIsAsked(t *testing.T) {
	clusterDNS := newResolver(t)
	f := newFixture(t, rig.Options{Flags: []string{clusterDNS.flag}})
	config := f.config("dns", `{nameserver: {zones: [ts.net, mesh.example]}, clusterDNS: {configure: true}}`)
	config.Await(api.ConditionClusterDNSConfigured, "False", api.ReasonClusterDNSNotPermitted, "clusterDNS.configMap")
	config.Await(api.ConditionClusterDNSReady, "False", api.ReasonNameserverPending)
	replica := f.startReplica()
	f.markServing()
	config.Await(api.ConditionClusterDNSReady, "False", api.ReasonClusterDNSNotForwarding, "ts.net:53 mesh.example:53 {\n", "forward . "+awaitAddress(config)+"\n")
	config.Await(api.ConditionClusterDNSReady, "False", "NodeLocal DNSCache", "bind 127.0.0.1")

	clusterDNS.target.Store(&replica.Address)
	config.Await(api.ConditionClusterDNSReady, "True")
	config.Patch(`spec: {nameserver: {zones: [ts.net, corp.example]}, clusterDNS: null}`) // which this replica does not serve
	config.Await(api.ConditionClusterDNSReady, "False", "answers for corp.example from")
	config.Await(api.ConditionClusterDNSConfigured, "")
	f.Must(clusterDNS.server.Shutdown())
	config.Await(api.ConditionClusterDNSReady, "False", api.ReasonClusterDNSUnreachable)
}

func TestClusterDNSIsNotBlamedWhileTailscalesNameserverStillAnswers(t *testing.T) {
	f := newFixture(t, rig.Options{Flags: []string{newResolver(t).flag}})
	config := f.config("dns", `{nameserver: {}}`)
	readyPod := func(name, labels string) *rig.Object {
		pod := f.Applyf(`{apiVersion: v1, kind: Pod, metadata: {name: %s, namespace: %s, labels: {app: nameserver, %s}},
  spec: {nodeName: lost, containers: [{name: nameserver, image: any}]}}`, name, f.OperatorNamespace, labels)
		pod.Patch(`status: {phase: Running, conditions: [{type: Ready, status: "True"}]}`, "status")
		return pod
	}
	readyPod("ours", "app.kubernetes.io/name: tailbridge, app.kubernetes.io/component: nameserver")
	readyPod("finished", "").Patch(`status: {phase: Succeeded, conditions: [{type: Ready, status: "False"}]}`, "status")
	theirs := readyPod("theirs", "")
	f.Settle()
	f.markServing()
	config.Await(api.ConditionClusterDNSReady, "False", api.ReasonNameserverPending, "Pod theirs of Tailscale's nameserver")

	deleteWithin := func(seconds int64) {
		f.Must(f.Client.CoreV1().Pods(theirs.Namespace).Delete(t.Context(), theirs.Name, *metav1.NewDeleteOptions(seconds)))
	}
	deleteWithin(3600)
	f.Settle()
	f.Must(errors.Join(equal(len(config.Events()), 0), equal(f.Metric("tailbridge_cluster_dns_faults"), 0)))

	deleteWithin(1) // no kubelet confirms it, so the Pod stays
	config.Await(api.ConditionClusterDNSReady, "False", api.ReasonClusterDNSNotForwarding)
	rig.Await[corev1.Pod](theirs, nil)
}

func TestTheOperatorStopsRewritingARevertedBlockAndRemovesItOnDeletion(t *testing.T) {
	const name, corefile = "kube-system/coredns", ".:53 {\n    errors\n}\n"
	f := newFixture(t, rig.Options{Flags: []string{"--cluster-dns-config-map=" + name}, Values: []string{"clusterDNS.configMap=" + name}})
	coreDNS := f.Applyf(`{apiVersion: v1, kind: ConfigMap, metadata: {name: coredns, namespace: kube-system}, data: {Corefile: %q}}`, corefile)
	set := func(text string) { coreDNS.Patch(fmt.Sprintf("data: {Corefile: %q}", text)) }
	is := func(text string) func(*corev1.ConfigMap) error {
		return func(c *corev1.ConfigMap) error { return equal(c.Data["Corefile"], text) }
	}
	config := f.config("dns", `{nameserver: {}}`)
	config.Await(api.ConditionClusterDNSReady, "False")
	f.Must(is(corefile)(rig.Await[corev1.ConfigMap](coreDNS, nil)))

	config.Patch(`spec: {clusterDNS: {configure: true}}`)
	config.Await(api.ConditionClusterDNSConfigured, "True")
	configured := rig.Await[corev1.ConfigMap](coreDNS, nil).Data["Corefile"]
	f.Must(errors.Join(equal(strings.HasPrefix(configured, corefile), true), equal(strings.Contains(configured, "forward . "+awaitAddress(config)), true)))
	for range 3 {
		rig.Await(coreDNS, is(configured))
		set(corefile)
	}
	config.Await(api.ConditionClusterDNSConfigured, "False", api.ReasonClusterDNSReverted, name)
	f.AssertQuiet(f.Operators[0].Restart)

	set(corefile + "ts.net {\n}\n")
	config.Patch(`spec: {nameserver: {ttl: 6s}}`)
	config.Await(api.ConditionClusterDNSConfigured, "False", api.ReasonClusterDNSConflict)
	set(corefile)
	rig.Await(coreDNS, is(configured))
	config.Delete()
	config.AwaitGone()
	f.Must(is(corefile)(rig.Await[corev1.ConfigMap](coreDNS, nil)))
}

// The chart grants one of the two ConfigMaps for editing, and the other for reading.
func TestZoneIsNotDefinedInBothConfigMapsOfCoreDNS(t *testing.T) {
	const corefile, theirs = ".:53 {\n    errors\n}\nimport /etc/coredns/custom/*.server\n", "ts.net:53 {\n    errors\n}\n"
	for edited, tc := range map[string]struct{ main, custom string }{
		"coredns":        {main: corefile, custom: theirs},
		"coredns-custom": {main: corefile + theirs},
	} {
		t.Run(edited, func(t *testing.T) {
			namespace := "dns-" + edited
			_, err := rig.SharedServer(t).Manifests.Apply(t.Context(), "", []byte("{apiVersion: v1, kind: Namespace, metadata: {name: "+namespace+"}}"))
			if err != nil {
				t.Fatal(err)
			}
			name := namespace + "/" + edited
			f := newFixture(t, rig.Options{Flags: []string{"--cluster-dns-config-map=" + name}, Values: []string{"clusterDNS.configMap=" + name}})
			configMaps := map[string]*rig.Object{
				"coredns":        f.Applyf(`{apiVersion: v1, kind: ConfigMap, metadata: {name: coredns, namespace: %s}, data: {Corefile: %q}}`, namespace, tc.main),
				"coredns-custom": f.Applyf(`{apiVersion: v1, kind: ConfigMap, metadata: {name: coredns-custom, namespace: %s}, data: {mine.server: %q}}`, namespace, tc.custom),
			}
			written := func() string { return fmt.Sprint(rig.Await[corev1.ConfigMap](configMaps[edited], nil).Data) }
			config := f.config("dns", `{nameserver: {zones: [ts.net, mesh.example]}, clusterDNS: {configure: true}}`)
			config.Await(api.ConditionClusterDNSConfigured, "False", api.ReasonClusterDNSConflict, "entry for ts.net,")
			f.Must(errors.Join(equal(strings.Contains(written(), "mesh.example:53 {"), true), equal(strings.Contains(written(), "ts.net:53 "), false)))

			t.Log("Beside a file that cannot be read, our block stays and gains no zone.")
			main := rig.Await[corev1.ConfigMap](configMaps["coredns"], nil).Data["Corefile"]
			configMaps["coredns"].Patch(fmt.Sprintf("data: {Corefile: %q}", main+"import /srv/*.conf\n"))
			config.Patch(`spec: {nameserver: {zones: [mesh.example, corp.example]}}`)
			config.Await(api.ConditionClusterDNSConfigured, "False", "corp.example was not added", "imports /srv/*.conf", "mesh.example:53 corp.example:53 {")
			f.Must(equal(strings.Contains(written(), "mesh.example:53 {"), true))
		})
	}
}
