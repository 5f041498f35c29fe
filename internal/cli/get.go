package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/pilotlight-boot/pilotlight/internal/definitions"

	"github.com/spf13/cobra"

	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/client"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
)

// The kinds that commands take beside those of definition. A template's id
// begins with its folder, as in ignition/worker.yaml.
const (
	kindTemplate definitions.Kind = "template"
	kindAsset    definitions.Kind = "asset"
	kindMachine  definitions.Kind = "machine"
)

func kindNames() []string {
	return []string{"groups", "profiles", "bundles", "bootstraps", "templates", "assets", "machines"}
}

func parseKind(name string) (definitions.Kind, error) {
	kind := definitions.Kind(strings.TrimSuffix(strings.ToLower(name), "s"))
	if !kind.IsTemplate() && !slices.Contains(kindNames(), string(kind)+"s") {
		return "", usagef("%q is not a kind; the kinds are %s", name, strings.Join(kindNames(), ", "))
	}
	return kind, nil
}

func refOf(kind definitions.Kind, id string) definitions.Ref {
	if kind != kindTemplate {
		return definitions.Ref{Kind: kind, ID: id}
	}
	if folder, name, found := strings.Cut(id, "/"); found && definitions.Kind(folder).IsTemplate() {
		return definitions.Ref{Kind: definitions.Kind(folder), ID: name}
	}
	return definitions.Ref{Kind: definitions.KindIgnition, ID: id}
}

func idOf(kind definitions.Kind, o wire.Object) string {
	return when(kind == kindTemplate, string(o.Ref().Kind)+"/") + o.Ref().ID
}

func listObjects(ctx context.Context, api *client.Client, kind definitions.Kind) ([]wire.Object, error) {
	all := []wire.Object{}
	for _, k := range wire.Kinds() {
		if k == kind || kind == kindTemplate && k.IsTemplate() {
			objects, err := api.List(ctx, k)
			if err != nil {
				return nil, err
			}
			all = append(all, objects...)
		}
	}
	return all, nil
}

func (a *app) get() *cobra.Command {
	c := a.remote("get KIND [ID]", "List the definitions of a kind, or show one", func(ctx context.Context, api *client.Client, args []string) error {
		kind, err := parseKind(args[0])
		switch {
		case err != nil:
			return err
		case kind == kindMachine:
			return a.showMachines(ctx, api, client.MachineFilter{}, args[1:])
		case kind == kindAsset:
			return a.showAssets(ctx, api, args[1:])
		case len(args) == 2:
			return a.showObject(ctx, api, refOf(kind, args[1]))
		}
		objects, err := listObjects(ctx, api, kind)
		if err != nil {
			return err
		}
		return a.show(objects, func() {
			rows := [][]string{{"ID", "OWNER", "SUMMARY"}}
			for _, o := range objects {
				rows = append(rows, []string{idOf(kind, o), ownerText(o.About().File, o.About().Writer), summary(o)})
			}
			a.table(rows)
		})
	})
	c.Long = "List the definitions of a kind, or show one. KIND is singular or plural: " + strings.Join(kindNames(), ", ") +
		".\nA bundle is shown with digests in place of its contents."
	return a.takesKind(c)
}

// ownerText names the file that owns an object, or else the API and its writer.
func ownerText(file string, writer definitions.Writer) string {
	return cmp.Or(file, "API"+when(writer != definitions.WriterUnknown && writer != definitions.WriterAPI, " ("+string(writer)+")"))
}

// confirmForeign asks before an object is changed that may not be the command line's own.
func (a *app) confirmForeign(ctx context.Context, ref definitions.Ref, file string, writer definitions.Writer, fate string) error {
	if file != "" || writer == definitions.WriterAPI || writer == definitions.WriterApply { // the server refuses to change a file's
		return nil
	}
	return a.confirm(ctx, fmt.Sprintf("%s belongs to %s, and would be %s.", ref, writer.Phrase(), fate))
}

func (a *app) showObject(ctx context.Context, api *client.Client, ref definitions.Ref) error {
	o, err := api.Get(ctx, ref)
	if err != nil {
		return err
	} else if a.json {
		return a.show(o, nil)
	}
	if t, ok := o.(*wire.Template); ok {
		_, err := fmt.Fprint(a.Stdout, t.Content) // whole, so that it can be saved
		return err
	}
	if file := o.About().File; file != "" {
		a.printf("# owned by %s\n", file)
	}
	*o.About() = wire.Meta{}
	text, err := wire.YAML(o)
	a.printf("%s", text)
	return err
}

func summary(o wire.Object) string {
	switch o := o.(type) {
	case *wire.Group:
		return fmt.Sprintf("%s boots %s%s", cmp.Or(groups.Labels(o.Selector).String(), "any machine"), o.Profile, when(o.Bootstrap != "", ", and waits at "+o.Bootstrap))
	case *wire.Profile:
		return strings.TrimSpace(o.Boot.Kernel + " " + o.IgnitionID)
	case *wire.Bundle:
		files := 0
		for _, f := range o.Files {
			files += max(1, len(f.Tree))
		}
		return count(files, "file") + when(o.ScriptSHA256 != "", " and a script")
	case *wire.Bootstrap:
		return fmt.Sprintf("%s, %s, runs: %s", count(o.Members, "member"), cmp.Or(o.Unit, "a command"), cmp.Or(o.Runs, "once"))
	case *wire.Template:
		return count(len(o.Content), "byte")
	}
	return ""
}

func (a *app) delete() *cobra.Command {
	return a.takesKind(a.destructive(a.remote("delete KIND ID", "Delete a definition or an asset that the API owns", func(ctx context.Context, api *client.Client, args []string) error {
		kind, err := parseKind(args[0])
		switch {
		case err != nil:
			return err
		case kind == kindMachine:
			return usagef("a machine's record is never deleted; to start it afresh, use pilotlight reprovision")
		case kind == kindAsset:
			return a.deleteAsset(ctx, api, args[1])
		}
		return a.deleteObject(ctx, api, refOf(kind, args[1]))
	})))
}

func (a *app) deleteObject(ctx context.Context, api *client.Client, ref definitions.Ref) error {
	seen := wire.Condition{Ref: ref, IfNoneMatch: "*"}
	o, err := api.Get(ctx, ref)
	if err == nil {
		seen = wire.Condition{Ref: ref, IfMatch: o.About().ETag}
		err = a.confirmForeign(ctx, ref, o.About().File, o.About().Writer, "deleted")
	}
	if err != nil && !client.IsNotFound(err) {
		return err
	}
	applied, err := api.Apply(ctx, &wire.Apply{Delete: []definitions.Ref{ref}, Conditions: []wire.Condition{seen}})
	if err != nil {
		return err
	}
	return a.show(applied.Changes[0], func() { a.printDeleted(applied.Changes[0]) })
}

func (a *app) printDeleted(change wire.Change) {
	if change.Action == wire.Deleted {
		a.printf("%s was deleted\n", change.Ref)
	} else {
		a.printf("there is no %s, so nothing was deleted\n", change.Ref)
	}
}
