package cli

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/pilotlight-boot/pilotlight/internal/client"
)

func (a *app) dashboard() *cobra.Command {
	return a.remote("dashboard", "Print a link that signs a browser in to the dashboard, once", func(ctx context.Context, api *client.Client, _ []string) error {
		link, err := api.DashboardLink(ctx)
		if err != nil {
			return err
		}
		return a.show(link, func() {
			a.printf("%s\n", link.URL)
			a.notef("It works once, until %s.", link.Expires.Local().Format(time.TimeOnly))
		})
	})
}
