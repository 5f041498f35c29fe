package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/pilotlight-boot/pilotlight/assets"
	"github.com/pilotlight-boot/pilotlight/internal/client"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
)

func (a *app) machines() *cobra.Command {
	var filter client.MachineFilter
	var watch, asSheet bool
	list := func(ctx context.Context, api *client.Client, args []string) error {
		if _, err := lifecycle.ParseStage(filter.Stage); filter.Stage != "" && err != nil {
			return usagef("--stage: %v", err)
		}
		if filter.Health != "" && !slices.Contains(lifecycle.Healths(), lifecycle.Health(filter.Health)) {
			return usagef("--health: %q is not one of up, silent, failing and unknown", filter.Health)
		}
		switch {
		case asSheet && (watch || a.json || len(args) > 0):
			return usagef("--csv lists the machines once; leave out --watch, --json and the MAC")
		case asSheet:
			return a.printSheet(ctx, api, filter)
		case watch:
			return a.watchMachines(ctx, api, filter, args)
		}
		return a.showMachines(ctx, api, filter, args)
	}
	c := a.remote("machines [MAC]", "List the machines, or show one in detail", list)
	c.Flags().BoolVarP(&watch, "watch", "w", false, "refresh the list, problems first; in a pipe, print each change")
	c.Flags().BoolVar(&asSheet, "csv", false, "print the machines and their hardware as a sheet, which for_each can read")
	c.Flags().StringVar(&filter.Stage, "stage", "", "list only the machines at this stage")
	c.Flags().StringVar(&filter.Group, "group", "", "list only the machines of this group")
	c.Flags().StringVar(&filter.Bootstrap, "bootstrap", "", "list only the members of this bootstrap")
	c.Flags().StringVar(&filter.Health, "health", "", "list only the machines that are up, silent, failing or unknown")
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

// wideScreen is the width from which a table that is cut has the attempt and the OS.
const wideScreen = 140

// machineTable returns a heading and a line for each machine, cut to a width unless that is 0.
func (a *app) machineTable(machines []lifecycle.MachineStatus, width int) []string {
	const headings = "MAC,GROUP,STAGE,HEALTH,ATTEMPT,ADDRESS,OS,SEEN,NOTE"
	rows := rowsOf(machines, headings, func(m lifecycle.MachineStatus) []string {
		return []string{string(m.MAC), m.Group, string(m.Stage), string(m.Health), fmt.Sprint(m.Attempt), m.Address, m.OS,
			ago(m.LastSeen), note(m)}
	})
	if width > 0 && width < wideScreen { // the note matters more
		for i, row := range rows {
			rows[i] = slices.Concat(row[:4], row[5:6], row[7:])
		}
	}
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

const behind = "its bundles have changed, and it keeps its files until a rollout"

// note returns a machine's problem, or else what it waits for, after whether it is behind or outdated.
func note(m lifecycle.MachineStatus) string {
	marks := strings.Trim(when(m.Behind, "behind")+", "+when(m.Outdated, "outdated"), ", ")
	text := cmp.Or(when(m.Problem != "", "problem: "+m.Problem), m.Waiting)
	switch {
	case marks == "":
		return text
	case text != "":
		return marks + "; " + text
	case m.Outdated:
		return marks + ": it needs a reprovision for " + outdatedBy(m.OutdatedBy)
	}
	return marks + ": " + behind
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
		"health", string(m.Health), "attempt", fmt.Sprint(m.Attempt),
		"group", m.Group, "profile", m.Profile, "bootstrap", m.Bootstrap,
		"revision", m.Revision, "behind", when(m.Behind, behind),
		"outdated", when(m.Outdated, "it needs a reprovision for "+outdatedBy(m.OutdatedBy)),
		"os", m.OS, "kernel", m.Kernel, "agent", when(m.OldAgent, "not this server's version"),
		"installed", when(m.Installed, "yes; it boots from its disk"),
		"address", m.Address, "firmware", m.Firmware, "uuid", m.UUID, "serial", m.Serial, "seen", ago(m.LastSeen))
	a.fields("power", describePower(m.Power), "tpm", describeTPM(m.TPM))
	a.printHardware(m)
	a.fields("released to", m.ReleasedTo, "asking", strings.Join(m.Asking, ", "),
		"files", strings.Join(differences, "\n"), "refused", strings.Join(m.Refused, "\n"),
		"waiting", m.Waiting, "problem", m.Problem)
}

func describeTPM(tpm *lifecycle.TPMStatus) string {
	switch {
	case tpm == nil:
		return ""
	case tpm.Pin == "":
		return "the first that it proves will be pinned"
	}
	by := map[string]string{"group": "its group", "proof": "its first proof", "operator": "an operator"}[tpm.PinnedBy]
	return tpm.Pin + "\npinned by " + by + when(tpm.Proved != tpm.Pin, ", and not proved in this attempt")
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
	c.Flags().BoolVar(&w.Healthy, "healthy", false, "also wait until the machine is up")
	c.Flags().DurationVar(&w.Timeout, "timeout", 10*time.Minute, "how long to wait; 0 checks once")
	c.Flags().IntVar(&w.Attempt, "attempt", 0, "the `number` of the attempt (default: the current one)")
	completeStage(c, "for")
	return a.takesMachine(c)
}
