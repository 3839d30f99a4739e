//go:build !linux

package process

import (
	"errors"
	"syscall"
)

// Only Linux has a parent-death signal. Elsewhere children end by Kill, or by
// the terminal's signal to their process group.
func dieWithParent(*syscall.SysProcAttr) {}

// Isolated needs Linux.
func Isolated() *syscall.SysProcAttr { return nil }

// Bound needs Linux.
func Bound() *syscall.SysProcAttr { return nil }

// InNetwork needs Linux.
func InNetwork(string, func() error) error { return errors.ErrUnsupported }
