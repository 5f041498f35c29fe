package store

import (
	"context"

	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
)

// Settled wakes the reports that may be waiting for Unsettled to change. It stores nothing.
func (s *Store) Settled(ctx context.Context) {
	wake := func() {
		tx := s.begin()
		tx.topics = append(tx.topics, DefinitionsTopic)
		s.publish([]*Tx{tx})
	}
	select {
	case s.own <- wake:
	case <-s.closed:
	case <-ctx.Done():
	}
}

// Unsettled returns why the plan's files may still be changing, or "".
func (s *state) Unsettled(plan *lifecycle.Plan) string { return s.snapshot.Unsettled.Reason(plan) }
