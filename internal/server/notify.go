package server

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/effects"
	"github.com/pilotlight-boot/pilotlight/store"
)

const (
	noticeEvery = 15 * time.Second
	// settleLooks is how many looks pass after a start or an outage before any counts:
	// until the nodes have found the server again, their silence is its own.
	settleLooks = 5
)

// notify starts what tells operators without being asked.
func (s *Server) notify(ctx context.Context) {
	cfg := &s.config
	s.background(s.noticeProblems)
	for _, receiver := range slices.Compact(slices.Sorted(slices.Values(cfg.WebhookURLs))) {
		s.background(effects.New(ctx, effects.Config{URL: receiver, Key: s.webhookKey, Store: s.store, Replica: s.self.Name, Observe: s.metrics.Webhook, Log: cfg.Log}).Run)
	}
}

// noticeProblems makes events of the problems that no request brings about.
func (s *Server) noticeProblems(ctx context.Context) {
	looks := time.NewTicker(cmp.Or(s.config.NoticeEvery, noticeEvery))
	defer looks.Stop()
	for healthy := 0; ; {
		select {
		case <-ctx.Done():
			return
		case <-looks.C:
		}
		if healthy++; s.store.Health().Err != nil {
			healthy = 0
		}
		if healthy <= settleLooks {
			continue
		}
		var macs []groups.MAC
		s.store.Read(func(v store.View) {
			macs = slices.DeleteFunc(v.MACs(), func(mac groups.MAC) bool { return !v.Unnoticed(mac) })
		})
		for some := range slices.Chunk(macs, 100) {
			_ = s.store.Update(ctx, func(tx *store.Tx) error { // or else at the next look
				for _, mac := range some {
					tx.Notice(mac)
				}
				return nil
			})
		}
	}
}
