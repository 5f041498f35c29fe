package api

import (
	"context"
	"fmt"
	"net/http"

	"github.com/pilotlight-boot/pilotlight/internal/definitions"

	"github.com/pilotlight-boot/pilotlight/internal/wire"
)

func (s *server) addDefinitions() {
	addKind[wire.Group](s, definitions.KindGroup)
	addKind[wire.Profile](s, definitions.KindProfile)
	addKind[wire.Bundle](s, definitions.KindBundle)
	addKind[wire.Bootstrap](s, definitions.KindBootstrap)
	addKind[wire.Template](s, definitions.KindIgnition)
	addKind[wire.Template](s, definitions.KindGeneric)
	addKind[wire.Template](s, definitions.KindCloud)
	addKind[wire.Template](s, definitions.KindIPXE)

	route(s, "POST /apply", "apply", "Write and delete many definitions in one transaction",
		func(ctx context.Context, in *struct{ Body wire.Apply }) (*reply[wire.Applied], error) {
			return replyWith(s.Catalog.Apply(ctx, callerOf(ctx).Name, &in.Body))
		})
	route(s, "POST /adopt", "adopt", "Hand files of the data directory over to the API",
		func(ctx context.Context, in *struct{ Body wire.Adopt }) (*reply[wire.List[wire.Adopted]], error) {
			adopted, err := s.Catalog.Adopt(ctx, callerOf(ctx).Name, in.Body)
			if err != nil {
				return nil, err
			}
			return list(adopted)
		})
	route(s, "DELETE /holds/{id}", "unhold", "Stop holding the machines of a group that has gone away",
		func(ctx context.Context, in *struct {
			ID string `path:"id"`
		}) (*struct{}, error) {
			return nil, s.Catalog.Unhold(ctx, callerOf(ctx).Name, in.ID)
		})
}

// Conditional holds a write's preconditions. It is exported for huma to see.
type Conditional struct {
	IfMatch     string `header:"If-Match" doc:"Write only over the object with this ETag."`
	IfNoneMatch string `header:"If-None-Match" doc:"With *, write only if there is no such object."`
}

func (c Conditional) on(ref definitions.Ref) []wire.Condition {
	return []wire.Condition{{Ref: ref, IfMatch: c.IfMatch, IfNoneMatch: c.IfNoneMatch}}
}

// tagged is a response with an ETag.
type tagged[T any] struct {
	Status int
	ETag   string `header:"ETag"`
	Body   T
}

// kind serves the routes of one kind of definition.
type kind[T any, P object[T]] struct {
	*server
	name definitions.Kind
}

type object[T any] interface {
	*T
	wire.Object
}

func addKind[T any, P object[T]](s *server, name definitions.Kind) {
	k, path, id, noun := kind[T, P]{s, name}, wire.Collection(name), string(name), string(name)
	if name.IsTemplate() {
		id, noun = id+"-template", noun+" template"
	}
	route(s, "GET "+path, "list-"+id+"s", "List every "+noun, k.list)
	route(s, "GET "+path+"/{id}", "get-"+id, "Read one "+noun, k.get)
	route(s, "PUT "+path+"/{id}", "put-"+id, "Create or replace one "+noun, k.put)
	route(s, "DELETE "+path+"/{id}", "delete-"+id, "Delete one "+noun, k.delete)
}

func (k kind[T, P]) list(ctx context.Context, _ *struct{}) (*reply[wire.List[T]], error) {
	var items []T
	for _, o := range k.Catalog.List(k.name) {
		items = append(items, *k.shown(ctx, o).(P))
	}
	return list(items)
}

func (k kind[T, P]) get(ctx context.Context, in *struct {
	ID string `path:"id"`
}) (*tagged[T], error) {
	ref := definitions.Ref{Kind: k.name, ID: in.ID}
	o := k.Catalog.Get(ref)
	if o == nil {
		return nil, wire.NoSuch("there is no %s", ref)
	}
	o = k.shown(ctx, o)
	return &tagged[T]{http.StatusOK, o.About().ETag, *o.(P)}, nil
}

func (k kind[T, P]) put(ctx context.Context, in *struct {
	ID string `path:"id"`
	Conditional
	Body T
}) (*tagged[T], error) {
	ref, sent := definitions.Ref{Kind: k.name, ID: in.ID}, P(&in.Body)
	if own := sent.Ref(); own.ID != "" && own.ID != ref.ID || own.Kind != "" && own.Kind != ref.Kind {
		return nil, invalid("id", fmt.Errorf("the body is of %s and the URL of %s; make them agree", own, ref))
	}
	sent.SetRef(ref)
	request := &wire.Apply{Conditions: in.on(ref)}
	request.Add(sent)
	applied, err := k.Catalog.Apply(ctx, callerOf(ctx).Name, request)
	if err != nil {
		return nil, err
	}
	change := applied.Changes[0]
	out := &tagged[T]{http.StatusOK, change.ETag, *change.Object.(P)}
	if change.Action == wire.Created {
		out.Status = http.StatusCreated
	}
	return out, nil
}

func (k kind[T, P]) delete(ctx context.Context, in *struct {
	ID string `path:"id"`
	Conditional
}) (*struct{}, error) {
	ref := definitions.Ref{Kind: k.name, ID: in.ID}
	_, err := k.Catalog.Apply(ctx, callerOf(ctx).Name, &wire.Apply{Delete: []definitions.Ref{ref}, Conditions: in.on(ref)})
	return nil, err
}
