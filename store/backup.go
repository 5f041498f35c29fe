package store

import (
	"bufio"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"log/slog"

	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
)

// restoreBatch bounds the bytes that a restore keeps in memory.
const restoreBatch = 16 << 20

// Dump writes the records of a backup, as they were at one moment. The database cannot
// grow meanwhile, so do not give it a connection.
func (s *Store) Dump(to io.Writer) error {
	buffered := bufio.NewWriter(to)
	err := s.db.each(func(w write) error {
		if skip := w.bucket.skipBackup; skip != nil && skip(string(w.key)) {
			return nil
		}
		_, err := buffered.Write(w.appendTo(nil))
		return err
	})
	return errors.Join(err, buffered.Flush())
}

// Restore creates a database at an unused path from what Dump wrote. Open checks its records.
func Restore(path string, dump io.Reader) error {
	db, err := openDatabase(path, false)
	if err != nil {
		return fmt.Errorf("make the database %s: %w", path, err)
	}
	var batch []write
	size := 0
	err = decodeWrites(dump, func(w write) (err error) {
		batch, size = append(batch, w), size+len(w.value)
		if size >= restoreBatch {
			err = db.commit(batch)
			batch, size = nil, 0
		}
		return err
	})
	if err == nil {
		err = db.commit(batch)
	}
	return errors.Join(err, db.bolt.Close())
}

// Summary is the part of a database that a restore compares.
type Summary struct {
	Machines map[groups.MAC]*lifecycle.Machine
	Gates    map[string]lifecycle.Gate
	Tokens   []Token
	// Written has a digest of each definition and upload that came through the API, by kind and name.
	Written map[string][sha256.Size]byte
}

// Summarise reads a database or a replica's copy without changing it. No server may have it open.
func Summarise(path string) (Summary, error) {
	s := newStore(slog.New(slog.DiscardHandler))
	if err := s.load(path, true); err != nil {
		return Summary{}, fmt.Errorf("open the database %s: %w", path, errors.Join(err, s.closeAll()))
	}
	summary := Summary{s.published.machines, s.published.gates, tokens.sorted(s.published), map[string][sha256.Size]byte{}}
	err := s.db.each(func(w write) error {
		if name := w.bucket.summaryKey; name != nil {
			summary.Written[name(string(w.key))] = sha256.Sum256(w.value)
		}
		return nil
	})
	return summary, errors.Join(err, s.closeAll())
}
