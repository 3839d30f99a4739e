package dnsconfig_test

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/lab/nameserver"
	"github.com/tailbridge/tailbridge/lab/relay"
	"github.com/tailbridge/tailbridge/lab/rig"
	"github.com/tailbridge/tailbridge/lab/tailnet"
)

// place does as the EndpointSlice controller would for a proxy Pod with these addresses.
func (f fixture) place(parent *rig.Object, four, six string) {
	f.t.Helper()
	for family, address := range map[int]string{4: four, 6: six} {
		f.Applyf(`{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, addressType: IPv%[3]d, endpoints: [{addresses: [%[4]q]}],
  metadata: {namespace: %[1]s, name: %[2]s-%[3]d, labels: {kubernetes.io/service-name: %[2]s}}}`, f.OperatorNamespace, parent.Ref().ChildName(), family, address)
	}
}

func TestFiftyRecordsMoveWhileTheOperatorRestartsAndLosesRaces(t *testing.T) {
	f := newFixture(t, rig.Options{})
	f.config("dns", `{nameserver: {}}`)
	replicas := []*nameserver.Server{f.startReplica(), f.startReplica()}
	var written sync.Map
	conflicts := f.Operators[0].Relay.Inject(relay.Fault{Status: http.StatusConflict, When: func(c relay.Call) bool {
		if c.Resource != "services" || c.Method != http.MethodPatch {
			return false
		}
		_, again := written.LoadOrStore(c.Name+"/"+c.Subresource, true)
		return !again
	}})
	var parents []*rig.Object
	for i := range 50 {
		parents = append(parents, f.Apply(rig.Egress(fmt.Sprint("host", i))))
	}
	for round, during := range []func(){f.Operators[0].Restart, f.Operators[0].Stop} {
		addresses := func(i int) (string, string) {
			return fmt.Sprintf("10.%d.0.%d", round, i+1), fmt.Sprintf("fd0%d::%d", round, i+1)
		}
		for i, parent := range parents {
			if i == len(parents)/2 {
				during()
			}
			four, six := addresses(i)
			f.place(parent, four, six)
		}
		for _, replica := range replicas {
			for i, parent := range parents {
				four, six := addresses(i)
				f.Eventually("the new addresses", nameserver.Answers(replica.Address, parent.Name+"."+tailnet.Domain, four, six))
			}
		}
	}
	f.Must(errors.Join(equal(conflicts.Hits() >= len(parents), true), equal(fmt.Sprint(f.Complaints()), "[]")))
	for _, write := range f.Writes() {
		if strings.Contains(string(write.Body), api.ReasonProxyFailed) {
			t.Errorf("a lost race was reported: %s", write.Body)
		}
	}
}

func TestAnotherSuffixIsServedOnceItIsAZone(t *testing.T) {
	f := newFixture(t, rig.Options{})
	egress := func(name, target string) *rig.Object {
		return f.Apply(strings.Replace(rig.Egress(name), name+"."+tailnet.Domain, target, 1))
	}
	config := f.config("dns", `{nameserver: {}}`)
	ledger, database := egress("ledger", "Ledger.Mesh.Example."), egress("db", "db.corp.example")
	ledger.Await(api.ConditionProxyReady, "False", api.ReasonProxyInvalid, "spec.nameserver.zones")

	config.Patch(`spec: {nameserver: {zones: [.Mesh.Example.]}}`)
	rig.Await[corev1.Service](f.Object("v1", "Service", ledger.Ref().ChildName()), nil)
	config.Await(api.ConditionNameserverReady, "False")
	f.place(ledger, "10.1.0.1", "fd00::1")
	replica := f.startReplica()
	f.Eventually("the record", nameserver.Answers(replica.Address, "ledger.mesh.example", "10.1.0.1", "fd00::1"))
	f.Must(nameserver.Answers(replica.Address, "db.corp.example", "REFUSED")())
	database.Await(api.ConditionProxyReady, "False", api.ReasonProxyInvalid, "db.corp.example", api.AnnotationTailnetIP)
}
