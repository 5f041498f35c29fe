package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/internal/rehearsal"
)

const rehearsalLimits = `This is a rehearsal on a temporary server: no real record is touched.
Your scripts, installers, bootstraps, joins and probes are not run, and are assumed to succeed.`

func (a *app) rehearse() *cobra.Command {
	var options rehearsal.Options
	rehearse := func(ctx context.Context, args []string) error {
		options.DataPath = args[0]
		a.notef("%s\n", rehearsalLimits)
		result, err := rehearsal.Run(ctx, options)
		if err != nil {
			return err
		}
		stuck := countIf(result.Machines, func(m rehearsal.Machine) bool { return m.Stuck != "" })
		shut := countIf(result.Bootstraps, func(b rehearsal.Bootstrap) bool { return b.State != lifecycle.GateReady })
		err = a.show(result, func() { a.printRehearsal(result) })
		switch {
		case stuck+shut > 0:
			return fmt.Errorf("%d of %s and %d of %s would never be ready",
				stuck, count(len(result.Machines), "machine"), shut, count(len(result.Bootstraps), "bootstrap"))
		case len(result.Machines) == 0:
			return fmt.Errorf("no group in %s matches a machine at its first request, so there is nothing to rehearse", args[0])
		}
		return err
	}
	c := command("rehearse DIR", "Test a data directory by booting simulated machines", rehearse)
	c.Long = "Start a server on loopback, and simulate every machine that DIR declares, from DHCP to its gate.\n\n" +
		rehearsalLimits
	c.Flags().StringVar(&options.AssetsPath, "assets-path", "", "check that this `folder` has the kernels and initrds")
	ageIdentityFlag(c, &options.AgeIdentity)
	return takesFolder(a.printsData(c))
}

func (a *app) printRehearsal(result rehearsal.Result) {
	a.printf("%s", when(len(result.Warnings) > 0, result.Warnings.Error()+"\n\n"))
	for _, m := range result.Machines {
		a.printf("%s  %s%s\n", m.MAC, m.Group, when(m.MadeUp, " (a made-up machine)"))
		a.printf("    %s\n", strings.Join(append([]string{"DHCP"}, m.Way...), " > "))
		for _, note := range m.Notes {
			a.printf("    note: %s\n", note)
		}
		if m.Stuck != "" {
			a.printf("    STUCK: %s\n", indent(m.Stuck, 4))
		}
	}
	a.printf("%s", when(len(result.Bootstraps)+len(result.Unreached) > 0, "\n"))
	for _, b := range result.Bootstraps {
		a.printf("bootstrap %q %s%s\n", b.ID, when(b.State == lifecycle.GateWaiting, "COULD NEVER OPEN: it "), b.Summary)
	}
	for _, id := range result.Unreached {
		a.printf("note: no machine was served as group %q\n", id)
	}
}
