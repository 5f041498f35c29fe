//go:build linux

package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/signal"
	"runtime/pprof"
	"strconv"
	"syscall"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/pilotlight-boot/pilotlight/internal/cli"
	"github.com/pilotlight-boot/pilotlight/internal/sim"
)

// roles returns the other programs that this one can be, by its first argument.
func roles() map[string]func(args []string) int {
	return map[string]func([]string) int{"echo": bareEcho, "profiled": profiled, "prober": prober}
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

// profiled takes a file for a CPU profile, and pilotlight's arguments. It writes a heap profile beside that file.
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
	signalled, release := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer release()
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	context.AfterFunc(signalled, func() {
		defer stop()
		var heap bytes.Buffer
		if err := errors.Join(pprof.WriteHeapProfile(&heap), os.WriteFile(args[0]+".heap", heap.Bytes(), 0o644)); err != nil {
			fmt.Fprintln(os.Stderr, err)
		}
	})
	return cli.Run(ctx, cli.Process{Args: args, Getenv: os.Getenv, Stdout: os.Stdout, Stderr: os.Stderr})
}

// prober takes a machine's number. It boots that as far as its offer, ten times a second until SIGTERM, and
// prints the slowest in nanoseconds. It is a separate process because the fleet's own
// clocks include the wait for the simulator's scheduler.
func prober(args []string) int {
	number, _ := strconv.Atoi(args[0])
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	n, err := network()
	m := &sim.Machine{Network: n, MAC: macOf(number), Address: addressOf(number)}
	for ; err == nil; time.Sleep(100 * time.Millisecond) {
		err = m.AwaitOffer(ctx)
	}
	if ctx.Err() == nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	fmt.Print(int64(m.SlowestOffer))
	return 0
}
