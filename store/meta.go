package store

import (
	"errors"
	"fmt"
	"strconv"

	"github.com/pilotlight-boot/pilotlight/store/internal/journal"
)

const formatVersion = 1

// The keys of metaBucket.
const (
	formatKey     = "format"
	seqKey        = "seq"       // of the latest event, which may since have been dropped
	sessionPrefix = "session/"  // and a digest: a Session
	stampKey      = "stamp"     // on a single server: see stamp
	directoryKey  = "directory" // on a replica: the digest of the active data directory
	positionKey   = "position"  // on a replica: how far it has read the journal
	forkedKey     = "forked"    // on a replica: see shared.forked
)

var metaBucket = &bucket{
	name: "meta", decode: decodeMeta,
	// The other keys describe the servers and their sessions, which a restore replaces.
	skipBackup: func(key string) bool { return key != formatKey && key != seqKey },
}

func metaWrite(key, value string) write { return write{metaBucket, []byte(key), []byte(value)} }

func (w write) isMeta(key string) bool { return w.bucket == metaBucket && string(w.key) == key }

func decodeMeta(w write) (func(*state), error) {
	switch value := string(w.value); string(w.key) {
	case formatKey:
		_, err := parseFormat(value)
		return func(*state) {}, err
	case seqKey:
		seq, err := strconv.ParseUint(value, 10, 64)
		return func(s *state) { s.seq = seq }, err
	case directoryKey:
		return func(s *state) { s.directory = value }, nil
	}
	return func(*state) {}, nil
}

func formatWrite() write { return metaWrite(formatKey, strconv.Itoa(formatVersion)) }

func parseFormat(text string) (int, error) {
	format, err := strconv.Atoi(text)
	if err != nil || format < 1 {
		return 0, damaged(errors.New("its format is not a number"))
	} else if format > formatVersion {
		return 0, fmt.Errorf("it has format %d and this Pilotlight knows format %d; %w", format, formatVersion, journal.ErrNewer)
	}
	return format, nil
}

// checkFormat refuses a newer format before any record is decoded, and marks a new file as ours.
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
