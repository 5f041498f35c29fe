package api

import (
	"context"

	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
	"github.com/pilotlight-boot/pilotlight/store"
)

func (s *server) addPower() {
	route(s, "POST /machines/{machine}/power", "power", "Queue a power action; the machine's status shows how it ends",
		func(ctx context.Context, in *struct {
			Named
			Body wire.Power
		}) (*machineReply, error) {
			return s.actOn(ctx, in.Machine, in.Body.Seen, func(tx *store.Tx, mac groups.MAC) error {
				return tx.RequestPower(mac, in.Body.PowerRequest, in.Body.Seen)
			})
		})
	route(s, "POST /power", "power-all", "Queue a power action for several machines, all or none",
		func(ctx context.Context, in *struct{ Body wire.PowerAll }) (*machinesReply, error) {
			return s.actOnAll(ctx, in.Body.Seen, func(tx *store.Tx, mac groups.MAC, seen *lifecycle.MachineBasis) error {
				return tx.RequestPower(mac, in.Body.PowerRequest, seen)
			})
		})
	route(s, "GET /bmcs/{id}/power", "read-bmc", "Ask a BMC for its machine's power and identity",
		func(ctx context.Context, in *ByID) (*reply[wire.BMCReading], error) {
			return replyWith(s.ReadBMC(ctx, in.ID))
		})
}
