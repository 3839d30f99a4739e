package tools

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/tailbridge/tailbridge/lab/process"
)

const (
	// quickVariable selects quickBuild, and compiles it and this checkout with unoptimized. make demo sets it.
	quickVariable = "TAILBRIDGE_QUICK_BUILD"
	// unoptimized turns off optimization, inlining and debug information. The Makefile builds bin/lab with the same flags.
	unoptimized = "-gcflags=all=-N -l -dwarf=false"
	// optimized overrides unoptimized for a program that the scenarios and benchmarks find in the cache later.
	optimized = "-gcflags=all="
)

// quickBuild is etcd and Tailscale's programs, built with the library versions in this checkout's go.mod.
// Go then reuses the packages that it compiles for tailbridge. With the versions that their own modules name, it compiles
// the Kubernetes types, gRPC, gVisor and most of Tailscale a second time. The scenarios use those exact builds all the same.
type quickBuild struct{}

// quickPrograms maps a program's name to the file that quickBuild makes of it.
var quickPrograms = map[string]string{"etcd": "bin/server", "containerboot": "bin/containerboot", "tailscaled": "bin/tailscaled", "tailscale": "bin/tailscale"}

func quickRequested() (bool, error) {
	quick, err := strconv.ParseBool(cmp.Or(strings.TrimSpace(os.Getenv(quickVariable)), "false"))
	if err != nil {
		return false, fmt.Errorf("%s must be true or false: %w", quickVariable, err)
	}
	return quick, nil
}

// quickly returns p, or its quick build if it has one and the environment asks for that.
func quickly(name string, p program) (program, error) {
	quick, err := quickRequested()
	if path, found := quickPrograms[name]; quick && found {
		p.from, p.path = quickBuild{}, path
	}
	return p, err
}

func (quickBuild) String() string { return "etcd-and-tailscale-" + TailscaleVersion }

func (quickBuild) fetch(ctx context.Context, dir string) error {
	root, err := Root()
	if err != nil {
		return err
	}
	// go adds the modules that only these programs need, so it gets a copy of go.mod.
	if err := errors.Join(os.MkdirAll(dir, 0o755), copyFile(root, dir, "go.mod"), copyFile(root, dir, "go.sum")); err != nil {
		return err
	}
	// Two go commands at once would each compile the packages that the programs share.
	cmd := Go(ctx, append([]string{"build", "-mod=mod", stripped, "-o", "bin/", etcd.path}, tailscale.packages...)...)
	cmd.Dir = dir
	_, err = process.Output(cmd)
	return err
}

func (quickBuild) command(dir, path string) (string, error) { return filepath.Join(dir, path), nil }

func copyFile(from, to, name string) error {
	content, err := os.ReadFile(filepath.Join(from, name))
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(to, name), content, 0o644)
}
