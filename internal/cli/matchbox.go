package cli

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pilotlight-boot/pilotlight/internal/definitions"

	"github.com/spf13/cobra"

	"github.com/pilotlight-boot/pilotlight/internal/client"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
)

// matchboxFlag annotates the flags that also have a MATCHBOX_ variable.
const matchboxFlag = "matchbox"

func (p Process) namedMatchbox() bool { return filepath.Base(p.Args[0]) == "matchbox" }

// arguments puts serve first where Matchbox, which has no commands, would serve.
func (p Process) arguments() []string {
	args := doubleDashes(p.Args[1:])
	if p.namedMatchbox() && (len(args) == 0 || strings.HasPrefix(args[0], "-")) {
		return slices.Insert(args, 0, "serve")
	}
	return args
}

func (a *app) adopt() *cobra.Command {
	var dryRun bool
	c := a.remote("adopt [KIND] [ID...]", "Hand the files that Matchbox wrote for Terraform over to the API", func(ctx context.Context, api *client.Client, args []string) error {
		named, err := refsOf(args)
		if err != nil {
			return err
		}
		found, err := api.Adopt(ctx, wire.Adopt{Objects: named, DryRun: true})
		if err != nil {
			return err
		}
		if len(found) > 0 && !dryRun {
			request, files := wire.Adopt{}, ""
			for _, object := range found {
				request.Objects, files = append(request.Objects, object.Ref), files+"\n  "+object.File
			}
			if err := a.confirm(ctx, "These files will no longer be read, and only the APIs will change what they define:"+files); err != nil {
				return err
			}
			if found, err = api.Adopt(ctx, request); err != nil {
				return err
			}
		}
		return a.show(found, func() { a.printAdopted(found, dryRun) })
	})
	c.Long = "Hand files of the data directory over to the API, so that Terraform or bootcmd may go on changing them.\n" +
		"With no arguments, those are the ones that are laid out as Matchbox writes them. No file is touched."
	c.Flags().BoolVar(&dryRun, "dry-run", false, "list the files, but adopt none")
	return a.destructive(c)
}

func refsOf(args []string) (refs []definitions.Ref, _ error) {
	if len(args) == 0 {
		return nil, nil
	}
	kind, err := parseKind(args[0])
	if err != nil {
		return nil, err
	}
	if len(args) == 1 {
		return nil, usagef("ID is missing; name what to adopt, or leave out the kind too")
	}
	for _, id := range args[1:] {
		refs = append(refs, refOf(kind, id))
	}
	return refs, nil
}

func (a *app) printAdopted(adopted []wire.Adopted, dryRun bool) {
	switch {
	case len(adopted) == 0:
		a.printf("no file is laid out as Matchbox writes them; to adopt one all the same, name its kind and id\n")
	case dryRun:
		for _, object := range adopted {
			a.printf("%s\n", object.File)
		}
	default:
		a.printf("adopted %s\n", count(len(adopted), "file"))
	}
}

func (a *app) unhold() *cobra.Command {
	return a.destructive(a.remote("unhold GROUP", "Stop holding the machines of a group that has gone away", func(ctx context.Context, api *client.Client, args []string) error {
		if err := a.confirm(ctx, fmt.Sprintf("The machines that group %q no longer selects will get whichever group matches next.", args[0])); err != nil {
			return err
		}
		if err := api.Unhold(ctx, args[0]); err != nil {
			return err
		}
		return a.show(definitions.Ref{Kind: definitions.KindGroup, ID: args[0]}, func() { a.printf("the machines of group %q are no longer held\n", args[0]) })
	}))
}
