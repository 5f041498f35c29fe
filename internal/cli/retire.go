package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/pilotlight-boot/pilotlight/internal/client"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
)

// stillThere warns of a machine that is not gone after all.
func stillThere(m lifecycle.MachineStatus) string {
	running := m.Health == lifecycle.Up || m.Health == lifecycle.Failing
	return when(running, "It is STILL RUNNING, and was seen "+ago(m.LastSeen)+".\n")
}

func (a *app) forget() *cobra.Command {
	const warning = "This machine's record is removed, and its key is revoked. Its system can never report again.\n"
	forget := func(ctx context.Context, api *client.Client, args []string) error {
		m, err := api.Machine(ctx, args[0])
		if err != nil {
			return err
		}
		if err := a.confirm(ctx, warning+victim(client.Name(m), m.Stage, m.Basis)+stillThere(m)); err != nil {
			return err
		}
		after, err := api.Forget(ctx, string(m.MAC), &m.Basis)
		return a.result(after, err, func() {
			a.printf("%s is forgotten\n", client.Name(m))
			if after.Stage == lifecycle.Expected && after.Group != "" {
				a.printf("Group %q still selects it, so it is expected, and would be given its secrets again.\n", after.Group)
			}
		})
	}
	c := a.remote("forget MACHINE", "Remove the record of a machine that is gone, and revoke its key", forget)
	return a.takesMachine(a.destructive(c))
}

func (a *app) replace() *cobra.Command {
	const warning = "This machine's record moves to the mainboard %s, which must have its disks. " +
		"It is not installed again.\n"
	replace := func(ctx context.Context, api *client.Client, args []string) error {
		m, err := api.Machine(ctx, args[0])
		if err != nil {
			return err
		}
		prompt := fmt.Sprintf(warning, args[1]) + when(m.TPM != nil, "Its TPM is accepted in place of the old one.\n")
		if err := a.confirm(ctx, prompt+victim(client.Name(m), m.Stage, m.Basis)); err != nil {
			return err
		}
		moved, err := api.Replace(ctx, string(m.MAC), args[1], &m.Basis)
		return a.result(moved, err, func() {
			a.printf("%s has the record of %s\n", client.Name(moved), m.MAC)
			if moved.Profile == "" {
				a.printf("No group selects it yet: put %s in place of %s in its groups.\n", moved.MAC, m.MAC)
			}
		})
	}
	c := a.remote("replace OLD NEW", "Move a machine's record to a new mainboard that has its disks", replace)
	return a.takesMachine(a.destructive(c))
}

// cancelReprovisions cancels those of all the machines, or of none. Of a bootstrap's members, it
// takes the ones that it can, and names those for which it is too late.
func (a *app) cancelReprovisions(ctx context.Context, api *client.Client, seen []lifecycle.MachineBasis,
	members bool) error {
	if members {
		var err error
		if seen, err = a.cancellable(ctx, api, seen); err != nil {
			return err
		}
	}
	machines, err := api.CancelReprovisions(ctx, seen)
	return a.result(machines, err, func() {
		for _, m := range machines {
			a.printf("%s is back in attempt %d, and is %s\n", client.Name(m), m.Attempt, m.Stage)
		}
	})
}

func (a *app) cancellable(ctx context.Context, api *client.Client, all []lifecycle.MachineBasis) (
	some []lifecycle.MachineBasis, _ error,
) {
	for _, basis := range all {
		m, err := api.Machine(ctx, string(basis.MAC))
		switch {
		case err != nil:
			return nil, err
		case m.Cancellable:
			some = append(some, m.Basis)
		case m.Attempt > 1 && !m.Stage.Reached(lifecycle.Bootstrapped):
			a.notef("%s has acted on its reprovision, and goes on", client.Name(m))
		}
	}
	if some == nil {
		return nil, errors.New("no member has a reprovision that it has not acted on")
	}
	return some, nil
}
