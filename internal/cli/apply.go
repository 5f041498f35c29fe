package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/pilotlight-boot/pilotlight/internal/definitions"

	"github.com/spf13/cobra"

	"github.com/pilotlight-boot/pilotlight/internal/client"
	"github.com/pilotlight-boot/pilotlight/internal/definitions/catalog"
	"github.com/pilotlight-boot/pilotlight/internal/definitions/datadir"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
)

func (a *app) apply() *cobra.Command {
	request := wire.Apply{Writer: definitions.WriterApply}
	c := a.remote("apply DIR", "Write a directory's definitions through the API, all or none", func(ctx context.Context, api *client.Client, args []string) error {
		dir := datadir.Load(args[0], nil)
		if err := fillRequest(ctx, api, &request, dir); err != nil {
			return fmt.Errorf("nothing was applied:\n%w", err)
		}
		applied, err := api.Apply(ctx, &request)
		if victims := client.Unconfirmed(err); victims != nil {
			warning := when(len(request.Objects()) == 0, args[0]+" holds no definitions.\n")
			if err := a.confirm(ctx, warning+describeVictims(victims)); err != nil {
				return err
			}
			request.Confirmed = victims
			applied, err = api.Apply(ctx, &request)
		}
		if problem, ok := errors.AsType[*wire.Problem](err); ok {
			problem.Errors = locate(dir, problem.Errors)
		}
		if err != nil {
			return err
		}
		applied.Warnings = slices.Concat(dir.Faults, locate(dir, applied.Warnings))
		return a.show(applied, func() { a.printApplied(applied, request.DryRun) })
	})
	c.Flags().BoolVar(&request.DryRun, "dry-run", false, "check and show the changes, but make none")
	c.Flags().BoolVar(&request.Prune, "prune", false, "also delete every definition that an earlier apply wrote and DIR lacks; it names them and asks first")
	return takesFolder(a.destructive(c))
}

func describeVictims(victims []wire.Victim) string {
	lines := []string{"This deletes or takes over " + count(len(victims), "definition") + ":"}
	for _, v := range victims {
		lines = append(lines, fmt.Sprintf("  %s %s", v.Ref, v.Fate()))
	}
	return strings.Join(lines, "\n")
}

// locate names the local file of each fault that is not in a file of the server's.
func locate(dir *datadir.Set, faults definitions.Faults) definitions.Faults {
	var located definitions.Faults
	for _, f := range faults {
		if f.File != "" {
			located = append(located, f)
		} else {
			located = append(located, dir.Locate(definitions.Faults{f})...)
		}
	}
	return located
}

// fillRequest leaves references unchecked: they may be to what the server has.
func fillRequest(ctx context.Context, api *client.Client, request *wire.Apply, dir *datadir.Set) error {
	faults := slices.Clone(dir.Faults)
	for ref, text := range dir.Templates {
		if !utf8.ValidString(text) {
			faults = append(faults, dir.Locate(definitions.Faults{{Ref: ref, Message: "is not UTF-8, which the API cannot carry; save it as UTF-8"}})...)
		}
	}
	if err := faults.Err(); err != nil {
		return err
	}
	all, _ := definitions.NewSnapshot(dir.Set) // what it names may be on the server, which judges the whole
	for _, kind := range wire.Kinds() {
		for _, id := range catalog.IDs(all, kind) {
			if kind != definitions.KindBundle {
				request.Add(catalog.Show(all, definitions.Ref{Kind: kind, ID: id}))
			}
		}
	}
	return api.AddBundles(ctx, request, slices.Collect(maps.Values(dir.Bundles))...)
}

func (a *app) printApplied(applied wire.Applied, dryRun bool) {
	total := map[wire.Action]int{}
	for _, change := range applied.Changes {
		if total[change.Action]++; change.Action != wire.Unchanged {
			a.printf("%s %s\n    %s\n", change.Ref, change.Action, indent(strings.TrimRight(change.Diff, "\n"), 4))
		}
	}
	if dryRun && len(applied.Victims) > 0 {
		a.notef("%s", describeVictims(applied.Victims))
	}
	for _, warning := range applied.Warnings {
		a.notef("%s", warning)
	}
	a.printf("%d created, %d updated, %d deleted, %d unchanged%s\n", total[wire.Created], total[wire.Updated], total[wire.Deleted],
		total[wire.Unchanged], when(dryRun, " (a dry run: nothing was written)"))
}
