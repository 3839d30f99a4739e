//go:build e2e

package e2e

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/tailbridge/tailbridge/api"
	"github.com/tailbridge/tailbridge/lab/cluster"
	"github.com/tailbridge/tailbridge/lab/process"
	"github.com/tailbridge/tailbridge/lab/scenario"
	"github.com/tailbridge/tailbridge/lab/tailnet"
	"github.com/tailbridge/tailbridge/lab/tools"
)

// cleanupCommand returns a way to run tailbridge cleanup as a person at a terminal would.
func cleanupCommand(s *scenario.Scenario, tag string) func(flags ...string) string {
	program, err := tools.Tailbridge(s.Ctx)
	id, secret := filepath.Join(s.TempDir(), "id"), filepath.Join(s.TempDir(), "secret")
	s.Must(errors.Join(err, os.WriteFile(id, []byte(tailnet.ClientID+"\n"), 0o600), os.WriteFile(secret, []byte(tailnet.ClientSecret+"\n"), 0o600)))
	return func(flags ...string) string {
		s.Helper()
		output, err := process.Output(exec.CommandContext(s.Ctx, program, append([]string{"cleanup", "--namespace", cluster.Namespace,
			"--login-server", cluster.LoginServer, "--client-id-file", id, "--client-secret-file", secret, "--installation-tag", tag}, flags...)...))
		s.Must(err)
		return output
	}
}

func TestCleanupRemovesOnlyWhatIsProvenOurs(t *testing.T) {
	s := scenario.Exclusive(t)
	tag := s.Tag + "-cluster"
	s.AddPolicy(`"tagOwners": {"$TAG-cluster": ["tag:k8s-operator"]}`)
	cleanup := cleanupCommand(s, tag)
	s.Cleanup(func() { s.Must(s.Lab.InstallWithDNS(s.Ctx)) })
	s.Must(s.Lab.Install(s.Ctx, "--set", "installationTag="+tag))
	exists := func(device tailnet.Device) error { return scenario.Fails(s.NoDevice(device.ID))() }

	// An earlier cluster with the same tag was destroyed, and left two devices.
	namesake, orphan := leaveDevice(s, s.Name("wiki"), s.Tag, tag), leaveDevice(s, s.Name("old"), s.Tag, tag)
	stranger := leaveDevice(s, s.Name("stranger"), s.Tag)
	service := applyExposed(s, "wiki", `expose: "true"`, `expose: "true"`+"\n    "+api.AnnotationReclaimHostname+`: "true"`)
	s.Backend("wiki")
	reached := s.Machine("laptop").Fetches("http://"+s.FQDN("wiki"), "wiki 8080")
	s.Eventually("the Service has reclaimed its name", reached)
	s.Must(s.NoDevice(namesake.ID)())
	live := s.AwaitDevice(s.Name("wiki"))

	s.Must(errors.Join(scenario.Contains(cleanup("--no-cluster"), orphan.Name, "Nothing was changed"), exists(orphan)))
	cleanup("--no-cluster", "--remove")
	s.Must(errors.Join(s.NoDevice(orphan.ID)(), exists(stranger), exists(live)))

	// After an uninstall, the proxies keep running, and no operator is left to remove the finalizers.
	_, err := s.Lab.Helm(s.Ctx, "uninstall", cluster.Release)
	s.Must(err)
	s.Eventually("cleanup sees that the operators are gone", func() error {
		return scenario.Contains(cleanup(), live.Name, service.Ref().ChildName(), s.Namespace+"/wiki", "Nothing was changed")
	})
	s.Must(reached())
	cleanup("--remove")
	service.AwaitReleased(live.ID)
	s.Must(errors.Join(service.Exists(), exists(stranger), scenario.Contains(cleanup(), "Nothing to remove")))
}
