package effects

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"time"

	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/store"
)

// No status tells a wrong secret from a message that the receiver can never accept. So a message
// is given up only on evidence: it failed, the receiver then accepted a later one, and it still fails.

const (
	firstPause, maxPause = 250 * time.Millisecond, time.Minute
	// offersAtOnce bounds the later messages that are offered after each failed try.
	offersAtOnce = 8
	// remindEvery is the number of tries between two warnings about one message.
	remindEvery = 15
)

// triesBeforeSuspecting returns how many tries in a row must fail before the message itself is
// suspected. If the status says that the receiver is down or busy, that takes about an hour.
func triesBeforeSuspecting(status int) int {
	switch status {
	case 0, http.StatusRequestTimeout, http.StatusTooManyRequests,
		http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return 64
	}
	return 4
}

type idSet map[string]bool

// evidence is how the receiver has answered the messages that the cursor has not yet passed.
type evidence struct {
	// suspects had failed when a later message was accepted. accepted were delivered out of turn.
	failed, suspects, accepted idSet
	// offered is the Seq of the last event whose messages were offered out of turn.
	offered uint64
}

// deliver returns false if this server stops sending before the message is sent or given up.
func (w *Webhook) deliver(ctx context.Context, m message) bool {
	id := m.id()
	defer delete(w.failed, id)
	defer delete(w.suspects, id)
	defer delete(w.accepted, id)
	if w.accepted[id] {
		return true
	}
	wait, failures := firstPause, 0
	for w.sending(ctx) {
		status, err := w.post(ctx, m)
		if err == nil {
			if w.failed[id] { // so the receiver was the cause, and no message is suspect
				w.Log.Info("webhooks are being delivered again")
				clear(w.failed)
				clear(w.suspects)
			}
			w.observe(Delivered)
			return true
		} else if ctx.Err() != nil {
			return false
		}
		w.failed[id] = true
		failures++
		if failures >= triesBeforeSuspecting(status) && w.suspects[id] {
			w.giveUp(ctx, m, err)
			return true
		}
		if failures%remindEvery == 1 {
			w.Log.Warn("a webhook failed, and will be tried again; check the receiver, and that it has webhook.secret",
				"seq", m.Data.Seq, "tries", failures, "error", err)
			w.save(ctx)
		}
		w.observe(Retried)
		if failures >= triesBeforeSuspecting(status) && w.offerLater(ctx, m) {
			wait, failures = firstPause, 0 // the receiver may just have been fixed
		}
		w.backOff(ctx, wait, status != 0)
		wait = min(2*wait, maxPause)
	}
	return false
}

// backOff pauses between two tries. A replica that has reached the receiver keeps its turn meanwhile:
// another would fare no better, and would have to gather the evidence again.
func (w *Webhook) backOff(ctx context.Context, d time.Duration, reached bool) {
	for ; d > 0 && pause(ctx, min(d, heartbeatEvery)); d -= heartbeatEvery {
		if !reached || w.Replica == "" || time.Since(w.lastHeartbeat) < heartbeatEvery {
			continue
		}
		w.lastHeartbeat = time.Now()
		_ = w.Store.Update(ctx, func(tx *store.Tx) error { // or else another replica takes over
			if cursor := tx.Cursor(w.cursor.Name); w.owns(cursor) {
				cursor.Pulse++
				tx.PutCursor(cursor)
			}
			return nil
		})
	}
}

// offerLater offers a few of the messages after one that keeps failing, and reports whether the
// receiver accepted one. Each call goes on where the last left off, and wraps around at the latest.
func (w *Webhook) offerLater(ctx context.Context, stuck message) bool {
	query := store.EventQuery{After: max(w.offered, stuck.Data.Seq), Limit: eventsAtOnce}
	events, _ := w.Store.Events(query) // send logs a failure
	offers := 0
	for _, e := range events {
		if offers >= offersAtOnce {
			return false
		}
		w.offered = e.Seq
		for _, m := range messagesOf(e) {
			if w.accepted[m.id()] || w.suspects[m.id()] {
				continue
			}
			offers++
			if w.offer(ctx, m) {
				return true
			}
		}
	}
	if len(events) < eventsAtOnce {
		w.offered = 0
	}
	return false
}

// offer sends a message out of turn.
func (w *Webhook) offer(ctx context.Context, m message) (accepted bool) {
	if _, err := w.post(ctx, m); err != nil {
		w.failed[m.id()] = true
		w.observe(Retried)
		return false
	}
	w.accepted[m.id()] = true
	maps.Copy(w.suspects, w.failed)
	w.observe(Delivered)
	return true
}

// giveUp records the loss in an event, of a kind that no receiver is sent.
func (w *Webhook) giveUp(ctx context.Context, m message, cause error) {
	w.Log.Error("a webhook was given up, as the receiver takes later ones",
		"seq", m.Data.Seq, "type", m.Type, "error", cause)
	w.observe(Dropped)
	text := fmt.Sprintf("the webhook %s for event %d was given up, as %s takes later ones but not this: %v",
		m.Type, m.Data.Seq, w.host, cause)
	_ = w.Store.Record(ctx, lifecycle.Event{Kind: "undelivered", Message: text}) // the log has it too
}

func (w *Webhook) post(ctx context.Context, m message) (status int, _ error) {
	body, _ := json.Marshal(m) // it was read from JSON
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, w.URL, bytes.NewReader(body))
	if err != nil {
		return 0, err
	}
	request.Header = sign(w.Key, m.id(), body, time.Now())
	response, err := w.client.Do(request)
	if failed, ok := errors.AsType[*url.Error](err); ok {
		// With HTTP/2, each retry would use the connection that has died.
		w.client.CloseIdleConnections()
		w.client.Transport = newTransport()
		return 0, failed.Err // without the URL
	}
	defer response.Body.Close()
	_, _ = io.CopyN(io.Discard, response.Body, 64<<10) // so that the connection can be used again
	if response.StatusCode/100 != 2 {
		return response.StatusCode, fmt.Errorf("it answered with status %d", response.StatusCode)
	}
	return response.StatusCode, nil
}
