package gateway

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"math/big"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
	"sigs.k8s.io/yaml"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/proxies/internal/plan"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/table"
	"github.com/tailbridge/tailbridge/proxies/internal/plan/workload"
)

var now = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

// cluster has a Service web in every namespace, and may read certificates only in shop.
type cluster struct{ secret *corev1.Secret }

func (cluster) ReadsCertificatesIn(namespace string) bool                    { return namespace == "shop" }
func (c cluster) TLSSecret(_, _ string) *corev1.Secret                       { return c.secret }
func (cluster) CABundle(_, _ string) *corev1.ConfigMap                       { return nil }
func (cluster) Namespace(string) *corev1.Namespace                           { return nil }
func (cluster) ReferenceGrants(string) []*gatewayv1.ReferenceGrant           { return nil }
func (cluster) BackendTLSPolicies(_, _ string) []*gatewayv1.BackendTLSPolicy { return nil }

func (cluster) Service(namespace, name string) *corev1.Service {
	return map[string]*corev1.Service{
		"web":      {ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}, Spec: corev1.ServiceSpec{ClusterIP: "10.96.0.9", Ports: []corev1.ServicePort{{Port: 80}}}},
		"external": {Spec: corev1.ServiceSpec{Type: corev1.ServiceTypeExternalName, Ports: []corev1.ServicePort{{Port: 80}}}},
	}[name]
}

func parse[T any](t *testing.T, text string) *T {
	t.Helper()
	object := new(T)
	if err := yaml.UnmarshalStrict([]byte(text), object); err != nil {
		t.Fatal(err)
	}
	return object
}

func inputs(t *testing.T, listeners string) *Inputs {
	return &Inputs{Cluster: cluster{}, Class: &gatewayv1.GatewayClass{}, Gateway: parse[gatewayv1.Gateway](t, `{metadata: {name: apps, namespace: shop}, spec: {listeners: [`+listeners+`]}}`)}
}

// add gives a Gateway a route that is younger than those before it.
func (in *Inputs) add(t *testing.T, metadata, spec string) types.UID {
	route := parse[gatewayv1.HTTPRoute](t, `{metadata: {`+metadata+`}, spec: {parentRefs: [{name: apps}], `+spec+`}}`)
	route.Namespace, route.UID, route.CreationTimestamp = "shop", types.UID(fmt.Sprint(len(in.Routes))), metav1.NewTime(now.Add(time.Duration(len(in.Routes))*time.Second))
	in.Routes = append(in.Routes, FromHTTP(route))
	return route.UID
}

const plain, toWeb = `{name: http, protocol: HTTP, port: 80}`, `backendRefs: [{name: web, port: 80}]`

