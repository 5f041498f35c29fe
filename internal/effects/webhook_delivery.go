package effects

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/store"
)

// No status tells a wrong secret from a message that the receiver can never take. So a message
// is given up only on evidence: it failed, the receiver then took a later one, and it still fails.

const (
	firstPause, maxPause = 250 * time.Millisecond, time.Minute
	// offersAtOnce bounds the later messages that are offered after each failed try.
	offersAtOnce = 8
	// remindEvery is the number of tries between two warnings about one message.
	remindEvery = 15
)

// patience returns how many tries in a row must fail with a status before the message itself
// is suspected. Where the status says that the receiver is away or busy, that takes about an hour.
func patience(status int) int {
	switch status {
	case 0, http.StatusRequestTimeout, http.StatusTooManyRequests, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return 64
	}
	return 4
}

// evidence is what the receiver has made of messages that the cursor has not yet passed.
type evidence struct {
	// failed have been tried in vain. Those that had when a later one was taken are suspects.
	failed, suspects map[string]bool
	// taken were delivered out of turn.
	taken map[string]bool
	// offered is the Seq of the last event whose messages were offered out of turn.
	offered uint64
}

func newEvidence() evidence {
	return evidence{failed: map[string]bool{}, suspects: map[string]bool{}, taken: map[string]bool{}}
}

// deliver returns false if this server stops sending before the message is sent or given up.
func (s *Sender) deliver(ctx context.Context, m message) bool {
	id := m.id()
	defer s.forget(id)
	if s.taken[id] {
		return true
	}
	wait, failures := firstPause, 0
	for s.sending(ctx) {
		status, err := s.post(ctx, m)
		if err == nil {
			s.delivered(id)
			return true
		} else if ctx.Err() != nil {
			return false
		}
		s.failed[id] = true
		failures++
		if failures >= patience(status) && s.suspects[id] {
			s.giveUp(ctx, m, err)
			return true
		}
		if failures%remindEvery == 1 {
			s.Log.Warn("a webhook failed, and will be tried again; check the receiver, and that it has webhook.secret", "seq", m.Data.Seq, "tries", failures, "error", err)
			s.save(ctx)
		}
		s.observe(Retried)
		if failures >= patience(status) && s.offerLater(ctx, m) {
			wait, failures = firstPause, 0 // the receiver may just have been mended
		}
		s.rest(ctx, wait, status != 0)
		wait = min(2*wait, maxPause)
	}
	return false
}

// rest pauses between two tries. A replica that has reached the receiver keeps its turn meanwhile:
// another would fare no better, and would have to gather the evidence again.
func (s *Sender) rest(ctx context.Context, d time.Duration, reached bool) {
	for ; d > 0 && pause(ctx, min(d, pulseEvery)); d -= pulseEvery {
		if !reached || s.Replica == "" || time.Since(s.pulsed) < pulseEvery {
			continue
		}
		s.pulsed = time.Now()
		_ = s.Store.Update(ctx, func(tx *store.Tx) error { // or else another replica takes over
			if cursor := tx.Cursor(s.cursor.Name); s.owns(cursor) {
				cursor.Pulse++
				tx.PutCursor(cursor)
			}
			return nil
		})
	}
}

func (e *evidence) forget(id string) {
	delete(e.failed, id)
	delete(e.suspects, id)
	delete(e.taken, id)
}

func (s *Sender) delivered(id string) {
	if s.failed[id] { // so the receiver was at fault, and no message is suspect
		s.Log.Info("webhooks are being delivered again")
		clear(s.failed)
		clear(s.suspects)
	}
	s.observe(Delivered)
}

// offerLater offers a few of the messages after one that keeps failing, and reports whether the
// receiver took one. Each call goes on where the last left off, and wraps around at the latest.
func (s *Sender) offerLater(ctx context.Context, stuck message) bool {
	events, _ := s.Store.Events(store.EventQuery{After: max(s.offered, stuck.Data.Seq), Limit: page}) // send logs a failure
	offers := 0
	for _, e := range events {
		if offers >= offersAtOnce {
			return false
		}
		s.offered = e.Seq
		for _, m := range messagesOf(e) {
			if s.taken[m.id()] || s.suspects[m.id()] {
				continue
			}
			offers++
			if s.offer(ctx, m) {
				return true
			}
		}
	}
	if len(events) < page {
		s.offered = 0
	}
	return false
}

// offer sends a message out of turn.
func (s *Sender) offer(ctx context.Context, m message) (taken bool) {
	if _, err := s.post(ctx, m); err != nil {
		s.failed[m.id()] = true
		s.observe(Retried)
		return false
	}
	s.taken[m.id()] = true
	for id := range s.failed {
		s.suspects[id] = true
	}
	s.observe(Delivered)
	return true
}

// giveUp leaves an event, of a kind that no receiver is sent, so that the loss is on record.
func (s *Sender) giveUp(ctx context.Context, m message, cause error) {
	s.Log.Error("a webhook was given up, as the receiver takes later ones", "seq", m.Data.Seq, "type", m.Type, "error", cause)
	s.observe(Dropped)
	text := fmt.Sprintf("the webhook %s for event %d was given up, as %s takes later ones but not this: %v", m.Type, m.Data.Seq, s.host, cause)
	_ = s.Store.Record(ctx, lifecycle.Event{Kind: "undelivered", Message: text}) // the log has it too
}

func (s *Sender) post(ctx context.Context, m message) (status int, _ error) {
	body, _ := json.Marshal(m) // it was read from JSON
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, s.URL, bytes.NewReader(body))
	if err != nil {
		return 0, err
	}
	request.Header = sign(s.Key, m.id(), body, time.Now())
	response, err := s.client.Do(request)
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return 0, failed.Err // without the URL
	}
	defer func() { _ = response.Body.Close() }()
	_, _ = io.CopyN(io.Discard, response.Body, 64<<10) // so that the connection can be used again
	if response.StatusCode/100 != 2 {
		return response.StatusCode, fmt.Errorf("it answered with status %d", response.StatusCode)
	}
	return response.StatusCode, nil
}
