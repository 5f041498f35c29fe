package server

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/bmc"
	"github.com/pilotlight-boot/pilotlight/internal/definitions"
	"github.com/pilotlight-boot/pilotlight/internal/effects"
	"github.com/pilotlight-boot/pilotlight/store"
)

const (
	noticeEvery = 10 * time.Second
	// graceChecks is how many checks are skipped after a start or an outage. Until the nodes
	// have found the server again, it is the cause of their silence.
	graceChecks = 8
	// Time gives a ready machine no problem but silence. So it is checked for others after an event or an
	// edit, and otherwise only at one check in readyChecks, in case the server has left an address.
	readyChecks = 60
	// rolloutsEvery is how soon a rollout passes over a machine that has gone silent, or was forgotten.
	rolloutsEvery = 2 * time.Second
	sweepEvery    = time.Hour
)

func (s *Server) addNotifiers(ctx context.Context) {
	s.background(s.noticeProblems)
	s.whenDue(rolloutsEvery, store.View.RolloutsDue, (*store.Tx).AdvanceRollouts)
	anyUnused := func(v store.View) bool { return v.UnusedInventories() != nil }
	s.whenDue(sweepEvery, anyUnused, (*store.Tx).SweepInventories)
	s.power = effects.NewPower(effects.PowerConfig{Store: s.store, Replica: s.self.Name, Image: s.mediaURL,
		Interval: s.config.PowerInterval, Timing: cmp.Or(s.config.BMCTiming, bmc.DefaultTiming()),
		Sessions: s.shares.BMCs})
	if !s.config.Rehearsal { // whose BMCs are real
		s.background(s.power.Run)
	}
	anyObsolete := func(v store.View) bool { return v.Addressing().Obsolete() != nil }
	s.whenDue(sweepEvery, anyObsolete, (*store.Tx).SweepLeases)
	for _, url := range slices.Compact(slices.Sorted(slices.Values(s.config.WebhookURLs))) {
		s.background(effects.NewWebhook(ctx, effects.WebhookConfig{
			URL: url, Key: s.webhookKey, Store: s.store, Replica: s.self.Name, Observe: s.metrics.Webhook, Log: s.config.Log,
		}).Run)
	}
}

// whenDue makes a decision that no request causes. It costs no transaction unless it is due.
func (s *Server) whenDue(every time.Duration, isDue func(store.View) bool, decide func(*store.Tx)) {
	s.background(func(ctx context.Context) {
		for ticks := time.Tick(every); ; {
			select {
			case <-ctx.Done():
				return
			case <-ticks:
			}
			var due bool
			s.store.Read(func(v store.View) { due = isDue(v) })
			if due {
				_ = s.store.Update(ctx, func(tx *store.Tx) error { // the next tick tries again
					decide(tx)
					return nil
				})
			}
		}
	})
}

// noticeProblems records events for the problems that no request reveals, such as a machine's silence.
func (s *Server) noticeProblems(ctx context.Context) {
	checks := time.Tick(cmp.Or(s.config.NoticeEvery, noticeEvery))
	var lastEvent uint64
	var lastEdit *definitions.Snapshot
	for healthy := 0; ; {
		select {
		case <-ctx.Done():
			return
		case <-checks:
		}
		healthy++
		if s.store.Health().Err != nil {
			healthy = 0
		}
		if healthy <= graceChecks {
			continue
		}
		var macs []groups.MAC
		var all bool
		s.store.Read(func(v store.View) {
			if all = v.Seq() != lastEvent || v.Snapshot != lastEdit || healthy%readyChecks == 0; !all {
				macs = v.NotReadyOrGone()
			}
		})
		if !all && macs == nil { // so a healthy fleet is not copied
			continue
		}
		s.store.ReadFleet(func(v store.View) {
			if all {
				lastEvent, lastEdit, macs = v.Seq(), v.Snapshot, v.MACs()
			}
			macs = slices.DeleteFunc(macs, func(mac groups.MAC) bool { return !v.HasNewProblem(mac) })
		})
		for some := range slices.Chunk(macs, 100) {
			_ = s.store.Update(ctx, func(tx *store.Tx) error { // the next check tries again
				for _, mac := range some {
					tx.RecordProblem(mac)
				}
				return nil
			})
		}
	}
}
