package doctor

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/deploy/internal/inventory"
)

func TestAPortIsChecked(t *testing.T) {
	builtin := func(s *snapshot) {
		s.Pods[0].Annotations = map[string]string{api.AnnotationRuntime: api.RuntimeBuiltin}
	}
	for name, tc := range map[string]struct {
		port  int32
		do    func(*snapshot)
		want  status
		words string
	}{
		"Tailscale's image forwards every port": {22, func(*snapshot) {}, statusOK, "the tailnet policy lets the proxy's tags reach that port"},
		"a built-in proxy forwards its list":    {5432, builtin, statusOK, "the tailnet policy"},
		"and no other":                          {22, builtin, statusFault, "Service shop/ledger has only 5432"},
		"a group forwards only the list":        {22, func(s *snapshot) { s.Services[0].Annotations[api.AnnotationProxyGroup] = "out" }, statusFault, "spec.ports"},
		"the runtime is hidden":                 {22, func(s *snapshot) { s.Pods = nil }, statusWarning, "only if the proxy has the runtime tailscale"},
		"a selected machine": {5432, func(s *snapshot) {
			s.machine = decode[corev1.Service](`{spec: {ports: [{port: 443}, {port: 80}]}}`)[0]
		}, statusFault, "only 80, 443 Add the port to the entry in spec.machines"},
	} {
		s := healthy()
		s.Services[0].Spec.Ports, s.port = []corev1.ServicePort{{Port: 5432}}, tc.port
		tc.do(s)
		p, _ := s.find("shop/ledger")
		if got := s.checkPort(p); got.Status != tc.want || !strings.Contains(got.Message+" "+got.Fix, tc.words) {
			t.Errorf("%s: got %+v, want %s and %q", name, got, tc.want, tc.words)
		}
	}
}

func TestASoundChainNamesThePolicy(t *testing.T) {
	s := healthy()
	if p, _ := s.find(ledger); !strings.Contains(fmt.Sprint(s.chain(p)), "the tailnet policy may deny them") {
		t.Errorf("got %+v", s.chain(p))
	}
}

func TestAClusterScopedObjectIsFoundByItsName(t *testing.T) {
	s := healthy()
	s.Groups = decode[api.ProxyGroup](`{metadata: {name: out}, spec: {type: egress}}`, `{metadata: {name: office}, spec: {type: ingress}}`)
	s.Connectors = decode[api.Connector](`{metadata: {name: office}}`)
	for typed, want := range map[string]string{
		"out": "ProxyGroup out", "proxygroup/out": "ProxyGroup out", "pg/office": "ProxyGroup office", "connectors/office": "Connector office",
		"office": "several kinds", "uot": "did you mean out?", "connector/out": "there is no Connector out",
	} {
		p, notFound := s.find(typed)
		if p != nil {
			notFound.Message = p.Ref.Describe()
		}
		if !strings.Contains(notFound.Message, want) {
			t.Errorf("%s: got %q, want %q", typed, notFound.Message, want)
		}
	}
}