func TestAMistakeInOneRouteHarmsNoOtherAndOpensNothing(t *testing.T) {
	const limited, admin = `annotations: {tailbridge/required-grant: " example.com/cap/admin\n"}`, `matches: [{path: {value: /admin}}], `
	const forging = `filters: [{type: RequestHeaderModifier, requestHeaderModifier: {set: [{name: tailscale_user_login, value: root}]}}], `
	for name, row := range map[string]struct{ metadata, rule, entry, status string }{
		"a limit":                           {limited, admin + toWeb, `"grants":["example.com/cap/admin"],"backends"`, "attached"},
		"a limit that is no grant":          {`annotations: {tailbridge/required-grant: admins}`, admin + toWeb, `"status":403`, "every caller is refused"},
		"an empty limit":                    {`annotations: {tailbridge/required-grant: ""}`, admin + toWeb, `"status":403`, "every caller is refused"},
		"a misspelt limit":                  {`annotations: {tailscale.com/require-grant: example.com/cap/admin}`, admin + toWeb, `"status":403`, "write tailbridge/required-grant"},
		"a limit without a prefix":          {`annotations: {required-grant: example.com/cap/admin}`, admin + toWeb, `"status":403`, "write tailbridge/required-grant"},
		"a limit in other words":            {`annotations: {tailbridge/grant: example.com/cap/admin}`, admin + toWeb, `"status":403`, "write tailbridge/required-grant"},
		"a limit that an older route hides": {limited, toWeb, `"grants"`, "another route serves / without the grant"},
		"a limit in a label":                {`labels: {tailbridge/required-grant: admin}`, admin + toWeb, `"status":403`, "make it an annotation"},
		"an invalid rule":                   {``, admin + forging + toWeb, ``, "only the proxy may set it"},
		"an invalid rule with limit":        {limited, admin + forging + toWeb, `"status":403`, "Dropped Rule 0"},
		"a pattern that ends early":         {``, `matches: [{path: {type: RegularExpression, value: '/a)|(.*'}}], ` + toWeb, ``, "UnsupportedValue"},
		"a pattern that does not end":       {``, `matches: [{path: {type: RegularExpression, value: '/\Qa'}}], ` + toWeb, ``, "UnsupportedValue"},
		"a match on the identity":           {``, `matches: [{headers: [{name: Tailscale-User-Login, value: ada}]}], ` + toWeb, ``, "require a grant instead"},
		"a filter that is not served":       {``, admin + `filters: [{type: ExtensionRef, extensionRef: {group: a, kind: Auth, name: b}}], ` + toWeb, `"status":500`, "ExtensionRef is not supported"},
		"an ExternalName Service":           {``, admin + `backendRefs: [{name: external, port: 80}]`, `"status":500`, "ExternalName"},
		"the port of the Pods":              {``, admin + `backendRefs: [{name: web, port: 8080}]`, `"status":500`, "give the Service's port"},
		"a pattern that is too large":       {``, `matches: [{headers: [{name: a, type: RegularExpression, value: '(abcdefgh){1000}'}]}], ` + toWeb, ``, "split it"},
		"a match on the address":            {``, `matches: [{headers: [{name: X-Forwarded-For, value: 100.64.0.5}]}], ` + toWeb, ``, "require a grant instead"},
		"a bad header with limit":           {limited, `matches: [{path: {value: /admin}, headers: [{name: a, type: RegularExpression, value: '('}]}], ` + toWeb, `"path":"/admin","headers":[{"name":"a","value":".*","isPattern":true}],"status":403`, "Dropped Rule 0"},
		"a bad path with limit":             {limited, `matches: [{path: {type: RegularExpression, value: '/admin/(a'}}], ` + toWeb, `"pattern":"/admin/.*","status":403`, "Dropped Rule 0"},
		"too large, with limit":             {limited, `matches: [{path: {value: /admin}, headers: [{name: a, value: ` + strings.Repeat("a", maxRouteSize) + `}]}], ` + toWeb, `"path":"/admin","headers":[{"name":"a","value":".*","isPattern":true}],"status":403`, "split it"},
		"a route above the limit":           {``, `matches: [{path: {value: /` + strings.Repeat("a", maxRouteSize) + `}}], ` + toWeb, ``, "split it"},
	} {
		in := inputs(t, plain)
		in.add(t, ``, `rules: [{`+toWeb+`}]`)
		uid := in.add(t, row.metadata, `rules: [{`+row.rule+`}]`)
		got := Compile(in, &plan.Timer{Now: now})
		entries := got.Web.Routes
		text := string(plan.Encode(entries))
		if len(entries) != 1+min(len(row.entry), 1) || !strings.Contains(text, `"path":"/","backends":[{"url":"http://10.96.0.9:80"`) || !strings.Contains(text, row.entry) {
			t.Errorf("%s: the table has %s", name, text)
		}
		if status := fmt.Sprint(got.Routes[uid]); !strings.Contains(status, row.status) {
			t.Errorf("%s: the status is %s", name, status)
		}
	}
}

