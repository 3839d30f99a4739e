package report

import (
	"bytes"
	"encoding/json"
	"net/netip"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/proxies/internal/plan"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/remote"
)

func TestAReportFitsInAConfigMapHoweverManyMembersAreRefused(t *testing.T) {
	report := New()
	member := func(i int) api.Ref { return api.Ref{Kind: api.KindService, Namespace: "shop", Name: strconv.Itoa(i)} }
	for i := range 5000 {
		report.SetMemberStatus(member(i), Member{State: plan.Invalid, Message: strings.Repeat("x", 2000)})
	}
	if size := len(plan.Encode(report)); size > corev1.MaxSecretSize {
		t.Errorf("it has %d bytes", size)
	}
	if report.SetMemberStatus(member(0), Member{State: plan.Ready}); report.Members[member(0).String()].State != plan.Ready {
		t.Error("a listed member of a full report kept its old state")
	}
}

// An operator of another release reads what this one stores.
func TestTheStoredForm(t *testing.T) {
	report := Report{
		Members: map[string]Member{"ingress/shop/wiki": {State: plan.Ready, Name: "wiki", HTTPS: true}},
		Names:   map[string]Name{"wiki": {Member: "ingress/shop/wiki", FQDN: "wiki.example.ts.net", Addresses: []netip.Addr{netip.MustParseAddr("100.100.0.1")}}},
	}
	const want = `pool-report {"members":{"ingress/shop/wiki":{"state":"ready","name":"wiki","https":true}},` +
		`"names":{"wiki":{"member":"ingress/shop/wiki","fqdn":"wiki.example.ts.net","addresses":["100.100.0.1"]}}}`
	if got := ConfigMapName("pool") + " " + string(plan.Encode(report)); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

// `tailbridge status` cannot import this package, so deploy/internal/table decodes reports with its own struct.
// Its test reads the same file, whose name is the report's key in the ConfigMap.
func TestTheFormThatStatusReads(t *testing.T) {
	stored, err := os.ReadFile(filepath.Join("testdata", Key))
	if err != nil {
		t.Fatal(err)
	}
	var want bytes.Buffer
	if err := json.Compact(&want, stored); err != nil {
		t.Fatal(err)
	}
	report := Report{
		Members: map[string]Member{"svc/shop/wiki": {State: plan.Ready, Name: "wiki", HTTPS: true}},
		Names: map[string]Name{
			"blog": {Member: "svc/shop/blog", FQDN: "blog.example.ts.net", Addresses: []netip.Addr{netip.MustParseAddr("100.100.0.2")}, Releasing: remote.ParentDeleted},
			"wiki": {Member: "svc/shop/wiki", FQDN: "wiki.example.ts.net", Addresses: []netip.Addr{netip.MustParseAddr("100.100.0.1")}},
		},
	}
	if got := plan.Encode(report); string(got) != want.String() {
		t.Errorf("got %s, want %s", got, &want)
	}
}

func TestEgressHashFollowsTheTargetAndPorts(t *testing.T) {
	hash := func(port corev1.ServicePort, intent api.ServiceIntent) string {
		return EgressHash(&corev1.Service{Spec: corev1.ServiceSpec{Ports: []corev1.ServicePort{port}}}, intent)
	}
	port, intent := corev1.ServicePort{Port: 80}, api.ServiceIntent{TargetName: "db"}
	for name, tc := range map[string]struct {
		hash string
		same bool
	}{
		"another name":     {hash: hash(port, api.ServiceIntent{TargetName: "cache"})},
		"an address":       {hash: hash(port, api.ServiceIntent{TargetName: "db", TargetIP: netip.MustParseAddr("100.64.0.1")})},
		"another port":     {hash: hash(corev1.ServicePort{Port: 81}, intent)},
		"another protocol": {hash: hash(corev1.ServicePort{Port: 80, Protocol: corev1.ProtocolUDP}, intent)},
		"other tags":       {hash: hash(port, api.ServiceIntent{TargetName: "db", Tags: []string{"tag:db"}}), same: true},
	} {
		if same := tc.hash == hash(port, intent); same != tc.same {
			t.Errorf("with %s: same is %t", name, same)
		}
	}
}
