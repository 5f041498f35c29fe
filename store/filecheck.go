package store

import (
	"bytes"
	"errors"
	"os"
)

func (db *database) readHeaders() []byte {
	headers := make([]byte, 2*os.Getpagesize())
	n, _ := db.file.ReadAt(headers, 0) // a short read differs from a whole one
	return headers[:n]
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
