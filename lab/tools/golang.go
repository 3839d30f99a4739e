package tools

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"

	"github.com/tailbridge/tailbridge/lab/process"
)

// goPrograms are main packages of one module, built on that module's own dependencies.
type goPrograms struct {
	version  string
	packages []string
}

func (g goPrograms) String() string { return path.Base(g.packages[0]) + "-" + g.version }

func (g goPrograms) fetch(ctx context.Context, dir string) error {
	cmd := Go(ctx, "install", optimized, stripped)
	for _, name := range g.packages {
		cmd.Args = append(cmd.Args, name+"@"+g.version)
	}
	cmd.Env = append(cmd.Env, "GOBIN="+filepath.Join(dir, "bin"))
	_, err := process.Output(cmd)
	return err
}

func (goPrograms) command(dir, path string) (string, error) { return filepath.Join(dir, path), nil }

// A goModule is a program at the root of a module that go install refuses, because it has replace directives.
type goModule struct{ name, path, version string }

func (g goModule) String() string { return g.name + "-" + g.version }

func (g goModule) fetch(ctx context.Context, dir string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	// Without a go line, the module graph is not pruned, and thousands of go.mod files are downloaded.
	if err := os.WriteFile(filepath.Join(dir, "go.mod"), fmt.Appendf(nil, "module build\n\ngo 1.26.0\n\nrequire %s %s\n", g.path, g.version), 0o644); err != nil {
		return err
	}
	cmd := Go(ctx, "build", "-mod=mod", optimized, stripped, "-o", filepath.Join("bin", g.name), g.path)
	cmd.Dir = dir
	_, err := process.Output(cmd)
	return err
}

func (goModule) command(dir, path string) (string, error) { return filepath.Join(dir, path), nil }

// stripped halves the time to link a program and the size of its image.
const stripped = "-ldflags=-s -w"

// Go returns a go command with the Makefile's settings, so that the two share a build cache.
func Go(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "go", args...)
	flags := "-buildvcs=false -trimpath"
	if quick, err := quickRequested(); err != nil {
		cmd.Err = err
	} else if quick {
		flags += " '" + unoptimized + "'"
	}
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0", "GOFLAGS="+flags)
	// The compiler is faster when it collects garbage less often, and its output is the same. A test would inherit the setting.
	if len(args) > 0 && (args[0] == "build" || args[0] == "install") {
		cmd.Env = append([]string{"GOGC=400", "GOMEMLIMIT=1500MiB"}, cmd.Env...)
	}
	return cmd
}

// Root returns the checkout that holds the working directory.
func Root() (string, error) {
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir, nil
		}
	}
	return "", errors.New("no go.mod here or above: run this inside a checkout of tailbridge")
}

// UpstreamFiles returns the directory of the chart, CRDs and examples of Tailscale's operator.
func UpstreamFiles(ctx context.Context) (string, error) {
	module, err := process.Output(Go(ctx, "list", "-m", "-f", "{{.Dir}}", "tailscale.com"))
	return filepath.Join(strings.TrimSpace(module), "cmd", "k8s-operator", "deploy"), err
}

// Tailbridge brings bin/tailbridge up to date and returns its path.
func Tailbridge(ctx context.Context) (string, error) { return Build(ctx, ".", "tailbridge") }

// Build brings bin/<name> up to date from a main package of this checkout,
// such as "./lab/cmd/probe", and returns its path.
func Build(ctx context.Context, pkg, name string) (string, error) {
	root, err := Root()
	if err != nil {
		return "", err
	}
	bin := filepath.Join(root, "bin")
	if err := os.MkdirAll(bin, 0o755); err != nil {
		return "", err
	}
	out := filepath.Join(bin, name)
	return out, Step("building "+name, func() error {
		unlock, err := Lock(ctx, filepath.Join(bin, "."+name+".lock"))
		if err != nil {
			return err
		}
		defer unlock()
		cmd := Go(ctx, "build", stripped, "-o", out, pkg)
		cmd.Dir = root
		return process.OnHostNetwork(func() error {
			if _, err := process.Output(cmd); err != nil {
				return fmt.Errorf("building %s: %w", name, err)
			}
			return nil
		})
	})
}
