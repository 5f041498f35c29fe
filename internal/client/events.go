package client

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
)

const (
	maxPage = 1000
	// silentFor is three of the server's heartbeats.
	silentFor = 45 * time.Second
)

// EventFilter selects events. An empty field selects all.
type EventFilter struct {
	Machine, Bootstrap string
	After              uint64
}

func (f EventFilter) query(more ...string) url.Values {
	return values(append(more, "machine", f.Machine, "bootstrap", f.Bootstrap, "after", strconv.FormatUint(f.After, 10))...)
}

// Events returns the last few events, oldest first, or all if last is zero.
func (c *Client) Events(ctx context.Context, f EventFilter, last int) ([]lifecycle.Event, error) {
	events := []lifecycle.Event{}
	limit, onePage := maxPage, last > 0 && last <= maxPage
	if onePage {
		limit = last
	}
	for {
		page, err := fetch[wire.EventPage](ctx, c, call{method: http.MethodGet, path: "/events",
			query: f.query("limit", strconv.Itoa(limit), "latest", strconv.FormatBool(onePage))})
		events, f.After = append(events, page.Items...), page.Next
		if last > 0 {
			events = events[max(0, len(events)-last):]
		}
		if err != nil || onePage || !page.More {
			return events, err
		}
	}
}

// Follow hands over each event after f.After, once, until ctx ends or each fails.
// It resumes when the server comes back, and tells away when it goes.
func (c *Client) Follow(ctx context.Context, f EventFilter, each func(lifecycle.Event) error, away func(error)) error {
	for told := false; ; {
		connected, err := c.follow(ctx, &f, each)
		if ctx.Err() != nil {
			return nil
		} else if !IsAway(err) {
			return err
		}
		if connected || !told {
			away(err)
			told = true
		}
		pause(ctx)
	}
}

func (c *Client) follow(ctx context.Context, f *EventFilter, each func(lifecycle.Event) error) (connected bool, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	watchdog := time.AfterFunc(silentFor, cancel)
	defer watchdog.Stop()
	response, err := c.send(ctx, call{method: http.MethodGet, path: "/events/stream", query: f.query()})
	if err != nil {
		return false, err
	}
	defer func() { _ = response.Body.Close() }()
	// Only a whole line is read: the last of a broken stream may be cut short.
	for lines := bufio.NewReader(response.Body); ; watchdog.Reset(silentFor) {
		line, err := lines.ReadBytes('\n')
		if err != nil {
			return true, errAway{errors.New("the server has ended the stream of events")}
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
