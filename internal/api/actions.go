package api

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/netip"

	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
	"github.com/pilotlight-boot/pilotlight/store"
)

func (s *server) actOn(ctx context.Context, name string, action func(*store.Tx, groups.MAC) error) (*machineReply, error) {
	out := &machineReply{}
	return out, s.act(ctx, func(tx *store.Tx) error {
		mac, err := resolve(tx.Snapshot(), name)
		if err == nil {
			err = action(tx, mac)
			out.Body = tx.Machines(mac)[0]
		}
		return err
	})
}

// sameMachine refuses a basis that is another machine's: a group's id may have come to stand for another.
func sameMachine(tx *store.Tx, mac groups.MAC, seen *lifecycle.MachineBasis) error {
	if seen != nil && tx.Key(seen.MAC) != tx.Key(mac) {
		return wire.Problemf(http.StatusConflict, "nothing was done, because the request is for %s and what you saw was %s; look again", mac, seen.MAC)
	}
	return nil
}

func (s *server) approve(ctx context.Context, in *struct {
	Named
	Body *wire.Approve
}) (*machineReply, error) {
	body := cmp.Or(in.Body, &wire.Approve{})
	address, err := netip.ParseAddr(body.Address)
	if err != nil && body.Address != "" {
		return nil, invalid("address", fmt.Errorf("%q is not an IP address", body.Address))
	}
	return s.actOn(ctx, in.Machine, func(tx *store.Tx, mac groups.MAC) error {
		if err := sameMachine(tx, mac, body.Seen); err != nil {
			return err
		}
		return tx.Approve(mac, address.Unmap(), body.Seen)
	})
}

func (s *server) reprovision(ctx context.Context, in *struct {
	Named
	Body *wire.Reprovision
}) (*machineReply, error) {
	body := cmp.Or(in.Body, &wire.Reprovision{})
	return s.actOn(ctx, in.Machine, func(tx *store.Tx, mac groups.MAC) error {
		if err := sameMachine(tx, mac, body.Seen); err != nil {
			return err
		}
		return tx.Reprovision(mac, body.Key, body.Seen)
	})
}

func (s *server) reprovisionAll(ctx context.Context, in *struct{ Body wire.ReprovisionAll }) (*reply[wire.List[lifecycle.MachineStatus]], error) {
	var macs []groups.MAC
	for i, seen := range in.Body.Seen {
		mac, err := groups.ParseMAC(string(seen.MAC))
		if err != nil {
			return nil, invalid(fmt.Sprintf("seen[%d].mac", i), err)
		}
		macs = append(macs, mac)
	}
	var machines []lifecycle.MachineStatus
	err := s.act(ctx, func(tx *store.Tx) error {
		for i, mac := range macs {
			if err := tx.Reprovision(mac, "", &in.Body.Seen[i]); err != nil {
				return err
			}
		}
		machines = tx.Machines(macs...)
		return nil
	})
	if err != nil {
		return nil, err
	}
	return list(machines)
}

func (s *server) actOnGate(ctx context.Context, id string, action func(*store.Tx) error) (*bootstrapReply, error) {
	out := &bootstrapReply{}
	return out, s.act(ctx, func(tx *store.Tx) error {
		_, err := knownBootstrap(tx.View, id)
		if err == nil {
			err = action(tx)
			out.Body = tx.Bootstrap(id)
		}
		return err
	})
}

type gateAction struct {
	ID   string `path:"id"`
	Body *wire.GateAction
}

func (s *server) release(ctx context.Context, in *gateAction) (*bootstrapReply, error) {
	seen := cmp.Or(in.Body, &wire.GateAction{}).Seen
	return s.actOnGate(ctx, in.ID, func(tx *store.Tx) error { return tx.ReleaseGrant(in.ID, seen) })
}

func (s *server) skip(ctx context.Context, in *gateAction) (*bootstrapReply, error) {
	seen := cmp.Or(in.Body, &wire.GateAction{}).Seen
	return s.actOnGate(ctx, in.ID, func(tx *store.Tx) error { return tx.Skip(in.ID, seen) })
}

func (s *server) reset(ctx context.Context, in *struct {
	ID   string `path:"id"`
	Body *wire.Reset
}) (*bootstrapReply, error) {
	body := cmp.Or(in.Body, &wire.Reset{})
	return s.actOnGate(ctx, in.ID, func(tx *store.Tx) error { return tx.Reset(in.ID, body.Reprovision, body.Seen) })
}
