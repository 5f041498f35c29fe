package store

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"hash/fnv"
	"os"

	bolt "go.etcd.io/bbolt"
)

func (db *database) readHeaders() []byte {
	headers := make([]byte, 2*os.Getpagesize())
	n, _ := db.file.ReadAt(headers, 0) // a short read differs from a whole one
	return headers[:n]
}

const lostHeaderNotice = "one of the database's two meta pages is damaged, and its last commit may have been lost"

// headersAreWhole checks both meta pages. bbolt goes by the other if one is damaged, and says nothing.
func (db *database) headersAreWhole() bool {
	const pageHeader, checked = 16, 56 // the checksum follows what it covers
	for page := range 2 {
		meta := make([]byte, checked+8)
		_, err := db.file.ReadAt(meta, int64(page*db.bolt.Info().PageSize+pageHeader))
		sum := fnv.New64a()
		sum.Write(meta[:checked])
		if err != nil || sum.Sum64() != binary.NativeEndian.Uint64(meta[checked:]) {
			return false
		}
	}
	return true
}

// checkPages checks that each page is either in use or free. With a wrong list of free pages, a later commit
// would overwrite records. The caller must have read them all first: bbolt checks them in a goroutine of its own,
// where a fault could not be recovered from.
func (db *database) checkPages() error {
	return db.view(func(tx *bolt.Tx) (first error) {
		for err := range tx.Check() {
			first = cmp.Or(first, damaged(err))
		}
		if first != nil {
			return first
		}
		// Check does not look for free pages that are headers, or are past the end.
		stats := db.bolt.Stats()
		listed := stats.FreePageN + stats.PendingPageN
		for id := 2; ; id++ {
			page, err := tx.Page(id)
			if page == nil && listed != 0 {
				return damaged(cmp.Or(err, errors.New("its list of free pages has some that do not exist")))
			} else if page == nil {
				return err
			} else if page.Type == "free" {
				listed--
			}
		}
	})
}

// rememberFile must follow each of our own writes to the file.
func (db *database) rememberFile() {
	db.headers = db.readHeaders()
	if info, err := db.file.Stat(); err == nil {
		db.fileSize.Store(info.Size())
	}
}

// checkReadable guards reads of the mapping, where a page past the file's end kills the process.
func (db *database) checkReadable() error {
	size := db.fileSize.Load() // first, as the writer may grow the file meanwhile
	if info, err := db.file.Stat(); err == nil && info.Size() < size {
		db.overwritten.Store(true)
	}
	if db.overwritten.Load() {
		return unavailablef("the database was overwritten while the server ran: another program wrote to %s; "+
			"stop the server, and restore a backup with pilotlight restore FILE --replace", db.path)
	}
	return nil
}

// checkWritable fails if the path has stopped leading to what this process wrote. A write to
// a deleted file succeeds, so it would be acknowledged and then lost at the next start.
func (db *database) checkWritable() error {
	if !bytes.Equal(db.headers, db.readHeaders()) {
		db.overwritten.Store(true)
	}
	if err := db.checkReadable(); err != nil {
		return err
	}
	open, err := db.file.Stat()
	if err != nil {
		return err
	}
	named, err := os.Stat(db.path)
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return unavailablef("the database cannot be found: %v; check its folder", err)
	}
	if err != nil || !os.SameFile(open, named) {
		return unavailablef("the database was deleted or replaced while the server ran: %s is no longer the file "+
			"that it has open; move that back, or take pilotlight backup before you stop the server, and restore it", db.path)
	}
	return nil
}
