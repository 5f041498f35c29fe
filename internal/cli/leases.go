package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/pilotlight-boot/pilotlight/internal/client"
	"github.com/pilotlight-boot/pilotlight/internal/definitions"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
)

func (a *app) leases() *cobra.Command {
	var release string
	list := func(ctx context.Context, api *client.Client, _ []string) error {
		leases, err := api.Leases(ctx)
		if err != nil {
			return err
		} else if release != "" {
			return a.releaseLease(ctx, api, leases, release)
		}
		defer a.noteSubnets(ctx, api)
		return a.show(leases, func() {
			a.table(rowsOf(leases, "ADDRESS,SUBNET,STATE,MAC,GROUP,EXPIRES,NOTE", func(l wire.Lease) []string {
				expires := when(!l.Expires.IsZero(), l.Expires.Local().Format(time.DateTime))
				return []string{l.Address, l.Subnet, l.State, string(l.MAC), l.Group, expires, cmp.Or(l.Conflict, l.Hostname)}
			}))
		})
	}
	c := a.remote("leases", "List the addresses that are leased or reserved", list)
	c.Flags().StringVar(&release, "release", "", "free this `address`, whose holder is gone")
	onlyOnCommandLine(c, "release")
	return a.destructive(c)
}

func (a *app) noteSubnets(ctx context.Context, api *client.Client) {
	status, _ := api.Status(ctx) // the list matters more
	for _, warning := range status.Warnings {
		if warning.Kind == definitions.KindSubnet {
			a.notef("%s", warning)
		}
	}
}

func (a *app) releaseLease(ctx context.Context, api *client.Client, leases []wire.Lease, address string) error {
	i := slices.IndexFunc(leases, func(l wire.Lease) bool { return l.Address == address && !l.Expires.IsZero() })
	if i < 0 {
		return fmt.Errorf("%s is neither leased nor in quarantine; pilotlight leases lists those that are", address)
	}
	const warning = "%s may then go to another machine. If %s still uses it, two machines will have one address."
	if err := a.confirm(ctx, fmt.Sprintf(warning, address, cmp.Or(leases[i].MAC, "anything"))); err != nil {
		return err
	}
	return a.result(leases[i], api.ReleaseLease(ctx, leases[i]), func() { a.printf("%s is free\n", address) })
}
