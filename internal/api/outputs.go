package api

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/pilotlight-boot/pilotlight/internal/definitions"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
	"github.com/pilotlight-boot/pilotlight/store"
)

// outputRoute is the route of an output as echo spells it.
const outputRoute = "/bootstraps/:id/outputs/:name"

func (s *server) addOutputs() {
	route(s, "GET /bootstraps/{id}/outputs/{name}", "read-output",
		"Read one of a bootstrap's outputs. It needs a read-write token, and is recorded", s.readOutput,
		func(op *huma.Operation) {
			op.Responses = map[string]*huma.Response{"200": {
				Description: "The output's bytes.", Content: map[string]*huma.MediaType{"application/octet-stream": {}},
			}}
		})
}

type outputReply struct {
	ContentType string `header:"Content-Type"`
	Body        []byte
}

func knownOutput(snapshot *definitions.Snapshot, id, name string) error {
	switch names := snapshot.Bootstrap(id).OutputNames(); {
	case snapshot.Bootstrap(id) == nil:
		return definitions.NotFound.Refusef("there is no bootstrap %q", id)
	case len(names) == 0:
		return definitions.NotFound.Refusef("bootstrap %q has no outputs; add %q to its definition", id, name)
	case !slices.Contains(names, name):
		return definitions.NotFound.Refusef("bootstrap %q has no output %q; it has %s", id, name, strings.Join(names, ", "))
	}
	return nil
}

func (s *server) readOutput(ctx context.Context, in *struct {
	ID   string `path:"id"`
	Name string `path:"name"`
	Hold int    `query:"hold" default:"30" minimum:"0" maximum:"3600" doc:"The longest to wait for it, in seconds."`
}) (*outputReply, error) {
	held, cancel := context.WithTimeout(ctx, time.Duration(in.Hold)*time.Second)
	defer cancel()
	for {
		var value []byte
		var waiting string
		var version store.Version
		err := s.act(ctx, func(tx *store.Tx) error {
			err := knownOutput(tx.Snapshot(), in.ID, in.Name)
			if err == nil {
				value, waiting = tx.ReadOutput(in.ID, in.Name)
			}
			version = tx.Version
			return err
		})
		if err != nil || waiting == "" {
			return &outputReply{"application/octet-stream", value}, err
		}
		if held.Err() != nil || !s.Store.Wait(held, version, store.GateTopic(in.ID), store.DefinitionsTopic) {
			problem := wire.Problemf(http.StatusConflict, "waiting for %s", waiting)
			problem.Type = wire.TypeOutputPending
			return nil, problem
		}
	}
}
