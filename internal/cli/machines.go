package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/pilotlight-boot/pilotlight/assets"
	"github.com/pilotlight-boot/pilotlight/internal/client"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
)

func (a *app) machines() *cobra.Command {
	var filter client.MachineFilter
	var watch bool
	list := func(ctx context.Context, api *client.Client, args []string) error {
		if _, err := lifecycle.ParseStage(filter.Stage); filter.Stage != "" && err != nil {
			return usagef("--stage: %v", err)
		}
		if watch {
			return a.watchMachines(ctx, api, filter, args)
		}
		return a.showMachines(ctx, api, filter, args)
	}
	c := a.remote("machines [MAC]", "List the machines, or show one in detail", list)
	c.Flags().BoolVarP(&watch, "watch", "w", false, "refresh the list, problems first; in a pipe, print each change")
	c.Flags().StringVar(&filter.Stage, "stage", "", "list only the machines at this stage")
	c.Flags().StringVar(&filter.Group, "group", "", "list only the machines of this group")
	c.Flags().StringVar(&filter.Bootstrap, "bootstrap", "", "list only the members of this bootstrap")
	completeStage(c, "stage")
	return a.takesMachine(c)
}

func (a *app) showMachines(ctx context.Context, api *client.Client, filter client.MachineFilter, args []string) error {
	defer a.noteStaleDirectory(ctx, api)
	if len(args) == 1 {
		m, err := api.Machine(ctx, args[0])
		return a.result(m, err, func() { a.printMachine(m) })
	}
	machines, err := api.Machines(ctx, filter)
	return a.result(machines, err, func() { fmt.Fprintln(a.Stdout, strings.Join(a.machineTable(machines, 0), "\n")) })
}

// machineTable returns a heading and a line for each machine, cut to a width unless that is 0.
func (a *app) machineTable(machines []lifecycle.MachineStatus, width int) []string {
	rows := rowsOf(machines, "MAC,GROUP,STAGE,ATTEMPT,ADDRESS,SEEN,NOTE", func(m lifecycle.MachineStatus) []string {
		return []string{string(m.MAC), m.Group, string(m.Stage), fmt.Sprint(m.Attempt), m.Address, ago(m.LastSeen), note(m)}
	})
	_, _, onTerminal := a.screen()
	lines, coloured := columns(rows), onTerminal && a.Getenv("NO_COLOR") == ""
	for i := range lines {
		lines[i] = cutTo(lines[i], width)
		if i > 0 && coloured {
			lines[i] = paint(lines[i], machines[i-1])
		}
	}
	return lines
}

const behind = "its bundles have changed since it was bootstrapped, and its files are left as they are"

// note returns a machine's problem, or else what it waits for.
func note(m lifecycle.MachineStatus) string {
	switch {
	case m.Problem != "":
		return "problem: " + m.Problem
	case m.Behind:
		return cmp.Or(m.Waiting, "behind: "+behind)
	}
	return m.Waiting
}

// progressLine returns a machine's name, its stage with any detail, and the first line of its note.
func progressLine(m lifecycle.MachineStatus, detail string) string {
	return fmt.Sprintf("%s  %s%s%s", client.Name(m), m.Stage, detail, when(note(m) != "", ": "+firstLine(note(m))))
}

func (a *app) printMachine(m lifecycle.MachineStatus) {
	differences := mapped(m.Differences, assets.Difference.String)
	if rest := m.Differing - len(differences); rest > 0 {
		differences = append(differences, fmt.Sprintf("and %d more", rest))
	}
	a.fields("machine", string(m.MAC), "formerly", string(m.FormerMAC), "stage", string(m.Stage),
		"attempt", fmt.Sprint(m.Attempt), "group", m.Group, "profile", m.Profile, "bootstrap", m.Bootstrap,
		"revision", m.Revision, "behind", when(m.Behind, behind),
		"installed", when(m.Installed, "yes; it boots from its disk"),
		"address", m.Address, "firmware", m.Firmware, "uuid", m.UUID, "serial", m.Serial, "seen", ago(m.LastSeen),
		"released to", m.ReleasedTo, "asking", strings.Join(m.Asking, ", "),
		"files", strings.Join(differences, "\n"), "refused", strings.Join(m.Refused, "\n"),
		"waiting", m.Waiting, "problem", m.Problem)
}

func (a *app) wait() *cobra.Command {
	var w client.Wait
	var stage string
	wait := func(ctx context.Context, api *client.Client, args []string) (err error) {
		w.For, err = lifecycle.ParseStage(stage)
		if err != nil {
			return usagef("--for: %v", err)
		}
		start := time.Now()
		w.Machine = args[0]
		w.OnOutage = func(err error) { a.notef("%v; still waiting", err) }
		w.Progress = func(m lifecycle.MachineStatus) {
			a.notef("%6s  %s", time.Since(start).Round(time.Second), progressLine(m, ""))
		}
		m, err := api.Wait(ctx, w)
		if err != nil {
			a.noteStaleDirectory(ctx, api)
			if m.MAC != "" {
				_ = a.show(m, func() {}) // the wait's own error matters more
			}
		}
		return a.result(m, err, func() { a.printf("%s is %s\n", client.Name(m), m.Stage) })
	}
	c := a.remote("wait MAC", "Wait for one machine to reach a stage", wait)
	c.Long = "Wait for one attempt of one machine to reach a stage.\n" +
		"It reads the server's record, and keeps waiting if the server restarts."
	c.Flags().StringVar(&stage, "for", string(lifecycle.Ready),
		"the `stage` to wait for: booting, installed, enrolled, confirmed, bootstrapped or ready")
	c.Flags().DurationVar(&w.Timeout, "timeout", 10*time.Minute, "how long to wait; 0 checks once")
	c.Flags().IntVar(&w.Attempt, "attempt", 0, "the `number` of the attempt (default: the current one)")
	completeStage(c, "for")
	return a.takesMachine(c)
}
