//go:build !linux

package machine

import (
	"errors"
	"os"
	"os/exec"
)

var errNeedsLinux = errors.New("tailnet machines need Linux")

func onSpareThread(job func())               { go job() }
func isolateThread([]byte) (*os.File, error) { return nil, errNeedsLinux }
func joinNetwork(*os.File) error             { return errNeedsLinux }
func dieWithThread(*exec.Cmd)                {}
