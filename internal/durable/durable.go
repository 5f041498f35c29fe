// Package durable writes files that a crash leaves whole or absent.
package durable

import (
	"bytes"
	"crypto/rand"
	"errors"
	"io"
	"os"
	"path/filepath"
)

// TempPrefix begins the name of a file that is still being written.
const TempPrefix = ".partial-"

// Write replaces the file with what fill writes, readable by its owner only. If fill fails, the file is unchanged.
func Write(name string, fill func(io.Writer) error) error {
	if err := makeFolder(filepath.Dir(name)); err != nil {
		return err
	}
	f, err := os.CreateTemp(filepath.Dir(name), TempPrefix)
	if err != nil {
		return err
	}
	if err = fill(f); err == nil {
		err = f.Sync()
	}
	if err = errors.Join(err, f.Close()); err != nil {
		return errors.Join(err, os.Remove(f.Name()))
	}
	return Rename(f.Name(), name)
}

// WriteFile is like Write, with the contents in memory.
func WriteFile(name string, data []byte) error { return Copy(name, bytes.NewReader(data)) }

// Copy is like Write, with the contents from a reader.
func Copy(name string, content io.Reader) error {
	return Write(name, func(w io.Writer) error {
		_, err := io.Copy(w, content)
		return err
	})
}

// Rename moves a file that the caller has synced to its name. If it cannot, it removes the file.
func Rename(temp, name string) error {
	err := makeFolder(filepath.Dir(name))
	if err == nil {
		err = os.Rename(temp, name)
	}
	if err != nil {
		return errors.Join(err, os.Remove(temp))
	}
	return SyncFolder(filepath.Dir(name))
}

// Link makes name a hard link to the file, and replaces whatever had that name.
func Link(file, name string) error {
	want, err := os.Stat(file)
	if got, _ := os.Stat(name); err != nil || got != nil && os.SameFile(want, got) {
		return err
	}
	temp := filepath.Join(filepath.Dir(file), TempPrefix+rand.Text())
	if err := os.Link(file, temp); err != nil {
		return err
	}
	return Rename(temp, name)
}

// Remove removes a file durably. A missing file is not an error.
func Remove(name string) error {
	if err := os.Remove(name); errors.Is(err, os.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	return SyncFolder(filepath.Dir(name))
}

func makeFolder(name string) error {
	if _, err := os.Stat(name); !errors.Is(err, os.ErrNotExist) {
		return err
	}
	if err := makeFolder(filepath.Dir(name)); err != nil {
		return err
	}
	if err := os.Mkdir(name, 0o700); err != nil && !errors.Is(err, os.ErrExist) {
		return err
	}
	return SyncFolder(filepath.Dir(name))
}

// SyncFolder makes the names in a folder durable.
func SyncFolder(name string) error {
	f, err := os.Open(name)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}
