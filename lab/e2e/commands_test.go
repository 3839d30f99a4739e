//go:build e2e

package e2e

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/tailbridge/tailbridge/lab/cluster"
	"github.com/tailbridge/tailbridge/lab/scenario"
	"github.com/tailbridge/tailbridge/lab/tools"
)

// A guide runs the shell commands of a page in docs, a section at a time.
type guide struct {
	s               *scenario.Scenario
	page, text, dir string
	variables       []string
	// on, if set, is the tailnet machine that runs them.
	on *scenario.Machine
}

// readGuide takes the lab's values for the page's variables, each as NAME=value. It sets NAMESPACE itself.
func readGuide(s *scenario.Scenario, page string, variables ...string) guide {
	root, err := tools.Root()
	s.Must(err)
	text, err := os.ReadFile(filepath.Join(root, "docs", page))
	s.Must(err)
	binary, err := tools.Tailbridge(s.Ctx)
	s.Must(err)
	dir := s.TempDir()
	for _, program := range []string{binary, tools.Must(s.T, "helm"), tools.Must(s.T, "kubectl")} {
		s.Must(os.Symlink(program, filepath.Join(dir, filepath.Base(program))))
	}
	return guide{s, page, string(text), dir, append(variables,
		"PATH="+dir+":"+os.Getenv("PATH"), "HOME="+dir, "KUBECONFIG="+s.Lab.Kubeconfig, "NAMESPACE="+cluster.Namespace), nil}
}

// as makes every command reach the cluster through the API server proxy.
func (g guide) as(admin administrator) guide {
	kubeconfig := filepath.Join(g.dir, "kubeconfig")
	ca, err := cluster.Authority()
	g.s.Must(err)
	g.s.Must(errors.Join(os.WriteFile(kubeconfig, []byte(admin.kubeconfig()), 0o600), os.WriteFile(kubeconfig+".crt", ca.PEM, 0o600)))
	g.on, g.variables = admin.machine, append(g.variables, "KUBECONFIG="+kubeconfig, "SSL_CERT_FILE="+kubeconfig+".crt")
	return g
}

// follow runs the commands of one section, and returns what they printed.
func (g guide) follow(heading string) string {
	g.s.Helper()
	g.s.Log(heading)
	_, section, _ := strings.Cut(g.text, "\n## "+heading+"\n")
	section, _, _ = strings.Cut(section, "\n## ")
	var script string
	for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(section, -1) {
		script += block[1]
	}
	if script == "" {
		g.s.Fatalf("docs/%s has no commands under %q", g.page, heading)
	}
	ctx, cancel := context.WithTimeout(g.s.Ctx, rollout)
	defer cancel()
	run := func(ctx context.Context, program string, args ...string) (string, error) {
		output, err := exec.CommandContext(ctx, program, args...).CombinedOutput()
		return string(output), err
	}
	if g.on != nil {
		run = g.on.Run
	}
	output, err := run(ctx, "env", slices.Concat([]string{"--ignore-environment", "--chdir", g.dir}, g.variables, []string{"sh", "-euc", script})...)
	if err != nil {
		g.s.Must(fmt.Errorf("%s: %w\n%s", heading, err, output))
	}
	return output
}
