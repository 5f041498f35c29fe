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

// Records that have gone back may permit what has been done since. A restore says so itself.
// When etcd is restored from its own snapshot nothing does, so a replica that sees it, or
// cannot rule it out, leaves a notice there. The next entry of any replica acts on the notice.

// Restored withdraws what a backup's records permit, and makes tokens the ones in force.
// It returns the machines whose reprovision it voided.
func (s *Store) Restored(ctx context.Context, tokens []Token) (voided []groups.MAC, _ error) {
	err := s.submit(ctx, request{needs: nothing, decide: func(tx *Tx) error {
		for _, name := range slices.Collect(maps.Keys(s.working.tokens)) {
			tx.DeleteToken(name)
		}
		for _, token := range tokens {
			tx.PutToken(token)
		}
		voided = tx.Restored()
		return nil
	}})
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

// forkTold is the value of forkedKey once the other replicas have been told.
const forkTold = "told"

// checkRewind leaves a notice in etcd if one is due. The writer calls it after reading etcd,
// and commits nothing until it has returned nil.
func (s *Store) checkRewind() error {
	sh := s.shared
	if sh.forked {
		s.tellOfFork()
		return nil
	}
	if sh.doubt == nil || s.health.read().Err != nil {
		return nil
	}
	_, listed := s.working.replicas[sh.self.Name]
	reason := sh.doubt(Rejoining{NoCopy: sh.startedAt.Journal == "", Behind: sh.journal.At != sh.startedAt, Listed: listed, Peers: s.Peers()})
	if reason != "" {
		if err := sh.journal.Announce(sh.ctx, fmt.Sprintf("replica %s %s, so it cannot rule out that etcd has gone back", sh.self.Name, reason)); err != nil {
			return fmt.Errorf("%w: %w", ErrNoQuorum, err)
		}
	}
	sh.doubt = nil
	return nil
}

// tellOfFork tells the replicas that had seen less, and so cannot find out. It tells them only
// once, or they would void each reprovision that an operator gives afterwards.
func (s *Store) tellOfFork() {
	sh := s.shared
	if mark, _ := s.backend.get(metaBucket, []byte(forkedKey)); string(mark) == forkTold {
		return
	}
	notice := fmt.Sprintf("etcd has gone back to before what replica %s has seen; for the later records, take a backup from that one with --stale", sh.self.Name)
	if sh.journal.Announce(sh.ctx, notice) == nil {
		_ = s.commitLocally([]write{{metaBucket, []byte(forkedKey), []byte(forkTold)}}) // or else it tells them again
	}
}

// heedNotice begins a round with what a restore calls for, if the records may have gone back.
// The round's commit removes the notice of that.
func (s *Store) heedNotice(r *round) error {
	var notice string
	if s.shared != nil {
		notice = s.shared.journal.Notice()
	} else if s.copied {
		notice = copiedNotice
	}
	if notice == "" {
		return nil
	}
	tx := s.begin()
	err := s.run(tx, func(tx *Tx) error {
		text := fmt.Sprintf("%s. Unused reprovisions were voided (%d), and gates wait for their members' reports", notice, len(tx.Restored()))
		if names := slices.Sorted(maps.Keys(s.working.tokens)); names != nil {
			text += fmt.Sprintf(". These tokens are in force, so revoke again any that you had revoked: %.1000s", strings.Join(names, ", "))
		}
		tx.Changes.Emit(lifecycle.Event{Time: tx.Now, Kind: "rewound", Message: text})
		return nil
	})
	r.accepted, r.writes = append(r.accepted, tx), append(r.writes, tx.writes...)
	return err
}
