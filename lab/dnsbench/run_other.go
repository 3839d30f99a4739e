//go:build !linux

package dnsbench

import (
	"context"
	"errors"
	"io"
)

// Run needs Linux.
func Run(context.Context, io.Writer, bool) error { return errors.New("the DNS benchmark needs Linux") }
