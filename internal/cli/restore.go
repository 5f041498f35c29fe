package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/pilotlight-boot/pilotlight/internal/backup"
	"github.com/pilotlight-boot/pilotlight/internal/server"
)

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
		request.Confirm = func(h backup.Header, l backup.Losses) error { return a.confirm(ctx, describeLosses(h, l)) }
		done, err := request.From(ctx, f)
		if err != nil {
			return fmt.Errorf("%s was not restored: %w", args[0], err)
		}
		return a.show(done, func() { a.printRestored(done) })
	})
	c.Flags().StringVar(&request.State, "state-path", "", "the `folder` to restore into")
	c.Flags().BoolVar(&request.Replace, "replace", false, "set aside the state that is there")
	etcdFlags(c.Flags(), &etcd, &request.Keys)
	return a.destructive(a.printsData(c))
}

func restoredName(m backup.Machine) string {
	if m.Group == "" {
		return string(m.MAC)
	}
	return fmt.Sprintf("%s (%s)", m.Group, m.MAC)
}

func describeLosses(h backup.Header, l backup.Losses) string {
	taken := h.Taken.Local().Format(time.DateTime)
	if l.Unknown != "" {
		return fmt.Sprintf("This forgets all that has happened since %s. It cannot say what that is, as %s.", taken, l.Unknown)
	}
	lines := []string{fmt.Sprintf("The backup is of %s. Restoring it forgets that:", taken)}
	for _, m := range l.Machines {
		lines = append(lines, fmt.Sprintf("  %s was %s", restoredName(m.Machine), strings.Join(m.Since, ", ")))
	}
	for _, b := range l.Bootstraps {
		lines = append(lines, fmt.Sprintf("  bootstrap %q: %s", b.ID, strings.Join(b.Since, ", ")))
	}
	for _, name := range l.Definitions {
		lines = append(lines, fmt.Sprintf("  %s was changed through the API", name))
	}
	return strings.Join(lines, "\n")
}

func (a *app) printRestored(done backup.Restored) {
	a.printf("Restored the records of %s, as of %s.\n", count(done.Machines, "machine"), done.Taken.Local().Format(time.DateTime))
	if done.SetAside != "" {
		a.printf("What was there is in %s.\n", done.SetAside)
	}
	if len(done.Voided) > 0 {
		a.printf("These reprovisions were voided, as they may have been used since. Repeat any that you still want:\n")
	}
	for _, m := range done.Voided {
		a.printf("  %s\n", restoredName(m))
	}
	if len(done.TokensLeftOut) > 0 {
		a.printf("These tokens have been revoked or replaced since, and stay so: %s.\n", strings.Join(done.TokensLeftOut, ", "))
	}
	if len(done.TokensBack) > 0 {
		a.printf("These tokens work again: %s.\nRevoke any that had been revoked since, and remove admin.token if it had been replaced.\n", strings.Join(done.TokensBack, ", "))
	}
	a.printf("Serve the same data directory, at the same address. A gate that had not succeeded stays shut until its members report.\n")
}
