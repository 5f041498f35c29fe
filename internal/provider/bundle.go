package provider

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"slices"

	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/pilotlight-boot/pilotlight/assets"
	"github.com/pilotlight-boot/pilotlight/internal/definitions"
	"github.com/pilotlight-boot/pilotlight/internal/definitions/datadir"
)

// bundle tracks its contents only by their digests, because the server never returns
// contents, and the state may not have them.
type bundle struct {
	named
	Directories   []place      `tfsdk:"directories"`
	Files         []file       `tfsdk:"files"`
	Script        types.String `tfsdk:"script"`
	OnChange      types.String `tfsdk:"on_change"`
	SourceTrigger types.String `tfsdk:"source_trigger"`
	Digests       types.Map    `tfsdk:"digests"`
}

// place is a directory, or what a file has in common with one.
type place struct {
	Path    types.String `tfsdk:"path"`
	Mode    types.String `tfsdk:"mode"`
	Owner   types.String `tfsdk:"owner"`
	Group   types.String `tfsdk:"group"`
	SELinux types.String `tfsdk:"selinux"`
}

type file struct {
	place
	image
	Content         *string           `tfsdk:"content"`
	ContentWO       *string           `tfsdk:"content_wo"`
	ContentBase64   *string           `tfsdk:"content_base64"`
	ContentBase64WO *string           `tfsdk:"content_base64_wo"`
	Tree            map[string]string `tfsdk:"tree"`
	TreeWO          map[string]string `tfsdk:"tree_wo"`
	Source          *string           `tfsdk:"source"`
	Output          types.String      `tfsdk:"output"`
}

func placeAttributes(defaultMode string) map[string]schema.Attribute {
	return map[string]schema.Attribute{
		"path":    requiredText("The absolute path on the machine."),
		"mode":    optionalText("The mode, in octal. By default " + defaultMode + "."),
		"owner":   optionalText("A user's name or number. By default root."),
		"group":   optionalText("A group's name or number. By default root."),
		"selinux": optionalText("An SELinux type, such as `container_file_t`."),
	}
}

type bundleResource struct{ definition[bundle, *bundle] }

func newBundle(s *session) *bundleResource {
	secret := func(description string) schema.StringAttribute {
		return schema.StringAttribute{Optional: true, Sensitive: true, Description: description}
	}
	writeOnly := func(description string) schema.StringAttribute {
		return schema.StringAttribute{Optional: true, Sensitive: true, WriteOnly: true, Description: description}
	}
	files := placeAttributes("`0600` for a private key, an output and write-only contents, and otherwise `0644`")
	maps.Copy(files, imageAttributes())
	maps.Copy(files, map[string]schema.Attribute{
		"content":           secret("The file's text. It is kept in the state."),
		"content_wo":        writeOnly("As `content`, but kept out of the state and the plan."),
		"content_base64":    secret("The file's bytes, in base64. They are kept in the state."),
		"content_base64_wo": writeOnly("As `content_base64`, but kept out of the state and the plan."),
		"tree": schema.MapAttribute{Optional: true, Sensitive: true, ElementType: types.StringType,
			Description: "The text of many files, by their paths below `path`. It is kept in the state."},
		"tree_wo": schema.MapAttribute{Optional: true, Sensitive: true, WriteOnly: true, ElementType: types.StringType,
			Description: "As `tree`, but kept out of the state and the plan."},
		"output": optionalText("One of a bootstrap's outputs, as `BOOTSTRAP/NAME`. Terraform never sees its value."),
		"source": optionalText("A local file or folder, of any size, which must exist when the plan is made. " +
			"Only its name is kept in the state. In a folder, leftover files such as `*~`, `*.bak` and `.git` are skipped."),
	})
	return &bundleResource{definition[bundle, *bundle]{
		session: s, kind: definitions.KindBundle, version: 1,
		description: "Files that must be on a machine's disk before its bootstrap may run.",
		computed:    map[string]attr.Value{"digests": types.MapUnknown(types.StringType)},
		attributes: map[string]schema.Attribute{
			"directories": schema.ListNestedAttribute{Optional: true, Description: "Folders that must exist.",
				NestedObject: schema.NestedAttributeObject{Attributes: placeAttributes("`0755`")}},
			"files": schema.ListNestedAttribute{Optional: true,
				Description:  "Files and trees, placed in this order. Each takes one kind of contents.",
				NestedObject: schema.NestedAttributeObject{Attributes: files}},
			"script":         optionalText("Bash that runs after the files are placed. It must be idempotent."),
			"on_change":      optionalText("Bash that runs in a rollout, if this bundle's files have changed."),
			"source_trigger": sourceTriggerAttribute(),
			"digests": schema.MapAttribute{Computed: true, ElementType: types.StringType,
				Description: "The keyed digest of each file by its path, and of the script as `script`. " +
					"A change of contents shows here."},
		},
	}}
}

func (b *bundle) refs() []definitions.Ref { return []definitions.Ref{b.ref(definitions.KindBundle)} }

func (p place) attributes() assets.Attributes {
	return assets.Attributes{Mode: assets.Mode(p.Mode.ValueString()), Owner: p.Owner.ValueString(),
		Group: p.Group.ValueString(), SELinux: p.SELinux.ValueString()}
}

