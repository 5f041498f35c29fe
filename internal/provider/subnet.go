package provider

import (
	"context"

	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/pilotlight-boot/pilotlight/internal/addressing"
	"github.com/pilotlight-boot/pilotlight/internal/definitions"
)

type subnet struct {
	named
	CIDR              types.String `tfsdk:"cidr"`
	Pool              types.String `tfsdk:"pool"`
	Router            types.String `tfsdk:"router"`
	DNS               []string     `tfsdk:"dns"`
	NTP               []string     `tfsdk:"ntp"`
	Domain            types.String `tfsdk:"domain"`
	MTU               types.Int64  `tfsdk:"mtu"`
	Lease             types.String `tfsdk:"lease"`
	BesideOtherServer types.Bool   `tfsdk:"beside_other_server"`
}

func newSubnet(s *session) *definition[subnet, *subnet] {
	return &definition[subnet, *subnet]{
		session: s, kind: definitions.KindSubnet,
		description: "An IPv4 network, for boot media and for a server that has `--dhcp`.",
		attributes: map[string]schema.Attribute{
			"cidr":   requiredText("The network, like `10.77.0.0/24`."),
			"pool":   optionalText("The addresses for any machine, as `FIRST-LAST`. Without it, only reservations are served."),
			"router": optionalText("The default gateway."),
			"dns":    optionalList("The addresses of up to four name servers."),
			"ntp":    optionalList("The addresses of up to four time servers."),
			"domain": optionalText("The domain to search."),
			"mtu":    schema.Int64Attribute{Optional: true, Description: "The size of the largest packet."},
			"lease":  optionalText("The length of a lease. By default `12h`."),

			"beside_other_server": optionalBool("Serve the pool even though another DHCP server answers in the subnet."),
		},
	}
}

func (s *subnet) refs() []definitions.Ref { return []definitions.Ref{s.ref(definitions.KindSubnet)} }

func (s *subnet) draft(fault func(field, message string)) draft {
	o := &definitions.Subnet{Subnet: addressing.Subnet{
		ID: s.Name.ValueString(), CIDR: s.CIDR.ValueString(), Pool: s.Pool.ValueString(), Router: s.Router.ValueString(),
		DNS: s.DNS, NTP: s.NTP, Domain: s.Domain.ValueString(), MTU: int(s.MTU.ValueInt64()), Lease: s.Lease.ValueString(),
		BesideOtherServer: s.BesideOtherServer.ValueBool(),
	}}
	o.Check(fault)
	return draft{objects: []definitions.Object{o}}
}

func (s *subnet) refresh(_ context.Context, _ reader, object definitions.Object) error {
	o := object.(*definitions.Subnet)
	refreshText(&s.CIDR, o.CIDR)
	refreshText(&s.Pool, o.Pool)
	refreshText(&s.Router, o.Router)
	refreshList(&s.DNS, o.DNS)
	refreshList(&s.NTP, o.NTP)
	refreshText(&s.Domain, o.Domain)
	refreshText(&s.Lease, o.Lease)
	if s.MTU.ValueInt64() != int64(o.MTU) {
		s.MTU = types.Int64Value(int64(o.MTU))
	}
	if s.BesideOtherServer.ValueBool() != o.BesideOtherServer {
		s.BesideOtherServer = types.BoolValue(o.BesideOtherServer)
	}
	return nil
}
