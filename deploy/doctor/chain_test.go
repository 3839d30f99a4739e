package doctor

import (
	"errors"
	"net/netip"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/deploy/internal/inventory"
	"github.com/tailbridge/tailbridge/proxies/tailnet"
)

const (
	ledger = "ledger.amber-fox.ts.net"
	child  = `namespace: ts, labels: {tailscale.com/managed: "true", tailscale.com/parent-resource-type: svc, tailscale.com/parent-resource-ns: shop, tailscale.com/parent-resource: ledger}`
	ready  = `conditions: [{type: Ready, status: "True"}]`
)

func decode[T any](texts ...string) (objects []*T) {
	for _, text := range texts {
		object := new(T)
		if err := yaml.UnmarshalStrict([]byte(text), object); err != nil {
			panic(err)
		}
		objects = append(objects, object)
	}
	return objects
}

// healthy has one egress Service, and all that it needs.
func healthy() *snapshot {
	const lease = `spec: {holderIdentity: one_x, leaseDurationSeconds: 15, renewTime: "2026-01-01T00:00:00.000000Z"}`
	return &snapshot{Snapshot: &inventory.Snapshot{
		Namespace: "ts", Now: time.Date(2026, 1, 1, 0, 0, 5, 0, time.UTC),
		Deployments: decode[appsv1.Deployment](`{metadata: {name: tailbridge, namespace: ts, labels: {app.kubernetes.io/name: tailbridge, app.kubernetes.io/component: operator}},
  spec: {replicas: 1, template: {spec: {containers: [{name: operator}], volumes: [{name: credentials, secret: {secretName: oauth}}]}}}}`),
		Leases: decode[coordinationv1.Lease](
			`{metadata: {labels: {tailbridge/lease: member}, annotations: {tailbridge/single-subsystems: dnsconfig}}, `+lease+`}`,
			`{metadata: {labels: {tailbridge/lease: shard, tailbridge/subsystem: dnsconfig, tailbridge/shard: "0", tailbridge/shards: "1"}}, `+lease+`}`),
		Services: decode[corev1.Service](
			`{metadata: {name: ledger, namespace: shop, annotations: {tailscale.com/tailnet-fqdn: `+ledger+`}}, spec: {type: ExternalName, externalName: proxy.ts.svc.cluster.local},
  status: {conditions: [{type: TailscaleProxyReady, status: "True"}]}}`,
			`{metadata: {name: proxy, `+child+`, annotations: {tailscale.com/magic-dnsname: `+ledger+`}}, spec: {type: ClusterIP, clusterIP: None}}`),
		Pods: decode[corev1.Pod](
			`{metadata: {name: proxy-0, `+child+`}, status: {`+ready+`}}`,
			`{metadata: {name: nameserver-a, namespace: ts, labels: {app: nameserver}}, status: {`+ready+`}}`),
		Secrets: []*corev1.Secret{
			{ObjectMeta: metav1.ObjectMeta{Namespace: "ts", Name: "proxy-0"}, Data: map[string][]byte{"device_id": []byte("n1"), "device_fqdn": []byte("shop-ledger.amber-fox.ts.net.")}},
			{ObjectMeta: metav1.ObjectMeta{Namespace: "ts", Name: "oauth"}, Data: map[string][]byte{"client_id": {'i'}, "client_secret": {'s'}}},
		},
		DNSConfigs: decode[api.DNSConfig](`{metadata: {name: dns}, status: {nameserver: {ip: 10.96.0.53},
  conditions: [{type: NameserverReady, status: "True"}, {type: ClusterDNSReady, status: "True"}]}}`),
	},
		slices:  decode[discoveryv1.EndpointSlice](`{metadata: {namespace: ts, labels: {kubernetes.io/service-name: proxy}}, endpoints: [{addresses: [10.1.0.1]}]}`),
		tailnet: tailnetView{services: []string{"wiki"}, devices: []tailnet.Device{{ID: "n1", Online: true}, {ID: "n2", Name: ledger, Online: true}}},
		answers: []answer{{pod: "nameserver-a", addresses: []netip.Addr{netip.MustParseAddr("10.1.0.1")}}},
	}
}

