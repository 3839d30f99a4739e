//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/tailbridge/tailbridge/lab/tools"
)

// isolate arranges the mount namespace so that nothing the daemons write reaches the host.
func (n *node) isolate(context.Context) error {
	if err := errors.Join(unix.Sethostname([]byte(n.name())), mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE)); err != nil {
		return err
	}
	for _, step := range []func() error{mountProc, mountSys, n.mountStateDirs, fakeSysctls} {
		if err := step(); err != nil {
			return err
		}
	}
	// Pods' volumes must propagate, though now only within this namespace.
	return mount("", "/", "", unix.MS_REC|unix.MS_SHARED)
}

func mountProc() error {
	if err := mount("proc", "/proc", "proc", 0); err != nil {
		return err
	}
	for _, dir := range []string{"/proc/sys/vm", "/proc/sys/kernel", "/proc/sys/fs"} {
		if err := errors.Join(mount(dir, dir, "", unix.MS_BIND), mount("", dir, "", unix.MS_BIND|unix.MS_REMOUNT|unix.MS_RDONLY)); err != nil {
			return err
		}
	}
	return nil
}

// mountSys shows this namespace's links, and the host's cgroups of either version, read-only.
func mountSys() error {
	const cgroups = "/sys/fs/cgroup"
	tree, err := unix.OpenTree(unix.AT_FDCWD, cgroups, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_RECURSIVE)
	if err != nil {
		return fmt.Errorf("copying %s: %w", cgroups, err)
	}
	defer unix.Close(tree)
	if err := unix.MountSetattr(tree, "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}); err != nil {
		return fmt.Errorf("making %s read-only, which takes Linux 5.12: %w", cgroups, err)
	}
	if err := mount("sysfs", "/sys", "sysfs", 0); err != nil {
		return err
	}
	return unix.MoveMount(tree, "", unix.AT_FDCWD, cgroups, unix.MOVE_MOUNT_F_EMPTY_PATH)
}

// mountStateDirs mounts a tmpfs over the directories that the kubelet, containerd and CNI write to regardless of
// their configuration.
func (n *node) mountStateDirs() error {
	cache, err := tools.CacheDir()
	if err != nil {
		return err
	}
	held, err := os.Open(cache)
	if err != nil {
		return err
	}
	defer held.Close()
	// A worker's disk is on the control plane's tmpfs, so that its images survive a reboot of the worker.
	if n.number == 0 {
		err = mount("tmpfs", "/var/lib", "tmpfs", 0)
	} else {
		err = mount(n.disk(), "/var/lib", "", unix.MS_BIND)
	}
	if err != nil {
		return err
	}
	for _, dir := range []string{"/run", "/var/log"} {
		if err := mount("tmpfs", dir, "tmpfs", 0); err != nil {
			return err
		}
	}
	if strings.HasPrefix(cache, "/var/lib/") { // many CI users have their home directory there
		if err := errors.Join(os.MkdirAll(cache, 0o755), mount(fmt.Sprintf("/proc/self/fd/%d", held.Fd()), cache, "", unix.MS_BIND)); err != nil {
			return err
		}
	}
	return os.Mkdir(scratch, 0o755)
}

func (n *node) disk() string { return filepath.Join(scratch, n.name(), "disk") }

// fakeSysctls shows the kubelet the values that it expects, so that it does not set them on the host.
func fakeSysctls() error {
	for name, value := range map[string]string{"kernel/panic": "10", "kernel/panic_on_oops": "1", "vm/overcommit_memory": "1"} {
		file := filepath.Join(scratch, filepath.Base(name))
		if err := errors.Join(os.WriteFile(file, []byte(value+"\n"), 0o644), mount(file, "/proc/sys/"+name, "", unix.MS_BIND)); err != nil {
			return err
		}
	}
	return nil
}

func mount(source, target, kind string, flags uintptr) error {
	if err := unix.Mount(source, target, kind, flags, ""); err != nil {
		return fmt.Errorf("mounting %s: %w", target, err)
	}
	return nil
}
