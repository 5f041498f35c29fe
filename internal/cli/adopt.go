package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/pilotlight-boot/pilotlight/internal/client"
	"github.com/pilotlight-boot/pilotlight/internal/definitions"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
)

func (a *app) adopt() *cobra.Command {
	var dryRun bool
	adopt := func(ctx context.Context, api *client.Client, args []string) error {
		named, err := refsOf(args)
		if err != nil {
			return err
		}
		found, err := api.Adopt(ctx, wire.Adopt{Objects: named, DryRun: true})
		if err == nil && len(found) > 0 && !dryRun {
			var request wire.Adopt
			prompt := "These files will no longer be read, and only the APIs will change what they define:"
			for _, object := range found {
				request.Objects = append(request.Objects, object.Ref)
				prompt += "\n  " + object.File
			}
			if err := a.confirm(ctx, prompt); err != nil {
				return err
			}
			found, err = api.Adopt(ctx, request)
		}
		return a.result(found, err, func() { a.printAdopted(found, dryRun) })
	}
	c := a.remote("adopt [KIND] [ID...]", "Let the API own the files that Matchbox wrote for Terraform", adopt)
	c.Long = `Let the API own files of the data directory, so that Terraform or bootcmd can keep changing them.
With no arguments, it adopts the files that are formatted as Matchbox writes them. No file is modified.`
	c.Flags().BoolVar(&dryRun, "dry-run", false, "list the files, but adopt none")
	return a.destructive(c)
}

func refsOf(args []string) ([]definitions.Ref, error) {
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
	return mapped(args[1:], func(id string) definitions.Ref { return refOf(kind, id) }), nil
}

func (a *app) printAdopted(adopted []wire.Adopted, dryRun bool) {
	switch {
	case len(adopted) == 0:
		a.printf("no file is formatted as Matchbox writes them; to adopt one anyway, name its kind and id\n")
	case dryRun:
		for _, object := range adopted {
			a.printf("%s\n", object.File)
		}
	default:
		a.printf("adopted %s\n", count(len(adopted), "file"))
	}
}
