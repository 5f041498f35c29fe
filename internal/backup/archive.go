// Package backup writes a server's state as one file, and restores it.
//
// A backup is a gzipped tar of a header, the records, the keys and the uploads.
// It contains neither the data directory nor the image cache.
package backup

import (
	"archive/tar"
	"bytes"
	"compress/flate"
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
	"github.com/pilotlight-boot/pilotlight/internal/statedir"
	"github.com/pilotlight-boot/pilotlight/store"
)

const (
	format = 1

	headerEntry  = "pilotlight-backup.json"
	recordsEntry = "records"
	keysPrefix   = "keys/"
	blobsPrefix  = statedir.BlobsFolder + "/"
)

// Header is a backup's first entry.
type Header struct {
	Format  int       `json:"format"`
	Version string    `json:"version"`
	Taken   time.Time `json:"taken"`
}

// Write takes a backup of a running server, which read the keys inUse at its start.
// The caller must remove no blob until it returns.
func Write(to io.Writer, s *store.Store, from statedir.Folders, inUse statedir.Keys, version string) error {
	// The records wait in memory, so that a slow client does not block the database and a full disk does no harm.
	header, _ := json.Marshal(Header{format, version, time.Now().UTC().Truncate(time.Second)})
	var records bytes.Buffer
	packer, _ := flate.NewWriter(&records, flate.BestSpeed) // these fail only for a wrong level
	var size byteCount
	err := s.Dump(io.MultiWriter(packer, &size))
	if err := errors.Join(err, packer.Close()); err != nil {
		return err
	}
	zipped, _ := gzip.NewWriterLevel(to, gzip.BestSpeed)
	archive := tar.NewWriter(zipped)
	err = add(archive, headerEntry, bytes.NewReader(header))
	if err == nil {
		err = addSized(archive, recordsEntry, flate.NewReader(&records), int64(size))
	}
	onDisk := statedir.ReadKeys(from.Keys)
	for _, name := range statedir.KeyFiles() {
		// The authority is the one that machines trust, whatever has become of its files.
		// The other secrets are those that the next start would read, as they may just have been replaced.
		content := onDisk[name]
		if content == nil || name == statedir.AuthorityKeyFile || name == statedir.AuthorityFile {
			content = inUse[name]
		}
		if err == nil && content != nil {
			err = add(archive, keysPrefix+name, bytes.NewReader(content))
		}
	}
	blobs, listErr := blobsIn(from.State)
	if err := errors.Join(err, listErr); err != nil {
		return err
	}
	for _, name := range blobs {
		if err := addFile(archive, name, from.Path(name)); err != nil {
			return err
		}
	}
	return errors.Join(archive.Close(), zipped.Close())
}

// blobsIn returns the paths of a state folder's uploads, relative to that folder.
func blobsIn(state string) (names []string, _ error) {
	entries, err := os.ReadDir(filepath.Join(state, statedir.BlobsFolder))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		if assets.IsDigest(entry.Name()) {
			names = append(names, blobsPrefix+entry.Name())
		}
	}
	return names, err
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
	if err != nil {
		return err
	}
	return addSized(archive, name, content, size)
}

type byteCount int64

func (n *byteCount) Write(p []byte) (int, error) {
	*n += byteCount(len(p))
	return len(p), nil
}

func addSized(archive *tar.Writer, name string, content io.Reader, size int64) error {
	err := archive.WriteHeader(&tar.Header{Name: name, Size: size, Mode: 0o600, ModTime: time.Now()})
	if err == nil {
		_, err = io.Copy(archive, content)
	}
	return err
}

// Verify reads a backup to its end, and returns an error unless it is whole.
func Verify(from io.Reader) (Header, error) {
	return read(from, func(string, io.Reader) error { return nil })
}

var errNotBackup = errors.New("it is not a backup; give a file that pilotlight backup wrote")

// read visits the entries after the header. Their names are safe to join to a folder.
func read(from io.Reader, visit func(name string, content io.Reader) error) (h Header, _ error) {
	zipped, err := gzip.NewReader(from)
	if err != nil {
		return h, errNotBackup
	}
	archive := tar.NewReader(zipped)
	first, err := archive.Next()
	if err != nil || first.Name != headerEntry || json.NewDecoder(archive).Decode(&h) != nil {
		return h, errNotBackup
	}
	if h.Format != format {
		return h, fmt.Errorf("it has format %d and this Pilotlight knows format %d; restore it with version %s or later",
			h.Format, format, h.Version)
	}
	if err = visitEntries(archive, visit); err == nil {
		_, err = io.Copy(io.Discard, zipped) // the checksum comes last
	}
	if _, local := errors.AsType[*fs.PathError](err); err == nil || local {
		return h, err
	}
	return h, fmt.Errorf("it is damaged or cut short (%w); use another backup", err)
}

func visitEntries(archive *tar.Reader, visit func(name string, content io.Reader) error) error {
	required := []string{recordsEntry,
		keysPrefix + statedir.AuthorityKeyFile, keysPrefix + statedir.AuthorityFile, keysPrefix + statedir.TokenFile}
	for {
		entry, err := archive.Next()
		switch {
		case errors.Is(err, io.EOF) && len(required) > 0:
			return fmt.Errorf("it lacks %s", required[0])
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case !expected(entry.Name):
			return fmt.Errorf("it contains %.100q", entry.Name)
		}
		required = slices.DeleteFunc(required, func(name string) bool { return name == entry.Name })
		if err := visit(entry.Name, archive); err != nil {
			return err
		}
	}
}

func expected(name string) bool {
	folder, file := path.Split(name)
	return name == recordsEntry || folder == blobsPrefix && assets.IsDigest(file) ||
		folder == keysPrefix && slices.Contains(statedir.KeyFiles(), file)
}
