package store

import (
	"errors"
	"fmt"
	"io"
	"strconv"

	"github.com/pilotlight-boot/pilotlight/internal/durable"
	"github.com/pilotlight-boot/pilotlight/store/internal/journal"
)

// Format 2 has the records of format 1. It keeps out the versions that ignore an unknown bucket,
// so a new bucket needs no new format. The number is itself a record: a backup has it, and replicas
// share it through the journal, where an older version cannot read past the entry that raises it.
const (
	formatVersion = 2
	// format1Buckets is how many of buckets format 1 has.
	format1Buckets = 11
)

func formatWrite() write { return metaWrite(formatKey, strconv.Itoa(formatVersion)) }

func parseFormat(text string) (int, error) {
	format, err := strconv.Atoi(text)
	if err != nil || format < 1 {
		return 0, damaged(errors.New("its format is not a number"))
	} else if format > formatVersion {
		return 0, fmt.Errorf("it has format %d and this Pilotlight knows format %d; %w",
			format, formatVersion, journal.ErrNewer)
	}
	return format, nil
}

// checkFormat refuses a newer format before any record is decoded, and gives a new file the current one.
func checkFormat(db *database) error {
	value, err := db.meta(formatKey)
	if value != nil {
		_, err = parseFormat(string(value))
	}
	if value != nil || err != nil {
		return err
	}
	err = db.scan(machinesBucket, nil, false, func(_, _ []byte) (bool, error) {
		return false, damaged(errors.New("it has records but no format"))
	})
	if err != nil || db.bolt.IsReadOnly() {
		return err
	}
	return db.commit([]write{formatWrite()})
}

// migrate copies a file of an older format, and then raises a single server's format in one commit,
// so after a crash it can simply run again. Replicas raise theirs together, in register or Tx.write.
func (s *Store) migrate() error {
	if s.working.format == formatVersion {
		return nil
	}
	name := fmt.Sprintf("%s.format%d", s.db.path, s.working.format)
	if err := durable.Copy(name, io.NewSectionReader(s.db.file, 0, s.db.fileSize.Load())); err != nil {
		return fmt.Errorf("cannot keep a copy in %s before the upgrade to format %d: %w; nothing was changed, "+
			"so check that its disk has room for %d bytes, and start again", name, formatVersion, err, s.db.fileSize.Load())
	}
	s.log.Info("kept a copy of the database in its old format", "copy", name, "new_format", formatVersion)
	if s.shared != nil {
		return nil
	}
	return s.commitNow((*Tx).raiseFormat)
}

func (tx *Tx) raiseFormat() {
	if old := tx.state.format; old < formatVersion {
		tx.do(func(s *state) { s.format = formatVersion }, func(s *state) { s.format = old })
		tx.write(formatWrite())
	}
}
