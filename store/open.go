package store

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"hash/maphash"
	"log/slog"
	"maps"
	"math"
	"runtime/debug"
	"slices"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/definitions"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
)

// Open opens, creates or migrates a single server's store in the bbolt file at path.
// It has no definitions until the caller gives it a snapshot with [Store.Activate].
func Open(path string, log *slog.Logger) (*Store, error) {
	return open(path, log, (*Store).startSingle)
}

// open loads the file, runs start, and then starts the writer.
func open(path string, log *slog.Logger, start func(*Store) error) (*Store, error) {
	s := newStore(log)
	err := s.load(path, false)
	if err == nil {
		err = start(s)
	}
	if err != nil {
		return nil, fmt.Errorf("open the database %s: %w", path, errors.Join(err, s.closeAll()))
	}
	s.MayHaveMissed()
	go s.write()
	return s, nil
}

func (s *Store) startSingle() error {
	if at, err := s.db.position(); err != nil || at.Journal != "" {
		return cmp.Or(err, errors.New("it is a replica's copy, which may be out of date; "+
			"give --etcd-endpoints, or leave etcd with pilotlight backup and restore"))
	}
	if err := s.checkStamp(); err != nil {
		return err
	}
	if err := s.migrate(); err != nil {
		return err
	}
	for _, m := range s.working.machines { // it may have reported until the last run ended
		s.noteReport(m, span{m.Node.ReportedAt, s.now()})
	}
	s.commit(nil) // acts on s.suspicion; if it fails, the next commit does
	return nil
}

func newStore(log *slog.Logger) *Store {
	empty, _ := definitions.NewSnapshot(nil, definitions.Options{})
	// PutMachine enforces the bound, as dropping a record is a write. Only a size below one can fail.
	discovered, _ := simplelru.NewLRU[groups.MAC, struct{}](math.MaxInt32, nil)
	return &Store{
		log: log, now: time.Now, empty: empty, working: newState(empty), published: newState(empty),
		sightings: newSightings(), discovered: discovered,
		watchers: &watchers{seed: maphash.MakeSeed(), waiting: map[Topic]waiters{}},
		queue:    make(chan request, queueSize), tasks: make(chan func()),
		closing: make(chan struct{}), closed: make(chan struct{}),
	}
}

// load reads every page, so that damage is found at the start and not in a request.
// The caller must call closeAll even if it fails.
func (s *Store) load(path string, readOnly bool) (err error) {
	// bbolt panics, or faults on its mapping, when it meets a damaged page.
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if r := recover(); r != nil {
			err = damaged(fmt.Errorf("%v", r))
		}
	}()
	s.db, err = openDatabase(path, readOnly)
	if err != nil {
		return err
	}
	s.persist = s.db.commit
	if err := checkFormat(s.db); err != nil {
		return err
	}
	err = s.db.each(func(w write) error {
		apply, err := w.bucket.decode(w)
		if err != nil {
			return damaged(fmt.Errorf("%s %q: %w", w.bucket.name, w.key, err))
		}
		apply(s.working)
		apply(s.published)
		if w.bucket.definitions {
			s.pending = append(s.pending, pendingWrite{write{w.bucket, bytes.Clone(w.key), bytes.Clone(w.value)}, s.now()})
		}
		return nil
	})
	if err == nil && !s.db.lostHeader { // bbolt's check needs both, so it waits for the next start
		err = s.db.checkPages()
	}
	bySeen := func(a, b *lifecycle.Machine) int { return a.Seen.At.Compare(b.Seen.At) }
	for _, m := range slices.SortedFunc(maps.Values(s.working.machines), bySeen) {
		s.track(m.MAC, m)
		if address := cmp.Or(m.Node.Address, m.Seen.Address); address.IsValid() {
			s.Locate(m.MAC, address)
		}
	}
	return err
}

func damaged(cause error) error { return fmt.Errorf("it is damaged (%w); restore a backup", cause) }

// Close commits what has queued and closes the database. Call it once.
func (s *Store) Close() error {
	close(s.closing)
	if s.shared != nil {
		defer time.AfterFunc(closeWithin, s.shared.stop).Stop()
	}
	<-s.closed
	return s.closeAll()
}

func (s *Store) closeAll() error {
	if s.shared != nil {
		s.shared.stop()
		s.shared.background.Wait()
		s.shared.journal.Close()
	}
	if s.db == nil {
		return nil
	}
	return s.db.bolt.Close()
}
