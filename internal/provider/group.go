package provider

import (
	"context"
	"maps"
	"reflect"

	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/planmodifier"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/definitions"
)

type group struct {
	named
	Selector  map[string]string `tfsdk:"selector"`
	Profile   types.String      `tfsdk:"profile"`
	Metadata  types.Dynamic     `tfsdk:"metadata"`
	Bundles   []string          `tfsdk:"bundles"`
	Bootstrap types.String      `tfsdk:"bootstrap"`
	Release   types.String      `tfsdk:"release"`
	TPM       tpmSettings       `tfsdk:"tpm"`
	Aliases   []string          `tfsdk:"aliases"`
	Disk      diskSelector      `tfsdk:"disk"`
	Literal   []string          `tfsdk:"literal"`
	BMC       types.String      `tfsdk:"bmc"`
	Address   types.String      `tfsdk:"address"`
	MAC       types.String      `tfsdk:"mac"`
}

type groupResource struct{ definition[group, *group] }

func newGroup(s *session) *groupResource {
	return &groupResource{definition[group, *group]{
		session: s, kind: definitions.KindGroup,
		description: "Which machines boot a profile, and their own metadata and bundles.",
		computed:    map[string]attr.Value{"mac": types.StringUnknown()},
		attributes: map[string]schema.Attribute{
			"selector": schema.MapAttribute{Optional: true, ElementType: types.StringType,
				PlanModifiers: []planmodifier.Map{keepSpelling{}},
				Description: "The labels that a machine must send, such as `mac`. " +
					"With none, the group takes every machine that no other does."},
			"profile":   requiredText("The profile that these machines boot."),
			"metadata":  metadataAttribute("The templates' variables: an object, nested to any depth."),
			"disk":      diskAttribute("The disk to erase, in place of that of the profile's `install`."),
			"literal":   optionalList("The variables whose text a template must keep whole, such as those from a sheet."),
			"bundles":   optionalList("Bundles to add to the profile's."),
			"bootstrap": optionalText("The bootstrap at whose gate these machines wait."),
			"release":   optionalText("Who gets the bundles: `once` (the default), `approved`, `tpm` or `always`."),
			"tpm":       tpmAttribute(),
			"aliases":   optionalList("The addresses of the machine's other NICs.", keepSpelling{}),
			"bmc":       optionalText("The machine's BMC."),
			"address":   optionalText("The machine's reservation, and the static address on its boot media."),
			"mac":       computedText("The address that the selector names, if any, in lower case with colons."),
		},
	}}
}

func (r *groupResource) ModifyPlan(ctx context.Context, req planRequest, resp *planResponse) {
	for _, o := range r.plan(ctx, req, resp).objects {
		r.planAddresses(o.(*definitions.Group), &resp.Diagnostics)
		r.trials.tryGroup(&o.(*definitions.Group).Group, &resp.Diagnostics)
	}
}

func (g *group) refs() []definitions.Ref { return []definitions.Ref{g.ref(definitions.KindGroup)} }

func (g *group) draft(fault func(field, message string)) draft {
	o := &definitions.Group{Group: groups.Group{
		ID: g.Name.ValueString(), Selector: g.Selector, Profile: g.Profile.ValueString(), Bundles: g.Bundles,
		Bootstrap: g.Bootstrap.ValueString(), Release: groups.Release(g.Release.ValueString()), Aliases: g.Aliases,
		Metadata: draftMetadata(g.Metadata, fault), Disk: g.Disk.draft("disk", fault), Literal: g.Literal,
		BMC: g.BMC.ValueString(), Address: g.Address.ValueString(), TPM: g.TPM.draft(fault),
	}}
	o.Check(fault)
	return draft{objects: []definitions.Object{o}, computed: map[string]attr.Value{"mac": textOrNull(o.Labels().MAC())}}
}

func (g *group) refresh(ctx context.Context, _ reader, object definitions.Object) error {
	o := object.(*definitions.Group)
	if !maps.Equal(g.Selector, o.Selector) {
		g.Selector = o.Selector
	}
	refreshText(&g.Profile, o.Profile)
	refreshList(&g.Bundles, o.Bundles)
	refreshText(&g.Bootstrap, o.Bootstrap)
	refreshText(&g.Release, o.Release)
	refreshList(&g.Aliases, o.Aliases)
	g.MAC = textOrNull(o.Labels().MAC())
	refreshText(&g.BMC, o.BMC)
	refreshText(&g.Address, o.Address)
	g.Disk.refresh(o.Disk)
	g.TPM.refresh(o.TPM)
	refreshList(&g.Literal, o.Literal)
	return refreshMetadata(ctx, &g.Metadata, o.Metadata)
}

func metadataAttribute(description string) schema.Attribute {
	return schema.DynamicAttribute{Optional: true, PlanModifiers: []planmodifier.Dynamic{keepSpelling{}},
		Description: description}
}

func draftMetadata(value types.Dynamic, fault func(field, message string)) (m groups.Metadata) {
	if decode(context.Background(), value, &m) != nil {
		fault("metadata", `must be an object or a map, like { hostname = "node1" }`)
	}
	return m
}

func refreshMetadata(ctx context.Context, state *types.Dynamic, server groups.Metadata) error {
	var known groups.Metadata
	err := decode(ctx, *state, &known)
	if len(known)+len(server) > 0 && !reflect.DeepEqual(known, server) {
		*state = metadataValue(ctx, server)
	}
	return err
}

func metadataValue(ctx context.Context, m groups.Metadata) types.Dynamic {
	if len(m) == 0 {
		return types.DynamicNull()
	}
	return types.DynamicValue(fromJSON(ctx, map[string]any(m)))
}
