package tools

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/tailbridge/tailbridge/lab/process"
)

// conda is a conda-forge package.
type conda struct{ name, version string }

func (c conda) String() string { return c.name + "-" + c.version }

// available reports whether the package is in the cache or micromamba can put it there.
func (c conda) available() bool {
	if _, err := exec.LookPath("micromamba"); err == nil {
		return true
	}
	cache, err := CacheDir("tools")
	if err == nil {
		_, err = os.Stat(filepath.Join(cache, c.String(), complete))
	}
	return err == nil
}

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