// summary lists what is not ok, as "check:status".
func summary(findings []finding) (amiss, text string) {
	var parts []string
	for _, f := range findings {
		if f.Status != statusOK {
			parts, text = append(parts, f.Check+":"+string(f.Status)), text+f.Message+" "+f.Fix+"\n"
		}
	}
	return strings.Join(parts, " "), text
}

type damage struct {
	do           func(*snapshot)
	amiss, words string
}

func operatorArgs(args ...string) func(*snapshot) {
	return func(s *snapshot) { s.Deployments[0].Spec.Template.Spec.Containers[0].Args = args }
}

func deletedFor(age time.Duration) func(*snapshot) {
	return func(s *snapshot) {
		s.Services[0].Finalizers, s.Services[0].DeletionTimestamp = []string{api.Finalizer}, new(metav1.NewTime(s.Now.Add(-age)))
	}
}

func forbidden(reason string) func(*snapshot) {
	return func(s *snapshot) {
		s.Services[0].Status.Conditions = append(s.Services[0].Status.Conditions,
			metav1.Condition{Type: api.ConditionPolicyAllowed, Status: metav1.ConditionFalse, Reason: reason, Message: "no such target"})
	}
}

func clusterDNSFails(reason string) func(*snapshot) {
	return func(s *snapshot) {
		s.DNSConfigs[0].Status.Conditions[1] = metav1.Condition{Type: api.ConditionClusterDNSReady, Status: metav1.ConditionFalse, Reason: reason}
	}
}

func stopOperators(s *snapshot) { s.Now = s.Now.Add(time.Minute) }

