package tools

import (
	"context"
	"errors"
	"os"
	"syscall"
	"time"
)

// Lock takes an exclusive lock on the file at path, among goroutines and
// processes alike. The kernel releases it if the holder dies.
func Lock(ctx context.Context, path string) (unlock func(), err error) {
	return flock(ctx, path, syscall.LOCK_EX)
}

// LockShared is Lock for holders that exclude only Lock, not each other.
func LockShared(ctx context.Context, path string) (unlock func(), err error) {
	return flock(ctx, path, syscall.LOCK_SH)
}

func flock(ctx context.Context, path string, how int) (func(), error) {
	file, err := os.OpenFile(path, os.O_CREATE|os.O_RDWR, 0o644)
	if err != nil {
		return nil, err
	}
	for {
		err := syscall.Flock(int(file.Fd()), how|syscall.LOCK_NB)
		if err == nil {
			return func() { file.Close() }, nil
		}
		if !errors.Is(err, syscall.EWOULDBLOCK) {
			return nil, errors.Join(err, file.Close())
		}
		select {
		case <-ctx.Done():
			return nil, errors.Join(ctx.Err(), file.Close())
		case <-time.After(100 * time.Millisecond):
		}
	}
}
