package cli

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/pilotlight-boot/pilotlight/internal/client"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
)

func (a *app) machines() *cobra.Command {
	var filter client.MachineFilter
	var watch bool
	c := a.remote("machines [MAC]", "List the machines, or show one in full", func(ctx context.Context, api *client.Client, args []string) error {
		if _, err := lifecycle.ParseStage(filter.Stage); filter.Stage != "" && err != nil {
			return usagef("--stage: %v", err)
		}
		if watch {
			return a.watchMachines(ctx, api, filter, args)
		}
		return a.showMachines(ctx, api, filter, args)
	})
	c.Flags().BoolVarP(&watch, "watch", "w", false, "keep the list up to date, with problems first; off a terminal, print each change")
	c.Flags().StringVar(&filter.Stage, "stage", "", "only the machines at this stage")
	c.Flags().StringVar(&filter.Group, "group", "", "only the machines of this group")
	c.Flags().StringVar(&filter.Bootstrap, "bootstrap", "", "only the members of this bootstrap")
	completeStage(c, "stage")
	return a.takesMachine(c)
}

func (a *app) showMachines(ctx context.Context, api *client.Client, filter client.MachineFilter, args []string) error {
	defer a.noteStaleDirectory(ctx, api)
	if len(args) == 1 {
		m, err := api.Machine(ctx, args[0])
		if err != nil {
			return err
		}
		return a.show(m, func() { a.printMachine(m) })
	}
	machines, err := api.Machines(ctx, filter)
	if err != nil {
		return err
	}
	return a.show(machines, func() {
		for _, line := range a.machineTable(machines, 0) {
			fmt.Fprintln(a.Stdout, line)
		}
	})
}

// machineTable returns a heading and a line for each machine, cut to a width unless that is 0.
func (a *app) machineTable(machines []lifecycle.MachineStatus, width int) []string {
	rows := [][]string{{"MAC", "GROUP", "STAGE", "ATTEMPT", "ADDRESS", "SEEN", "NOTE"}}
	for _, m := range machines {
		rows = append(rows, []string{string(m.MAC), m.Group, string(m.Stage), strconv.Itoa(m.Attempt), m.Address, ago(m.LastSeen), note(m)})
	}
	lines, coloured := columns(rows), a.coloured()
	for i := range lines {
		if lines[i] = cutTo(lines[i], width); i > 0 && coloured {
			lines[i] = paint(lines[i], machines[i-1])
		}
	}
	return lines
}

const behind = "its bundles have changed since it was bootstrapped, and its files are left as they are"

// note returns what most needs saying about a machine.
func note(m lifecycle.MachineStatus) string {
	switch {
	case m.Problem != "":
		return "problem: " + m.Problem
	case m.Behind:
		return cmp.Or(m.Waiting, "behind: "+behind)
	}
	return m.Waiting
}

func (a *app) printMachine(m lifecycle.MachineStatus) {
	var differences []string
	for _, d := range m.Differences {
		differences = append(differences, d.String())
	}
	a.fields("machine", string(m.MAC), "formerly", string(m.FormerMAC), "stage", string(m.Stage), "attempt", strconv.Itoa(m.Attempt),
		"group", m.Group, "profile", m.Profile, "bootstrap", m.Bootstrap, "revision", m.Revision, "behind", when(m.Behind, behind),
		"installed", when(m.Installed, "yes; it boots from its disk"), "address", m.Address, "firmware", m.Firmware, "uuid", m.UUID,
		"seen", ago(m.LastSeen), "released to", m.ReleasedTo, "asking", strings.Join(m.Asking, ", "),
		"files", strings.Join(differences, "\n"), "waiting", m.Waiting, "problem", m.Problem)
}

func when(condition bool, text string) string {
	if condition {
		return text
	}
	return ""
}

func (a *app) wait() *cobra.Command {
	var w client.Wait
	var stage string
	c := a.remote("wait MAC", "Wait for one machine to reach a stage", func(ctx context.Context, api *client.Client, args []string) (err error) {
		if w.For, err = lifecycle.ParseStage(stage); err != nil {
			return usagef("--for: %v", err)
		}
		start := time.Now()
		w.Machine = args[0]
		w.Away = func(err error) { a.notef("%v; still waiting", err) }
		w.Progress = func(m lifecycle.MachineStatus) {
			a.notef("%6s  %s  %s%s", time.Since(start).Round(time.Second), client.Name(m), m.Stage, when(note(m) != "", ": "+firstLine(note(m))))
		}
		m, err := api.Wait(ctx, w)
		if err != nil {
			a.noteStaleDirectory(ctx, api)
			if m.MAC != "" {
				_ = a.show(m, func() {}) // the wait's own error matters more
			}
			return err
		}
		return a.show(m, func() { a.printf("%s is %s\n", client.Name(m), m.Stage) })
	})
	c.Long = "Wait for one attempt of one machine to reach a stage. It reads the server's record, and rides out a restart of the server."
	c.Flags().StringVar(&stage, "for", string(lifecycle.Ready), "the `stage`: booting, installed, enrolled, confirmed, bootstrapped or ready")
	c.Flags().DurationVar(&w.Timeout, "timeout", 10*time.Minute, "how long to wait; 0 asks once")
	c.Flags().IntVar(&w.Attempt, "attempt", 0, "the `number` of the attempt (default: the one in progress)")
	completeStage(c, "for")
	return a.takesMachine(c)
}