func TestWhatStatusPrintsNamesAnObject(t *testing.T) {
	s := healthy()
	const exposed = `{metadata: {name: %s, namespace: %s}, spec: {type: LoadBalancer, loadBalancerClass: tailscale, clusterIP: 10.96.0.9},
  status: {loadBalancer: {ingress: [{hostname: %s.amber-fox.ts.net}, {ip: %s}]}}}`
	s.Services = append(s.Services, decode[corev1.Service](fmt.Sprintf(exposed, "site", "shop", "web", "100.64.0.3"),
		fmt.Sprintf(exposed, "wiki", "shop", "wiki", "100.64.0.4"), fmt.Sprintf(exposed, "wiki", "lab", "notes", "100.64.0.5"),
		strings.Replace(fmt.Sprintf(exposed, "wiki", "elsewhere", "notes", "100.64.0.6"), "amber-fox", "blue-owl", 1),
		`{metadata: {name: back, namespace: shop, annotations: {tailscale.com/tailnet-fqdn: web.amber-fox.ts.net}}, spec: {type: ExternalName}}`,
		`{metadata: {name: site, namespace: archive}}`, `{metadata: {name: plain, namespace: services}}`,
		`{metadata: {name: loop, namespace: shop, annotations: {tailscale.com/tailnet-ip: 100.64.0.4}}, spec: {type: ExternalName}}`)...)
	for typed, want := range map[string]string{
		"service/site": "Service shop/site", "svc/ledger": "Service shop/ledger", "web": "Service shop/site", "100.64.0.5": "Service lab/wiki",
		"svc/wiki": "tailbridge doctor elsewhere/wiki", "ingress/site": "there is no Ingress site", "100.64.0.9": "no object has the tailnet address",
		"services/site": "there is no Service, Ingress or Gateway services/site; did you mean shop/site?", "100.64.0.4": "shop/loop, shop/wiki",
		"notes":  "elsewhere/wiki, lab/wiki",
		"ledger": "did you mean " + ledger, // Pods cannot resolve the short name, which may be the user's problem
	} {
		p, notFound := s.find(typed)
		if p != nil {
			notFound.Message = p.Ref.Describe()
		}
		if got := notFound.Message + " " + notFound.Fix; !strings.Contains(got, want) {
			t.Errorf("%s: got %q, want %q", typed, got, want)
		}
	}
}

func TestTheWrongNamespaceIsNotBlamedOnTheProxy(t *testing.T) {
	s := healthy()
	s.Namespace, s.Deployments, s.Leases, s.Pods, s.Secrets = "shop", nil, nil, nil, nil
	p, _ := s.find("shop/ledger")
	if amiss, text := summary(s.chain(p)); amiss != "operators:fault" || !strings.Contains(text, "is the operator's namespace") {
		t.Errorf("got %q:\n%s", amiss, text)
	}
}

func TestTheFixSaysHowToLearnAMachinesTags(t *testing.T) {
	s := healthy()
	s.Groups = decode[api.ProxyGroup](`{metadata: {name: out}, spec: {type: egress, machines: [{tags: ["tag:ci"]}]}}`)
	got := Command{NoTailnet: true}.whyUnselected(t.Context(), s, "runner.amber-fox.ts.net")
	if !strings.Contains(got.Fix, "without --no-tailnet") || !strings.Contains(got.Fix, "kubectl get proxygroup out") {
		t.Errorf("got %+v", got)
	}
}

// Each list is taken away in turn, as RBAC may do. None of them may make a sound installation look broken.
func TestWhatIsHiddenIsNeverAFault(t *testing.T) {
	for resource, remove := range map[string]func(*snapshot){
		"deployments":    func(s *snapshot) { s.Deployments = nil },
		"leases":         func(s *snapshot) { s.Leases = nil },
		"pods":           func(s *snapshot) { s.Pods = nil },
		"endpointslices": func(s *snapshot) { s.slices = nil },
		"services":       func(s *snapshot) { s.Services = s.Services[:1] },
		"dnsconfigs":     func(s *snapshot) { s.DNSConfigs = nil },
		"proxyclasses":   func(s *snapshot) { s.Classes = nil },
		"secrets": func(s *snapshot) {
			s.Secrets, s.SecretsErr, s.tailnet = nil, errors.New("forbidden"), tailnetView{skipped: "hidden"}
		},
	} {
		s := healthy()
		s.Services[0].Annotations[api.AnnotationProxyClass], s.Classes = "small", decode[api.ProxyClass](`{metadata: {name: small}}`)
		s.Hide(inventory.Hidden{Resource: resource, Except: []string{"shop"}})
		remove(s)
		p, _ := s.find("shop/ledger")
		for _, findings := range [][]finding{s.chain(p), s.overview()} {
			if amiss, text := summary(findings); faults(findings) > 0 || !strings.Contains(text, "you may not list "+resource) || strings.Contains(text, "there is no") {
				t.Errorf("without %s: got %q:\n%s", resource, amiss, text)
			}
		}
	}
}
