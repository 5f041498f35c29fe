package cli

import (
	"context"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/pilotlight-boot/pilotlight/internal/backup"
	"github.com/pilotlight-boot/pilotlight/internal/client"
	"github.com/pilotlight-boot/pilotlight/internal/durable"
)

func (a *app) backup() *cobra.Command {
	var replace, stale bool
	c := a.remote("backup FILE", "Save the server's records, keys and uploads while it serves", func(ctx context.Context, api *client.Client, args []string) error {
		if info, err := os.Lstat(args[0]); err == nil && !info.Mode().IsRegular() {
			return fmt.Errorf("%s is not a regular file; name the file to write", args[0])
		} else if err == nil && !replace {
			return fmt.Errorf("%s is there already; name another file, or pass --replace", args[0])
		}
		arriving, err := api.Backup(ctx, stale)
		if err != nil {
			return err
		}
		defer func() { _ = arriving.Close() }()
		var header backup.Header
		err = durable.Write(args[0], func(w io.Writer) (err error) {
			header, err = backup.Verify(io.TeeReader(arriving, w))
			return err
		})
		if err != nil {
			return fmt.Errorf("no backup was saved: %w", err)
		}
		return a.show(header, func() {
			a.printf("%s holds the server's keys and the API's bundles, unencrypted. It does not hold the data directory.\n", args[0])
		})
	})
	c.Flags().BoolVar(&replace, "replace", false, "put it in the place of FILE, once it is whole")
	c.Flags().BoolVar(&stale, "stale", false, "take it even from a replica that has no quorum, and may lack the latest records; or from a server that has lost uploads")
	c.ValidArgsFunction = nil
	return c
}
