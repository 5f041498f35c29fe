package api

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/pilotlight-boot/pilotlight/internal/wire"
	"github.com/pilotlight-boot/pilotlight/store"
)

const (
	streamPage = 500
	// heartbeat lets both ends of a quiet stream tell that the other has gone.
	heartbeat = 15 * time.Second
)

func (s *server) addEvents() {
	route(s, "GET /events", "list-events", "Read a page of events, oldest first", s.listEvents)
	route(s, "GET /events/stream", "stream-events", "Follow events as server-sent events", s.streamEvents,
		streams("text/event-stream", "", "Each event has its seq as id, and its JSON as data."))
}

// EventFilter selects events. It is exported because huma ignores unexported embedded structs.
type EventFilter struct {
	Machine   string `query:"machine" doc:"A MAC address, or the id of a group that selects one."`
	Bootstrap string `query:"bootstrap" doc:"Only the events of this bootstrap and its members."`
	Own       bool   `query:"own" doc:"With bootstrap, leave out its members' events."`
	After     uint64 `query:"after" doc:"Only events with a greater seq."`
}

func (s *server) query(f EventFilter, limit int) (q store.EventQuery, err error) {
	q = store.EventQuery{Bootstrap: f.Bootstrap, Own: f.Own && f.Bootstrap != "", After: f.After, Limit: limit}
	if f.Machine != "" {
		s.Store.Read(func(v store.View) {
			if q.Machine, err = resolve(v.View, v.Snapshot, f.Machine); err == nil {
				q.Machine = v.Key(q.Machine)
			}
		})
	}
	return q, err
}

func (s *server) listEvents(_ context.Context, in *struct {
	EventFilter
	Limit  int  `query:"limit" default:"100" minimum:"1" maximum:"1000"`
	Latest bool `query:"latest" doc:"Return the newest events instead of the oldest."`
}) (*reply[wire.EventPage], error) {
	q, err := s.query(in.EventFilter, in.Limit+1) // one more shows whether there are more
	if err != nil {
		return nil, err
	}
	q.Latest = in.Latest
	events, err := s.Store.Events(q)
	page := wire.EventPage{Items: events, Next: in.After, More: len(events) > in.Limit}
	if page.More && in.Latest {
		page.Items = events[1:]
	} else if page.More {
		page.Items = events[:in.Limit]
	}
	if n := len(page.Items); n > 0 {
		page.Next = page.Items[n-1].Seq
	}
	return replyWith(page, err)
}

func (s *server) streamEvents(ctx context.Context, in *struct {
	EventFilter
	LastEventID string `header:"Last-Event-ID" doc:"Resume after this event. It overrides the after parameter."`
}) (*huma.StreamResponse, error) {
	q, err := s.query(in.EventFilter, streamPage)
	if err != nil {
		return nil, err
	}
	if in.LastEventID != "" {
		q.After, err = strconv.ParseUint(in.LastEventID, 10, 64)
		if err != nil {
			return nil, invalid("Last-Event-ID", errors.New("must be the id of an event"))
		}
	}
	return &huma.StreamResponse{Body: func(h huma.Context) {
		h.SetHeader("Content-Type", "text/event-stream")
		if w, ok := h.BodyWriter().(http.ResponseWriter); ok {
			reason := s.stream(ctx, w, q)
			s.Log.Debug("an event stream ended", "reason", reason)
		}
	}}, nil
}

func (s *server) stream(ctx context.Context, w http.ResponseWriter, q store.EventQuery) error {
	control := http.NewResponseController(w)
	for quiet := true; ctx.Err() == nil; {
		if _, known := s.identify(callerOf(ctx).secret, ""); !known {
			return errors.New("its token was revoked")
		}
		if err := s.Store.Health().Err; errors.Is(err, store.ErrNoQuorum) {
			return err // so that the client fails over to another replica
		}
		var version store.Version
		s.Store.Read(func(v store.View) { version = v.Version })
		events, err := s.Store.Events(q)
		_ = control.SetWriteDeadline(time.Now().Add(2 * heartbeat)) // not every writer has one
		if quiet {
			_, _ = io.WriteString(w, ":\n\n") // Flush reports a broken connection
		}
		for _, e := range events {
			data, _ := json.Marshal(e) // it was read from JSON
			_, writeErr := fmt.Fprintf(w, "id: %d\ndata: %s\n\n", e.Seq, data)
			err = errors.Join(err, writeErr)
			q.After = e.Seq
		}
		if err := errors.Join(err, control.Flush()); err != nil {
			return err
		}
		quiet = false
		if len(events) < q.Limit {
			pause, stop := context.WithTimeout(ctx, heartbeat)
			quiet = !s.Store.Wait(pause, version, store.EventsTopic)
			stop()
		}
	}
	return ctx.Err()
}
