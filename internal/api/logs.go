package api

import (
	"context"

	"github.com/pilotlight-boot/pilotlight/assets"
	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/steplog"
	"github.com/pilotlight-boot/pilotlight/store"
)

func (s *server) machineLog(ctx context.Context, in *struct {
	Named
	After uint64 `query:"after" doc:"Leave out the lines up to and including this id."`
}) (_ *reply[steplog.Log], err error) {
	var mac groups.MAC
	var secrets assets.Secrets
	s.Store.Read(func(v store.View) {
		mac, err = resolveKnown(v, in.Machine)
		if m := v.Record(mac); m != nil {
			mac, secrets.Outputs = m.MAC, v.Quotable(*m, "", "").Outputs
		}
	})
	if err != nil {
		return nil, err
	}
	log := s.ReadLog(ctx, mac, in.After)
	// The lines were redacted as they came, when some of the outputs may not have been made.
	if len(secrets.Outputs) > 0 && len(log.Lines) > 0 {
		log.Lines = steplog.Edit(log.Lines, secrets.Redact)
	}
	return replyWith(log, nil)
}
