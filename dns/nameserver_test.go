package dns_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/tailbridge/tailbridge/lab/apiserver"
	"github.com/tailbridge/tailbridge/lab/nameserver"
	"github.com/tailbridge/tailbridge/lab/process"
	"github.com/tailbridge/tailbridge/lab/rig"
	"github.com/tailbridge/tailbridge/lab/tools"
)

const (
	example = "--records-file=../deploy/examples/records.json"
	ledger  = "ledger.example.ts.net"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func start(t *testing.T, flags ...string) *nameserver.Server {
	t.Helper()
	t.Parallel()
	s, err := nameserver.Start(t.Context(), filepath.Join(t.TempDir(), "nameserver.log"), flags...)
	must(t, err)
	t.Cleanup(s.Kill)
	return s
}

// says is a check that a page, or the error for it, has some text in it.
func says(s *nameserver.Server, path, want string) func() error {
	return func() error {
		if body, err := s.Get(path); !strings.Contains(fmt.Sprint(body, err), want) {
			return fmt.Errorf("%s gives %q and the error %v, want %q", path, body, err, want) //nolint:errorlint // it may be nil
		}
		return nil
	}
}

func TestDigReadsTheExampleFile(t *testing.T) {
	s := start(t, example, "--ttl=42s", "--zones", " .TS.net., mesh.example")
	host, port, _ := net.SplitHostPort(s.Address)
	const soa = "ts.net. 42 IN SOA ts.net. tailbridge.invalid. 1 3600 1200 604800 42"
	for query, parts := range map[string][]string{
		ledger:                       {"status: NOERROR", "flags: qr aa rd;", "EDNS: version: 0", ledger + ". 42 IN A 10.0.0.7"},
		"+tcp LedGer.Example.ts.net": {"LedGer.Example.ts.net. 42 IN A 10.0.0.7"},
		ledger + " AAAA":             {"42 IN AAAA fd00::7"},
		ledger + " HTTPS":            {"status: NOERROR", "ANSWER: 0", soa},
		"wiki.example.ts.net AAAA":   {"status: NOERROR", "ANSWER: 0", soa},
		"example.ts.net":             {"status: NOERROR", "ANSWER: 0", soa},
		"absent.example.ts.net":      {"status: NXDOMAIN", soa},
		"mesh.example NS":            {"mesh.example. 42 IN NS mesh.example."},
		"example.com":                {"status: REFUSED"},
	} {
		args := append([]string{"-r", "+timeout=30", "@" + host, "-p", port}, strings.Fields(query)...)
		output, err := process.Output(exec.Command(tools.Must(t, "dig"), args...))
		must(t, err)
		for _, part := range parts {
			if !strings.Contains(strings.Join(strings.Fields(output), " "), part) || strings.Contains(output, "malformed") {
				t.Errorf("dig %s lacks %q:\n%s", query, part, output)
			}
		}
	}
	must(t, says(s, "/metrics", "tailbridge_dns_zone_names 2\n")())
	must(t, says(s, "/debug/zone", "404")())
}

func TestTheZoneIsDumpedOnRequest(t *testing.T) {
	s := start(t, example, "--zone-dump")
	must(t, says(s, "/debug/zone", `"fd00::7"`)())
}

func TestItAnswersWhileItDrains(t *testing.T) {
	s := start(t, example, "--drain-period=1h")
	_, err := s.Get("/readyz")
	must(t, errors.Join(err, s.Signal(syscall.SIGTERM)))
	rig.Eventually(t, "it to be unready", says(s, "/readyz", "shutting down"))
	must(t, nameserver.Answers(s.Address, ledger, "10.0.0.7", "fd00::7")())
}

func TestItExitsCleanlyAfterTheDrain(t *testing.T) {
	s := start(t, example, "--drain-period=100ms")
	must(t, errors.Join(s.Signal(syscall.SIGTERM), s.Wait()))
}

func TestWithoutItsAPIServerItIsAliveButDeniesNothing(t *testing.T) {
	port, err := process.FreePort()
	must(t, err)
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	must(t, apiserver.WriteKubeconfig(kubeconfig, &rest.Config{Host: fmt.Sprint("https://127.0.0.1:", port)}))
	s := start(t, "--kubeconfig="+kubeconfig, "--namespace=tailscale")
	_, err = s.Get("/healthz")
	must(t, errors.Join(err, says(s, "/readyz", "not been read")(), nameserver.Answers(s.Address, ledger, "SERVFAIL")()))
	must(t, errors.Join(s.Signal(syscall.SIGTERM), s.Wait()))
}

func TestABadFlagIsNamed(t *testing.T) {
	t.Parallel()
	program, err := tools.Tailbridge(t.Context())
	must(t, err)
	for flag, want := range map[string]string{
		"--zones=ts net":               `--zones: zone "ts net"`,
		"--ttl=1500ms":                 "whole seconds",
		"--forwarders=dns.example":     "want an IP address",
		"--query-trace-ratio=NaN":      "between 0 and 1",
		"--drain-period=-1s":           "--drain-period",
		"--dns-listen=127.0.0.1":       "missing port",
		"--records-file=absent.json":   "absent.json",
		"--records-file=" + os.Args[0]: "records file",
	} {
		ctx, cancel := context.WithTimeout(t.Context(), rig.Patience)
		output, err := exec.CommandContext(ctx, program, "--mode=nameserver", "--metrics-listen=", "--dns-listen=127.0.0.1:0", example, flag).CombinedOutput()
		if cancel(); err == nil || !strings.Contains(string(output), want) {
			t.Errorf("%s: got %v and %q, want %q in it", flag, err, output, want)
		}
	}
}
