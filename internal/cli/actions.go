package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/client"
	"github.com/pilotlight-boot/pilotlight/internal/definitions"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
)

// An action reads a status, shows it in a prompt, and sends that status's basis with the request.
// The server refuses the action if the status has changed since.

func (a *app) approve() *cobra.Command {
	var address, tpm string
	approve := func(ctx context.Context, api *client.Client, args []string) error {
		m, err := api.Machine(ctx, args[0])
		if err != nil {
			return err
		}
		if tpm != "" || m.TPM != nil && address == "" {
			return a.approveTPM(ctx, api, m, wire.Approve{Address: address, TPM: tpm, Seen: &m.Basis})
		}
		if address == "" && len(m.Asking) == 1 {
			address = m.Asking[0]
		}
		if m.Basis.Approved && address != "" && address != m.ReleasedTo {
			const warning = "%s is already approved for %s. Approving %s withdraws that approval."
			if err := a.confirm(ctx, fmt.Sprintf(warning, m.ReleasedTo, client.Name(m), address)); err != nil {
				return err
			}
		}
		m, err = api.Approve(ctx, string(m.MAC), wire.Approve{Address: address, Seen: &m.Basis})
		return a.result(m, err, func() { a.printf("%s may now have the secrets of %s\n", m.ReleasedTo, client.Name(m)) })
	}
	c := a.remote("approve MAC", "Release a machine's secrets to the address or the TPM that asked for them", approve)
	// The flag is not --address, which would share its environment variable with serve.
	c.Flags().StringVar(&address, "ip", "", "the IP `address` to approve, if none has asked yet or several have")
	c.Flags().StringVar(&tpm, "tpm", "", "under release: tpm, the `hash` of the TPM to accept, if not the one refused")
	onlyOnCommandLine(c, "tpm")
	return a.takesMachine(a.destructive(c))
}

func (a *app) approveTPM(ctx context.Context, api *client.Client, m lifecycle.MachineStatus, whom wire.Approve) error {
	tpm := cmp.Or(m.TPM, &lifecycle.TPMStatus{}) // the server says why it has none
	if whom.TPM == "" && len(tpm.Refused) == 1 {
		whom.TPM = tpm.Refused[0].EK
	}
	if ek := groups.ReadFingerprint(whom.TPM); ek != "" && tpm.Pin != "" && ek != tpm.Pin {
		const warning = "%s is pinned to the TPM\n  %s\nApproving gives its secrets to this one instead:\n  %s\n" +
			"Unless you have replaced its TPM or its mainboard, that is another host's."
		if err := a.confirm(ctx, fmt.Sprintf(warning, client.Name(m), tpm.Pin, ek)); err != nil {
			return err
		}
	}
	now, err := api.Approve(ctx, string(m.MAC), whom)
	return a.result(now, err, func() {
		a.printf("the TPM %s may now have the secrets of %s\n", now.TPM.Pin, client.Name(now))
		if tpm.PinnedBy == "group" && now.TPM.PinnedBy != "group" {
			a.notef("Its group still has the old tpm.ek, which would count again if the records were lost. Correct it.")
		}
	})
}

// victim returns a prompt's line for a machine that the action affects.
func victim(name string, stage lifecycle.Stage, basis lifecycle.MachineBasis) string {
	return fmt.Sprintf("  - %s is %s, in attempt %d%s\n", name, stage, basis.Attempt,
		when(basis.Holds != "", fmt.Sprintf(", and HOLDS THE GRANT of bootstrap %q", basis.Holds)))
}

// victims returns a prompt's lines for a bootstrap's current members, or only for those at its gate.
func victims(b lifecycle.BootstrapStatus, onlyAtGate bool) (text string) {
	current := slices.DeleteFunc(slices.Clone(b.Members), func(m lifecycle.Member) bool { return m.Left })
	for i, m := range current {
		if m.AtGate || !onlyAtGate {
			text += victim(lifecycle.Name(m.Group, m.MAC), m.Stage, b.Basis.Members[i])
		}
	}
	return cmp.Or(text, "  (none)\n")
}

const reprovisionWarning = `These machines start a new attempt.
At its next network boot each is provisioned again, and an installer will overwrite its disk.
Reports from its current system are ignored, and its secrets are released again.
`

