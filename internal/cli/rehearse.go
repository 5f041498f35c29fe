package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/internal/rehearsal"
)

const rehearsalLimits = "This is a rehearsal, on a throwaway server: no real record is touched, and none of your scripts,\n" +
	"installers, bootstraps or probes is run. Each is taken to succeed."

func (a *app) rehearse() *cobra.Command {
	var options rehearsal.Options
	c := command("rehearse DIR", "Walk simulated machines through a data directory", func(ctx context.Context, args []string) error {
		options.DataPath = args[0]
		a.notef("%s\n", rehearsalLimits)
		result, err := rehearsal.Run(ctx, options)
		if err != nil {
			return err
		}
		stuck, shut := 0, 0
		for _, m := range result.Machines {
			if m.Stuck != "" {
				stuck++
			}
		}
		for _, b := range result.Bootstraps {
			if b.State != lifecycle.GateReady {
				shut++
			}
		}
		err = a.show(result, func() { a.printRehearsal(result) })
		switch {
		case stuck+shut > 0:
			return fmt.Errorf("%d of %s and %d of %s would never be ready", stuck, count(len(result.Machines), "machine"), shut, count(len(result.Bootstraps), "bootstrap"))
		case len(result.Machines) == 0:
			return fmt.Errorf("no group in %s matches a machine at its first request, so there is nothing to rehearse", args[0])
		}
		return err
	})
	c.Long = "Start a server on loopback, and walk every machine that the directory declares through it, from DHCP to its gate.\n\n" + rehearsalLimits
	c.Flags().StringVar(&options.AssetsPath, "assets-path", "", "a `folder` that must have the kernels and initrds (default: they are taken to be there)")
	return takesFolder(a.printsData(c))
}

func (a *app) printRehearsal(result rehearsal.Result) {
	a.printf("%s", when(len(result.Warnings) > 0, result.Warnings.Error()+"\n\n"))
	for _, m := range result.Machines {
		a.printf("%s  %s%s\n    %s\n", m.MAC, m.Group, when(m.MadeUp, " (a made-up machine)"), strings.Join(append([]string{"DHCP"}, m.Way...), " > "))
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
