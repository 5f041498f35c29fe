// Package provider is the Terraform provider. It speaks the API through the
// client that the command line uses.
//
// An apply may be killed between a write and its note in the state, so every
// write is idempotent: a create takes over what Terraform wrote, and a delete
// of what is gone succeeds.
package provider

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/pilotlight-boot/pilotlight/internal/definitions"

	"github.com/hashicorp/terraform-plugin-framework/datasource"
	"github.com/hashicorp/terraform-plugin-framework/provider"
	"github.com/hashicorp/terraform-plugin-framework/provider/schema"
	"github.com/hashicorp/terraform-plugin-framework/providerserver"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/client"
)

const (
	typeName        = "pilotlight"
	defaultPatience = time.Minute
)

// Serve answers the Terraform that started this process.
func Serve(ctx context.Context) error {
	return providerserver.Serve(ctx, newProvider, providerserver.ServeOpts{Address: "registry.terraform.io/pilotlight-boot/pilotlight"})
}

type pilotlight struct{ session *session }

func newProvider() provider.Provider {
	return &pilotlight{&session{
		blocks:  sync.OnceValue(func() []block { return readBlocks(".") }),
		written: map[definitions.Ref]bool{}, moves: map[groups.MAC]*move{}, addresses: map[groups.MAC]plannedAddress{},
	}}
}

// session is what the resources of one run share.
type session struct {
	// connect is called late, so that a plan which only creates needs no server.
	connect func() (*client.Client, error)
	// blocks are the resources as the configuration's files have them.
	blocks func() []block

	mu sync.Mutex // held through each change of the definitions
	// written are the definitions that this run has put. A replaced or moved
	// resource may be destroyed after its successor of the same name was made.
	written map[definitions.Ref]bool
	// moves are by the address that the machine has on the server.
	moves     map[groups.MAC]*move
	addresses map[groups.MAC]plannedAddress
}

func (s *session) with(use func(*client.Client) error) error {
	api, err := s.connect()
	if err != nil {
		return err
	}
	return use(api)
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
		"url":        schema.StringAttribute{Optional: true, Description: "The server's API, or those of its replicas with commas between. By default `PILOTLIGHT_URL`, or else the server on this host."},
		"token":      schema.StringAttribute{Optional: true, Sensitive: true, Description: "An API token. By default `PILOTLIGHT_TOKEN`, or else `admin.token` of the server on this host."},
		"ca_cert":    schema.StringAttribute{Optional: true, Description: "The certificate that vouches for the server, as PEM or as the name of its file. By default `PILOTLIGHT_CA_CERT`."},
		"state_path": schema.StringAttribute{Optional: true, Description: "The state folder of a server on this host, which supplies the URL, the token and the certificate."},
		"retry_timeout": schema.StringAttribute{Optional: true, Validators: []validator.String{isDuration()},
			Description: "How long a request is repeated while the server is away. By default `1m`."},
	}}
}

func (p *pilotlight) Configure(ctx context.Context, req provider.ConfigureRequest, resp *provider.ConfigureResponse) {
	var s settings
	resp.Diagnostics.Append(req.Config.Get(ctx, &s)...)
	p.session.connect = sync.OnceValues(func() (*client.Client, error) {
		// A default would be another server, where all that is in the state is "gone".
		if !req.Config.Raw.IsFullyKnown() {
			return nil, errors.New("the provider's settings are not known yet; first apply what they depend on, with -target")
		}
		return client.New(client.Config{
			URL: s.URL.ValueString(), Token: s.Token.ValueString(), CACert: s.CACert.ValueString(),
			StatePath: s.StatePath.ValueString(), Patience: duration(s.RetryTimeout, defaultPatience),
		})
	})
}

func (p *pilotlight) Resources(context.Context) []func() resource.Resource {
	return []func() resource.Resource{
		func() resource.Resource { return newGroup(p.session) },
		func() resource.Resource { return newProfile(p.session) },
		func() resource.Resource { return newBundle(p.session) },
		func() resource.Resource { return newBootstrap(p.session) },
		func() resource.Resource { return &asset{p.session} },
		func() resource.Resource { return &wait{session: p.session} },
		func() resource.Resource { return &reprovision{session: p.session} },
	}
}

func (p *pilotlight) DataSources(context.Context) []func() datasource.DataSource {
	return []func() datasource.DataSource{
		func() datasource.DataSource { return &machineSource{p.session} },
		func() datasource.DataSource { return &machinesSource{p.session} },
	}
}
