package store

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

type boltBackend struct {
	db    *bolt.DB
	place placement
}

func openBolt(path string) (*boltBackend, error) {
	// bbolt would start afresh in it, and every installed machine be installed again.
	if info, err := os.Stat(path); err == nil && info.Size() == 0 {
		return nil, errors.New("it is empty; restore a backup")
	}
	b := &boltBackend{}
	db, err := bolt.Open(path, 0o600, &bolt.Options{
		OpenFile: b.place.open,
		Timeout:  2 * time.Second,
		// Growing the mapping waits for every reader and blocks new ones.
		InitialMmapSize: 256 << 20,
		FreelistType:    bolt.FreelistMapType,
	})
	_, fromSystem := errors.AsType[syscall.Errno](err)
	switch {
	case errors.Is(err, bolterrors.ErrTimeout):
		return nil, errors.New("another process has it open; stop that server, or choose another --state-path")
	case fromSystem:
		return nil, err
	case err != nil:
		return nil, damaged(err)
	}
	// The default of 16 MiB a step would refuse reports on a disk with that much free.
	db.AllocSize = 1 << 20
	b.db = db
	b.place.remember()
	return b, nil
}

func (b *boltBackend) inPlace() error { return b.place.check() }

// view still reads a file that was deleted, so that a backup can save it.
func (b *boltBackend) view(read func(*bolt.Tx) error) error {
	if err := b.place.readable(); err != nil {
		return err
	}
	return b.db.View(read)
}

func (b *boltBackend) get(name bucket, key []byte) (value []byte, err error) {
	err = b.view(func(tx *bolt.Tx) error {
		if bucket := tx.Bucket([]byte(name)); bucket != nil {
			value = bytes.Clone(bucket.Get(key))
		}
		return nil
	})
	return value, err
}

func (b *boltBackend) scan(name bucket, from []byte, reverse bool, visit func(key, value []byte) (bool, error)) error {
	return b.view(func(tx *bolt.Tx) error {
		bucket := tx.Bucket([]byte(name))
		if bucket == nil {
			return nil
		}
		cursor := bucket.Cursor()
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

func (b *boltBackend) each(visit func(write) error) error {
	return b.view(func(tx *bolt.Tx) error {
		return tx.ForEach(func(name []byte, records *bolt.Bucket) error {
			in := bucket(name)
			return records.ForEach(func(key, value []byte) error { return visit(write{in, key, value}) })
		})
	})
}

func (b *boltBackend) size() (size int64) {
	_ = b.view(func(tx *bolt.Tx) error { // a closed database has none
		size = tx.Size()
		return nil
	})
	return size
}

func (b *boltBackend) commit(writes []write) error {
	if err := b.inPlace(); err != nil {
		return err
	}
	defer b.place.remember()
	return b.db.Update(func(tx *bolt.Tx) error {
		for _, w := range writes {
			bucket, err := tx.CreateBucketIfNotExists([]byte(w.bucket))
			if err == nil && w.value == nil {
				err = bucket.Delete(w.key)
			} else if err == nil {
				err = bucket.Put(w.key, w.value)
			}
			if err != nil {
				return fmt.Errorf("write to %s: %w", w.bucket, err)
			}
		}
		return nil
	})
}

func (b *boltBackend) close() error { return b.db.Close() }