// The lab's scenarios have the faults that a person can bring about at will.
func TestTheChainStopsAtTheFirstBrokenLink(t *testing.T) {
	olderClaim := decode[corev1.Service](`{metadata: {name: older, namespace: ts, labels: {tailscale.com/managed: "true"},
  annotations: {tailscale.com/magic-dnsname: ` + ledger + `, tailbridge/parent: svc/depot/ledger}}, spec: {clusterIP: None}}`)
	for name, tc := range map[string]damage{
		"nothing is wrong":  {func(*snapshot) {}, "", ""},
		"no operator runs":  {stopOperators, "operators:warning cluster DNS:warning", "none has renewed"},
		"not watched":       {operatorArgs("--watch-namespaces", "depot"), "annotation:fault", "watchNamespaces"},
		"no default class":  {operatorArgs("--proxy-default-class=small"), "class:fault", "ProxyClass small does not exist"},
		"target is offline": {func(s *snapshot) { s.tailnet.devices[1].Online = false }, "target:fault", "offline"},
		"another tailnet":   {func(s *snapshot) { s.tailnet.devices[1].Name = "ledger.other-owl.ts.net" }, "target:warning", "did you mean ledger.other-owl.ts.net?"},
		"a Tailscale Service": {func(s *snapshot) {
			s.tailnet.devices[1].Name, s.tailnet.services = "x.amber-fox.ts.net", []string{"ledger"}
		}, "", ""},
		"Pod is not ready":     {func(s *snapshot) { s.Pods[0].Status.Conditions = nil }, "Pod:fault", "kubectl -n ts logs proxy-0"},
		"device was removed":   {func(s *snapshot) { s.tailnet.devices = s.tailnet.devices[1:] }, "device:fault", "removed from the tailnet"},
		"device is offline":    {func(s *snapshot) { s.tailnet.devices[0].Online = false }, "device:fault", "shop-ledger.amber-fox.ts.net is offline"},
		"device is locked out": {func(s *snapshot) { s.tailnet.devices[0].Obstacle = "is locked out" }, "device:fault", "shop-ledger.amber-fox.ts.net is locked out"},
		"a deletion has begun": {deletedFor(time.Second), "deletion:warning", "is being deleted"},
		"a deletion hangs":     {deletedFor(time.Hour), "deletion:fault", "kubectl -n shop describe svc ledger"},
		"login failed":         {func(s *snapshot) { s.Secrets[0].Data["reissue_authkey"] = nil }, "device:fault", "has not logged in"},
		"Secrets are hidden":   {func(s *snapshot) { s.Secrets, s.SecretsErr = nil, errors.New("forbidden") }, "device:warning", "forbidden"},
		"no endpoint":          {func(s *snapshot) { s.slices[0].Endpoints[0].Conditions.Ready = new(false) }, "endpoints:fault", "no ready endpoint"},
		"externalName reverts": {func(s *snapshot) { s.Services[0].Spec.ExternalName = "pending.invalid" }, "endpoints:fault", "sync tool"},
		"an unhandled edit": {func(s *snapshot) {
			s.Services[0].Generation, s.Services[0].Status.Conditions[0].ObservedGeneration = 2, 1
		}, "status:fault", "latest change"},
		"no DNSConfig":       {func(s *snapshot) { s.DNSConfigs = nil }, "nameserver:fault", "no DNSConfig"},
		"another zone":       {func(s *snapshot) { s.DNSConfigs[0].Spec.Nameserver.Zones = []string{"mesh.example"} }, "record:fault", "spec.nameserver.zones"},
		"a dead older claim": {func(s *snapshot) { s.Services = append(s.Services, olderClaim...) }, "claims:warning record:fault", "the oldest claim, Service depot/ledger. These lose: Service shop/ledger"},
		"a family has no endpoint": {func(s *snapshot) {
			s.Services[1].Spec.ClusterIP, s.Services[1].Spec.ClusterIPs = "10.96.0.7", []string{"10.96.0.7", "fd00::7"}
			s.slices = append(s.slices, &discoveryv1.EndpointSlice{ObjectMeta: s.slices[0].ObjectMeta, AddressType: discoveryv1.AddressTypeIPv6})
			s.answers[0].addresses = parseAddresses([]string{"10.96.0.7"})
		}, "", ""},
		"a stale replica":     {func(s *snapshot) { s.answers = append(s.answers, answer{pod: "nameserver-b"}) }, "record:fault", "nameserver-b answers []"},
		"a policy refuses it": {forbidden(api.ReasonRefused), "policy:fault", "Service shop/ledger is refused: no such target"},
		"a policy reports it": {forbidden(api.ReasonWouldBeRefused), "status:warning", "no such target"},
		"no port-forward":     {func(s *snapshot) { s.answers[0].err = errors.New("forbidden") }, "record:warning", "forbidden"},
	} {
		s := healthy()
		tc.do(s)
		p, _ := s.find("shop/ledger")
		if amiss, text := summary(s.chain(p)); amiss != tc.amiss || !strings.Contains(text, tc.words) {
			t.Errorf("%s: got %q, want %q and %q in:\n%s", name, amiss, tc.amiss, tc.words, text)
		}
	}
}

func unready(kind, message string) string {
	return `status: {conditions: [{type: ` + kind + `Ready, status: "False", message: ` + message + `}]}`
}

