package store

import (
	"bufio"
	"errors"
	"fmt"
	"io"
)

// restoreBatch bounds the bytes that a restore holds in memory.
const restoreBatch = 16 << 20

// Dump writes every record, as they were at one moment. It keeps the database from
// growing meanwhile, so give it a file and not a connection.
func (s *Store) Dump(to io.Writer) error {
	buffered := bufio.NewWriter(to)
	err := s.backend.each(func(w write) error {
		if w.bucket == replicasBucket || w.bucket == metaBucket && !w.is(metaBucket, formatKey) && !w.is(metaBucket, seqKey) {
			return nil // they are about the servers and their sessions, which a restore replaces
		}
		return encodeWrite(buffered, w)
	})
	return errors.Join(err, buffered.Flush())
}

// Restore makes a database at a path where there is none, from what Dump wrote. Open
// then says whether it is fit to serve.
func Restore(path string, dump io.Reader) error {
	db, err := openBolt(path)
	if err != nil {
		return fmt.Errorf("make the database %s: %w", path, err)
	}
	var batch []write
	size := 0
	err = decodeWrites(dump, func(w write) error {
		if batch, size = append(batch, w), size+len(w.value); size < restoreBatch {
			return nil
		}
		full := batch
		batch, size = nil, 0
		return db.commit(full)
	})
	if err == nil {
		err = db.commit(batch)
	}
	return errors.Join(err, db.close())
}