// namedMachines returns the basis of each machine to reprovision, and the prompt's lines for them.
func namedMachines(ctx context.Context, api *client.Client, names []string) ([]lifecycle.MachineBasis, string, error) {
	var seen []lifecycle.MachineBasis
	var text string
	for _, name := range names {
		m, err := api.Machine(ctx, name)
		if mac, notMAC := groups.ParseMAC(name); client.IsNotFound(err) && notMAC == nil {
			// It may still boot, in a group that selects no MAC.
			m.MAC, m.Stage, m.Basis = mac, "unknown to the server", lifecycle.MachineBasis{MAC: mac, Attempt: 1}
		} else if err != nil {
			return nil, "", err
		}
		if !slices.ContainsFunc(seen, func(b lifecycle.MachineBasis) bool { return b.MAC == m.MAC }) {
			seen = append(seen, m.Basis)
			text += victim(client.Name(m), m.Stage, m.Basis)
		}
	}
	return seen, text, nil
}

// membersOf is like namedMachines, for the members of a bootstrap.
func membersOf(ctx context.Context, api *client.Client, id string) ([]lifecycle.MachineBasis, string, error) {
	b, err := api.Bootstrap(ctx, id)
	if err == nil && len(b.Basis.Members) == 0 {
		err = fmt.Errorf("no machine's group names bootstrap %q, so there is nothing to reprovision", id)
	}
	const warning = "Bootstrap %q has run and will NOT run again. " +
		"For a new cluster, use: pilotlight bootstrap reset %[1]q --reprovision\n"
	hasRun := b.Runs == lifecycle.RunsOnce && (b.Basis.Success.MAC != "" || b.Skipped)
	return b.Basis.Members, victims(b, false) + when(hasRun, fmt.Sprintf(warning, b.ID)), err
}

func (a *app) reprovision() *cobra.Command {
	var bootstrap string
	var cancel, power bool
	choose := func(ctx context.Context, api *client.Client, names []string) ([]lifecycle.MachineBasis, string, error) {
		if (len(names) == 0) == (bootstrap == "") {
			return nil, "", usagef("name the machines to reprovision, or give --bootstrap ID, but not both")
		} else if bootstrap != "" {
			return membersOf(ctx, api, bootstrap)
		}
		return namedMachines(ctx, api, names)
	}
	reprovision := func(ctx context.Context, api *client.Client, args []string) error {
		if cancel && power {
			return usagef("--cancel cuts no power; leave out --power")
		}
		seen, text, err := choose(ctx, api, args)
		if err != nil {
			return err
		}
		if cancel {
			return a.cancelReprovisions(ctx, api, seen, bootstrap != "")
		}
		if err := a.confirm(ctx, reprovisionWarning+when(power, cutWarning)+text); err != nil {
			return err
		}
		machines, err := api.ReprovisionAll(ctx, wire.ReprovisionAll{Seen: seen, Power: power})
		if power && err == nil {
			a.notef("The new attempts have begun. If a cycle fails, repeat only that: pilotlight power cycle MACHINE")
			return a.followPower(ctx, api, machines, len(args) == 1)
		}
		var result any = machines
		if len(args) == 1 && err == nil {
			result = machines[0]
		}
		return a.result(result, err, func() {
			for _, m := range machines {
				a.printf("%s begins attempt %d at its next network boot\n", client.Name(m), m.Attempt)
			}
		})
	}
	c := a.remote("reprovision [MACHINE...]", "Provision machines again; an installer may wipe their disks", reprovision)
	c.Flags().StringVar(&bootstrap, "bootstrap", "", "reprovision every member of the bootstrap with this `id`")
	c.Flags().BoolVar(&cancel, "cancel", false, "undo a reprovision that the machine has not acted on")
	c.Flags().BoolVar(&power, "power", false, "have their BMCs power-cycle them now, to boot from the network or media")
	onlyOnCommandLine(c, "bootstrap")
	onlyOnCommandLine(c, "power")
	return a.takesMachine(a.destructive(c))
}

func (a *app) unhold() *cobra.Command {
	unhold := func(ctx context.Context, api *client.Client, args []string) error {
		group := definitions.Ref{Kind: definitions.KindGroup, ID: args[0]}
		const warning = "The machines that %s no longer selects will get whichever group matches next."
		if err := a.confirm(ctx, fmt.Sprintf(warning, group)); err != nil {
			return err
		}
		err := api.Unhold(ctx, group.ID)
		return a.result(group, err, func() { a.printf("the machines of %s are no longer held\n", group) })
	}
	return a.destructive(a.remote("unhold GROUP", "Stop holding the machines of a removed group", unhold))
}

// gateAction is a client's method that changes a bootstrap's record.
type gateAction func(*client.Client, context.Context, string, *lifecycle.GateBasis) (lifecycle.BootstrapStatus, error)