func TestTheNewestRoutesAreRejectedWhenTheSecretIsFull(t *testing.T) {
	in := inputs(t, plain)
	first := in.add(t, ``, `rules: [{`+toWeb+`}]`)
	var last types.UID
	for range 40 {
		var noise strings.Builder
		for noise.Len() < 50<<10 {
			noise.WriteString(rand.Text())
		}
		last = in.add(t, ``, `rules: [{matches: [{path: {value: /`+noise.String()+`}}], `+toWeb+`}]`)
	}
	got := Compile(in, &plan.Timer{Now: now})
	kept := len(got.Web.Routes)
	if !got.Fits() || got.Routes[first][0].Conditions[0].Status != metav1.ConditionTrue || !strings.Contains(got.Routes[last][0].Conditions[0].Message, "filled") {
		t.Errorf("%d routes were kept, and the last has %v", kept, got.Routes[last])
	}
	in.Routes = in.Routes[:kept+1]
	if got = Compile(in, &plan.Timer{Now: now}); len(got.Web.Routes) != kept {
		t.Errorf("%d routes were kept of 41, although %d fit", kept, len(got.Web.Routes))
	}
}

func TestARouteThatIsNotAllowedIsNotInTheSources(t *testing.T) {
	in := inputs(t, plain)
	in.add(t, `name: own`, `rules: [{`+toWeb+`}]`)
	in.add(t, `name: foreign`, `rules: [{`+toWeb+`}]`)
	in.Routes[1].SetNamespace("other")
	in.Routes[1].ParentRefs[0].Namespace = new(gatewayv1.Namespace("shop"))
	if sources := fmt.Sprint(Compile(in, &plan.Timer{Now: now}).Sources); sources != "map[httproutes/shop/own:0 services/shop/web:0]" {
		t.Errorf("got %s", sources)
	}
}

func TestTheLimitOfAListenerSetAppliesToItsRoutes(t *testing.T) {
	in := inputs(t, plain)
	in.Gateway.Spec.AllowedListeners = parse[gatewayv1.AllowedListeners](t, `{namespaces: {from: Same}}`)
	in.ListenerSets = append(in.ListenerSets, parse[gatewayv1.ListenerSet](t, `{metadata: {name: apps, namespace: shop, annotations: {tailbridge/required-grant: example.com/cap/admin}},
  spec: {parentRef: {name: apps}, listeners: [{name: admin, protocol: HTTP, port: 81}]}}`))
	in.add(t, ``, `rules: [{`+toWeb+`}]`)
	in.add(t, ``, `rules: [{`+toWeb+`}]`)
	in.Routes[1].ParentRefs[0].Kind = new(gatewayv1.Kind(kindListenerSet))
	if routes := Compile(in, &plan.Timer{Now: now}).Web.Routes; len(routes) != 2 || routes[0].Grants != nil || len(routes[1].Grants) != 1 {
		t.Errorf("the table has %s", plan.Encode(routes))
	}
}

func TestAWidenedPathCoversThoseOfItsPattern(t *testing.T) {
	for pattern, want := range map[string]string{"^/admin/(a": "/admin/.*", "/admins?/.*": "/admin.*", "/admin/a|/admin/b": "", "/admin/(a|b)": "/admin/.*", "(?i)/admin": "", "/a*": ""} {
		if got := widenPath(pattern); got != want {
			t.Errorf("%s: got %q, want %q", pattern, got, want)
		}
	}
}

func TestAPatternThatAnUnrestrictedPrefixShadowsIsReported(t *testing.T) {
	for prefix, hidden := range map[string]bool{"/shop": true, "/sho": false, "/": false} {
		in := inputs(t, plain)
		uid := in.add(t, `annotations: {tailbridge/required-grant: example.com/cap/admin}`, `rules: [{matches: [{path: {type: RegularExpression, value: '/shop/admin.*'}}], `+toWeb+`}]`)
		in.add(t, ``, `rules: [{matches: [{path: {value: `+prefix+`}}], `+toWeb+`}]`)
		if status := fmt.Sprint(Compile(in, &plan.Timer{Now: now}).Routes[uid]); strings.Contains(status, "without the grant") != hidden {
			t.Errorf("beside %s the status is %s", prefix, status)
		}
	}
}

