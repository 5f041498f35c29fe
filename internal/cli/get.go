package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/pilotlight-boot/pilotlight/internal/client"
	"github.com/pilotlight-boot/pilotlight/internal/definitions"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
)

// The kinds that commands take beside those of definition. A template's id
// begins with its folder, as in ignition/worker.yaml.
const (
	kindTemplate definitions.Kind = "template"
	kindAsset    definitions.Kind = "asset"
	kindMachine  definitions.Kind = "machine"
)

func kindNames() (names []string) {
	for _, kind := range slices.Backward(definitions.Kinds()) {
		if !kind.IsTemplate() {
			names = append(names, string(kind)+"s")
		}
	}
	return append(names, "templates", "assets", "machines")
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
		return kind.Ref(id)
	}
	if folder, name, found := strings.Cut(id, "/"); found && definitions.Kind(folder).IsTemplate() {
		return definitions.Kind(folder).Ref(name)
	}
	return definitions.KindIgnition.Ref(id)
}

func idOf(kind definitions.Kind, o definitions.Object) string {
	return when(kind == kindTemplate, string(o.Ref().Kind)+"/") + o.Ref().ID
}

func listObjects(ctx context.Context, api *client.Client, kind definitions.Kind) ([]definitions.Object, error) {
	all := []definitions.Object{}
	for _, k := range definitions.Kinds() {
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
	c := a.remote("get KIND [ID]", "List the definitions of a kind, or show one", a.runGet)
	c.Long = c.Short + ". KIND is singular or plural: " + strings.Join(kindNames(), ", ") +
		".\nA bundle is shown with digests in place of its contents."
	return a.takesKind(c)
}

func (a *app) runGet(ctx context.Context, api *client.Client, args []string) error {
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
	row := func(o definitions.Object) []string {
		return []string{idOf(kind, o), ownerText(o.About().File, o.About().Writer), o.Summary()}
	}
	return a.result(objects, err, func() { a.table(rowsOf(objects, "ID,OWNER,SUMMARY", row)) })
}

// ownerText names the file that owns an object, or else the API and its writer.
func ownerText(file string, writer definitions.Writer) string {
	named := writer != definitions.WriterUnknown && writer != definitions.WriterAPI
	return cmp.Or(file, "API"+when(named, " ("+string(writer)+")"))
}

// confirmForeign asks before changing an object that another tool owns. It need not ask about a
// file's object, which the server refuses to change.
func (a *app) confirmForeign(
	ctx context.Context, ref definitions.Ref, file string, writer definitions.Writer, fate string,
) error {
	if file != "" || writer == definitions.WriterAPI || writer == definitions.WriterApply {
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
	if t, ok := o.(*definitions.Template); ok {
		_, err := fmt.Fprint(a.Stdout, t.Content) // unchanged, so that it can be saved
		return err
	}
	if file := o.About().File; file != "" {
		a.printf("# owned by %s\n", file)
	}
	*o.About() = definitions.Meta{}
	text, err := wire.YAML(o)
	a.printf("%s", text)
	return err
}

func (a *app) delete() *cobra.Command {
	c := a.remote("delete KIND ID", "Delete a definition or an asset that the API owns", a.runDelete)
	return a.takesKind(a.destructive(c))
}

func (a *app) runDelete(ctx context.Context, api *client.Client, args []string) error {
	kind, err := parseKind(args[0])
	switch {
	case err != nil:
		return err
	case kind == kindMachine:
		return usagef("a machine's record is never deleted; to install it again, use pilotlight reprovision")
	case kind == kindAsset:
		return a.deleteAsset(ctx, api, args[1])
	}
	return a.deleteObject(ctx, api, refOf(kind, args[1]))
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
