// Package backup writes a server's state as one file, and puts it back.
//
// A backup is a gzipped tar of a header, the records, the keys and the uploaded
// contents. It holds neither the data directory nor the image cache.
package backup

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"time"

	"github.com/pilotlight-boot/pilotlight/assets"
	"github.com/pilotlight-boot/pilotlight/internal/definitions/catalog"
	"github.com/pilotlight-boot/pilotlight/internal/durable"
	"github.com/pilotlight-boot/pilotlight/internal/keys"
	"github.com/pilotlight-boot/pilotlight/store"
)

const (
	format = 1

	headerEntry  = "pilotlight-backup.json"
	recordsEntry = "records"
	keysFolder   = "keys"
)

// Header is a backup's first entry.
type Header struct {
	Format  int       `json:"format"`
	Version string    `json:"version"`
	Taken   time.Time `json:"taken"`
}

// Folders are where a server keeps what is not in its store. Keys is State unless
// replicas share them.
type Folders struct{ State, Keys string }

// Write takes a backup of a running server, which read the keys inUse at its start.
// No blob may be removed until it returns.
func Write(to io.Writer, s *store.Store, from Folders, inUse keys.Contents, version string) error {
	// Through a file, so that a slow client does not hold the database.
	records, err := os.CreateTemp(from.State, durable.TempPrefix)
	if errors.Is(err, fs.ErrNotExist) { // the state folder is gone, and this backup is all that can save it
		records, err = os.CreateTemp("", durable.TempPrefix)
	}
	if err != nil {
		return err
	}
	defer func() { _ = records.Close() }()
	header, _ := json.Marshal(Header{format, version, time.Now().UTC().Truncate(time.Second)})
	if err := errors.Join(os.Remove(records.Name()), s.Dump(records)); err != nil {
		return err
	}
	zipped, _ := gzip.NewWriterLevel(to, gzip.BestSpeed) // fails only for a wrong level
	archive := tar.NewWriter(zipped)
	if err := add(archive, headerEntry, bytes.NewReader(header)); err != nil {
		return err
	}
	if err := add(archive, recordsEntry, records); err != nil {
		return err
	}
	if err := addKeys(archive, keys.Read(from.Keys), inUse); err != nil {
		return err
	}
	blobs, err := os.ReadDir(filepath.Join(from.State, catalog.BlobsFolder))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for _, blob := range blobs {
		if name := path.Join(catalog.BlobsFolder, blob.Name()); assets.IsDigest(blob.Name()) {
			if err := addFile(archive, name, filepath.Join(from.State, name)); err != nil {
				return err
			}
		}
	}
	return errors.Join(archive.Close(), zipped.Close())
}

// addKeys takes the authority that machines trust, whatever has become of its files.
// It takes the other secrets as the next start would, as they may just have been replaced.
func addKeys(archive *tar.Writer, onDisk, inUse keys.Contents) error {
	for _, name := range keys.Files() {
		content := onDisk[name]
		if content == nil || name == keys.AuthorityKeyFile || name == keys.AuthorityFile {
			content = inUse[name]
		}
		if content == nil {
			continue
		}
		if err := add(archive, path.Join(keysFolder, name), bytes.NewReader(content)); err != nil {
			return err
		}
	}
	return nil
}

func addFile(archive *tar.Writer, name, file string) error {
	f, err := os.Open(file)
	if err != nil {
		return err
	}
	return errors.Join(add(archive, name, f), f.Close())
}

func add(archive *tar.Writer, name string, content io.ReadSeeker) error {
	size, err := content.Seek(0, io.SeekEnd)
	if err == nil {
		_, err = content.Seek(0, io.SeekStart)
	}
	if err == nil {
		err = archive.WriteHeader(&tar.Header{Name: name, Size: size, Mode: 0o600, ModTime: time.Now()})
	}
	if err == nil {
		_, err = io.Copy(archive, content)
	}
	return err
}

// Verify reads a backup to its end, and fails unless it is whole.
func Verify(from io.Reader) (Header, error) {
	return read(from, func(string, io.Reader) error { return nil })
}

// read visits the entries after the header. Their names are safe to join to a folder.
func read(from io.Reader, visit func(name string, content io.Reader) error) (h Header, _ error) {
	errForeign := errors.New("it is not a backup; give a file that pilotlight backup wrote")
	zipped, err := gzip.NewReader(from)
	if err != nil {
		return h, errForeign
	}
	archive := tar.NewReader(zipped)
	if first, err := archive.Next(); err != nil || first.Name != headerEntry || json.NewDecoder(archive).Decode(&h) != nil {
		return h, errForeign
	}
	if h.Format != format {
		return h, fmt.Errorf("it has format %d and this Pilotlight knows format %d; restore it with version %s or later", h.Format, format, h.Version)
	}
	required := []string{recordsEntry, path.Join(keysFolder, keys.AuthorityKeyFile), path.Join(keysFolder, keys.AuthorityFile), path.Join(keysFolder, keys.TokenFile)}
	for {
		entry, err := archive.Next()
		switch {
		case errors.Is(err, io.EOF) && len(required) > 0:
			err = fmt.Errorf("it lacks %s", required[0])
		case errors.Is(err, io.EOF):
			if _, err = io.Copy(io.Discard, zipped); err == nil { // the checksum comes last
				return h, nil
			}
		case err != nil:
		case !expected(entry.Name):
			err = fmt.Errorf("it holds %.100q", entry.Name)
		default:
			required = slices.DeleteFunc(required, func(name string) bool { return name == entry.Name })
			err = visit(entry.Name, archive)
		}
		if _, ours := errors.AsType[*fs.PathError](err); ours {
			return h, err
		} else if err != nil {
			return h, fmt.Errorf("it is damaged or cut short (%w); use another backup", err)
		}
	}
}

func expected(name string) bool {
	folder, file := path.Split(name)
	return name == recordsEntry || folder == keysFolder+"/" && slices.Contains(keys.Files(), file) || folder == catalog.BlobsFolder+"/" && assets.IsDigest(file)
}
