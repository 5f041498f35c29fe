package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/pilotlight-boot/pilotlight/internal/backup"
	"github.com/pilotlight-boot/pilotlight/internal/client"
	"github.com/pilotlight-boot/pilotlight/internal/durable"
	"github.com/pilotlight-boot/pilotlight/internal/server"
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

func (a *app) restore() *cobra.Command {
	var request backup.Restore
	var etcd server.Etcd
	c := command("restore FILE", "Make a state folder, or a store in etcd, from a backup", func(ctx context.Context, args []string) error {
		if request.Keys = cmp.Or(request.Keys, request.State); request.State == "" {
			return usagef("--state-path is missing; name the folder that the server is to use")
		}
		if etcd.Password = a.Getenv(etcdPassword); len(etcd.Endpoints) > 0 {
			resolved, err := etcd.Resolve()
			if request.Etcd = &resolved; err != nil {
				return usage{err}
			}
		}
		f, err := os.Open(args[0])
		if err != nil {
			return err
		}
		defer func() { _ = f.Close() }()
		done, err := request.From(ctx, f)
		if err != nil {
			return fmt.Errorf("%s was not restored: %w", args[0], err)
		}
		return a.show(done, func() {
			a.printf("Restored the records of %s, as of %s.\n", count(done.Machines, "machine"), done.Taken.Local().Format(time.DateTime))
			a.printf("%s", when(done.SetAside != "", "What was there is in "+done.SetAside+".\n"))
			a.printf("A machine that was installed since then will be installed again if it boots from the network,\n" +
				"and a bootstrap that has run since then may run again. Serve the same data directory, at the same address.\n")
		})
	})
	c.Flags().StringVar(&request.State, "state-path", "", "the `folder` to restore into")
	c.Flags().BoolVar(&request.Replace, "replace", false, "set aside the state that is there")
	etcdFlags(c.Flags(), &etcd, &request.Keys)
	return a.printsData(c)
}
