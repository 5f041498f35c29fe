package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/client"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
)

// Each action reads a status, shows it, and sends that status's basis. The server refuses the
// action if what was shown has changed.

func (a *app) approve() *cobra.Command {
	var address string
	c := a.remote("approve MAC", "Release a machine's secrets to the address that asked for them", func(ctx context.Context, api *client.Client, args []string) error {
		m, err := api.Machine(ctx, args[0])
		if err != nil {
			return err
		}
		if address == "" && len(m.Asking) == 1 {
			address = m.Asking[0]
		}
		if m.Basis.Approved && address != "" && address != m.ReleasedTo {
			err = a.confirm(ctx, fmt.Sprintf("%s is already approved for %s. Approving %s takes its secrets from that address.", m.ReleasedTo, client.Name(m), address))
		}
		if err == nil {
			m, err = api.Approve(ctx, string(m.MAC), address, &m.Basis)
		}
		if err != nil {
			return err
		}
		return a.show(m, func() { a.printf("%s may now have the secrets of %s\n", m.ReleasedTo, client.Name(m)) })
	})
	// Not --address, whose variable is that of serve.
	c.Flags().StringVar(&address, "ip", "", "the `address` to approve, if it has not asked yet or several have")
	return a.takesMachine(a.destructive(c))
}

// victim is a line of a prompt.
func victim(name string, stage lifecycle.Stage, basis lifecycle.MachineBasis) string {
	return fmt.Sprintf("  - %s is %s, in attempt %d%s\n", name, stage, basis.Attempt,
		when(basis.Holds != "", fmt.Sprintf(", and HOLDS THE GRANT of bootstrap %q", basis.Holds)))
}

// victims lists the members that pass a test and have not left.
func victims(b lifecycle.BootstrapStatus, test func(lifecycle.Member) bool) (text string) {
	staying := slices.DeleteFunc(slices.Clone(b.Members), func(m lifecycle.Member) bool { return m.Left })
	for i, m := range staying {
		if test(m) {
			text += victim(fmt.Sprintf("%s (%s)", m.Group, m.MAC), m.Stage, b.Basis.Members[i])
		}
	}
	if text == "" {
		return "  (none)\n"
	}
	return text
}

func every(lifecycle.Member) bool { return true }

const reprovisionWarning = "These machines start a new attempt. At its next network boot each is provisioned afresh, and an installer will overwrite its disk.\n" +
	"The system on it now is no longer heard, and its secrets are released again.\n"

// chooseMachines returns those that are named, or the members of a bootstrap, with the text that lists them.
func chooseMachines(ctx context.Context, api *client.Client, names []string, bootstrap string) (seen []lifecycle.MachineBasis, text string, _ error) {
	if (len(names) == 0) == (bootstrap == "") {
		return nil, "", usagef("name the machines to reprovision, or give --bootstrap ID, but not both")
	}
	if bootstrap != "" {
		b, err := api.Bootstrap(ctx, bootstrap)
		if err == nil && len(b.Basis.Members) == 0 {
			err = fmt.Errorf("no machine's group names bootstrap %q, so there is nothing to reprovision", bootstrap)
		}
		done := b.Runs == lifecycle.RunsOnce && (b.Success.MAC != "" || b.Skipped)
		return b.Basis.Members, victims(b, every) + when(done,
			fmt.Sprintf("Bootstrap %q has run and will NOT run again. For a new cluster, use: pilotlight bootstrap reset %[1]q --reprovision\n", b.ID)), err
	}
	for _, name := range names {
		m, err := api.Machine(ctx, name)
		if mac, notMAC := groups.ParseMAC(name); client.IsNotFound(err) && notMAC == nil { // a group with no mac may take it
			m, err = lifecycle.MachineStatus{MAC: mac, Stage: "unknown to the server", Basis: lifecycle.MachineBasis{MAC: mac, Attempt: 1}}, nil
		}
		if err != nil {
			return nil, "", err
		}
		if !slices.ContainsFunc(seen, func(b lifecycle.MachineBasis) bool { return b.MAC == m.MAC }) {
			seen, text = append(seen, m.Basis), text+victim(client.Name(m), m.Stage, m.Basis)
		}
	}
	return seen, text, nil
}

func (a *app) reprovision() *cobra.Command {
	var bootstrap string
	c := a.remote("reprovision [MACHINE...]", "Start the next attempt of machines, which lets an installer overwrite their disks", func(ctx context.Context, api *client.Client, args []string) error {
		seen, text, err := chooseMachines(ctx, api, args, bootstrap)
		if err != nil {
			return err
		}
		if err := a.confirm(ctx, strings.TrimSpace(reprovisionWarning+text)); err != nil {
			return err
		}
		machines, err := api.ReprovisionAll(ctx, seen)
		if err != nil {
			return err
		}
		say := func() {
			for _, m := range machines {
				a.printf("%s begins attempt %d at its next network boot\n", client.Name(m), m.Attempt)
			}
		}
		if len(args) == 1 {
			return a.show(machines[0], say)
		}
		return a.show(machines, say)
	})
	c.Flags().StringVar(&bootstrap, "bootstrap", "", "take every machine whose group names the bootstrap with this `id`")
	// Its variable is a filter for other commands, and must not choose machines to overwrite.
	c.Flags().Lookup("bootstrap").Annotations = map[string][]string{noVariable: {}}
	return a.takesMachine(a.destructive(c))
}

