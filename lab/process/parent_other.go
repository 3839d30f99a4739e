//go:build !linux

package process

import "syscall"

// Only Linux has a parent-death signal. Elsewhere children end by Kill, or by
// the terminal's signal to their process group.
func dieWithParent(*syscall.SysProcAttr) {}
