package provider

import (
	"context"
	"crypto/sha256"
	"fmt"

	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/pilotlight-boot/pilotlight/assets"
	"github.com/pilotlight-boot/pilotlight/internal/client"
	"github.com/pilotlight-boot/pilotlight/internal/definitions"
	"github.com/pilotlight-boot/pilotlight/internal/definitions/datadir"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
	"github.com/pilotlight-boot/pilotlight/profiles"
)

type profile struct {
	named
	Kernel            types.String     `tfsdk:"kernel"`
	Initrd            []string         `tfsdk:"initrd"`
	Args              []string         `tfsdk:"args"`
	Images            map[string]image `tfsdk:"images"`
	SecureBoot        types.Bool       `tfsdk:"secure_boot"`
	Butane            types.String     `tfsdk:"butane"`
	FilesDir          types.String     `tfsdk:"files_dir"`
	FilesDigest       types.String     `tfsdk:"files_digest"`
	RawIgnition       types.String     `tfsdk:"raw_ignition"`
	IgnitionID        types.String     `tfsdk:"ignition_id"`
	IgnitionUnchecked types.Bool       `tfsdk:"ignition_unchecked"`
	GenericConfig     types.String     `tfsdk:"generic_config"`
	GenericID         types.String     `tfsdk:"generic_id"`
	CloudConfig       types.String     `tfsdk:"cloud_config"`
	CloudID           types.String     `tfsdk:"cloud_id"`
	IPXEScript        types.String     `tfsdk:"ipxe_script"`
	IPXEID            types.String     `tfsdk:"ipxe_id"`
	Bundles           []string         `tfsdk:"bundles"`
	Metadata          types.Dynamic    `tfsdk:"metadata"`
	Install           *install         `tfsdk:"install"`
	Installer         types.String     `tfsdk:"installer"`
	DiskBoot          types.String     `tfsdk:"disk_boot"`
}

type image struct {
	URL    types.String `tfsdk:"url"`
	SHA256 types.String `tfsdk:"sha256"`
	SHA512 types.String `tfsdk:"sha512"`
}

func (i image) asset() assets.Image {
	return assets.Image{URL: i.URL.ValueString(), SHA256: i.SHA256.ValueString(), SHA512: i.SHA512.ValueString()}
}

func (i *image) refresh(from assets.Image) {
	refreshText(&i.URL, from.URL)
	if wire.IsKeyed(from.SHA256 + from.SHA512) { // a read-only token sees only keyed digests of a bundle's files
		return
	}
	refreshText(&i.SHA256, from.SHA256)
	refreshText(&i.SHA512, from.SHA512)
}

func imageAttributes() map[string]schema.Attribute {
	return map[string]schema.Attribute{
		"url":    optionalText("Where the server downloads it, once."),
		"sha256": optionalText("The digest of what `url` serves."),
		"sha512": optionalText("In place of `sha256`."),
	}
}

type profileResource struct{ definition[profile, *profile] }