func TestARecordersDeviceIsReadFromItsProfile(t *testing.T) {
	const owned = `namespace: ts, annotations: {tailbridge/parent: recorder//tapes}`
	for name, tc := range map[string]damage{
		"nothing is wrong":   {func(*snapshot) {}, "", ""},
		"device was removed": {func(s *snapshot) { s.tailnet.devices = nil }, "device:fault", "tapes-0.amber-fox.ts.net has been removed"},
		"no profile":         {func(s *snapshot) { s.Secrets[0].Data = nil }, "device:fault", "has not logged in"},
		"its Tailnet is gone": {func(s *snapshot) {
			s.ConfigMaps[0].Annotations[api.AnnotationTailnet], s.tailnet = "other", tailnetView{skipped: "it does not exist"}
		}, "tailnet:warning", "Tailnet other does not exist; its devices were not checked"},
		"it never had its Tailnet": {func(s *snapshot) { s.Recorders[0].Spec.Tailnet, s.Pods = "other", nil }, "tailnet:fault", "correct spec.tailnet of Recorder tapes"},
		"the mark wins over the spec": {func(s *snapshot) {
			s.Recorders[0].Spec.Tailnet, s.ConfigMaps[0].Annotations[api.AnnotationTailnet] = "other", api.TailnetMark("")
		}, "", ""},
	} {
		s := healthy()
		s.Recorders = decode[api.Recorder](`{metadata: {name: tapes}, status: {devices: [{hostname: tapes-0.amber-fox.ts.net}], conditions: [{type: RecorderReady, status: "True"}]}}`)
		s.Pods = decode[corev1.Pod](`{metadata: {name: tapes-0, ` + owned + `}, status: {` + ready + `}}`)
		s.ConfigMaps = decode[corev1.ConfigMap](`{metadata: {labels: {` + api.LabelDeviceRecord + `: "true"}, ` + owned + `}, data: {n1: '{"name": "tapes-0.amber-fox.ts.net"}'}}`)
		s.Secrets[0].Name, s.Secrets[0].Data = "tapes-0", map[string][]byte{"_current-profile": []byte("profile-a"), "profile-a": []byte(`{"Config": {"NodeID": "n1"}}`)}
		tc.do(s)
		p, _ := s.find("tapes-0.amber-fox.ts.net")
		if amiss, text := summary(s.chain(p)); amiss != tc.amiss || !strings.Contains(text, tc.words) {
			t.Errorf("%s: got %q, want %q and %q in:\n%s", name, amiss, tc.amiss, tc.words, text)
		}
	}
}

