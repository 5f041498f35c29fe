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
	c := command("doctor", "Look for what would keep machines from booting", func(ctx context.Context, _ []string) error {
		if options.StatePath == "" {
			options.StatePath = options.DefaultStatePath()
		}
		findings, faults := doctor.Examine(ctx, options), 0
		for _, f := range findings {
			if f.Level == doctor.Fault {
				faults++
			}
		}
		err := a.show(findings, func() {
			for _, f := range findings {
				a.printf("%-8s %-12s %s\n", f.Level, f.Subject, indent(f.Message, 22))
			}
		})
		if faults > 0 {
			return fmt.Errorf("found %s", count(faults, "fault"))
		}
		return err
	})
	c.Long = "Look for what would keep machines from booting. Give it the flags that serve has, as the user that serve runs as.\n" +
		"It changes nothing, and sends no DHCP request unless you pass --probe."
	c.Flags().StringSliceVar(&options.Probe, "probe", nil, "ask for DHCP offers on this `interface`, as firmware would; repeatable")
	c.Flags().DurationVar(&options.ProbeFor, "probe-for", 5*time.Second, "the `time` for which to collect offers")
	serverFlags(c, &options.Config, new(serveFlags))
	return a.printsData(c)
}
