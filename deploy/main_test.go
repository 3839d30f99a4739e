package deploy_test

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tailbridge/tailbridge/lab/process"
	"github.com/tailbridge/tailbridge/lab/rig"
	"github.com/tailbridge/tailbridge/lab/tools"
)

func TestMain(m *testing.M) { rig.Main(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// upstreamFile returns the path of one of the files that Tailscale's operator is deployed with.
func upstreamFile(t *testing.T, path string) string {
	t.Helper()
	dir, err := tools.UpstreamFiles(t.Context())
	must(t, err)
	return filepath.Join(dir, path)
}

// helm runs it for the namespace tailscale, with values given as YAML.
func helm(t *testing.T, values string, args ...string) (string, error) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), tools.Must(t, "helm"), append(args, "--namespace=tailscale")...)
	if values != "" {
		cmd.Args, cmd.Stdin = append(cmd.Args, "--values=-"), strings.NewReader(values)
	}
	return process.Output(cmd)
}