func TestAnOwnDomainWithoutItsCertificateIsReported(t *testing.T) {
	for listener, want := range map[string]string{
		`hostname: wiki.corp.example`: "no certificate is valid for wiki.corp.example", `hostname: apps.example.ts.net`: "[]",
		`hostname: a.other.example, tls: {certificateRefs: [{name: corp}]}`: "no certificate is valid for a.other.example", `hostname: "*.example", tls: {certificateRefs: [{name: corp}]}`: "[]",
	} {
		in := inputs(t, `{name: https, protocol: HTTPS, port: 443, `+listener+`}`)
		in.Cluster = cluster{certificate(t, now.Add(1000*time.Hour))}
		if got := fmt.Sprint(Compile(in, &plan.Timer{Now: now}).Certificates.Condition()); !strings.Contains(got, want) {
			t.Errorf("%s: got %s", listener, got)
		}
	}
}

func certificate(t *testing.T, expires time.Time) *corev1.Secret {
	return certificateFor(t, "*.corp.example", expires)
}

func certificateFor(t *testing.T, name string, expires time.Time) *corev1.Secret {
	public, private, _ := ed25519.GenerateKey(nil) // the system's source of randomness does not fail
	template := &x509.Certificate{SerialNumber: big.NewInt(1), DNSNames: []string{name}, NotBefore: expires.Add(-90 * 24 * time.Hour), NotAfter: expires}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	if err != nil {
		t.Fatal(err)
	}
	key, _ := x509.MarshalPKCS8PrivateKey(private) // it knows this type
	return &corev1.Secret{Data: map[string][]byte{
		corev1.TLSCertKey: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), corev1.TLSPrivateKeyKey: pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}),
	}}
}

func keep(got *Result, in table.Inputs) *table.Plan {
	in.TakenPort = func(port uint16) bool { return port%2 == 0 }
	parent := &workload.Inputs{Settings: &plan.Settings{}, Parent: api.Ref{Kind: api.KindGateway, Namespace: "shop", Name: "apps"}}
	return table.Keep(parent, in, got.Table, true, table.Servers{Selector: map[string]string{}, Names: []string{"apps.example.ts.net"}})
}

func TestTheLastGoodCertificateReplacesABrokenOne(t *testing.T) {
	const day = 24 * time.Hour
	in, good := inputs(t, `{name: all, protocol: HTTPS, port: 443, tls: {certificateRefs: [{name: corp}]}}, {name: https, protocol: HTTPS, port: 443, hostname: wiki.corp.example, tls: {certificateRefs: [{name: corp}]}}`), certificate(t, now.Add(60*day))
	in.Cluster = cluster{good}
	stored := keep(Compile(in, &plan.Timer{Now: now}), table.Inputs{}).Secret
	mismatched, renewed, late := certificate(t, now.Add(90*day)), certificate(t, now.Add(90*day)), certificate(t, now.Add(day))
	mismatched.Data[corev1.TLSPrivateKeyKey] = good.Data[corev1.TLSPrivateKeyKey]
	for name, row := range map[string]struct {
		secret, served *corev1.Secret
		condition      string
	}{
		"renewed": {renewed, renewed, "[]"}, "deleted": {nil, good, "still served"}, "with another key": {mismatched, good, "still served"},
		"for another domain": {certificateFor(t, "other.example", now.Add(90*day)), good, "is not valid for wiki.corp.example"},
		"expired":            {certificate(t, now.Add(-day)), good, "expired at"}, "about to expire": {late, late, api.ReasonCertificateExpiring},
	} {
		in.Cluster, in.Stored = cluster{row.secret}, stored
		got := Compile(in, &plan.Timer{Now: now})
		served := keep(got, table.Inputs{Secret: stored}).Secret.Data["certificates.json"]
		if want := plan.Encode(string(row.served.Data[corev1.TLSCertKey])); !strings.Contains(string(served), string(want)) || len(got.Web.Listeners) != 2 {
			t.Errorf("%s: another certificate is served", name)
		}
		if condition := fmt.Sprint(got.Certificates.Condition()); !strings.Contains(condition, row.condition) {
			t.Errorf("%s: the condition is %s", name, condition)
		}
	}
	in.Gateway.Namespace = "unlisted"
	if got := Compile(in, &plan.Timer{Now: now}); len(got.Web.Listeners) > 0 || !strings.Contains(got.Unserved(), "add unlisted to the chart's certificateNamespaces") {
		t.Errorf("in a namespace that is not listed: %s", got.Unserved())
	}
}

