package api

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"reflect"

	"github.com/danielgtaylor/huma/v2"

	"github.com/pilotlight-boot/pilotlight/internal/definitions"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
)

func (s *server) addDefinitions() {
	for _, name := range definitions.Kinds() {
		kind{s, name}.addRoutes()
	}
	route(s, "POST /apply", "apply", "Write and delete many definitions in one transaction",
		func(ctx context.Context, in *struct{ Body wire.Apply }) (*reply[wire.Applied], error) {
			return replyWith(s.Catalog.Apply(ctx, callerOf(ctx).Name, &in.Body))
		}, s.accepts(wire.ApplyShape(), "Apply"))
	route(s, "POST /adopt", "adopt", "Hand files of the data directory over to the API",
		func(ctx context.Context, in *struct{ Body wire.Adopt }) (*reply[wire.List[wire.Adopted]], error) {
			return listOr(s.Catalog.Adopt(ctx, callerOf(ctx).Name, in.Body))
		})
	route(s, "DELETE /holds/{id}", "unhold", "Stop holding the machines of a group that has gone away",
		func(ctx context.Context, in *ByID) (*struct{}, error) {
			return nil, s.Catalog.Unhold(ctx, callerOf(ctx).Name, in.ID)
		})
}

// ByID is the id in a route's path. It is exported for huma to see.
type ByID struct {
	ID string `path:"id"`
}

// Conditional has a write's preconditions. It is exported for huma to see.
type Conditional struct {
	IfMatch     string `header:"If-Match" doc:"Write only over the object with this ETag."`
	IfNoneMatch string `header:"If-None-Match" doc:"With *, write only if there is no such object."`
}

func (c Conditional) on(ref definitions.Ref) wire.Condition {
	return wire.Condition{Ref: ref, IfMatch: c.IfMatch, IfNoneMatch: c.IfNoneMatch}
}

// tagged is a response with an ETag.
type tagged[T any] struct {
	Status int
	ETag   string `header:"ETag"`
	Body   T
}

// kind serves the routes of one kind of definition. huma takes a body's schema from a handler's
// types, which here are the same for every kind, so each route is given its schemas.
type kind struct {
	*server
	name definitions.Kind
}

func (k kind) addRoutes() {
	path, id, noun := wire.Collection(k.name), string(k.name), string(k.name)
	if k.name.IsTemplate() {
		id, noun = id+"-template", noun+" template"
	}
	one := reflect.TypeOf(k.name.New()).Elem()
	many := reflect.StructOf([]reflect.StructField{{Name: "Items", Type: reflect.SliceOf(one), Tag: `json:"items"`}})
	route(k.server, "GET "+path, "list-"+id+"s", "List every "+noun, k.list, k.returns(many, "List"+one.Name()))
	path += "/{id}"
	route(k.server, "GET "+path, "get-"+id, "Read one "+noun, k.get, k.returns(one, ""))
	route(k.server, "PUT "+path, "put-"+id, "Create or replace one "+noun, k.put, k.accepts(one, ""), k.returns(one, ""))
	route(k.server, "DELETE "+path, "delete-"+id, "Delete one "+noun, k.delete)
}

// content describes a JSON body of type t. The name is needed only if t has none.
func (s *server) content(t reflect.Type, name string) map[string]*huma.MediaType {
	schemas := s.api.OpenAPI().Components.Schemas
	return map[string]*huma.MediaType{"application/json": {Schema: schemas.Schema(t, true, name)}}
}

func (s *server) accepts(t reflect.Type, name string) func(*huma.Operation) {
	return func(op *huma.Operation) {
		op.RequestBody = &huma.RequestBody{Required: true, Content: s.content(t, name)}
	}
}

func (s *server) returns(t reflect.Type, name string) func(*huma.Operation) {
	return func(op *huma.Operation) {
		op.Responses = map[string]*huma.Response{"200": {Content: s.content(t, name)}}
	}
}

func (k kind) list(ctx context.Context, _ *struct{}) (*reply[any], error) {
	items := []definitions.Object{}
	for _, o := range k.Catalog.List(k.name) {
		items = append(items, k.shown(ctx, o))
	}
	return &reply[any]{wire.List[definitions.Object]{Items: items}}, nil
}

func (k kind) get(ctx context.Context, in *ByID) (*tagged[definitions.Object], error) {
	o := k.Catalog.Get(k.name.Ref(in.ID))
	if o == nil {
		return nil, definitions.NotFound.Refusef("there is no %s", k.name.Ref(in.ID))
	}
	o = k.shown(ctx, o)
	return &tagged[definitions.Object]{http.StatusOK, o.About().ETag, o}, nil
}

func (k kind) put(ctx context.Context, in *struct {
	ByID
	Conditional
	Body json.RawMessage
}) (*tagged[definitions.Object], error) {
	ref, sent := k.name.Ref(in.ID), k.name.New()
	if err := json.Unmarshal(in.Body, sent); err != nil {
		return nil, invalid("body", err)
	}
	if own := sent.Ref(); own.ID != "" && own.ID != ref.ID || own.Kind != "" && own.Kind != ref.Kind {
		return nil, invalid("id", fmt.Errorf("the body is of %s and the URL of %s; make them agree", own, ref))
	}
	sent.SetRef(ref)
	request := &wire.Apply{Objects: []definitions.Object{sent}, Conditions: []wire.Condition{in.on(ref)}}
	applied, err := k.Catalog.Apply(ctx, callerOf(ctx).Name, request)
	if err != nil {
		return nil, err
	}
	change := applied.Changes[0]
	out := &tagged[definitions.Object]{http.StatusOK, change.ETag, change.Object}
	if change.Action == wire.Created {
		out.Status = http.StatusCreated
	}
	return out, nil
}

func (k kind) delete(ctx context.Context, in *struct {
	ByID
	Conditional
}) (*struct{}, error) {
	ref := k.name.Ref(in.ID)
	request := &wire.Apply{Delete: []definitions.Ref{ref}, Conditions: []wire.Condition{in.on(ref)}}
	_, err := k.Catalog.Apply(ctx, callerOf(ctx).Name, request)
	return nil, err
}
