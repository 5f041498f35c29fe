// Package provider is the Terraform provider. It calls the API through the
// client that the command line uses.
//
// An apply may be killed between a write and its record in the state, so every
// write is idempotent: a create takes over what Terraform wrote, and a delete
// of what is gone succeeds.
package provider

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/datasource"
	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/ephemeral"
	"github.com/hashicorp/terraform-plugin-framework/provider"
	"github.com/hashicorp/terraform-plugin-framework/provider/schema"
	"github.com/hashicorp/terraform-plugin-framework/providerserver"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/client"
	"github.com/pilotlight-boot/pilotlight/internal/definitions"
)

const (
	typeName            = "pilotlight"
	defaultRetryTimeout = time.Minute
)

// Serve answers the Terraform that started this process.
func Serve(ctx context.Context) error {
	return providerserver.Serve(ctx, newProvider,
		providerserver.ServeOpts{Address: "registry.terraform.io/pilotlight-boot/pilotlight"})
}

type pilotlight struct{ session *session }

func newProvider() provider.Provider {
	return &pilotlight{&session{
		blocks: sync.OnceValue(func() []block { return readBlocks(".") }), trials: newTrials(),
		written: map[definitions.Ref]bool{}, batches: map[groups.MAC]*batch{}, addresses: map[groups.MAC]plannedAddress{},
	}}
}

// session is what the resources of one run share.
type session struct {
	// connect is called late, so that a plan which only creates needs no server.
	connect func() (*client.Client, error)
	// blocks returns the resource blocks in the configuration's files.
	blocks func() []block

	mu sync.Mutex // locked during each change of the definitions
	// written has the definitions that this run has written. A replaced or moved
	// resource may be destroyed after its successor of the same name was created.
	written   map[definitions.Ref]bool
	batches   map[groups.MAC]*batch // by the machine's address on the server
	addresses map[groups.MAC]plannedAddress
	trials    *trials
}

type apiCall func(*client.Client) error

func (s *session) with(use apiCall) error {
	api, err := s.connect()
	if err != nil {
		return err
	}
	return use(api)
}

// save calls fill, and then stores the model in the state. If fill fails, save adds an error with the summary.
func (s *session) save(
	ctx context.Context, state *tfsdk.State, model any, diags *diag.Diagnostics, summary string, fill apiCall,
) {
	if err := s.with(fill); err != nil {
		diags.AddError(summary, err.Error())
		return
	}
	diags.Append(state.Set(ctx, model)...)
}

type (
	planRequest  = resource.ModifyPlanRequest
	planResponse = resource.ModifyPlanResponse
)

// typeSuffix gives the resource that embeds it the type name pilotlight_SUFFIX.
type typeSuffix string

func (t typeSuffix) Metadata(_ context.Context, _ resource.MetadataRequest, resp *resource.MetadataResponse) {
	resp.TypeName = typeName + "_" + string(t)
}

type settings struct {
	URL          types.String `tfsdk:"url"`
	Token        types.String `tfsdk:"token"`
	CACert       types.String `tfsdk:"ca_cert"`
	StatePath    types.String `tfsdk:"state_path"`
	RetryTimeout types.String `tfsdk:"retry_timeout"`
}

func (*pilotlight) Metadata(_ context.Context, _ provider.MetadataRequest, resp *provider.MetadataResponse) {
	resp.TypeName = typeName
}

func (*pilotlight) Schema(_ context.Context, _ provider.SchemaRequest, resp *provider.SchemaResponse) {
	resp.Schema = schema.Schema{Attributes: map[string]schema.Attribute{
		"url": schema.StringAttribute{Optional: true, Description: "The URL of the server's API, or its replicas' URLs " +
			"separated by commas. By default `PILOTLIGHT_URL`, or else the server on this host."},
		"token": schema.StringAttribute{Optional: true, Sensitive: true,
			Description: "An API token. By default `PILOTLIGHT_TOKEN`, or else `admin.token` of the server on this host."},
		"ca_cert":       optionalText("The server's CA certificate, as PEM or a file name. By default `PILOTLIGHT_CA_CERT`."),
		"state_path":    optionalText("The state folder of a server on this host, for its URL, token and certificate."),
		"retry_timeout": optionalText("How long to retry if the server is unavailable. By default `1m`.", check(isDuration)),
	}}
}

func (p *pilotlight) Configure(ctx context.Context, req provider.ConfigureRequest, resp *provider.ConfigureResponse) {
	var s settings
	resp.Diagnostics.Append(req.Config.Get(ctx, &s)...)
	p.session.connect = sync.OnceValues(func() (*client.Client, error) {
		// The defaults may name another server, where every resource in the state would seem deleted.
		if !req.Config.Raw.IsFullyKnown() {
			return nil, errors.New("the provider's settings are not known yet; first apply what they depend on, with -target")
		}
		return client.New(client.Config{
			URL: s.URL.ValueString(), Token: s.Token.ValueString(), CACert: s.CACert.ValueString(),
			StatePath: s.StatePath.ValueString(), Patience: duration(s.RetryTimeout, defaultRetryTimeout),
		})
	})
}

func (p *pilotlight) Resources(context.Context) []func() resource.Resource {
	return []func() resource.Resource{
		func() resource.Resource { return newGroup(p.session) },
		func() resource.Resource { return newProfile(p.session) },
		func() resource.Resource { return newBundle(p.session) },
		func() resource.Resource { return newBootstrap(p.session) },
		func() resource.Resource { return newSubnet(p.session) },
		func() resource.Resource { return newBMC(p.session) },
		func() resource.Resource { return &power{typeSuffix: "power", session: p.session} },
		func() resource.Resource { return &asset{"asset", p.session} },
		func() resource.Resource { return &wait{typeSuffix: "wait", session: p.session} },
		func() resource.Resource { return &reprovision{typeSuffix: "reprovision", session: p.session} },
		func() resource.Resource { return &rollout{typeSuffix: "rollout", session: p.session} },
	}
}

func (p *pilotlight) DataSources(context.Context) []func() datasource.DataSource {
	return []func() datasource.DataSource{
		func() datasource.DataSource { return &machineSource{p.session} },
		func() datasource.DataSource { return &machinesSource{p.session} },
		func() datasource.DataSource { return &outputSource{p.session} },
	}
}

func (p *pilotlight) EphemeralResources(context.Context) []func() ephemeral.EphemeralResource {
	return []func() ephemeral.EphemeralResource{
		func() ephemeral.EphemeralResource { return &ephemeralOutput{p.session} },
	}
}
