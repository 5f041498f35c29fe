package api

import (
	"context"

	"github.com/pilotlight-boot/pilotlight/internal/definitions"

	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
	"github.com/pilotlight-boot/pilotlight/store"
)

func (s *server) addBootstraps() {
	route(s, "GET /status", "get-status", "Read the state of the data directory and of every bootstrap", s.status)
	route(s, "GET /bootstraps/{id}/status", "get-bootstrap-status", "Read what a bootstrap is waiting for", s.bootstrapStatus)
	route(s, "POST /bootstraps/{id}/release", "release", "Take a bootstrap's grant from its holder", s.release)
	route(s, "POST /bootstraps/{id}/skip", "skip", "Record that a bootstrap has run and is ready elsewhere", s.skip)
	route(s, "POST /bootstraps/{id}/reset", "reset", "Forget that a bootstrap has run", s.reset)
}

type bootstrapReply = reply[lifecycle.BootstrapStatus]

func (s *server) status(context.Context, *struct{}) (*reply[wire.Status], error) {
	status := wire.Status{Version: s.Version, DataPath: s.Catalog.DataPath}
	status.Replicas = s.replicas()
	if err := s.Store.Health().Err; err != nil {
		status.Unready = err.Error()
	}
	status.Errors, status.Warnings = s.Catalog.Faults()
	if err := s.Store.Health().TrimErr; err != nil {
		status.Warnings = append(status.Warnings, definitions.Fault{File: "etcd", Warning: true, Message: "its history is not being trimmed: " + err.Error()})
	}
	s.Store.Read(func(v store.View) { status.Bootstraps = v.Bootstraps() })
	return replyWith(status, nil)
}

func knownBootstrap(v lifecycle.View, id string) (lifecycle.BootstrapStatus, error) {
	status := v.Bootstrap(id)
	if !status.Defined && status.Runs == "" && len(status.Members) == 0 {
		return status, wire.NoSuch("there is no bootstrap %q, and no record of one", id)
	}
	return status, nil
}

func (s *server) bootstrapStatus(_ context.Context, in *struct {
	ID string `path:"id"`
}) (out *bootstrapReply, err error) {
	s.Store.Read(func(v store.View) { out, err = replyWith(knownBootstrap(v.View, in.ID)) })
	return out, err
}