// asset returns the file, and how many kinds of contents it was given.
func (f file) asset() (out assets.File, kinds int) {
	out = assets.File{Path: f.Path.ValueString(), Attributes: f.attributes(), URL: f.URL.ValueString()}
	out.Content, out.ContentBase64 = cmp.Or(f.Content, f.ContentWO), cmp.Or(f.ContentBase64, f.ContentBase64WO)
	out.SHA256, out.SHA512 = f.SHA256.ValueString(), f.SHA512.ValueString()
	out.Output = assets.OutputRef(f.Output.ValueString())
	if f.Source != nil {
		out.Source = *f.Source
	}
	for _, given := range []bool{f.Content != nil, f.ContentWO != nil, f.ContentBase64 != nil, f.ContentBase64WO != nil,
		len(f.Tree) > 0, len(f.TreeWO) > 0, f.Source != nil, out.URL != "", out.Output != ""} {
		if given {
			kinds++
		}
	}
	for _, tree := range []map[string]string{f.Tree, f.TreeWO} {
		if len(tree) > 0 {
			out.Tree = map[string]assets.Data{}
		}
		for name, text := range tree {
			out.Tree[name] = assets.Data{Content: &text}
		}
	}
	if out.Mode == "" && (f.ContentWO != nil || f.ContentBase64WO != nil || len(f.TreeWO) > 0) {
		out.Mode = assets.PrivateMode
	}
	return out, kinds
}

func (b *bundle) draft(report func(field, message string)) draft {
	valid := true
	fault := func(field, message string) {
		valid = false
		report(field, message)
	}
	o := assets.Bundle{ID: b.Name.ValueString(), Script: b.Script.ValueString(), OnChange: b.OnChange.ValueString()}
	for _, d := range b.Directories {
		o.Directories = append(o.Directories, assets.Directory{Path: d.Path.ValueString(), Attributes: d.attributes()})
	}
	for i, f := range b.Files {
		asset, kinds := f.asset()
		o.Files = append(o.Files, asset)
		if kinds != 1 {
			fault(fmt.Sprintf("files[%d]", i),
				"needs exactly one of content, content_base64, a tree that is not empty, their _wo forms, source, url and output")
		}
	}
	if valid {
		o.Check(fault)
	}
	if !valid {
		return draft{}
	}
	contents := o.Resolve(assets.Sources{Read: datadir.ReadSource}, fault)
	script := ""
	if o.Script != "" {
		script = assets.NewBlob([]byte(o.Script)).Digest
	}
	return draft{
		bundles: []*assets.Contents{contents}, digests: digests(contents.Bundle.Files, script),
		hasSource: slices.ContainsFunc(b.Files, func(f file) bool { return f.Source != nil }),
	}
}

func digests(files []assets.File, script string) map[string]string {
	all := map[string]string{}
	for _, f := range files {
		if digest := cmp.Or(f.SHA256, f.SHA512); digest != "" {
			all[f.Path] = digest
		}
		for name, data := range f.Tree {
			all[path.Join(f.Path, name)] = data.SHA256
		}
	}
	if script != "" {
		all["script"] = script
	}
	return all
}

func (p *place) refresh(at string, a assets.Attributes) {
	refreshText(&p.Path, at)
	refreshText(&p.Mode, a.Mode)
	refreshText(&p.Owner, a.Owner)
	refreshText(&p.Group, a.Group)
	refreshText(&p.SELinux, a.SELinux)
}

// refresh keeps a write-only file's mode null while the server has the default that the provider
// sent for it. If the server has no mode, the file was written without that default, which is drift.
func (f *file) refresh(from assets.File) {
	writeOnly := !f.Path.IsNull() && f.URL.IsNull() && f.Output.IsNull() &&
		f.Content == nil && f.ContentBase64 == nil && len(f.Tree) == 0 && f.Source == nil
	switch {
	case !writeOnly || f.Mode.ValueString() != "":
	case from.Mode == assets.PrivateMode:
		from.Mode = ""
	case from.Mode == "":
		from.Mode = "0644"
	}
	f.place.refresh(from.Path, from.Attributes)
	refreshText(&f.Output, from.Output)
	if from.URL != "" || !f.URL.IsNull() {
		f.image.refresh(assets.Image{URL: from.URL, SHA256: from.SHA256, SHA512: from.SHA512})
	}
}

func (b *bundle) refresh(ctx context.Context, from reader, object definitions.Object) (err error) {
	o := object.(*definitions.Bundle)
	b.Directories = resized(b.Directories, len(o.Directories))
	for i, d := range o.Directories {
		b.Directories[i].refresh(d.Path, d.Attributes)
	}
	b.Files = resized(b.Files, len(o.Files))
	for i, f := range o.Files {
		b.Files[i].refresh(f)
	}
	refreshText(&b.OnChange, o.OnChange)
	b.Digests, err = keyedDigests(ctx, from.api, digests(o.Files, o.ScriptSHA256))
	return err
}

// resized pads or truncates a list. One of the right length is returned as it is, so null and empty stay distinct.
func resized[T any](list []T, length int) []T {
	if len(list) == length {
		return list
	}
	return slices.Concat(list, make([]T, length))[:length]
}
