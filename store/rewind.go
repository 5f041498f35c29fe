package store

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
)

// Rewound records may permit again what has been done since. A restore calls Restored. Nothing does
// when etcd is restored from its own snapshot, so a replica that sees or suspects that leaves a
// notice in etcd, and the next entry of any replica acts on it.

// Restored withdraws what a backup's records permit, and replaces all tokens with valid.
// It returns the machines whose reprovision it voided.
func (s *Store) Restored(ctx context.Context, valid []Token) (voided []groups.MAC, _ error) {
	err := s.submit(ctx, nothing, func(tx *Tx) error {
		tokens.setAll(tx, nil, nil)
		for _, token := range valid {
			tx.PutToken(token)
		}
		voided = tx.Restored()
		return nil
	})
	return voided, err
}

// Rejoining is what a replica knows when it has first read etcd after its start.
type Rejoining struct {
	// NoCopy is true if it started with no records, and Behind if etcd had entries that it lacked.
	NoCopy, Behind bool
	// Listed is true if the store has a record of this replica. Peers are the others.
	Listed bool
	Peers  []Replica
}

// checkRewind leaves a notice in etcd if one is due. If it cannot, the failure blocks all commits.
func (s *Store) checkRewind() {
	sh := s.shared
	if sh.forked {
		s.announceFork()
	}
	if sh.forked || sh.suspectRewind == nil || s.failure() != nil {
		return
	}
	_, listed := replicas.in(s.working)[sh.self.Name]
	reason := sh.suspectRewind(Rejoining{
		NoCopy: sh.startedAt.Journal == "", Behind: sh.journal.At != sh.startedAt, Listed: listed, Peers: s.Peers(),
	})
	if reason != "" {
		notice := fmt.Sprintf("replica %s %s, so it cannot rule out that etcd has gone back", sh.self.Name, reason)
		if err := sh.journal.Announce(sh.ctx, notice); err != nil {
			s.setFailure(noQuorum(err))
			return
		}
	}
	sh.suspectRewind = nil
}

// announceFork tells the replicas that had seen less, and so cannot detect the fork. It does so
// only once, or they would void every later reprovision.
func (s *Store) announceFork() {
	const announced = "told"
	if mark, _ := s.db.meta(forkedKey); string(mark) == announced {
		return
	}
	notice := "etcd has gone back to before what replica " + s.shared.self.Name +
		" has seen; for the later records, take a backup from that one with --stale"
	if s.shared.journal.Announce(s.shared.ctx, notice) == nil {
		_ = s.commitLocally(metaWrite(forkedKey, announced)) // or else it announces it again
	}
}

// rewindNotice returns why the records may have been rewound, or "". The next commit clears it.
func (s *Store) rewindNotice() string {
	if s.shared != nil {
		return s.shared.journal.Notice()
	}
	return s.suspicion
}

// rewound does what a restore does, and emits an event that says why.
func (tx *Tx) rewound(notice string) error {
	voided := tx.Restored()
	text := fmt.Sprintf("%s. Unused reprovisions were voided (%d), and gates wait for their members' reports",
		notice, len(voided))
	if names := strings.Join(slices.Sorted(maps.Keys(tokens.in(tx.state))), ", "); names != "" {
		text += fmt.Sprintf(". These tokens are valid, so revoke again any that you had revoked: %.1000s", names)
	}
	tx.Changes.Emit(lifecycle.Event{Time: tx.Now, Kind: "rewound", Message: text})
	return nil
}