func newProfile(s *session) *profileResource {
	return &profileResource{definition[profile, *profile]{
		session: s, kind: definitions.KindProfile,
		description: "How machines boot: a kernel, and the configs that go with it.",
		computed:    map[string]attr.Value{"files_digest": types.StringUnknown()},
		attributes: map[string]schema.Attribute{
			"files_dir": optionalText("The folder of the files that `butane` names as local, as Butane's `--files-dir`. " +
				"It is read at each plan. What the config uses of it is served to anyone, like the rest of the config."),
			"files_digest": computedText("Changes whenever a file in `files_dir` does."),
			"kernel":       optionalText("The kernel: a URL, or a path that begins with `/assets/`."),
			"initrd":       optionalList("The initrds, named in the same way."),
			"args": optionalList("The kernel's arguments. " +
				"Write iPXE's variables, and the server's URL, with two dollars: `$${pilotlight_url}`."),
			"images": schema.MapNestedAttribute{Optional: true,
				NestedObject: schema.NestedAttributeObject{Attributes: imageAttributes()},
				Description:  "Cached images, by name. Write one as `$${images.NAME}` in `kernel`, `initrd` or `args`."},
			"secure_boot":        optionalBool("Boot UEFI machines through shim and GRUB, in place of iPXE."),
			"butane":             optionalText("A Go template that renders to Butane."),
			"raw_ignition":       optionalText("An Ignition config, in place of `butane`."),
			"ignition_id":        optionalText("A template that is on the server already, in place of either."),
			"ignition_unchecked": optionalBool("Serve raw Ignition that upstream Ignition would reject."),
			"generic_config":     optionalText("The template that `/generic` serves."),
			"generic_id":         optionalText("A template that is on the server already, in place of `generic_config`."),
			"cloud_config":       optionalText("The template that `/cloud` serves."),
			"cloud_id":           optionalText("A template that is on the server already, in place of `cloud_config`."),
			"ipxe_script":        optionalText("The template of an iPXE script, served in place of the one made from `kernel`."),
			"ipxe_id":            optionalText("A template that is on the server already, in place of `ipxe_script`."),
			"bundles":            optionalList("The bundles that every machine of this profile gets, placed in this order."),
			"installer":          optionalText("The systemd unit that writes the disk, for a system that `install` lacks."),
			"install":            installAttribute(),
			"metadata":           metadataAttribute("Defaults for the `metadata` of its groups."),
			"disk_boot":          optionalText("How an installed machine is sent to its disk: `exit`, `sanboot` or `no-offer`."),
		},
	}}
}

func (r *profileResource) ModifyPlan(ctx context.Context, req planRequest, resp *planResponse) {
	r.trials.tryProfile(r.plan(ctx, req, resp), &resp.Diagnostics)
}

func (p *profile) localFiles(fault func(field, message string)) definitions.LocalFiles {
	if p.FilesDir.ValueString() == "" {
		return nil
	}
	files, err := datadir.ReadLocalFiles(p.FilesDir.ValueString())
	if err != nil {
		fault("files_dir", fmt.Sprintf("%s: %v", p.FilesDir.ValueString(), err))
	} else if p.Butane.ValueString() == "" {
		fault("files_dir", "is read only for butane; give the config there, or remove it")
	}
	return files
}

func filesDigest(files definitions.LocalFiles) types.String {
	if len(files) == 0 {
		return types.StringNull()
	}
	return types.StringValue(fmt.Sprintf("%x", sha256.Sum256([]byte(files.String()))))
}

// slot is a template that a profile may contain. The profile's resource then owns that template.
type slot struct {
	attribute string
	ref       definitions.Ref
	// text is the attribute with the template's text, and shared is the one that names a template instead.
	text, shared *types.String
	id           *string // in the profile as the server has it
}

// slots names the templates as Matchbox's provider does, so that a profile
// which is moved from there keeps its templates.
func (p *profile) slots(o *profiles.Profile) []slot {
	ref := func(kind definitions.Kind, suffix string) definitions.Ref {
		return definitions.Ref{Kind: kind, ID: p.Name.ValueString() + suffix}
	}
	return []slot{
		{"butane", ref(definitions.KindIgnition, ".yaml.tmpl"), &p.Butane, &p.IgnitionID, &o.IgnitionID},
		{"raw_ignition", ref(definitions.KindIgnition, ".ign"), &p.RawIgnition, &p.IgnitionID, &o.IgnitionID},
		{"generic_config", ref(definitions.KindGeneric, ""), &p.GenericConfig, &p.GenericID, &o.GenericID},
		{"cloud_config", ref(definitions.KindCloud, ""), &p.CloudConfig, &p.CloudID, &o.CloudID},
		{"ipxe_script", ref(definitions.KindIPXE, ""), &p.IPXEScript, &p.IPXEID, &o.IPXEID},
	}
}

