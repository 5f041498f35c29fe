package store

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"runtime/debug"
	"strconv"
	"time"

	"github.com/pilotlight-boot/pilotlight/internal/definitions"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/pilotlight-boot/pilotlight/groups"
)

// Open opens a single server's store, in the bbolt file at path, making it if need be.
// It has no definitions until Serve gives it them.
func Open(path string, log *slog.Logger) (*Store, error) {
	s, err := openFile(path, log)
	if err != nil {
		return nil, err
	}
	if at, err := positionOf(s.backend); err != nil || at.Journal != "" {
		err = cmp.Or(err, errors.New("it is a replica's copy, which may be out of date; give --etcd-endpoints, or leave etcd with pilotlight backup and restore"))
		return nil, errors.Join(fmt.Errorf("open the database %s: %w", path, err), s.release())
	}
	if err := s.checkCopied(path); err != nil {
		return nil, errors.Join(fmt.Errorf("open the database %s: %w", path, err), s.release())
	}
	go s.write()
	return s, nil
}

// HasRecords reports whether anything has been stored yet.
func (s *Store) HasRecords() (has bool) {
	s.Read(func(v View) { has = v.Seq() > 0 || len(v.state.machines) > 0 })
	return has
}

// openFile returns a store whose writer is not yet running.
func openFile(path string, log *slog.Logger) (s *Store, err error) {
	// bbolt panics, or faults on its mapping, when it meets a damaged page.
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	var db *boltBackend
	defer func() {
		if r := recover(); r != nil {
			err = damaged(fmt.Errorf("%v", r))
		}
		if err != nil {
			if db != nil {
				err = errors.Join(err, db.close())
			}
			err = fmt.Errorf("open the database %s: %w", path, err)
		}
	}()
	if db, err = openBolt(path); err != nil {
		return nil, err
	}
	return load(db, log)
}

func load(b backend, log *slog.Logger) (*Store, error) {
	if err := checkFormat(b); err != nil {
		return nil, err
	}
	empty, _ := definitions.NewSnapshot(definitions.NewSet())
	// Tx enforces the bound, as dropping a record is a write.
	discovered, err := simplelru.NewLRU[groups.MAC, struct{}](math.MaxInt32, nil)
	if err != nil {
		return nil, err
	}
	s := &Store{
		backend: b, log: log, now: time.Now, own: make(chan func()), empty: empty, sightings: newSightings(), discovered: discovered, watchers: newWatchers(),
		working: newState(empty), published: newState(empty),
		queue: make(chan request, queueSize), closing: make(chan struct{}), closed: make(chan struct{}),
	}
	if err := s.readAll(); err != nil {
		return nil, damaged(err)
	}
	return s, nil
}

func damaged(cause error) error { return fmt.Errorf("it is damaged (%w); restore a backup", cause) }

func checkFormat(b backend) error {
	format, err := readNumber(b, formatKey)
	switch {
	case err != nil:
		return err
	case format == 0:
		if err := b.scan(machinesBucket, nil, false, func(_, _ []byte) (bool, error) {
			return false, damaged(errors.New("it has records but no format"))
		}); err != nil {
			return err
		}
		return b.commit([]write{formatWrite()})
	case format != formatVersion:
		return errFormat(strconv.FormatUint(format, 10))
	}
	return nil
}

func readNumber(b backend, key string) (uint64, error) {
	value, err := b.get(metaBucket, []byte(key))
	if value == nil || err != nil {
		return 0, err
	}
	number, err := strconv.ParseUint(string(value), 10, 64)
	if err != nil {
		return 0, damaged(fmt.Errorf("its %s is not a number", key))
	}
	return number, nil
}

func formatWrite() write {
	return write{metaBucket, []byte(formatKey), []byte(strconv.Itoa(formatVersion))}
}

func errFormat(format string) error {
	return fmt.Errorf("it has format %s and this Pilotlight knows format %d; run the newer version that wrote it", format, formatVersion)
}