func TestOverview(t *testing.T) {
	upstream := decode[appsv1.Deployment](`{metadata: {name: operator, namespace: ts}, spec: {replicas: 1}}`)
	oldStyle := decode[networkingv1.Ingress](`{metadata: {name: wiki, namespace: shop, annotations: {kubernetes.io/ingress.class: tailscale}}}`)
	connector := decode[api.Connector](`{metadata: {name: office}, status: {conditions: [{type: ConnectorReady, status: "False", message: no routes}]}}`)
	identity := decode[corev1.Secret](`{metadata: {name: ts-ledger-0, ` + child + `}, data: {device_id: bjE=}}`)
	report := decode[corev1.ConfigMap](`{metadata: {annotations: {tailbridge/parent: proxygroup//inbound,
  tailbridge/unclaimed: '[{"what": "the Tailscale Service svc:wiki of ProxyGroup inbound", "since": "2026-01-01T00:00:00Z", "until": "2026-01-08T00:00:00Z"}]'}}}`)
	withProbes := func(annotation string) func(*snapshot) {
		return func(s *snapshot) {
			s.Pods[0].OwnerReferences = []metav1.OwnerReference{{Name: "proxy", Controller: new(true)}}
			metav1.SetMetaDataAnnotation(&s.Pods[0].ObjectMeta, api.AnnotationHangProbes, annotation)
		}
	}
	for name, tc := range map[string]damage{
		"a proxy without probes":   {withProbes(""), "probes:warning", "annotate --overwrite statefulset proxy tailbridge/restart="},
		"a proxy with probes":      {withProbes("true"), "", ""},
		"nothing is wrong":         {func(*snapshot) {}, "", ""},
		"no operator runs":         {stopOperators, "operators:fault cluster DNS:warning", "none has renewed"},
		"the wrong namespace":      {func(s *snapshot) { s.Deployments, s.Leases = nil, nil }, "operators:fault", "--namespace"},
		"both operators run":       {func(s *snapshot) { s.Deployments = append(s.Deployments, upstream...) }, "operators:fault", "scale deployment/operator"},
		"a shard has no owner":     {func(s *snapshot) { s.Leases[1].Spec.HolderIdentity = new("gone_x") }, "shards:fault", "dnsconfig: 0 on nobody"},
		"no OAuth Secret":          {func(s *snapshot) { s.Secrets, s.tailnet = nil, tailnetView{skipped: "no Secret"} }, "credentials:fault", "ts/oauth is missing"},
		"no way to the tailnet":    {func(s *snapshot) { s.tailnet.err = errors.New("no route") }, "credentials:warning", "from this machine"},
		"no DNSConfig":             {func(s *snapshot) { s.DNSConfigs = nil }, "nameserver:warning", "no DNSConfig"},
		"DNS is not forwarded":     {clusterDNSFails(api.ReasonClusterDNSNotForwarding), "cluster DNS:fault", "spec.clusterDNS.configure"},
		"DNS cannot be tested yet": {clusterDNSFails(api.ReasonNameserverPending), "cluster DNS:warning", "not known yet"},
		"a deletion hangs":         {deletedFor(time.Hour), "deletion:fault", "Service shop/ledger was deleted at"},
		"an empty tailnet":         {func(s *snapshot) { s.tailnet.devices = nil }, "credentials:warning", "lists no device"},
		"an old-style Ingress":     {func(s *snapshot) { s.Ingresses = oldStyle }, "proxies:warning proxies:fault", "spec.ingressClassName"},
		"an unready Connector":     {func(s *snapshot) { s.Connectors = connector }, "proxies:warning proxies:fault", "Connector office: no routes"},
		"unclaimed state":          {func(s *snapshot) { s.ConfigMaps = report }, "unclaimed:warning", "svc:wiki of ProxyGroup inbound: no parent has claimed it since 2026-01-01T00:00:00Z"},
		"a proxy without a parent": {func(s *snapshot) { s.Secrets = append(s.Secrets, identity...); s.Services = s.Services[1:] }, "unclaimed:warning", "cleanup --namespace ts --unclaimed --remove"},
		"a proxy with its parent":  {func(s *snapshot) { s.Secrets = append(s.Secrets, identity...) }, "", ""},
		"a stopped Service":        {forbidden(api.ReasonStopped), "proxies:warning policy:fault", "Service shop/ledger is stopped"},
		"an unready Recorder": {func(s *snapshot) {
			s.Recorders = decode[api.Recorder](`{metadata: {name: tapes}, ` + unready("Recorder", "spec.replicas is 0") + `}`)
		}, "proxies:warning proxies:fault", "Recorder tapes: spec.replicas is 0 Raise its spec.replicas"},
		"a PeerRelay with its Tailnet's credentials refused": {func(s *snapshot) {
			s.Tailnets = decode[api.Tailnet](`{metadata: {name: other}, spec: {credentials: {secretName: theirs}}, status: {conditions: [{type: TailnetReady, status: "True"}]}}`)
			s.Relays = decode[api.PeerRelay](`{metadata: {name: edge}, spec: {tailnet: other}, ` + unready("PeerRelay", "refused the credentials") + `}`)
		}, "proxies:warning proxies:fault", "in Secret ts/theirs"},
		"a Tailnet in use": {func(s *snapshot) {
			s.Tailnets = decode[api.Tailnet](`{metadata: {name: other, deletionTimestamp: "2026-01-01T00:00:00Z"}, ` + unready("Tailnet", "Connector far") + `}`)
		}, "tailnet:warning", "Tailnet other is being deleted: Connector far"},
		"an unreported Tailnet": {func(s *snapshot) { s.Tailnets = decode[api.Tailnet](`{metadata: {name: other}}`) }, "tailnet:fault", "no operator has reported"},
		"an invalid TenantPolicy": {func(s *snapshot) {
			s.TenantPolicies = decode[api.TenantPolicy](`{metadata: {name: teams}, ` + unready("TenantPolicy", "bad selector") + `}`)
		}, "policy:fault", "kubectl edit tenantpolicy teams"},
		"an unenforced ProxyGroupPolicy": {func(s *snapshot) {
			s.GroupPolicies = decode[api.ProxyGroupPolicy](`{metadata: {name: groups, namespace: shop}, ` + unready("ProxyGroupPolicy", "turned off") + `}`)
		}, "policy:fault", "shop/groups is not enforced: turned off"},
		"ConfigMaps are hidden": {func(s *snapshot) { s.ConfigMapsErr = errors.New("forbidden") }, "unclaimed:warning", "not known: forbidden"},
	} {
		s := healthy()
		tc.do(s)
		if amiss, text := summary(s.overview()); amiss != tc.amiss || !strings.Contains(text, tc.words) {
			t.Errorf("%s: got %q, want %q and %q in:\n%s", name, amiss, tc.amiss, tc.words, text)
		}
	}
}

