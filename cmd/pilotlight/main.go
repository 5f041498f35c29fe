// Pilotlight boots bare-metal machines over the network, and starts a cluster's
// bootstrap once its bundles are confirmed on their disks.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/pilotlight-boot/pilotlight/internal/cli"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // so that a second signal ends the process
	process := cli.Process{Args: os.Args, Getenv: os.Getenv, Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr}
	os.Exit(cli.Run(ctx, process))
}
