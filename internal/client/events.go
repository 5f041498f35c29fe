package client

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"time"

	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
)

const (
	maxPage     = 1000
	idleTimeout = 45 * time.Second // three of the server's heartbeats
)

// EventFilter selects events. An empty field selects all.
type EventFilter struct {
	Machine, Bootstrap string
	After              uint64
}

func (f EventFilter) query(more ...string) url.Values {
	return values(append(more, "machine", f.Machine, "bootstrap", f.Bootstrap, "after", fmt.Sprint(f.After))...)
}

// Events returns the last few events, oldest first, or all if last is zero.
func (c *Client) Events(ctx context.Context, f EventFilter, last int) ([]lifecycle.Event, error) {
	events := []lifecycle.Event{}
	limit, onePage := maxPage, last > 0 && last <= maxPage
	if onePage {
		limit = last
	}
	for {
		query := f.query("limit", fmt.Sprint(limit), "latest", fmt.Sprint(onePage))
		page, err := fetch[wire.EventPage](ctx, c, call{path: "/events", query: query})
		events = append(events, page.Items...)
		f.After = page.Next
		if last > 0 {
			events = events[max(0, len(events)-last):]
		}
		if err != nil || onePage || !page.More {
			return events, err
		}
	}
}

// Follow calls each once for every event after f.After, until ctx ends or each fails.
// When the connection is lost, it calls lost and reconnects.
func (c *Client) Follow(ctx context.Context, f EventFilter, each func(lifecycle.Event) error, lost func(error)) error {
	for told := false; ; {
		connected, err := c.follow(ctx, &f, each)
		if ctx.Err() != nil {
			return nil
		} else if !IsTemporary(err) {
			return err
		}
		if connected || !told {
			lost(err)
			told = true
		}
		pause(ctx)
	}
}

// follow reads one stream until it fails, and reports whether it had connected.
func (c *Client) follow(ctx context.Context, f *EventFilter, each func(lifecycle.Event) error) (bool, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	watchdog := time.AfterFunc(idleTimeout, cancel)
	defer watchdog.Stop()
	response, err := c.send(ctx, call{path: "/events/stream", query: f.query()})
	if err != nil {
		return false, err
	}
	defer func() { _ = response.Body.Close() }()
	// Only a whole line is read: the last of a broken stream may be cut short.
	for lines := bufio.NewReader(response.Body); ; watchdog.Reset(idleTimeout) {
		line, err := lines.ReadBytes('\n')
		if err != nil {
			return true, temporary{errors.New("the server closed the event stream")}
		}
		data, isEvent := bytes.CutPrefix(line, []byte("data: "))
		if !isEvent {
			continue
		}
		var e lifecycle.Event
		if err := json.Unmarshal(data, &e); err != nil {
			return true, fmt.Errorf("read an event: %w", err)
		}
		if err := each(e); err != nil {
			return true, err
		}
		f.After = e.Seq
	}
}