func TestASubjectIsFoundHoweverItIsTyped(t *testing.T) {
	s := healthy()
	for typed, port := range map[string]int32{
		"shop/ledger": 0, " Shop/Ledger\r\n": 0, ledger: 0, "LEDGER.amber-fox.ts.net.": 0, "https://" + ledger + "/a?b": 0, ledger + "/books": 0,
		ledger + ":5432": 5432, ledger + ".:22": 22, "shop/ledger:22": 22, "postgres://me:pw@" + ledger + ":5432/books": 5432,
	} {
		about, err := parseSubject(typed)
		if p, notFound := s.find(about.name); err != nil || p == nil || p.Ref.Name != "ledger" || about.port != port {
			t.Errorf("%q: got %+v, %v and %+v", typed, about, err, notFound)
		}
	}
	for _, typed := range []string{ledger + ":ssh", ledger + ":0", ledger + ":65536", ":22"} {
		if about, err := parseSubject(typed); err == nil {
			t.Errorf("%q: got %+v, want an error", typed, about)
		}
	}
	for typed, want := range map[string]string{"ledger": ledger, "legder.amber-fox.ts.net": ledger, "shop/leger": "shop/ledger", "books.amber-fox.ts.net": ""} {
		p, notFound := s.find(typed)
		if _, offered, _ := strings.Cut(notFound.Message, "did you mean "); p != nil || notFound.Status != statusFault || strings.TrimSuffix(offered, "?") != want {
			t.Errorf("%q: got %+v, want the suggestion %q", typed, notFound, want)
		}
	}
}

func TestTextIsWrappedAndCannotDriveTheTerminal(t *testing.T) {
	command := "kubectl" + strings.Repeat(" word", 30)
	var out strings.Builder
	if err := writeText(&out, []finding{fault("Pod", "\x1b[2J"+strings.Repeat(" word", 20), "Run:\n"+command)}); err != nil {
		t.Fatal(err)
	}
	indent := "\n" + strings.Repeat(" ", margin)
	want := "FAULT  Pod           \ufffd[2J" + strings.Repeat(" word", 14) + indent + "word" + strings.Repeat(" word", 5) + indent + "Fix: Run:" + indent + command + "\n"
	if out.String() != want {
		t.Errorf("got:\n%swant:\n%s", &out, want)
	}
}

func TestAMembersTailscaleServiceMustBeListed(t *testing.T) {
	for name, tc := range map[string]struct {
		hostname string
		listed   bool
		want     finding
	}{
		"it is":                       {"wiki", true, ok("", "")},
		"it was deleted":              {"docs", true, fault("", "", "")},
		"the client may not list any": {"docs", false, finding{}},
	} {
		s := healthy()
		s.tailnet.listedServices = tc.listed
		member := &inventory.Parent{Group: "in", Hostname: tc.hostname, Hostnames: []string{"cloud.example"}}
		if got := s.checkTailscaleService(member); got.Status != tc.want.Status {
			t.Errorf("%s: got %+v, want the status %q", name, got, tc.want.Status)
		}
	}
}
