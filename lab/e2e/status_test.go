//go:build e2e

package e2e

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/lab/scenario"
	"github.com/tailbridge/tailbridge/lab/tailnet"
)

func TestStatusSaysWhyNoTrafficFlows(t *testing.T) {
	s := scenario.Shared(t)
	laptop := s.Machine("laptop")
	s.Must(s.Admin.SetPolicy(s.Ctx, s.Tag, tailnet.Policy{TailnetLock: true}))
	service := applyExposed(s, "wiki")
	device := s.AwaitDevice(s.Name("wiki"))
	reached := laptop.Fetches("http://"+device.Addresses[0].String(), "wiki 8080")

	service.AwaitFalse(api.ConditionBackendsReady, "Service wiki")
	backend := s.Backend("wiki")
	service.AwaitNoCondition(api.ConditionBackendsReady)
	service.AwaitFalse(api.ConditionProxyReady, "tailscale lock sign nodekey:")
	s.Must(scenario.Fails(reached)())

	s.Must(s.Admin.Sign(s.Ctx, device.ID))
	service.AwaitTrue(api.ConditionProxyReady, device.Name)
	s.Eventually("the signed device carries traffic", reached)

	s.Must(s.Admin.SetApproved(s.Ctx, device.ID, false))
	service.AwaitFalse(api.ConditionProxyReady, "awaits approval")
	s.Eventually("it carries no traffic", scenario.Fails(reached))
	s.Must(s.Admin.SetApproved(s.Ctx, device.ID, true))
	s.Eventually("the same device carries traffic again", reached)

	backend.Delete()
	service.AwaitFalse(api.ConditionBackendsReady, "Service wiki")
	service.AwaitTrue(api.ConditionProxyReady)
}

// The operator cannot know that a ready backend does not listen, so such a backend must make the status check
// fail.
func TestEveryScenarioNoticesAFalseStatus(t *testing.T) {
	s := scenario.Shared(t)
	s.Must(s.CheckStatus(5 * time.Second))
	s.Backend("wiki")
	service := applyExposed(s, "wiki", "targetPort: 8080", "targetPort: 81")
	service.AwaitTrue(api.ConditionProxyReady)
	service.AwaitNoCondition(api.ConditionBackendsReady)
	s.Must(scenario.Contains(fmt.Sprint(s.CheckStatus(0)), "Service wiki has had no false condition", "has carried no traffic"))
}

func TestStatusCommandWaitsUntilTrafficFlows(t *testing.T) {
	s := scenario.Shared(t)
	program, err := doctorProgram()
	s.Must(err)
	run := func(args ...string) (string, error) {
		output, err := exec.CommandContext(s.Ctx, program, append(args, "--kubeconfig", s.Lab.Kubeconfig)...).CombinedOutput()
		return string(output), err
	}
	laptop := s.Machine("laptop")
	s.Backend("wiki")
	service := applyExposed(s, "wiki")
	shown, err := run("status", "-n", s.Namespace, "--wait", "--timeout=3m", "-o", "wide")
	if err != nil {
		s.Fatalf("%v:\n%s", err, shown)
	}
	address := s.AwaitDevice(s.Name("wiki")).Addresses[0].String()
	s.Must(scenario.Contains(shown, "service/wiki", "ingress", s.FQDN("wiki"), address, "1/1", "True"))
	s.Eventually("the address carries traffic", laptop.Fetches("http://"+address, "wiki 8080"))

	file := filepath.Join(s.TempDir(), "bundle.tar.gz")
	report, err := run("doctor", s.Namespace+"/wiki:22", "--bundle", file)
	s.Must(scenario.Contains(fmt.Sprint(report, err), "port 22 is not forwarded", "exit status 1"))
	contents, err := exec.CommandContext(s.Ctx, "tar", "--extract", "--gzip", "--verbose", "--to-stdout", "--file", file).CombinedOutput()
	s.Must(err)
	s.Must(scenario.Contains(string(contents), "logs/"+service.Pods()[0].Name+"/", "/operator.log", "objects/events.yaml", s.FQDN("wiki")))
	s.Must(scenario.Equal(strings.Contains(string(contents), "tskey-"), false))
}
