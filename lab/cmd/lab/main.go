// Lab runs a real Kubernetes cluster and a tailnet on this machine.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/alecthomas/kong"

	"github.com/tailbridge/tailbridge/lab/cluster"
)

type commands struct {
	Demo   demo   `cmd:"" help:"Show tailbridge at work in a lab of its own."`
	Up     up     `cmd:"" help:"Start a lab with tailbridge installed, and keep it until Ctrl-C."`
	Reload reload `cmd:"" help:"Build this checkout and roll it into the running lab."`
	Run    run    `cmd:"" help:"Run a command inside the running lab's network."`
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	command := kong.Parse(&commands{}, kong.BindTo(ctx, (*context.Context)(nil)))
	err := cluster.Supported()
	if err == nil {
		err = command.Run()
	}
	if err != nil && ctx.Err() != nil {
		err = errors.New("interrupted")
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "lab:", err)
		os.Exit(1)
	}
}

type run struct {
	Alone   bool     `help:"Wait for running scenarios, and hold new ones back until the command ends."`
	Command []string `arg:"" passthrough:"" help:"The command and its arguments."`
}

func (r run) Run(ctx context.Context) error {
	l, err := cluster.Attach(ctx, cluster.Shared)
	if err != nil {
		return err
	}
	if r.Alone {
		release, err := l.Reserve(ctx, true)
		if err != nil {
			return err
		}
		defer release()
	}
	status, err := l.Run(ctx, r.Command[0], r.Command[1:]...)
	if err == nil && status != 0 {
		return fmt.Errorf("%s ended with status %d", r.Command[0], status)
	}
	return err
}
