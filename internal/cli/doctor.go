package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/pilotlight-boot/pilotlight/internal/doctor"
)

func (a *app) doctor() *cobra.Command {
	var options doctor.Options
	examine := func(ctx context.Context, _ []string) error {
		if options.StatePath == "" {
			options.StatePath = options.DefaultStatePath()
		}
		findings := doctor.Examine(ctx, options)
		err := a.show(findings, func() {
			for _, f := range findings {
				a.printf("%-8s %-12s %s\n", f.Level, f.Subject, indent(f.Message, 22))
			}
		})
		if faults := countIf(findings, func(f doctor.Finding) bool { return f.Level == doctor.Fault }); faults > 0 {
			return fmt.Errorf("found %s", count(faults, "fault"))
		}
		return err
	}
	c := command("doctor", "Check this host for anything that would stop machines from booting", examine)
	c.Long = c.Short + ".\nRun it with the same flags and as the same user as serve.\n" +
		"It changes nothing, and sends no DHCP request unless you pass --probe."
	c.Flags().StringSliceVar(&options.Probe, "probe", nil, "ask for DHCP offers on this `interface`; repeatable")
	c.Flags().DurationVar(&options.ProbeFor, "probe-for", 5*time.Second, "how long to wait for DHCP offers")
	serverFlags(c, &options.Config, new(serveFlags))
	return a.printsData(c)
}
