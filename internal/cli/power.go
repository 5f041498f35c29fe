package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/pilotlight-boot/pilotlight/internal/bmc"
	"github.com/pilotlight-boot/pilotlight/internal/client"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
)

const cutWarning = "Their power is cut at once, with no shutdown.\n"

func (a *app) power() *cobra.Command {
	return parent("power", "Power machines on and off through their BMCs",
		a.powerAction(lifecycle.PowerOn, "Power machines on, a few at a time"),
		a.powerAction(lifecycle.PowerOff, "Cut the power of machines, with no shutdown"),
		a.powerAction(lifecycle.PowerCycle, "Cut the power of machines, and power them on again"),
		a.powerCommand("status", "Ask the machines' BMCs whether they are on", a.powerStatus))
}

type machinesRun func(context.Context, *client.Client, []lifecycle.MachineStatus, bool) error

// powerCommand calls run with the machines that are named, and with whether that was by one argument.
func (a *app) powerCommand(name, short string, run machinesRun) *cobra.Command {
	var bootstrap string
	c := a.remote(name+" [MACHINE...]", short, func(ctx context.Context, api *client.Client, args []string) error {
		if (len(args) == 0) == (bootstrap == "") {
			return usagef("name the machines, or give --bootstrap ID, but not both")
		}
		names := args
		if bootstrap != "" {
			b, err := api.Bootstrap(ctx, bootstrap)
			if err != nil {
				return err
			} else if len(b.Basis.Members) == 0 {
				return fmt.Errorf("no machine's group names bootstrap %q", bootstrap)
			}
			names = mapped(b.Basis.Members, func(m lifecycle.MachineBasis) string { return string(m.MAC) })
		}
		var machines []lifecycle.MachineStatus
		for _, name := range names {
			m, err := api.Machine(ctx, name)
			if err != nil {
				return err
			} else if m.Power == nil {
				return fmt.Errorf("%s has no BMC; define one in bmcs/, and name it in the machine's group with bmc", client.Name(m))
			} else if !slices.ContainsFunc(machines, func(other lifecycle.MachineStatus) bool { return other.MAC == m.MAC }) {
				machines = append(machines, m)
			}
		}
		return run(ctx, api, machines, len(args) == 1)
	})
	c.Flags().StringVar(&bootstrap, "bootstrap", "", "take every member of the bootstrap with this `id`")
	onlyOnCommandLine(c, "bootstrap")
	return a.takesMachine(c)
}

func (a *app) powerAction(action lifecycle.PowerAction, short string) *cobra.Command {
	request := wire.PowerAll{PowerRequest: lifecycle.PowerRequest{Action: action}}
	act := func(ctx context.Context, api *client.Client, machines []lifecycle.MachineStatus, one bool) error {
		if !slices.Contains([]bmc.Device{"", bmc.Network, bmc.Disk, bmc.Media}, request.Boot) {
			return usagef("--boot: %q is not one of network, disk and media", request.Boot)
		}
		text := fmt.Sprintf("These machines get a power %s. %s", action, cutWarning)
		for _, m := range machines {
			request.Seen, text = append(request.Seen, m.Basis), text+victim(client.Name(m), m.Stage, m.Basis)
		}
		if action != lifecycle.PowerOn {
			if err := a.confirm(ctx, text); err != nil {
				return err
			}
		}
		queued, err := api.PowerAll(ctx, request)
		if err != nil {
			return err
		}
		return a.followPower(ctx, api, queued, one)
	}
	c := a.destructive(a.powerCommand(string(action), short, act))
	if action != lifecycle.PowerOff {
		c.Flags().StringVar((*string)(&request.Boot), "boot", "",
			"boot once from this `device`: network, disk or media (default: the BMC's boot, unless it is installed)")
		onlyOnCommandLine(c, "boot")
	}
	return c
}

// followPower reports each action as it ends, so that a slow BMC keeps back no news of the others.
func (a *app) followPower(ctx context.Context, api *client.Client, machines []lifecycle.MachineStatus, one bool) error {
	type outcome struct {
		place int
		err   error
	}
	ended, failed := make(chan outcome), 0
	var waits errgroup.Group
	waits.SetLimit(32)
	go func() {
		for i := range machines {
			waits.Go(func() (err error) {
				machines[i], err = api.AwaitPower(ctx, machines[i])
				ended <- outcome{i, err}
				return nil
			})
		}
	}()
	for range machines {
		o := <-ended
		if m := machines[o.place]; o.err != nil {
			failed++
			a.notef("%s: %v", client.Name(m), o.err)
		} else if !a.json {
			a.printf("%s is %s%s\n", client.Name(m), m.Power.State, cmp.Or(when(!m.Power.Sent, ", and was left as it is"),
				when(m.Power.Boot != "", ", and boots from "+string(m.Power.Boot))))
		}
	}
	var result any = machines
	if one {
		result = machines[0]
	}
	return errors.Join(a.show(result, func() {}), someFailed(failed, len(machines)))
}

func someFailed(failed, all int) error {
	if failed == 0 {
		return nil
	}
	return fmt.Errorf("that failed for %d of %s", failed, count(all, "machine"))
}

func (a *app) powerStatus(ctx context.Context, api *client.Client, machines []lifecycle.MachineStatus, _ bool) error {
	readings := api.ReadBMCs(ctx, mapped(machines, func(m lifecycle.MachineStatus) string { return m.Power.BMC }))
	err := a.show(readings, func() {
		a.table(rowsOf(readings, "MAC,BMC,POWER,NOTE", func(r wire.BMCReading) []string {
			return []string{string(r.Machine), r.BMC, string(r.State), cmp.Or(r.Problem, r.Doubt)}
		}))
	})
	failed := countIf(readings, func(r wire.BMCReading) bool { return r.Problem != "" })
	return errors.Join(err, someFailed(failed, len(readings)))
}

func describePower(p *lifecycle.PowerStatus) string {
	switch {
	case p == nil:
		return ""
	case p.State == "":
		return fmt.Sprintf("not known; pilotlight power status asks BMC %q", p.BMC)
	}
	return fmt.Sprintf("%s, as BMC %q first said %s", p.State, p.BMC, ago(p.Since))
}