// gateCommand returns a command that prompts, acts on a bootstrap, and prints done. An empty prompt
// means that there is nothing to do, and the server's refusal then says why.
func (a *app) gateCommand(use, short, done string, prompt func(lifecycle.BootstrapStatus) string,
	act gateAction) *cobra.Command {
	run := func(ctx context.Context, api *client.Client, args []string) error {
		b, err := api.Bootstrap(ctx, args[0])
		if err == nil && prompt(b) != "" {
			err = a.confirm(ctx, prompt(b))
		}
		if err == nil {
			b, err = act(api, ctx, b.ID, &b.Basis)
		}
		return a.result(b, err, func() { a.printf("%s Bootstrap %q %s\n", done, b.ID, b.Summary) })
	}
	return a.destructive(a.remote(use, short, run))
}

// aboutHolder returns a sentence about the grant's holder, which need not be a member, or "" if there is none.
func aboutHolder(b lifecycle.BootstrapStatus, rest string) string {
	name := string(b.Holder.MAC)
	if i := slices.IndexFunc(b.Members, func(m lifecycle.Member) bool { return m.Holds == b.ID }); i >= 0 {
		name = lifecycle.Name(b.Members[i].Group, b.Members[i].MAC)
	}
	return when(b.Holder.MAC != "", name+" holds the grant"+rest+"\n")
}

func (a *app) release() *cobra.Command {
	const warning = ` of bootstrap %q. Releasing it stops that run, and lets another member run the bootstrap.
If the holder is unreachable or reprovisioned but still running, both will run it: make sure that it is powered off.`
	const doubts = "Bootstrap %q may have run already. Releasing it lets it run, although:\n  - %s"
	const joining = ` to join bootstrap %q. Releasing it stops that join, and lets the next member join.
If it is unreachable or reprovisioned but still running, two will join at once: make sure that it is powered off.`
	prompt := func(b lifecycle.BootstrapStatus) string {
		if b.Joins {
			return aboutHolder(b, fmt.Sprintf(joining, b.ID))
		}
		return aboutHolder(b, fmt.Sprintf(warning, b.ID)) +
			when(b.Doubts != nil, fmt.Sprintf(doubts, b.ID, strings.Join(b.Doubts, "\n  - ")))
	}
	return a.gateCommand("release ID", "Take the grant from its holder, or open a gate that a restore has shut",
		"The grant is free.", prompt, (*client.Client).Release)
}

func (a *app) skip() *cobra.Command {
	prompt := func(b lifecycle.BootstrapStatus) string {
		text := fmt.Sprintf("Bootstrap %q %s.\n", b.ID, b.Summary) +
			"Skipping it records that it has run and is ready elsewhere, so the bootstraps after it can start.\n"
		if b.Runs == lifecycle.RunsEach {
			return text + "Its members still run it, as it has runs: each."
		}
		return text + aboutHolder(b, ", and its run is stopped.") + "It will not run until it is reset. " +
			"These members pass its gate once their files are confirmed, after its join if it has one:\n" + victims(b, false)
	}
	return a.gateCommand("skip ID", "Record that a bootstrap has run and is ready elsewhere",
		"The skip is recorded.", prompt, (*client.Client).Skip)
}

func (a *app) reset() *cobra.Command {
	var reprovision bool
	prompt := func(b lifecycle.BootstrapStatus) string {
		text := fmt.Sprintf("Bootstrap %q %s. Resetting it forgets that, so it WILL RUN AGAIN.\n", b.ID, b.Summary)
		text += when(len(b.Outputs) > 0, "Its outputs are deleted.\n")
		if reprovision {
			return text + reprovisionWarning + victims(b, false) +
				aboutHolder(b, ". A reprovisioned system cannot be told to stop, so power it off.")
		}
		return text + aboutHolder(b, ", and its run is stopped.") +
			"These members return to the gate without a reinstall, and their bundles' files are rewritten:\n" + victims(b, true)
	}
	act := func(api *client.Client, ctx context.Context, id string,
		seen *lifecycle.GateBasis) (lifecycle.BootstrapStatus, error) {
		return api.Reset(ctx, id, wire.Reset{Reprovision: reprovision, Seen: seen})
	}
	c := a.gateCommand("reset ID", "Forget that a bootstrap has run, so that it runs again",
		"The record is cleared.", prompt, act)
	c.Flags().BoolVar(&reprovision, "reprovision", false, "also reprovision every member, to rebuild the cluster")
	return c
}
