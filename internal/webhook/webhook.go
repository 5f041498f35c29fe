// Package webhook tells a receiver of stage changes and problems. It follows the stored
// events from a stored cursor, so a boot never waits for it and a restart loses nothing.
package webhook

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"time"

	"github.com/pilotlight-boot/pilotlight/store"
)

const (
	page                 = 200
	answerWithin         = 10 * time.Second
	firstPause, maxPause = 250 * time.Millisecond, time.Minute
	// keptFor is how long a message is worth sending.
	keptFor = 24 * time.Hour
	// saveEvery bounds what a crash has sent twice.
	saveEvery = time.Second
	// takeOverAfter is how long another replica may leave events unsent.
	takeOverAfter = 15 * time.Second
)

// Result is what became of one try.
type Result string

// The results.
const (
	Delivered Result = "delivered"
	Retried   Result = "retried"
	Dropped   Result = "dropped"
)

// Config describes one receiver.
type Config struct {
	URL   string
	Key   []byte
	Store *store.Store
	// Replica is this server's name, if it is one. One replica sends at a time.
	Replica string
	Observe func(Result)
	Log     *slog.Logger
}

// Sender sends one receiver's messages, in order.
type Sender struct {
	Config
	cursor  store.Cursor
	unsaved bool
	saved   time.Time
	client  *http.Client
}

// CheckURL says what is wrong with a receiver's URL.
func CheckURL(text string) error {
	if u, err := url.Parse(text); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return errors.New("write it like https://hooks.example.com/pilotlight")
	}
	return nil
}

// New fixes where a receiver that is new begins: after the events that there are now.
func New(ctx context.Context, cfg Config) *Sender {
	u, _ := url.Parse(cfg.URL)
	cfg.Log = cfg.Log.With("receiver", u.Host) // the rest of a URL is often a secret
	s := &Sender{Config: cfg, client: &http.Client{
		Timeout: answerWithin, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
	s.cursor = store.Cursor{Name: fmt.Sprintf("webhook/%.8x", sha256.Sum256([]byte(cfg.URL))), Owner: cfg.Replica}
	if stored, _ := s.stored(); stored.Name == "" {
		s.claim(ctx, stored)
	}
	return s
}

// stored returns the cursor as the store has it, and the Seq of the latest event.
func (s *Sender) stored() (cursor store.Cursor, latest uint64) {
	s.Store.Read(func(v store.View) { cursor, latest = v.Cursor(s.cursor.Name), v.Seq() })
	return cursor, latest
}

// claim makes this server the sender, unless the cursor has moved on from where it was seen.
func (s *Sender) claim(ctx context.Context, seen store.Cursor) {
	ours := s.cursor
	if ours.Seq = seen.Seq; seen.Name == "" {
		_, ours.Seq = s.stored()
	}
	_ = s.Store.Update(ctx, func(tx *store.Tx) error { // Run tries again
		if tx.Cursor(ours.Name) == seen {
			tx.PutCursor(ours)
		}
		return nil
	})
}

func (s *Sender) owns(c store.Cursor) bool { return c.Name != "" && c.Owner == s.Replica }

// Run sends, or stands by for the replica that does, until ctx ends.
func (s *Sender) Run(ctx context.Context) {
	defer s.client.CloseIdleConnections()
	for patience := time.Duration(0); ctx.Err() == nil; patience = takeOverAfter {
		stored, latest := s.stored()
		if s.owns(stored) {
			s.cursor, s.unsaved = stored, true
			s.send(ctx)
			continue
		}
		if s.Replica != "" {
			patience = takeOverAfter
		}
		if pause(ctx, patience) && (latest > stored.Seq || stored.Name == "" || s.Replica == "") {
			s.claim(ctx, stored)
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

func (s *Sender) sending(ctx context.Context) bool {
	stored, _ := s.stored()
	return ctx.Err() == nil && s.owns(stored)
}

func (s *Sender) send(ctx context.Context) {
	defer s.save(context.WithoutCancel(ctx))
	for s.sending(ctx) {
		var version store.Version
		s.Store.Read(func(v store.View) { version = v.Version })
		events, err := s.Store.Events(store.EventQuery{After: s.cursor.Seq, Limit: page})
		if err != nil {
			s.Log.Error("cannot read the events for a webhook", "error", err)
		}
		for _, e := range events {
			for _, m := range messagesOf(e) {
				if !s.deliver(ctx, m) {
					return
				}
				s.unsaved = true
			}
			if s.cursor.Seq = e.Seq; time.Since(s.saved) > saveEvery {
				s.save(ctx)
			}
		}
		if len(events) < page {
			s.save(ctx)
			s.Store.Wait(ctx, version, store.EventsTopic)
		}
	}
}

func (s *Sender) save(ctx context.Context) {
	if cursor := s.cursor; s.unsaved {
		s.saved = time.Now()
		s.unsaved = s.Store.Update(ctx, func(tx *store.Tx) error {
			if stored := tx.Cursor(cursor.Name); s.owns(stored) && stored.Seq < cursor.Seq {
				tx.PutCursor(cursor)
			}
			return nil
		}) != nil
	}
}

// deliver returns false if this server stops sending before the message is sent or given up.
func (s *Sender) deliver(ctx context.Context, m message) bool {
	for wait := firstPause; s.sending(ctx); wait = min(2*wait, maxPause) {
		status, err := s.post(ctx, m)
		switch {
		case err == nil:
			s.Observe(Delivered)
			return true
		case ctx.Err() != nil:
			return false
		case hopeless(status) || time.Since(m.Timestamp) > keptFor:
			s.Log.Warn("a webhook was given up", "seq", m.Data.Seq, "error", err)
			s.Observe(Dropped)
			return true
		case wait == firstPause:
			s.Log.Warn("a webhook failed, and will be tried again", "seq", m.Data.Seq, "error", err)
			s.save(ctx)
		}
		s.Observe(Retried)
		pause(ctx, wait)
	}
	return false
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
