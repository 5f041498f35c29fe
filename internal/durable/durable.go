// Package durable writes files that a crash leaves whole or absent.
package durable

import (
	"crypto/rand"
	"errors"
	"io"
	"os"
	"path/filepath"
)

// TempPrefix begins the name of a file that is still being written.
const TempPrefix = ".partial-"

// Write gives the file what fill writes, for its owner only. If fill fails, the
// file stays as it was.
func Write(name string, fill func(io.Writer) error) error {
	temp, err := stage(filepath.Dir(name), fill)
	if err != nil {
		return err
	}
	return Rename(temp, name)
}

// WriteFile is Write for contents that are at hand.
func WriteFile(name string, data []byte) error {
	return Write(name, func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
}

// Copy is Write for contents that are to be read.
func Copy(name string, content io.Reader) error {
	return Write(name, func(w io.Writer) error {
		_, err := io.Copy(w, content)
		return err
	})
}

// stage writes a temporary file in the folder, and returns its name for Rename.
func stage(folder string, fill func(io.Writer) error) (string, error) {
	if err := makeFolder(folder); err != nil {
		return "", err
	}
	f, err := os.CreateTemp(folder, TempPrefix)
	if err != nil {
		return "", err
	}
	if err = fill(f); err == nil {
		err = f.Sync()
	}
	if err = errors.Join(err, f.Close()); err != nil {
		return "", errors.Join(err, os.Remove(f.Name()))
	}
	return f.Name(), nil
}

// Rename puts a staged file in its place, or else removes it.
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

// Link makes name another name of a file, in place of whatever had it.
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

// Remove removes a file for good. One that is not there is no error.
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
