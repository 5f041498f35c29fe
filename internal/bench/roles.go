//go:build linux

package main

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"os/signal"
	"runtime/pprof"
	"syscall"

	"github.com/labstack/echo/v4"

	"github.com/pilotlight-boot/pilotlight/internal/cli"
)

// roles are the servers that this program can be, by its first argument.
func roles() map[string]func(args []string) int {
	return map[string]func([]string) int{"echo": bareEcho, "profiled": profiled}
}

// bareEcho takes an address and the bodies of /ipxe and /ignition.
func bareEcho(args []string) int {
	e := echo.New()
	for i, path := range []string{"/ipxe", "/ignition"} {
		body := []byte(args[1+i])
		e.GET(path, func(c echo.Context) error { return c.Blob(http.StatusOK, "text/plain", body) })
	}
	fmt.Fprintln(os.Stderr, e.Start(args[0]))
	return 1
}

// profiled takes a file for a CPU profile, and pilotlight's arguments.
func profiled(args []string) int {
	f, err := os.Create(args[0])
	if err == nil {
		err = pprof.StartCPUProfile(f)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	defer pprof.StopCPUProfile()
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	return cli.Run(ctx, cli.Process{Args: args, Getenv: os.Getenv, Stdout: os.Stdout, Stderr: os.Stderr})
}
