//go:build linux

// Demo boots three VMs against examples/cluster, and shows them advancing until all are ready.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"syscall"
	"time"

	"github.com/pilotlight-boot/pilotlight/internal/testing/lab"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := lab.Run(ctx, "demo", demo)
	interrupted := ctx.Err() != nil
	stop()
	switch {
	case interrupted:
		fmt.Println("\nStopped, and cleaned up.")
	case err != nil:
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func demo(t lab.T) {
	fmt.Println("Starting Pilotlight on examples/cluster, in a private network,",
		"beside a DHCP server that only hands out addresses.")
	l := lab.New(t)
	l.StartDHCP()
	server := l.StartServer(lab.ServerConfig{Data: lab.Path(t, "examples/cluster")})

	var waits []*lab.Job
	for _, vm := range []lab.VMConfig{
		{MAC: "52:54:00:a1:9c:01", Firmware: lab.BIOS},
		{MAC: "52:54:00:a1:9c:02", Firmware: lab.UEFI},
		{MAC: "52:54:00:a1:9c:03", Firmware: lab.BIOS},
	} {
		fmt.Printf("Powering on %s (%s).\n", vm.MAC, vm.Firmware)
		l.BootVM(vm)
		waits = append(waits, server.StartCLI("wait", vm.MAC, "--for", "ready", "--timeout", "10m"))
	}
	fmt.Println("The example's workers stay off. Without KVM this takes a few minutes; Ctrl-C cleans up.")

	board := board{server: server, start: time.Now()}
	for _, wait := range waits {
		board.showUntil(wait.Done())
		if err := wait.Wait().Err(); err != nil {
			t.Fatalf("%v", err)
		}
	}
	board.show()
	fmt.Printf("\nAll three are ready after %s.\n", board.elapsed())
}

// board prints the server's list of machines whenever it changes.
type board struct {
	server *lab.Server
	start  time.Time
	shown  string
}

// ticking matches ages such as "12s" and the padding round them, which change when nothing has happened.
var ticking = regexp.MustCompile(`\b(\d+(\.\d+)?(ms|s|m|h))+\b( ago)?|\b(just )?now\b|\s+`)

func (b *board) show() {
	table := b.server.MustCLI("machines")
	if gist := ticking.ReplaceAllString(table, ""); gist != b.shown {
		b.shown = gist
		fmt.Printf("\n[%s] $ pilotlight machines\n%s\n", b.elapsed(), table)
	}
}

func (b *board) showUntil(done <-chan struct{}) {
	for {
		b.show()
		select {
		case <-done:
			return
		case <-time.After(time.Second):
		}
	}
}

func (b *board) elapsed() time.Duration { return time.Since(b.start).Round(time.Second) }
