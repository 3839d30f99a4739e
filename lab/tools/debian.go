package tools

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/tailbridge/tailbridge/lab/process"
)

// debian is a package of the host's Debian or Ubuntu release, which is what
// pins its version. It is unpacked, never installed, together with those of
// its dependencies that the host lacks.
type debian string

func (d debian) String() string { return "debian-" + string(d) }

// aptConfig keeps apt's state in our cache and drops the host's hooks, which
// would clean or notify things that are not ours.
const aptConfig = `#clear APT::Update::Pre-Invoke;
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
Dir::State::lists "%[1]s/lists";
Dir::Cache "%[1]s";
Debug::NoLocking "true";
APT::Sandbox::User "root";
APT::Install-Recommends "false";
Acquire::Languages "none";
`

func (d debian) fetch(ctx context.Context, dir string) error {
	if _, err := exec.LookPath("apt-get"); err != nil {
		return fmt.Errorf("its package %s can be fetched only on Debian or Ubuntu; elsewhere make test takes such programs from PATH, and the lab does not run", string(d))
	}
	config, err := aptIndex(ctx)
	if err != nil {
		return err
	}
	archives := filepath.Join(dir, "archives")
	if err := os.MkdirAll(filepath.Join(archives, "partial"), 0o755); err != nil {
		return err
	}
	if _, err := process.Output(exec.CommandContext(ctx, "apt-get", "-c", config, "-o", "Dir::Cache::archives="+archives,
		"install", "--yes", "--download-only", "--reinstall", string(d))); err != nil {
		return err
	}
	packages, err := filepath.Glob(filepath.Join(archives, "*.deb"))
	if err != nil {
		return err
	}
	for _, file := range packages {
		if _, err := process.Output(exec.CommandContext(ctx, "dpkg-deb", "--extract", file, dir)); err != nil {
			return err
		}
	}
	return os.RemoveAll(archives)
}

// aptIndex refreshes our copy of the package index if it is over an hour old,
// and returns the configuration file that selects it.
func aptIndex(ctx context.Context) (config string, err error) {
	state, err := CacheDir("apt")
	if err != nil {
		return "", err
	}
	unlock, err := Lock(ctx, state+".lock")
	if err != nil {
		return "", err
	}
	defer unlock()
	config, mark := filepath.Join(state, "apt.conf"), filepath.Join(state, "updated")
	if info, err := os.Stat(mark); err == nil && time.Since(info.ModTime()) < time.Hour {
		return config, nil
	}
	if err := errors.Join(os.MkdirAll(filepath.Join(state, "lists", "partial"), 0o755), os.WriteFile(config, fmt.Appendf(nil, aptConfig, state), 0o644)); err != nil {
		return "", err
	}
	if _, err := process.Output(exec.CommandContext(ctx, "apt-get", "-c", config, "update")); err != nil {
		return "", err
	}
	return config, os.WriteFile(mark, []byte(time.Now().String()), 0o644)
}

// command writes a script that runs the program with the libraries unpacked beside it.
func (debian) command(dir, path string) (string, error) {
	libraries, err := filepath.Glob(filepath.Join(dir, "usr/lib/*-linux-gnu"))
	if err != nil {
		return "", err
	}
	more, err := filepath.Glob(filepath.Join(dir, "lib/*-linux-gnu"))
	if err != nil {
		return "", err
	}
	script := filepath.Join(dir, "commands", filepath.Base(path))
	if _, err := os.Stat(script); err == nil {
		return script, nil
	}
	text := "#!/bin/sh\n"
	if all := append(libraries, more...); len(all) > 0 {
		text += fmt.Sprintf("export LD_LIBRARY_PATH=%q XTABLES_LIBDIR=%q\n", strings.Join(all, ":"), filepath.Join(all[0], "xtables"))
	}
	text += fmt.Sprintf("exec %q \"$@\"\n", filepath.Join(dir, path))
	return script, process.WriteExecutable(script, []byte(text))
}