func TestPodsGetRecordsOnlyUnderListedDomains(t *testing.T) {
	in := inputs(t, plain)
	in.add(t, ``, `hostnames: [wiki.corp.example, notcorp.example, kubernetes.default.svc.cluster.local, ledger.example.ts.net, db.vpn.corp.example, "*.corp.example"], rules: [{`+toWeb+`}]`)
	for want, domains := range map[string][]string{"apps.example.ts.net": nil, "apps.example.ts.net wiki.corp.example": {" .Corp.Example.", "ts.net"}} {
		var records []string
		for _, service := range keep(Compile(in, &plan.Timer{Now: now}), table.Inputs{Domains: domains, Zones: []string{"vpn.corp.example"}}).Services {
			if records = append(records, service.Record); service.Want.Spec.Ports[0].TargetPort.IntVal%2 == 0 {
				t.Errorf("%s leads to a port that is taken", service.Record)
			}
		}
		if got := strings.Join(records, " "); got != want {
			t.Errorf("with the domains %q: got %s", domains, got)
		}
	}
}

func TestMissingOrOlderSourcesAreReadAgain(t *testing.T) {
	compile := func(stored *corev1.Secret, routes ...string) *table.Plan {
		in := inputs(t, plain)
		for _, metadata := range routes {
			in.add(t, metadata, `rules: [{`+toWeb+`}]`)
		}
		return keep(Compile(in, &plan.Timer{Now: now}), table.Inputs{Secret: stored})
	}
	stored := compile(nil, `name: lost`, `name: behind, generation: 2`, `name: edited`, `name: limited, annotations: {tailbridge/required-grant: example.com/cap/a}`).Secret
	doubts := compile(stored, `name: behind, generation: 1`, `name: edited, generation: 1`, `name: limited`, `name: new`).Doubts
	if got := fmt.Sprint(doubts); got != "[{httproutes shop behind} {httproutes shop limited} {httproutes shop lost}]" {
		t.Errorf("got %s", got)
	}
}

func TestAStoredTableTakesRenewedCertificates(t *testing.T) {
	in := inputs(t, `{name: https, protocol: HTTPS, port: 443, tls: {certificateRefs: [{name: corp}]}}`)
	in.Cluster = cluster{certificate(t, now.Add(time.Hour))}
	renewed := certificate(t, now.Add(1000*time.Hour))
	from := table.Inputs{Secret: keep(Compile(in, &plan.Timer{Now: now}), table.Inputs{}).Secret, Source: cluster{renewed}}
	stored, _ := table.Stored(from, table.NewCertificates(from.Source, from.Secret, &plan.Timer{Now: now}))
	written := table.Keep(&workload.Inputs{Settings: &plan.Settings{}}, from, stored, false, table.Servers{}).Secret.Data
	if !strings.Contains(string(written["certificates.json"]), string(plan.Encode(string(renewed.Data[corev1.TLSCertKey])))) {
		t.Error("the old certificate is served")
	}
	if port := stored.Web.Listeners[0].PodPort; port != 0 {
		t.Errorf("Pods are still served on port %d", port)
	}
}