// gateCommand makes an action on a bootstrap. Where prompt gives no text there is nothing to
// ask about, and the server says why.
func (a *app) gateCommand(use, short, done string, prompt func(lifecycle.BootstrapStatus) string,
	act func(context.Context, *client.Client, lifecycle.BootstrapStatus) (lifecycle.BootstrapStatus, error)) *cobra.Command {
	return a.destructive(a.remote(use, short, func(ctx context.Context, api *client.Client, args []string) error {
		b, err := api.Bootstrap(ctx, args[0])
		if err == nil && prompt(b) != "" {
			err = a.confirm(ctx, strings.TrimSpace(prompt(b)))
		}
		if err == nil {
			b, err = act(ctx, api, b)
		}
		if err != nil {
			return err
		}
		return a.show(b, func() { a.printf("%s Bootstrap %q %s\n", done, b.ID, b.Summary) })
	}))
}

// holderName names the holder, which may no longer be a member.
func holderName(b lifecycle.BootstrapStatus) string {
	if i := slices.IndexFunc(b.Members, func(m lifecycle.Member) bool { return m.Holds == b.ID }); i >= 0 && b.Holder.MAC != "" {
		return fmt.Sprintf("%s (%s)", b.Members[i].Group, b.Members[i].MAC)
	}
	return string(b.Holder.MAC)
}

func stopsHolder(b lifecycle.BootstrapStatus) string {
	return when(b.Holder.MAC != "", holderName(b)+" holds the grant, and its run is stopped.\n")
}

func (a *app) release() *cobra.Command {
	prompt := func(b lifecycle.BootstrapStatus) string {
		return when(b.Holder.MAC != "", fmt.Sprintf("%s holds the grant of bootstrap %q. Releasing it stops that run, and lets another member run the bootstrap.\n"+
			"If the holder is cut off or was reprovisioned, but is still working, both will run it: make sure that it is powered off.\n", holderName(b), b.ID)) +
			when(b.Doubts != nil, fmt.Sprintf("Bootstrap %q may have run already. Releasing it lets it run, although:\n  - %s", b.ID, strings.Join(b.Doubts, "\n  - ")))
	}
	return a.gateCommand("release ID", "Take the grant from its holder, or open a gate that a restore has shut", "The grant is free.", prompt,
		func(ctx context.Context, api *client.Client, b lifecycle.BootstrapStatus) (lifecycle.BootstrapStatus, error) {
			return api.Release(ctx, b.ID, &b.Basis)
		})
}

func (a *app) skip() *cobra.Command {
	prompt := func(b lifecycle.BootstrapStatus) string {
		text := fmt.Sprintf("Bootstrap %q %s. Skipping it records that it has run and is ready elsewhere, so what comes after it goes on.\n", b.ID, b.Summary)
		if b.Runs == lifecycle.RunsEach {
			return text + "Its members still run it, as it has runs: each."
		}
		return text + stopsHolder(b) + "It will not run until it is reset. These members pass its gate once their files are confirmed:\n" + victims(b, every)
	}
	return a.gateCommand("skip ID", "Record that a bootstrap has run and is ready elsewhere", "It is recorded.", prompt,
		func(ctx context.Context, api *client.Client, b lifecycle.BootstrapStatus) (lifecycle.BootstrapStatus, error) {
			return api.Skip(ctx, b.ID, &b.Basis)
		})
}

func (a *app) reset() *cobra.Command {
	var reprovision bool
	prompt := func(b lifecycle.BootstrapStatus) string {
		text := fmt.Sprintf("Bootstrap %q %s. Resetting it forgets that, so it WILL RUN AGAIN.\n", b.ID, b.Summary)
		if reprovision {
			return text + reprovisionWarning + victims(b, every) +
				when(b.Holder.MAC != "", holderName(b)+" holds the grant. A reprovisioned system cannot be told to stop, so power it off.\n")
		}
		return text + stopsHolder(b) + "These members go back to the gate as they are, and their files are put back as the bundles have them:\n" +
			victims(b, func(m lifecycle.Member) bool { return m.AtGate })
	}
	c := a.gateCommand("reset ID", "Forget that a bootstrap has run, so that it runs again", "The record is cleared.", prompt,
		func(ctx context.Context, api *client.Client, b lifecycle.BootstrapStatus) (lifecycle.BootstrapStatus, error) {
			return api.Reset(ctx, b.ID, wire.Reset{Reprovision: reprovision, Seen: &b.Basis})
		})
	c.Flags().BoolVar(&reprovision, "reprovision", false, "also start a new attempt for each member, to build the cluster afresh")
	return c
}
