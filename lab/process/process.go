// Package process runs child programs that end with their parent, and whose
// failures name the program and show the end of its log.
package process

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"time"
)

// A Process is a started program whose output goes to a log file.
type Process struct {
	name, log string
	cmd       *exec.Cmd
	done      chan struct{}
	err       error // how it ended; set before done closes
}

// Start runs cmd, appending its output to the file at log. The file's base
// name stands for the program in errors.
func Start(cmd *exec.Cmd, log string) (*Process, error) {
	file, err := os.OpenFile(log, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o644)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	cmd.Stdout, cmd.Stderr = file, file
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	dieWithParent(cmd.SysProcAttr)
	p := &Process{name: strings.TrimSuffix(filepath.Base(log), ".log"), log: log, cmd: cmd, done: make(chan struct{})}
	started := make(chan error)
	go func() {
		// The parent-death signal follows the starting thread, so hold on to it.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		started <- err
		if err == nil {
			p.err = cmd.Wait()
			close(p.done)
		}
	}()
	if err := <-started; err != nil {
		return nil, fmt.Errorf("starting %s: %w", p.name, err)
	}
	return p, nil
}

// PID returns the process's ID.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Signal sends sig to the process.
func (p *Process) Signal(sig os.Signal) error { return p.cmd.Process.Signal(sig) }

// Done is closed once the process has ended.
func (p *Process) Done() <-chan struct{} { return p.done }

// Kill ends the process at once and waits for that.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill() // it fails only for a process that has ended
	<-p.done
}

// Wait waits for the process to end. Any status but 0 is an error.
func (p *Process) Wait() error {
	<-p.done
	if p.err != nil {
		return p.Blame(p.err)
	}
	return nil
}

// Await polls ready until it succeeds, the process ends or ctx does.
func (p *Process) Await(ctx context.Context, ready func(context.Context) error) error {
	for {
		err := ready(ctx)
		if err == nil {
			return nil
		}
		select {
		case <-p.done:
			return p.Blame(fmt.Errorf("ended before it was ready (%s)", p.cmd.ProcessState))
		case <-ctx.Done():
			return p.Blame(fmt.Errorf("not ready: %w", errors.Join(ctx.Err(), err)))
		case <-time.After(200 * time.Millisecond):
		}
	}
}

// Blame wraps err with the program's name and the end of its log.
func (p *Process) Blame(err error) error {
	text, readErr := os.ReadFile(p.log)
	return errors.Join(fmt.Errorf("%s: %w\nend of %s:\n%s", p.name, err, p.log, Tail(text, 20)), readErr)
}

// Output runs cmd to its end and returns its standard output. An error shows
// the end of what it printed.
func Output(cmd *exec.Cmd) (string, error) {
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); err != nil {
		return stdout.String(), fmt.Errorf("%s: %w\n%s", filepath.Base(cmd.Path), err, Tail(append(stdout.Bytes(), stderr.Bytes()...), 30))
	}
	return stdout.String(), nil
}

// Tail returns the last n lines of text.
func Tail(text []byte, n int) string {
	lines := strings.Split(strings.TrimSpace(string(text)), "\n")
	return strings.Join(lines[max(0, len(lines)-n):], "\n")
}

// WriteExecutable writes a program atomically, so that any process can run it at once.
func WriteExecutable(path string, content []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	// A child forked now would inherit the open file and make it "busy" to exec.
	syscall.ForkLock.Lock()
	defer syscall.ForkLock.Unlock()
	temporary := fmt.Sprintf("%s.%d", path, os.Getpid())
	if err := os.WriteFile(temporary, content, 0o755); err != nil {
		return err
	}
	return os.Rename(temporary, path)
}
