// Package effects tells a receiver of stage changes and problems. It follows the stored
// events from a stored cursor, so a boot never waits for it and a restart loses nothing.
package effects

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"time"

	"github.com/pilotlight-boot/pilotlight/store"
)

const (
	page         = 200
	answerWithin = 10 * time.Second
	// saveEvery bounds what a crash has sent twice.
	saveEvery = time.Second
	// takeOverAfter is how long another replica may leave events unsent.
	takeOverAfter = 15 * time.Second
	pulseEvery    = takeOverAfter / 3
)

// Result is what became of one try.
type Result string

// The results.
const (
	Delivered Result = "delivered"
	Retried   Result = "retried"
	Dropped   Result = "dropped"
)

// Progress is what a sender tells of itself.
type Progress struct {
	// Receiver is a key that stands for the URL, and reveals nothing of it.
	Receiver string
	// Result is that of its latest try. It is empty if this server has stopped sending.
	Result Result
}

// Config describes one receiver.
type Config struct {
	URL   string
	Key   []byte
	Store *store.Store
	// Replica is this server's name, if it is one. One replica sends at a time.
	Replica string
	Observe func(Progress)
	Log     *slog.Logger
}

// Sender sends one receiver's messages, in order.
type Sender struct {
	Config
	evidence
	host    string
	cursor  store.Cursor
	unsaved bool
	saved   time.Time
	pulsed  time.Time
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
	s := &Sender{Config: cfg, host: u.Host, client: &http.Client{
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

func (s *Sender) observe(result Result) { s.Observe(Progress{s.cursor.Name, result}) }

func (s *Sender) owns(c store.Cursor) bool { return c.Name != "" && c.Owner == s.Replica }

// Run sends, or stands by for the replica that does, until ctx ends.
func (s *Sender) Run(ctx context.Context) {
	defer s.client.CloseIdleConnections()
	for standBy := time.Duration(0); ctx.Err() == nil; standBy = takeOverAfter {
		stored, latest := s.stored()
		if s.owns(stored) {
			s.cursor, s.unsaved, s.evidence = stored, true, newEvidence()
			s.send(ctx)
			s.observe("")
			continue
		}
		if s.Replica != "" {
			standBy = takeOverAfter
		}
		if pause(ctx, standBy) && (latest > stored.Seq || stored.Name == "" || s.Replica == "") {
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
			if lost := e.Seq - s.cursor.Seq - 1; lost > 0 {
				s.Log.Error("events left the bounded history before their webhooks could be sent", "events", lost, "before", e.Seq)
				s.observe(Dropped)
				s.unsaved = true
			}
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
