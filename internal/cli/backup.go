package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/pilotlight-boot/pilotlight/internal/backup"
	"github.com/pilotlight-boot/pilotlight/internal/client"
	"github.com/pilotlight-boot/pilotlight/internal/durable"
	"github.com/pilotlight-boot/pilotlight/internal/keys"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/internal/server"
)

func (a *app) backup() *cobra.Command {
	var replace, stale bool
	var publicKeys []string
	save := func(ctx context.Context, api *client.Client, args []string) error {
		file := args[0]
		if info, err := os.Lstat(file); err == nil && !info.Mode().IsRegular() {
			return fmt.Errorf("%s is not a regular file; name the file to write", file)
		} else if err == nil && !replace {
			return fmt.Errorf("%s already exists; name another file, or pass --replace", file)
		}
		recipients, err := keys.AgeRecipients(publicKeys)
		if err != nil {
			return usage{err}
		}
		download, err := api.Backup(ctx, stale)
		if err != nil {
			return err
		}
		defer func() { _ = download.Close() }()
		var header backup.Header
		err = durable.Write(file, func(w io.Writer) error {
			return keys.Encrypt(w, recipients, func(w io.Writer) (err error) {
				header, err = backup.Verify(io.TeeReader(download, w))
				return err
			})
		})
		if err != nil {
			return fmt.Errorf("no backup was saved: %w", err)
		}
		return a.show(header, func() {
			a.printf("%s contains the server's keys and the API's bundles, %s, but not the data directory.\n",
				file, cmp.Or(when(recipients != nil, "encrypted with age"), "unencrypted"))
		})
	}
	c := a.remote("backup FILE", "Back up a running server's records, keys and uploads", save)
	c.Flags().BoolVar(&replace, "replace", false, "overwrite FILE once the new backup is complete")
	c.Flags().BoolVar(&stale, "stale", false,
		"back up even if uploads are lost, or if the replica has no quorum and may lack the latest records")
	c.Flags().StringArrayVar(&publicKeys, "age-recipient", nil,
		"encrypt the backup to this public `key` of age's or SSH's, or to a file of them; repeatable")
	c.ValidArgsFunction = nil // the shell completes file names
	return c
}

func (a *app) restore() *cobra.Command {
	var request backup.Restore
	var etcd server.Etcd
	restore := func(ctx context.Context, args []string) error {
		if request.State == "" {
			return usagef("--state-path is missing; name the folder that the server will use")
		}
		request.Keys = cmp.Or(request.Keys, request.State)
		etcd.Password = a.Getenv(etcdPassword)
		if len(etcd.Endpoints) > 0 {
			resolved, err := etcd.Resolve()
			if err != nil {
				return usage{err}
			}
			request.Etcd = &resolved
		}
		f, err := os.Open(args[0])
		if err != nil {
			return err
		}
		defer func() { _ = f.Close() }()
		plain, err := a.inTheClear(f)
		if err != nil {
			return err
		}
		request.Confirm = func(h backup.Header, l backup.Losses) error { return a.confirm(ctx, describeLosses(h, l)) }
		done, err := request.From(ctx, plain)
		if err != nil {
			return fmt.Errorf("%s was not restored: %w", args[0], err)
		}
		return a.show(done, func() { a.printRestored(done) })
	}
	c := command("restore FILE", "Restore a backup into a state folder, or into etcd", restore)
	c.Flags().StringVar(&request.State, "state-path", "", "the `folder` to restore into")
	c.Flags().BoolVar(&request.Replace, "replace", false, "replace the existing state, and keep a copy of it")
	etcdFlags(c.Flags(), &etcd, &request.Keys)
	return a.decrypts(a.destructive(a.printsData(c)))
}

// inTheClear decrypts a backup as it is read, if it is encrypted.
func (a *app) inTheClear(f *os.File) (io.Reader, error) {
	identities, err := keys.ReadAgeIdentities(a.ageIdentity)
	if err != nil {
		return nil, err
	}
	content := bufio.NewReader(f)
	plain, err := identities.Decrypt(content)
	if errors.Is(err, keys.ErrNotAge) {
		return content, nil
	} else if err != nil {
		return nil, fmt.Errorf("%s %w", f.Name(), err)
	}
	return plain, nil
}

func describeLosses(h backup.Header, l backup.Losses) string {
	taken := h.Taken.Local().Format(time.DateTime)
	if l.Unknown != "" {
		return fmt.Sprintf("This discards all changes since %s. They cannot be listed, because %s.", taken, l.Unknown)
	}
	text := fmt.Sprintf("The backup was taken at %s. Restoring it discards these changes:\n", taken)
	for _, m := range l.Machines {
		text += fmt.Sprintf("  %s was %s\n", lifecycle.Name(m.Group, m.MAC), strings.Join(m.Since, ", "))
	}
	for _, b := range l.Bootstraps {
		text += fmt.Sprintf("  bootstrap %q: %s\n", b.ID, strings.Join(b.Since, ", "))
	}
	for _, name := range l.Definitions {
		text += fmt.Sprintf("  %s was changed through the API\n", name)
	}
	return text
}

func (a *app) printRestored(done backup.Restored) {
	taken := done.Taken.Local().Format(time.DateTime)
	a.printf("Restored the records of %s, as of %s.\n", count(done.Machines, "machine"), taken)
	if done.SetAside != "" {
		a.printf("The previous state is in %s.\n", done.SetAside)
	}
	if len(done.Voided) > 0 {
		a.printf("These reprovisions were voided, as they may have been used since. Repeat any that you still want:\n")
	}
	for _, m := range done.Voided {
		a.printf("  %s\n", lifecycle.Name(m.Group, m.MAC))
	}
	if len(done.TokensLeftOut) > 0 {
		a.printf("These tokens stay revoked or replaced: %s.\n", strings.Join(done.TokensLeftOut, ", "))
	}
	if len(done.TokensBack) > 0 {
		a.printf("These tokens work again: %s.\n", strings.Join(done.TokensBack, ", "))
		a.printf("Revoke any that had been revoked since, and remove admin.token if it had been replaced.\n")
	}
	a.printf("Serve the same data directory, at the same address. " +
		"A gate that had not succeeded stays shut until its members report.\n")
}
