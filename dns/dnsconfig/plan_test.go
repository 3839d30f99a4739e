package dnsconfig

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/tailbridge/tailbridge/api"
)

const ownImage = "registry.example:5000/tailbridge:v1"

func planOf(t *testing.T, nameserver string) (*plan, error) {
	t.Helper()
	config := new(api.DNSConfig)
	if err := yaml.UnmarshalStrict([]byte(nameserver), &config.Spec.Nameserver); err != nil {
		t.Fatal(err)
	}
	return newPlan(config, "tailscale", Options{Image: ownImage}, tracing{})
}

func TestImage(t *testing.T) {
	for image, tc := range map[string]struct {
		want     string
		replaced bool
	}{
		`{}`:                                       {want: ownImage},
		`{repo: mirror.example/tb, tag: " v2"}`:    {want: "mirror.example/tb:v2"},
		`{repo: "mirror.example:443/tb"}`:          {want: "mirror.example:443/tb:v1"},
		`{repo: "mirror.example/tb@sha256:abc"}`:   {want: "mirror.example/tb@sha256:abc"},
		`{repo: tb, tag: "sha256:abc"}`:            {want: "tb@sha256:abc"},
		`{repo: tailscale/k8s-nameserver, tag: x}`: {ownImage, true},
		`{repo: mirror.example/ts/k8s-nameserver}`: {ownImage, true},
		`{tag: unstable}`:                          {ownImage, true},
	} {
		p, err := planOf(t, "image: "+image)
		if err != nil || p.image != tc.want || (len(p.unapplied) > 0) != tc.replaced {
			t.Errorf("%s: got %q, %q, %v; want %+v", image, p.image, p.unapplied, err, tc)
		}
	}
}

func TestABadSpecNamesItsValue(t *testing.T) {
	for spec, want := range map[string]string{
		`zones: ["ts.net,--pprof"]`:              "ts.net,--pprof",
		`zones: ["$(HOME)"]`:                     "$(HOME)",
		`zones: [" "]`:                           "no zone",
		`ttl: 25h`:                               "25h",
		`forwarders: [dns.example]`:              "dns.example",
		`service: {clusterIP: None}`:             "None",
		`pod: {labels: {"a b": c}}`:              "a b",
		`service: {annotations: {"a/b/c": d}}`:   "a/b/c",
		`image: {repo: "tailbridge:v1", tag: x}`: "has a tag",
	} {
		if _, err := planOf(t, spec); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q in it", spec, err, want)
		}
	}
}

func TestArgumentsAreCanonical(t *testing.T) {
	p, err := planOf(t, `{zones: [" TS.net. ", .mesh.example, ts.net], ttl: 1m, forwarders: ["2001:DB8::1", 192.0.2.1], zoneDump: true}`)
	if err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{"--zones=ts.net,mesh.example", "--ttl=1m0s", "--forwarders=[2001:db8::1]:53,192.0.2.1:53", "--zone-dump"} {
		if !slices.Contains(p.arguments(), want) {
			t.Errorf("%q lacks %s", p.arguments(), want)
		}
	}
}

func TestTracingVariables(t *testing.T) {
	tracing := readTracing([]string{
		"HOME=/", "OTEL_SERVICE_NAME=operator", "OTEL_EXPORTER_OTLP_CERTIFICATE=/ca.pem", "OTEL_EXPORTER_OTLP_HEADERS=authorization=hunter2",
		"OTEL_EXPORTER_OTLP_ENDPOINT=http://collector/$(HOME)", "OTEL_RESOURCE_ATTRIBUTES=k8s.pod.name=operator-1,team=net",
	})
	var got []string
	for _, variable := range tracing.variables() {
		got = append(got, fmt.Sprintf("%s=%s %t", variable.Name, variable.Value, variable.ValueFrom != nil))
	}
	want := []string{"OTEL_EXPORTER_OTLP_ENDPOINT=http://collector/$$(HOME) false", "OTEL_RESOURCE_ATTRIBUTES=team=net false", "OTEL_EXPORTER_OTLP_HEADERS= true"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
