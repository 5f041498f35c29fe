package store

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

// database is the bbolt file on this server's own disk.
type database struct {
	bolt *bolt.DB
	path string
	file *os.File // bbolt closes it
	// headers are bbolt's two meta pages as our last commit left them. Only the writer uses them.
	headers []byte
	// fileSize is the size after that commit. bbolt never shrinks a file.
	fileSize atomic.Int64
	// overwritten stays true once another program has written to the open file.
	overwritten atomic.Bool
	// lostHeader is true if one of the headers was damaged when the file was opened.
	lostHeader bool
}

func openDatabase(path string, readOnly bool) (db *database, err error) {
	// bbolt would start afresh in an empty file, and every machine would be installed again.
	info, err := os.Stat(path)
	if err == nil && info.Size() == 0 {
		return nil, errors.New("it is empty; restore a backup")
	}
	isNew := errors.Is(err, os.ErrNotExist)
	db = &database{path: path}
	db.bolt, err = bolt.Open(path, 0o600, &bolt.Options{
		OpenFile: func(path string, flags int, mode os.FileMode) (_ *os.File, err error) {
			db.file, err = os.OpenFile(path, flags, mode)
			return db.file, err
		},
		ReadOnly: readOnly, PreLoadFreelist: true, FreelistType: bolt.FreelistMapType, Timeout: 2 * time.Second,
		// Growing the mapping waits for every reader and blocks new ones.
		InitialMmapSize: 256 << 20,
	})
	_, fromSystem := errors.AsType[syscall.Errno](err)
	switch {
	case errors.Is(err, bolterrors.ErrTimeout):
		return nil, errors.New("another process has it open; stop that server, or choose another --state-path " +
			"(the package's server stops with: systemctl stop pilotlight)")
	case isNew && (errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) || errors.Is(err, syscall.EFBIG)):
		// What was written of it would look like damage to every later start.
		return nil, errors.Join(fmt.Errorf("%w; make room on its disk", err), os.Remove(path))
	case fromSystem:
		return nil, err
	case err != nil:
		return nil, damaged(err)
	}
	// The default of 16 MiB a step would refuse reports on a disk with that much free.
	db.bolt.AllocSize = 1 << 20
	db.rememberFile()
	db.lostHeader = !db.headersAreWhole()
	return db, nil
}

// view can read a file that was deleted, so that a backup can still save it.
func (db *database) view(read func(*bolt.Tx) error) error {
	if err := db.checkReadable(); err != nil {
		return err
	}
	return db.bolt.View(read)
}

// get returns nil for a missing key.
func (db *database) get(b *bucket, key []byte) (value []byte, err error) {
	err = db.view(func(tx *bolt.Tx) error {
		if stored := tx.Bucket([]byte(b.name)); stored != nil {
			value = bytes.Clone(stored.Get(key))
		}
		return nil
	})
	return value, err
}

func (db *database) meta(key string) ([]byte, error) { return db.get(metaBucket, []byte(key)) }

// visitor returns false to stop a scan. Its arguments are valid only until it returns.
type visitor func(key, value []byte) (more bool, _ error)

// scan visits keys in order from the given one, or in reverse from the last.
func (db *database) scan(b *bucket, from []byte, reverse bool, visit visitor) error {
	return db.view(func(tx *bolt.Tx) error {
		stored := tx.Bucket([]byte(b.name))
		if stored == nil {
			return nil
		}
		cursor := stored.Cursor()
		key, value := cursor.Seek(from)
		step := cursor.Next
		if reverse {
			key, value = cursor.Last()
			step = cursor.Prev
		}
		for ; key != nil; key, value = step() {
			if more, err := visit(key, value); err != nil || !more {
				return err
			}
		}
		return nil
	})
}

// each visits every record as it was at one moment, in order of bucket and key.
func (db *database) each(visit func(write) error) error {
	return db.view(func(tx *bolt.Tx) error {
		return tx.ForEach(func(name []byte, stored *bolt.Bucket) error {
			b, err := bucketNamed(name)
			if err != nil {
				return err
			}
			return stored.ForEach(func(key, value []byte) error { return visit(write{b, key, value}) })
		})
	})
}

// commit makes all the writes durable, or none.
func (db *database) commit(writes []write) error {
	if err := db.checkWritable(); err != nil {
		return err
	}
	defer db.rememberFile()
	// bbolt splits no page until the commit, so many keys in any other order take quadratic time.
	byKey := slices.SortedStableFunc(slices.Values(writes), func(a, b write) int { return bytes.Compare(a.key, b.key) })
	return db.bolt.Update(func(tx *bolt.Tx) error {
		for _, w := range byKey {
			stored, err := tx.CreateBucketIfNotExists([]byte(w.bucket.name))
			if err == nil && w.value == nil {
				err = stored.Delete(w.key)
			} else if err == nil {
				err = stored.Put(w.key, w.value)
			}
			if err != nil {
				return fmt.Errorf("write to %s: %w", w.bucket.name, err)
			}
		}
		return nil
	})
}

func (db *database) size() (size int64) {
	_ = db.view(func(tx *bolt.Tx) error { // a closed database has no size
		size = tx.Size()
		return nil
	})
	return size
}
