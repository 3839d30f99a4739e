package serve

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"sigs.k8s.io/yaml"

	"github.com/tailbridge/tailbridge/api"
)

func decode[T corev1.Service | networkingv1.Ingress](t *testing.T, text string) *T {
	t.Helper()
	var object T
	if err := yaml.UnmarshalStrict([]byte(text), &object); err != nil {
		t.Fatal(err)
	}
	return &object
}

func surroundings(t *testing.T) Surroundings {
	in := Surroundings{Backends: Backends{}, ClusterDomain: "cluster.local", Zones: []string{"tail.example"}}
	for name, spec := range map[string]string{
		"web":      "clusterIP: 10.0.0.1, ports: [{port: 80}, {name: https, port: 8443}]",
		"six":      "clusterIP: 'fd00::1', ports: [{port: 80}, {port: 443}]",
		"headless": "clusterIP: None, ports: [{port: 80, targetPort: 8080}, {port: 81, targetPort: web}]",
		"outside":  "type: ExternalName, externalName: App.Example.com.",
		"loop":     "type: ExternalName, externalName: localhost",
		"metadata": "type: ExternalName, externalName: 169.254.0.1",
	} {
		in.Backends[name] = decode[corev1.Service](t, fmt.Sprintf("{metadata: {name: %s, namespace: shop}, spec: {%s}}", name, spec))
	}
	return in
}

// released is the metadata of an Ingress that format 1 served.
const released = "finalizers: [tailscale.com/finalizer]"

func TestResolve(t *testing.T) {
	path := func(path, service, port string) string {
		return fmt.Sprintf(`{path: %q, backend: {service: {name: %s, port: {%s}}}}`, path, service, port)
	}
	rule := func(host string, paths ...string) string {
		return fmt.Sprintf("{host: %q, http: {paths: [%s]}}", host, strings.Join(paths, ","))
	}
	rules := func(paths ...string) string { return "rules: [" + rule("", paths...) + "]" }
	web := func(at string) string { return path(at, "web", "number: 80") }
	const byDefault = "defaultBackend: {service: {name: web, port: {number: 80}}}, "
	type urls = map[string]string
	root := urls{"/": "http://10.0.0.1:80/"}
	for name, tc := range map[string]struct {
		metadata, spec string
		want           urls
		note           string
	}{
		"a later path replaces the default":  {spec: "defaultBackend: {service: {name: web, port: {number: 8443}}}, " + rules(web("")), want: root},
		"443 and https are TLS":              {spec: rules(path("/a", "six", "number: 443"), path("/b", "web", "name: https")), want: urls{"/a": "https+insecure://[fd00::1]:443/a", "/b": "https+insecure://10.0.0.1:8443/b"}},
		"a path stays a path":                {spec: rules(web("/a?b#c")), want: urls{"/a?b#c": "http://10.0.0.1:80/a%3Fb%23c"}},
		"a final slash is not added":         {spec: rules(web("/api/")), want: urls{"/api/": "http://10.0.0.1:80/api"}},
		"a pattern":                          {spec: rules(web("/*")), want: urls{"/*": "http://10.0.0.1:80/%2A"}, note: "no patterns"},
		"two backends for one path":          {spec: rules(path("/", "six", "number: 80"), web("/")), want: root, note: "several backends"},
		"a rule may lack http":               {spec: "rules: [{host: Wiki}]"},
		"another host is ignored":            {spec: "rules: [" + rule("blog", web("/")) + "]", note: `host "blog"`},
		"so is the name in another domain":   {spec: "rules: [" + rule("wiki.corp.example", web("/")) + "]", note: `host "wiki.corp.example"`},
		"the MagicDNS name":                  {spec: "rules: [" + rule("Wiki.lab.ts.net.", web("/")) + "]", want: root},
		"the name in a zone":                 {spec: "rules: [" + rule("wiki.tail.example", web("/")) + "]", want: root},
		"two spellings that agree":           {spec: "rules: [" + rule("wiki", web("/")) + "," + rule("wiki.lab.ts.net", web("/")) + "]", want: root},
		"another spelling displaces nothing": {spec: "rules: [" + rule("wiki", web("/")) + "," + rule("wiki.lab.ts.net", path("/", "six", "number: 80")) + "]", want: root, note: "several backends"},
		"a bad backend spoils no other":      {spec: rules(path("/a", "absent", "number: 80"), web("/b")), want: urls{"/b": "http://10.0.0.1:80/b"}, note: "absent does not exist"},
		"a headless backend":                 {spec: rules(path("/", "headless", "number: 80")), want: urls{"/": "http://headless.shop.svc.cluster.local:8080/"}},
		"one that has no Pod now":            {spec: rules(path("/", "headless", "number: 81")), want: urls{"/": "http://headless.shop.svc.cluster.local:81/"}},
		"a port that the Service lacks":      {spec: rules(path("/", "web", "number: 8080")), want: urls{"/": "http://10.0.0.1:8080/"}, note: "no TCP port 8080"},
		"a rule wins over the default":       {spec: byDefault + "rules: [" + rule("wiki.lab.ts.net", path("/", "six", "number: 80")) + "]", want: urls{"/": "http://[fd00::1]:80/"}},
		"but not on an upgrade":              {metadata: released, spec: byDefault + "rules: [" + rule("wiki.lab.ts.net", path("/", "six", "number: 80")) + "]", want: root, note: "before the upgrade"},
		"nor does a headless backend":        {metadata: released, spec: byDefault + rules(path("/", "headless", "number: 80")), want: root, note: "before the upgrade"},
		"an ExternalName backend":            {spec: rules(path("/", "outside", "number: 443")), want: urls{"/": "https+insecure://app.example.com:443/"}},
		"one that is the proxy itself":       {spec: rules(path("/", "loop", "number: 9002")), note: "the proxy itself"},
		"one that is link-local":             {spec: rules(path("/", "metadata", "number: 80")), note: "its node"},
		"an unknown port":                    {spec: rules(path("/", "web", "name: sql")), note: "no port named sql"},
		"a resource backend":                 {spec: "defaultBackend: {resource: {kind: Bucket, name: b}}", note: "Bucket"},
	} {
		got := Resolve(decode[networkingv1.Ingress](t, "{metadata: {"+tc.metadata+"}, spec: {"+tc.spec+"}}"), api.IngressIntent{Host: "wiki", Hostname: "wiki"}, surroundings(t))
		if !maps.Equal(got.Backends, tc.want) || (tc.note == "") != (len(got.Notes) == 0) || !strings.Contains(fmt.Sprint(got.Notes), tc.note) {
			t.Errorf("%s: got %+v; want %v and a note with %q", name, got, tc.want, tc.note)
		}
	}
}