func (p *profile) refs() []definitions.Ref {
	refs := []definitions.Ref{p.ref(definitions.KindProfile)}
	for _, s := range p.slots(&profiles.Profile{}) {
		if s.text.ValueString() != "" {
			refs = append(refs, s.ref)
		}
	}
	return refs
}

func (p *profile) draft(fault func(field, message string)) draft {
	o := &definitions.Profile{Profile: profiles.Profile{
		ID: p.Name.ValueString(), Boot: profiles.Boot{Kernel: p.Kernel.ValueString(), Initrd: p.Initrd, Args: p.Args},
		IgnitionID: p.IgnitionID.ValueString(), IgnitionUnchecked: p.IgnitionUnchecked.ValueBool(),
		GenericID: p.GenericID.ValueString(), CloudID: p.CloudID.ValueString(), IPXEID: p.IPXEID.ValueString(),
		Bundles: p.Bundles, Installer: p.Installer.ValueString(), DiskBoot: profiles.DiskBoot(p.DiskBoot.ValueString()),
		SecureBoot: p.SecureBoot.ValueBool(), Images: map[string]assets.Image{},
		Install: p.Install.draft(fault), Metadata: draftMetadata(p.Metadata, fault),
	}}
	for name, image := range p.Images {
		o.Images[name] = image.asset()
	}
	objects, files := []definitions.Object{o}, p.localFiles(fault)
	for _, s := range p.slots(&o.Profile) {
		if s.text.ValueString() == "" {
			continue
		}
		if *s.id != "" {
			fault(s.attribute, "is the profile's second "+string(s.ref.Kind)+" template; keep one")
		}
		*s.id = s.ref.ID
		template := &definitions.Template{Kind: s.ref.Kind, ID: s.ref.ID, Content: s.text.ValueString()}
		if s.text == &p.Butane {
			template.Files = files
		}
		objects = append(objects, template)
	}
	o.Check(fault)
	return draft{objects: objects, computed: map[string]attr.Value{"files_digest": filesDigest(files)}}
}

func (p *profile) refresh(ctx context.Context, from reader, object definitions.Object) error {
	o := &object.(*definitions.Profile).Profile
	refreshText(&p.Kernel, o.Boot.Kernel)
	refreshList(&p.Initrd, o.Boot.Initrd)
	refreshList(&p.Args, o.Boot.Args)
	refreshList(&p.Bundles, o.Bundles)
	refreshText(&p.Installer, o.Installer)
	p.Install = p.Install.refreshed(o.Install)
	refreshText(&p.DiskBoot, o.DiskBoot)
	if p.IgnitionUnchecked.ValueBool() != o.IgnitionUnchecked {
		p.IgnitionUnchecked = types.BoolValue(o.IgnitionUnchecked)
	}
	if p.SecureBoot.ValueBool() != o.SecureBoot {
		p.SecureBoot = types.BoolValue(o.SecureBoot)
	}
	if len(p.Images)+len(o.Images) > 0 { // otherwise it stays null or empty, as it was
		before := p.Images
		p.Images = map[string]image{}
		for name, image := range o.Images {
			i := before[name]
			i.refresh(image)
			p.Images[name] = i
		}
	}
	for _, s := range p.slots(o) {
		text := ""
		if *s.id == s.ref.ID && s.shared.ValueString() != s.ref.ID {
			template, err := from.get(ctx, s.ref)
			if err != nil && !client.IsNotFound(err) {
				return err
			}
			if writer := template.About().Writer; isForeign(writer) {
				p.Writer = writerValue(writer)
			}
			text, *s.id = template.(*definitions.Template).Content, ""
			if s.text == &p.Butane {
				p.FilesDigest = filesDigest(template.(*definitions.Template).Files)
			}
		}
		refreshText(s.text, text)
	}
	for _, s := range p.slots(o) { // the ids that remain name shared templates
		refreshText(s.shared, *s.id)
	}
	return refreshMetadata(ctx, &p.Metadata, o.Metadata)
}
