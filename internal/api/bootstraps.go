package api

import (
	"cmp"
	"context"
	"slices"

	"github.com/pilotlight-boot/pilotlight/internal/definitions"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
	"github.com/pilotlight-boot/pilotlight/store"
)

func (s *server) addBootstraps() {
	route(s, "GET /status", "get-status", "Read the state of the data directory and of every bootstrap", s.status)
	route(s, "GET /bootstraps/{id}/status", "get-bootstrap-status", "Read a bootstrap's status", s.bootstrapStatus)
	route(s, "POST /bootstraps/{id}/release", "release", "Take a bootstrap's grant from its holder", s.release)
	route(s, "POST /bootstraps/{id}/skip", "skip", "Record that a bootstrap has run and is ready elsewhere", s.skip)
	route(s, "POST /bootstraps/{id}/reset", "reset", "Forget that a bootstrap has run", s.reset)
}

type bootstrapReply = reply[lifecycle.BootstrapStatus]

func (s *server) status(context.Context, *struct{}) (*reply[wire.Status], error) {
	status := wire.Status{Version: s.Version, DataPath: s.Catalog.DataPath, Replicas: s.replicas(),
		Descriptors: s.Descriptors}
	status.Errors, status.Warnings = s.Catalog.Faults()
	status.Warnings = append(status.Warnings, s.SubnetWarnings()...)
	health := s.Store.Health()
	if health.Err != nil {
		status.Unready = health.Err.Error()
	}
	if health.TrimErr != nil {
		message := "its history is not being trimmed: " + health.TrimErr.Error()
		status.Warnings = append(status.Warnings, definitions.Fault{File: "etcd", Warning: true, Message: message})
	}
	s.Store.ReadFleet(func(v store.View) {
		status.Bootstraps, status.Rollouts, status.Move = v.Bootstraps(), v.Rollouts(), moveOf(v.View)
	})
	return replyWith(status, nil)
}

func moveOf(v lifecycle.View) *wire.Move {
	if v.NextServer == "" {
		return nil
	}
	move := &wire.Move{URL: v.NextServer}
	for m := range v.Records.All() {
		if m.Node.NextServer == v.NextServer {
			move.Told++
		} else if m.Node.Key != "" {
			move.NotTold = append(move.NotTold, lifecycle.Name(m.Node.Group, v.Address(m)))
		}
	}
	slices.Sort(move.NotTold)
	return move
}

func knownBootstrap(v lifecycle.View, id string) (lifecycle.BootstrapStatus, error) {
	status := v.Bootstrap(id)
	if !status.Defined && status.Runs == "" && len(status.Members) == 0 {
		return status, definitions.NotFound.Refusef("there is no bootstrap %q, and no record of one", id)
	}
	return status, nil
}

func (s *server) bootstrapStatus(_ context.Context, in *struct {
	ID string `path:"id"`
}) (out *bootstrapReply, err error) {
	s.Store.ReadFleet(func(v store.View) { out, err = replyWith(knownBootstrap(v.View, in.ID)) })
	return out, err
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