func TestTheBackendsProtocol(t *testing.T) {
	const (
		current = released + ", annotations: {tailbridge/served-as: wiki}"
		marked  = released + ", annotations: {tailbridge/served-as: wiki, tailbridge/taken-over: 'true'}"
	)
	for _, tc := range []struct{ port, metadata, override, want string }{
		{port: "name: https-admin", want: "https"},
		{port: "name: web-tls", metadata: current, want: "https"},
		{port: "name: web, targetPort: https", want: "https"},
		{port: "name: web, appProtocol: HTTPS", want: "https"},
		{port: "name: web, appProtocol: kubernetes.io/wss", want: "https"},
		{port: "name: https, appProtocol: kubernetes.io/h2c", want: "http"},
		{port: "name: httpserver", want: "http"},
		{port: "name: no-tls", want: "http"},
		{port: "name: https, targetPort: http", want: "http"},
		{port: "name: https", override: "http", want: "http"},
		{port: "name: web", override: "https", want: "https"},
		{port: "name: https-admin", metadata: released, want: "http, kept"},
		{port: "name: https-admin", metadata: marked, want: "http, kept"},
		{port: "name: https-admin", metadata: marked, override: "auto", want: "https"},
		{port: "name: web", metadata: released, want: "http"},
	} {
		service := decode[corev1.Service](t, "spec: {clusterIP: 10.0.0.1, ports: [{port: 7443, "+tc.port+"}]}")
		refs := []string{"number: 7443"}
		if tc.metadata == "" {
			refs = append(refs, "name: "+service.Spec.Ports[0].Name)
		}
		for _, ref := range refs {
			ingress := decode[networkingv1.Ingress](t, "{metadata: {"+tc.metadata+"}, spec: {defaultBackend: {service: {name: web, port: {"+ref+"}}}}}")
			routes := Resolve(ingress, api.IngressIntent{BackendProtocol: tc.override}, Surroundings{Backends: Backends{"web": service}})
			got, _, _ := strings.Cut(strings.Replace(routes.Backends["/"], "+insecure", "", 1), ":")
			if strings.Contains(fmt.Sprint(routes.Notes), api.AnnotationBackendProtocol) {
				got += ", kept"
			}
			if got != tc.want {
				t.Errorf("%+v, by %s: got %s", tc, ref, got)
			}
		}
	}
}

func TestPathsAreLimited(t *testing.T) {
	rule := networkingv1.HTTPIngressRuleValue{}
	for i := range maxPaths + 1 {
		backend := &networkingv1.IngressServiceBackend{Name: "web", Port: networkingv1.ServiceBackendPort{Number: 80}}
		rule.Paths = append(rule.Paths, networkingv1.HTTPIngressPath{Path: fmt.Sprint("/", i), Backend: networkingv1.IngressBackend{Service: backend}})
	}
	ingress := &networkingv1.Ingress{Spec: networkingv1.IngressSpec{Rules: []networkingv1.IngressRule{{IngressRuleValue: networkingv1.IngressRuleValue{HTTP: &rule}}}}}
	if got := Resolve(ingress, api.IngressIntent{}, surroundings(t)); len(got.Backends) != maxPaths || len(got.Notes) != 1 {
		t.Errorf("got %d paths and the notes %v", len(got.Backends), got.Notes)
	}
}
