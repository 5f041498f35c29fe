package api

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/netip"

	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
	"github.com/pilotlight-boot/pilotlight/store"
)

// actOn runs an action on a machine, and returns its new status. It refuses if seen is the basis of
// another machine, as happens when a group's selector has changed.
func (s *server) actOn(ctx context.Context, name string, seen *lifecycle.MachineBasis,
	action func(*store.Tx, groups.MAC) error) (*machineReply, error) {
	out := &machineReply{}
	return out, s.act(ctx, func(tx *store.Tx) error {
		mac, err := resolve(tx.View, tx.Snapshot(), name)
		if err != nil {
			return err
		}
		if seen != nil && tx.Key(seen.MAC) != tx.Key(mac) {
			return wire.Problemf(http.StatusConflict,
				"nothing was done, because the request is for %s and what you saw was %s; look again", mac, seen.MAC)
		}
		err = action(tx, mac)
		out.Body = tx.Machines(mac)[0]
		return err
	})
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
	ek := groups.ReadFingerprint(body.TPM)
	if body.TPM != "" && (ek == "" || body.Address != "") {
		return nil, invalid("tpm", errors.New("must be sha256: and 64 hex digits, and cannot go with an address"))
	}
	return s.actOn(ctx, in.Machine, body.Seen, func(tx *store.Tx, mac groups.MAC) error {
		if ek != "" {
			return tx.ApproveTPM(mac, ek, body.Seen)
		}
		return tx.Approve(mac, address.Unmap(), body.Seen)
	})
}

func (s *server) reprovision(ctx context.Context, in *struct {
	Named
	Body *wire.Reprovision
}) (*machineReply, error) {
	body := cmp.Or(in.Body, &wire.Reprovision{})
	return s.actOn(ctx, in.Machine, body.Seen, func(tx *store.Tx, mac groups.MAC) error {
		if body.Power {
			return tx.ReprovisionWithPower(mac, body.Key, body.Seen)
		}
		return tx.Reprovision(mac, body.Key, body.Seen)
	})
}

func (s *server) reprovisionAll(ctx context.Context, in *struct{ Body wire.ReprovisionAll }) (*machinesReply, error) {
	return s.actOnAll(ctx, in.Body.Seen, func(tx *store.Tx, mac groups.MAC, seen *lifecycle.MachineBasis) error {
		if in.Body.Power {
			return tx.ReprovisionWithPower(mac, "", seen)
		}
		return tx.Reprovision(mac, "", seen)
	})
}

func (s *server) cancelReprovisions(ctx context.Context, in *struct{ Body wire.ReprovisionAll }) (
	*machinesReply, error,
) {
	return s.actOnAll(ctx, in.Body.Seen, (*store.Tx).CancelReprovision)
}

func (s *server) forget(ctx context.Context, in *struct {
	Named
	Body *wire.MachineAction
}) (*machineReply, error) {
	seen := cmp.Or(in.Body, &wire.MachineAction{}).Seen
	return s.actOn(ctx, in.Machine, seen, func(tx *store.Tx, mac groups.MAC) error { return tx.Forget(mac, seen) })
}

func (s *server) replace(ctx context.Context, in *struct {
	Named
	Body wire.Replace
}) (*machineReply, error) {
	var moved lifecycle.MachineStatus
	_, err := s.actOn(ctx, in.Machine, in.Body.Seen, func(tx *store.Tx, mac groups.MAC) error {
		board, err := resolve(tx.View, tx.Snapshot(), in.Body.With)
		if err == nil {
			err = tx.Replace(mac, board, in.Body.Seen)
			moved = tx.Machines(board)[0]
		}
		return err
	})
	return replyWith(moved, err)
}

// actOnAll runs an action on all the machines, or on none.
func (s *server) actOnAll(ctx context.Context, all []lifecycle.MachineBasis,
	action func(*store.Tx, groups.MAC, *lifecycle.MachineBasis) error) (*machinesReply, error) {
	var macs []groups.MAC
	for i, seen := range all {
		mac, err := groups.ParseMAC(string(seen.MAC))
		if err != nil {
			return nil, invalid(fmt.Sprintf("seen[%d].mac", i), err)
		}
		macs = append(macs, mac)
	}
	var machines []lifecycle.MachineStatus
	err := s.act(ctx, func(tx *store.Tx) error {
		for i, mac := range macs {
			if err := action(tx, mac, &all[i]); err != nil {
				return err
			}
		}
		machines = tx.Machines(macs...)
		return nil
	})
	return listOr(machines, err)
}
