// Package effects carries out stored intents, such as webhooks, on one replica and outside any
// transaction. So a boot never waits for an effect, and a restart loses none.
package effects

import (
	"context"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"time"

	"github.com/pilotlight-boot/pilotlight/store"
)

const (
	eventsAtOnce = 200
	answerWithin = 10 * time.Second
	// saveEvery bounds what is sent twice after a crash.
	saveEvery = time.Second
	// takeOverAfter is how long another replica may leave events unsent.
	takeOverAfter  = 15 * time.Second
	heartbeatEvery = takeOverAfter / 3
)

// Result is the outcome of one try.
type Result string

// The results.
const (
	Delivered Result = "delivered"
	Retried   Result = "retried"
	Dropped   Result = "dropped"
)

// Progress is a webhook's report of one try.
type Progress struct {
	// Receiver identifies the URL without revealing it.
	Receiver string
	// Result is empty if this server has stopped sending.
	Result Result
}

// WebhookConfig describes one receiver.
type WebhookConfig struct {
	URL   string
	Key   []byte
	Store *store.Store
	// Replica is this server's name, if it is a replica. One replica sends at a time.
	Replica string
	Observe func(Progress)
	Log     *slog.Logger
}

// Webhook sends changes of stage and health, problems and rollouts to one receiver, in order.
// It follows the events with a stored cursor.
type Webhook struct {
	WebhookConfig
	evidence
	host          string
	cursor        store.Cursor
	unsaved       bool
	saved         time.Time
	lastHeartbeat time.Time
	client        *http.Client
}

func newTransport() *http.Transport { return http.DefaultTransport.(*http.Transport).Clone() }

// NewWebhook returns a webhook for the caller to Run. A new receiver gets only the events after this call.
func NewWebhook(ctx context.Context, cfg WebhookConfig) *Webhook {
	u, _ := url.Parse(cfg.URL)
	cfg.Log = cfg.Log.With("receiver", u.Host) // the rest of a URL is often a secret
	w := &Webhook{WebhookConfig: cfg, host: u.Host, client: &http.Client{
		Timeout: answerWithin, Transport: newTransport(),
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
	w.cursor = store.Cursor{Name: fmt.Sprintf("webhook/%.8x", sha256.Sum256([]byte(cfg.URL))), Owner: cfg.Replica}
	if stored, _ := w.stored(); stored.Name == "" {
		w.claim(ctx, stored)
	}
	return w
}

// stored returns the cursor as the store has it, and the Seq of the latest event.
func (w *Webhook) stored() (cursor store.Cursor, latest uint64) {
	w.Store.Read(func(v store.View) { cursor, latest = v.Cursor(w.cursor.Name), v.Seq() })
	return cursor, latest
}

// claim makes this server the sender, unless the cursor has changed since it was seen.
func (w *Webhook) claim(ctx context.Context, seen store.Cursor) {
	ours := w.cursor
	ours.Seq = seen.Seq
	if seen.Name == "" {
		_, ours.Seq = w.stored()
	}
	_ = w.Store.Update(ctx, func(tx *store.Tx) error { // Run tries again
		if tx.Cursor(ours.Name) == seen {
			tx.PutCursor(ours)
		}
		return nil
	})
}

func (w *Webhook) observe(result Result) { w.Observe(Progress{w.cursor.Name, result}) }

func (w *Webhook) owns(c store.Cursor) bool { return c.Name != "" && c.Owner == w.Replica }

// Run sends, or stands by for the replica that does, until ctx ends.
func (w *Webhook) Run(ctx context.Context) {
	defer w.client.CloseIdleConnections()
	for standBy := time.Duration(0); ctx.Err() == nil; standBy = takeOverAfter {
		stored, latest := w.stored()
		if w.owns(stored) {
			w.cursor, w.unsaved = stored, true
			w.evidence = evidence{failed: idSet{}, suspects: idSet{}, accepted: idSet{}}
			w.send(ctx)
			w.observe("")
			continue
		}
		if w.Replica != "" {
			standBy = takeOverAfter
		}
		if pause(ctx, standBy) && (latest > stored.Seq || stored.Name == "" || w.Replica == "") {
			w.claim(ctx, stored)
		}
	}
}

func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

func (w *Webhook) sending(ctx context.Context) bool {
	stored, _ := w.stored()
	return ctx.Err() == nil && w.owns(stored)
}

func (w *Webhook) send(ctx context.Context) {
	defer w.save(context.WithoutCancel(ctx))
	for w.sending(ctx) {
		var version store.Version
		w.Store.Read(func(v store.View) { version = v.Version })
		events, err := w.Store.Events(store.EventQuery{After: w.cursor.Seq, Limit: eventsAtOnce})
		if err != nil {
			w.Log.Error("cannot read the events for a webhook", "error", err)
		}
		for _, e := range events {
			if lost := e.Seq - w.cursor.Seq - 1; lost > 0 {
				w.Log.Error("events left the bounded history before their webhooks could be sent",
					"events", lost, "before", e.Seq)
				w.observe(Dropped)
				w.unsaved = true
			}
			for _, m := range messagesOf(e) {
				if !w.deliver(ctx, m) {
					return
				}
				w.unsaved = true
			}
			w.cursor.Seq = e.Seq
			if time.Since(w.saved) > saveEvery {
				w.save(ctx)
			}
		}
		if len(events) < eventsAtOnce {
			w.save(ctx)
			w.Store.Wait(ctx, version, store.EventsTopic)
		}
	}
}

func (w *Webhook) save(ctx context.Context) {
	if cursor := w.cursor; w.unsaved {
		w.saved = time.Now()
		err := w.Store.Update(ctx, func(tx *store.Tx) error {
			if stored := tx.Cursor(cursor.Name); w.owns(stored) && stored.Seq < cursor.Seq {
				tx.PutCursor(cursor)
			}
			return nil
		})
		w.unsaved = err != nil
	}
}
