package store

import "strconv"

// The keys of metaBucket.
const (
	formatKey     = "format"
	seqKey        = "seq"       // of the latest event, which may since have been dropped
	sessionPrefix = "session/"  // and a digest: a Session
	stampKey      = "stamp"     // on a single server: see stamp
	fillerKey     = "filler"    // on a single server: see probeRoom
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
		format, err := parseFormat(value)
		return func(s *state) { s.format = format }, err
	case seqKey:
		seq, err := strconv.ParseUint(value, 10, 64)
		return func(s *state) { s.seq = seq }, err
	case directoryKey:
		return func(s *state) { s.directory = value }, nil
	}
	return func(*state) {}, nil
}
