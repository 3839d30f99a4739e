package tools

import (
	"context"
	"os/exec"
	"path/filepath"

	"github.com/tailbridge/tailbridge/lab/process"
)

// conda is a conda-forge package.
type conda struct{ name, version string }

func (c conda) String() string { return c.name + "-" + c.version }

func (c conda) fetch(ctx context.Context, dir string) error {
	root, err := CacheDir("mamba")
	if err != nil {
		return err
	}
	// micromamba's own lock on its package cache gives up instead of waiting.
	unlock, err := Lock(ctx, root+".lock")
	if err != nil {
		return err
	}
	defer unlock()
	cmd := exec.CommandContext(ctx, "micromamba", "create", "--yes", "--quiet", "--root-prefix", root, "--prefix", dir,
		"--override-channels", "--channel", "conda-forge", c.name+"="+c.version)
	cmd.Env = append(cmd.Environ(), "MAMBA_REGISTER_ENVS=false")
	_, err = process.Output(cmd)
	return err
}

func (conda) command(dir, path string) (string, error) { return filepath.Join(dir, path), nil }
