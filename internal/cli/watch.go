package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"time"

	"golang.org/x/term"

	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/client"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
)

const watchEvery = time.Second

// screen returns the size of the terminal that output goes to, if it goes to one.
func (a *app) screen() (width, height int, ok bool) {
	f, isFile := a.Stdout.(*os.File)
	if !isFile || a.json || a.Getenv("TERM") == "dumb" {
		return 0, 0, false
	}
	width, height, err := term.GetSize(int(f.Fd()))
	if width == 0 { // a serial console reports no size
		width, height = 80, 24
	}
	return width, height, err == nil
}

func paint(line string, m lifecycle.MachineStatus) string {
	const red, green, yellow, faint, reset = "\x1b[31m", "\x1b[32m", "\x1b[33m", "\x1b[2m", "\x1b[0m"
	switch {
	case m.Problem != "":
		return red + line + reset
	case m.Unapproved || m.Behind || m.Outdated:
		return yellow + line + reset
	case m.Stage == lifecycle.Ready:
		return green + line + reset
	case !m.Stage.Reached(lifecycle.Booting):
		return faint + line + reset
	}
	return line
}

func cutTo(line string, width int) string {
	if letters := []rune(line); width > 0 && len(letters) > width {
		return string(letters[:width-1]) + "…"
	}
	return line
}

// watchMachines polls until ctx ends. After the first answer, it survives restarts of the server.
func (a *app) watchMachines(ctx context.Context, api *client.Client, filter client.MachineFilter, args []string) error {
	read := func() ([]lifecycle.MachineStatus, error) {
		if len(args) == 0 {
			return api.Machines(ctx, filter)
		}
		m, err := api.Machine(ctx, args[0])
		return []lifecycle.MachineStatus{m}, err
	}
	machines, err := read()
	if err != nil {
		return err
	}
	show := a.changePrinter()
	if _, _, onTerminal := a.screen(); onTerminal {
		fmt.Fprint(a.Stdout, "\x1b[?1049h\x1b[?25l") // switch to the alternate screen, and hide the cursor
		defer fmt.Fprint(a.Stdout, "\x1b[?25h\x1b[?1049l")
		show = a.draw
	}
	for took := time.Duration(0); err == nil || client.IsTemporary(err); {
		show(machines, err)
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(max(watchEvery, 4*took)):
		}
		began := time.Now()
		var latest []lifecycle.MachineStatus
		latest, err = read()
		if err == nil {
			machines, took = latest, time.Since(began)
		}
	}
	return err
}

// draw overwrites the screen without clearing it, which would flicker.
func (a *app) draw(machines []lifecycle.MachineStatus, outage error) {
	width, height, _ := a.screen()
	wire.SortByUrgency(machines)
	counts := wire.CountMachines(machines)
	summary := fmt.Sprintf("%d of %s ready%s%s", counts.Stages[lifecycle.Ready], count(counts.Total, "machine"),
		when(counts.Problems > 0, ", "+count(counts.Problems, "problem")),
		when(counts.Unapproved > 0, fmt.Sprintf(", %d to approve", counts.Unapproved)))
	if outage != nil {
		summary = "OUT OF DATE: " + printable(firstLine(outage.Error()))
	}
	shown := machines[:min(len(machines), max(1, height-4))]
	lines := append([]string{cutTo(summary, width-1), ""}, a.machineTable(shown, width-1)...)
	if rest := len(machines) - len(shown); rest > 0 {
		lines = append(lines, fmt.Sprintf("and %d more", rest))
	}
	fmt.Fprint(a.Stdout, "\x1b[H"+strings.Join(lines, "\x1b[K\n")+"\x1b[J")
}

// changePrinter returns a function that prints a line for each machine that has changed.
func (a *app) changePrinter() func([]lifecycle.MachineStatus, error) {
	printed, wasDown := map[groups.MAC]string{}, false
	return func(machines []lifecycle.MachineStatus, outage error) {
		if outage != nil && !wasDown {
			a.notef("%v; trying again", outage)
		}
		wasDown = outage != nil
		for _, m := range machines {
			line := progressLine(m, when(m.Attempt > 1, fmt.Sprintf(" (attempt %d)", m.Attempt)))
			if printed[m.MAC] == line {
				continue
			}
			printed[m.MAC] = line
			if a.json {
				_ = json.NewEncoder(a.Stdout).Encode(m) // a broken pipe ends the process
			} else {
				a.printf("%s  %s\n", time.Now().Format(time.TimeOnly), line)
			}
		}
	}
}
