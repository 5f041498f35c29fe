package effects

import (
	"context"
	"fmt"

	"github.com/pilotlight-boot/pilotlight/internal/bmc"
	"github.com/pilotlight-boot/pilotlight/internal/bmc/ipmi"
	"github.com/pilotlight-boot/pilotlight/internal/bmc/redfish"
	"github.com/pilotlight-boot/pilotlight/internal/definitions"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
	"github.com/pilotlight-boot/pilotlight/store"
)

func openBMC(ctx context.Context, b *bmc.BMC, timing bmc.Timing, trust redfish.Trust) (bmc.Controller, error) {
	switch protocol := b.Endpoint().Protocol; protocol {
	case bmc.Redfish:
		return redfish.Open(ctx, b, timing, trust)
	case bmc.IPMI:
		return ipmi.Open(ctx, b, timing)
	default:
		return nil, fmt.Errorf("there is no driver for %q", protocol)
	}
}

// ReadBMC logs in to a BMC, and returns what it says or the problem with it. It changes nothing there.
func ReadBMC(ctx context.Context, b *bmc.BMC, timing bmc.Timing, trust redfish.Trust) wire.BMCReading {
	ctx, cancel := context.WithTimeout(ctx, timing.Settle)
	defer cancel()
	reading := wire.BMCReading{BMC: b.ID}
	c, err := openBMC(ctx, b, timing, trust)
	if err == nil {
		defer c.Close()
		reading.State, err = c.Power(ctx)
	}
	if err == nil {
		var identity bmc.Identity
		identity, err = c.Identity(ctx)
		reading.UUID, reading.MACs = identity.UUID, identity.MACs
	}
	if err != nil {
		return wire.BMCReading{BMC: b.ID, Problem: b.Explain(err)}
	}
	return reading
}

// trust pins the first certificate that it is shown, durably, before the BMC is sent anything.
func (p *Power) trust(ctx context.Context, b *bmc.BMC) redfish.Trust {
	address := b.Endpoint().Address()
	return func(shown string) (pinned string, err error) {
		if p.Store.Read(func(v store.View) { pinned = v.Pinned(address) }); pinned == "" {
			err = p.Store.Update(ctx, func(tx *store.Tx) error {
				pinned = tx.Pin(address, shown)
				return nil
			})
		}
		return pinned, err
	}
}

// Read asks a BMC now, checks that it is its machine's, and records the answer.
func (p *Power) Read(ctx context.Context, id string) (wire.BMCReading, error) {
	snapshot := p.Store.Snapshot()
	b, mac := snapshot.BMC(id), snapshot.PoweredBy(id)
	if b == nil {
		return wire.BMCReading{}, definitions.NotFound.Refusef("there is no %s", definitions.KindBMC.Ref(id))
	}
	var before *lifecycle.Power
	p.Store.Read(func(v store.View) { before = v.Records.Power(mac) })
	reading := ReadBMC(ctx, b, p.Timing, p.trust(ctx, b))
	if reading.Machine = mac; mac == "" || ctx.Err() != nil {
		return reading, ctx.Err()
	}
	if reading.Problem == "" {
		p.Store.Read(func(v store.View) {
			doubt, wrong := v.DoubtIdentity(mac, b, bmc.Identity{UUID: reading.UUID, MACs: reading.MACs})
			if reading.Doubt = doubt; wrong {
				reading.State, reading.Problem, reading.Doubt = "", doubt, ""
			}
		})
	}
	_ = p.Store.Update(ctx, func(tx *store.Tx) error { // the caller has the answer all the same
		if now := tx.Records.Power(mac); now == nil || before != nil && now.Changed.Equal(before.Changed) {
			tx.ObservePower(mac, reading.State, reading.Problem) // or else an action has overtaken the reading
		}
		return nil
	})
	return reading, nil
}
