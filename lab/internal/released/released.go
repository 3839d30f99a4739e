// Package released names the last release, which the checkout must stay compatible with, and provides its source.
package released

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/tailbridge/tailbridge/lab/process"
	"github.com/tailbridge/tailbridge/lab/tools"
)

// Commit is the last release. After changing it, run `make record-release`.
const Commit = "326bdc35ba4f62aae3496dab7e9e05b4d896a293"

// Source returns a directory in the lab's cache that holds the files of the last release.
func Source(ctx context.Context) (string, error) {
	root, err := tools.Root()
	if err != nil {
		return "", err
	}
	cache, err := tools.CacheDir("releases")
	if err != nil {
		return "", err
	}
	dir := filepath.Join(cache, Commit)
	return dir, extract(ctx, root, Commit, dir)
}

// extract writes the files of a commit to dir, unless dir exists.
func extract(ctx context.Context, repository, commit, dir string) error {
	unlock, err := tools.Lock(ctx, dir+".lock")
	if err != nil {
		return err
	}
	defer unlock()
	if _, err := os.Stat(dir); err == nil {
		return nil
	}
	if err := fetch(ctx, repository, commit); err != nil {
		return err
	}
	// The directory is renamed last, so that an interrupted run leaves no partial release in dir.
	archive, partial := dir+".tar", dir+".partial"
	defer os.Remove(archive)
	if err := errors.Join(os.RemoveAll(partial), os.Mkdir(partial, 0o755), git(ctx, repository, "archive", "--output", archive, commit)); err != nil {
		return err
	}
	if _, err := process.Output(exec.CommandContext(ctx, "tar", "-x", "-f", archive, "-C", partial)); err != nil {
		return err
	}
	return os.Rename(partial, dir)
}

// fetch gets a commit from the remote "origin" if the repository lacks it, as a shallow clone does.
func fetch(ctx context.Context, repository, commit string) error {
	if git(ctx, repository, "cat-file", "-e", commit+"^{commit}") == nil {
		return nil
	}
	if err := process.OnHostNetwork(func() error { return git(ctx, repository, "fetch", "--no-tags", "origin", commit) }); err != nil {
		return fmt.Errorf("this clone lacks the release's commit %s, and fetching it failed; use a full clone, or run git fetch --unshallow: %w", commit, err)
	}
	return nil
}

func git(ctx context.Context, repository string, args ...string) error {
	cmd := exec.CommandContext(ctx, "git", append([]string{"-C", repository}, args...)...)
	cmd.Env = append(os.Environ(), "GIT_TERMINAL_PROMPT=0")
	_, err := process.Output(cmd)
	return err
}
