package machine

import (
	"errors"
	"os"
	"os/exec"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

// onSpareThread runs job on a thread that ends with it, so job may change the thread's namespaces. It avoids the
// main thread, because /proc/self shows that thread's namespaces.
func onSpareThread(job func()) {
	locked := make(chan struct{})
	go func() {
		runtime.LockOSThread()
		if unix.Gettid() == os.Getpid() {
			onSpareThread(job)
			runtime.UnlockOSThread()
			close(locked)
			return
		}
		close(locked)
		job()
	}()
	<-locked
}

// isolateThread gives the calling thread a new network, which it returns, and
// empty /etc and /run directories, where tailscaled can do as it pleases.
func isolateThread(trusted []byte) (*os.File, error) {
	if err := unix.Unshare(unix.CLONE_NEWNET | unix.CLONE_NEWNS | unix.CLONE_FS); err != nil {
		return nil, err
	}
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return nil, err
	}
	for _, dir := range []string{"/etc", "/run"} {
		if err := unix.Mount("tmpfs", dir, "tmpfs", 0, ""); err != nil {
			return nil, err
		}
	}
	err := errors.Join(
		os.MkdirAll("/etc/ssl/certs", 0o755),
		os.WriteFile("/etc/ssl/certs/ca-certificates.crt", trusted, 0o644),
		os.WriteFile("/etc/hosts", []byte("127.0.0.1 localhost\n"), 0o644),
		os.WriteFile("/etc/resolv.conf", nil, 0o644),
		// Binding to a tailnet address then need not wait for tailscaled to add it.
		os.WriteFile("/proc/sys/net/ipv4/ip_nonlocal_bind", []byte("1"), 0),
		os.WriteFile("/proc/sys/net/ipv6/ip_nonlocal_bind", []byte("1"), 0),
	)
	if err != nil {
		return nil, err
	}
	return os.Open("/proc/thread-self/ns/net")
}

func joinNetwork(network *os.File) error { return unix.Setns(int(network.Fd()), unix.CLONE_NEWNET) }

func dieWithThread(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}
