//go:build e2e

package e2e

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tailbridge/tailbridge/lab/image"
	"github.com/tailbridge/tailbridge/lab/process"
	"github.com/tailbridge/tailbridge/lab/scenario"
	"github.com/tailbridge/tailbridge/lab/tools"
)

// applyRecord gives the name s.FQDN(base) these addresses, all of one family, with no proxy behind them.
func applyRecord(s *scenario.Scenario, base string, addresses ...string) {
	s.Helper()
	family := "IPv4"
	if strings.Contains(addresses[0], ":") {
		family = "IPv6"
	}
	s.Apply(fmt.Sprintf(`
apiVersion: v1
kind: Service
metadata: {name: %[1]s, namespace: tailscale, labels: {tailscale.com/managed: "true"}, annotations: {tailscale.com/magic-dnsname: %[1]s.$DOMAIN}}
spec: {clusterIP: None}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: %[1]s, namespace: tailscale, labels: {kubernetes.io/service-name: %[1]s}}
addressType: %[2]s
endpoints: [{addresses: ["%[3]s"]}]`, s.Name(base), family, strings.Join(addresses, `"]}, {addresses: ["`)))
}

// applyLibcPod starts a Pod that has testdata/lookup.c as /glibc and as /musl.
func applyLibcPod(s *scenario.Scenario) *scenario.Object {
	s.Helper()
	var gcc, musl, busybox string
	s.Must(process.OnHostNetwork(func() (err error) {
		if gcc, err = tools.Find(s.Ctx, "gcc"); err != nil {
			return err
		}
		if musl, err = tools.File(s.Ctx, "musl"); err != nil {
			return err
		}
		busybox, err = tools.File(s.Ctx, "busybox")
		return err
	}))
	part := func(pattern string) string {
		matches, err := filepath.Glob(filepath.Join(musl, pattern))
		s.Must(err)
		s.Must(scenario.Equal(len(matches), 1))
		return matches[0]
	}
	spec := image.Spec{Files: []image.File{{Path: "/sleep", Source: busybox}}, Entrypoint: []string{"/sleep", "inf"}}
	for libc, flags := range map[string][]string{
		"glibc": nil,
		"musl":  {"-nostdinc", "-nostdlib", "-isystem", part("include/*-musl"), part("lib/*-musl/crt1.o"), part("lib/*-musl/libc.a"), "-lgcc"},
	} {
		program := filepath.Join(s.TempDir(), libc)
		_, err := process.Output(exec.Command(gcc, append([]string{"-static", "-o", program, "testdata/lookup.c"}, flags...)...))
		s.Must(err)
		spec.Files = append(spec.Files, image.File{Path: "/" + libc, Source: program})
	}
	s.Must(s.Lab.LoadImage(s.Ctx, "lab.test/libc:"+s.ID, spec))
	pod := s.Apply(`{apiVersion: v1, kind: Pod, metadata: {name: libc}, spec: {terminationGracePeriodSeconds: 0, containers: [{name: libc, image: "lab.test/libc:$ID"}]}}`)
	pod.AwaitTrue("Ready")
	return pod
}

func TestDigGlibcMuslAndGoResolveThroughClusterDNS(t *testing.T) {
	s := scenario.Shared(t)
	var many []string // too long for a datagram
	for i := range 100 {
		many = append(many, fmt.Sprint("192.0.2.", i+1))
	}
	applyRecord(s, "four", "192.0.2.4")
	applyRecord(s, "six", "2001:db8::6")
	applyRecord(s, "many", many...)
	pod := applyLibcPod(s)
	var dig string
	s.Must(process.OnHostNetwork(func() (err error) {
		dig, err = tools.Find(s.Ctx, "dig")
		return err
	}))
	resolvers := map[string]func(name string) (string, error){
		"glibc": func(name string) (string, error) { return s.Exec(pod.Namespace, pod.Name, "/glibc", name) },
		"musl":  func(name string) (string, error) { return s.Exec(pod.Namespace, pod.Name, "/musl", name) },
		"Go":    func(name string) (string, error) { return s.Client().Probe("lookup", name) },
		"dig": func(name string) (string, error) {
			return process.Output(exec.Command(dig, "-r", "+short", "@"+s.Lab.ClusterDNS(), name, "A", name, "AAAA"))
		},
	}
	gives := func(resolver, name string, want ...string) {
		s.Eventually(resolver+" resolves "+name, func() error {
			got, err := resolvers[resolver](name)
			if err != nil {
				return err
			}
			return scenario.Equal(fmt.Sprint(slices.Sorted(strings.FieldsSeq(got))), fmt.Sprint(slices.Sorted(slices.Values(want))))
		})
	}
	for resolver := range resolvers {
		gives(resolver, s.FQDN("four"), "192.0.2.4")
		gives(resolver, strings.ToUpper(s.FQDN("six"))+".", "2001:db8::6")
		if resolver != "musl" { // which turns to TCP only from 1.2.4 on
			gives(resolver, s.FQDN("many"), many...)
		}
	}
	gives("glibc", s.FQDN("absent"), "NXDOMAIN")
	gives("musl", s.FQDN("absent"), "NXDOMAIN")
	s.Must(s.Client().Resolves(s.FQDN("absent"))())
}
