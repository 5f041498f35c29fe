package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/pilotlight-boot/pilotlight/assets"
	"github.com/pilotlight-boot/pilotlight/internal/client"
	"github.com/pilotlight-boot/pilotlight/internal/definitions"
	"github.com/pilotlight-boot/pilotlight/internal/definitions/datadir"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
)

func (a *app) apply() *cobra.Command {
	request := wire.Apply{Writer: definitions.WriterApply}
	c := a.remote("apply DIR", "Write a directory's definitions through the API, all or none",
		func(ctx context.Context, api *client.Client, args []string) error {
			return a.runApply(ctx, api, args[0], request)
		})
	c.Flags().BoolVar(&request.DryRun, "dry-run", false, "check and show the changes, but make none")
	c.Flags().BoolVar(&request.Prune, "prune", false,
		"also delete every definition that an earlier apply wrote and DIR lacks; it names them and asks first")
	return takesFolder(a.decrypts(a.destructive(c)))
}

func (a *app) runApply(ctx context.Context, api *client.Client, path string, request wire.Apply) error {
	dir := datadir.Load(ctx, a.dataDir(path))
	if err := fillRequest(ctx, api, &request, dir); err != nil {
		return fmt.Errorf("nothing was applied:\n%w", err)
	}
	applied, err := api.Apply(ctx, &request)
	if victims := client.Unconfirmed(err); victims != nil {
		warning := when(len(request.Objects) == 0, path+" has no definitions.\n")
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
	var bundles []*assets.Contents
	for _, ref := range dir.Objects.Refs() {
		o := dir.Objects[ref]
		if t, ok := o.(*definitions.Template); ok && !utf8.ValidString(t.Content) {
			fault := definitions.Fault{Ref: ref, Message: "is not UTF-8, which the API cannot carry; save it as UTF-8"}
			faults = append(faults, dir.Locate(definitions.Faults{fault})...)
		}
		if contents := definitions.ContentsOf(o); contents != nil {
			bundles = append(bundles, contents)
		} else {
			request.Objects = append(request.Objects, o)
		}
	}
	if err := faults.Err(); err != nil {
		return err
	}
	return api.AddBundles(ctx, request, bundles...)
}

func (a *app) printApplied(applied wire.Applied, dryRun bool) {
	total := map[wire.Action]int{}
	for _, change := range applied.Changes {
		total[change.Action]++
		if change.Action != wire.Unchanged {
			a.printf("%s %s\n    %s\n", change.Ref, change.Action, indent(strings.TrimRight(change.Diff, "\n"), 4))
		}
	}
	if dryRun && len(applied.Victims) > 0 {
		a.notef("%s", describeVictims(applied.Victims))
	}
	for _, warning := range applied.Warnings {
		a.notef("%s", warning)
	}
	a.printf("%d created, %d updated, %d deleted, %d unchanged%s\n",
		total[wire.Created], total[wire.Updated], total[wire.Deleted], total[wire.Unchanged],
		when(dryRun, " (a dry run: nothing was written)"))
}
