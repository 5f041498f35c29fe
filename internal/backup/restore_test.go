package backup

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"log/slog"
	"os"
	"strings"
	"testing"

	"github.com/pilotlight-boot/pilotlight/internal/keys"
	"github.com/pilotlight-boot/pilotlight/internal/statedir"
	"github.com/pilotlight-boot/pilotlight/store"
)

const oldCopy = "the database before its migration"

// withOldCopy returns folders that have nothing but the copy that a migration leaves.
func withOldCopy(t *testing.T) statedir.Folders {
	f := statedir.Folders{State: t.TempDir(), Keys: t.TempDir()}
	must(t, os.WriteFile(f.Path(statedir.Format1File), []byte(oldCopy), 0o600))
	return f
}

func wantOldCopy(t *testing.T, f statedir.Folders) {
	t.Helper()
	if kept, err := os.ReadFile(f.Path(statedir.Format1File)); string(kept) != oldCopy {
		t.Errorf("the copy is %.50q, with the error %v", kept, err)
	}
}

func createKeys(t *testing.T, folder string) statedir.Keys {
	_, err := keys.AdminToken(folder)
	must(t, err)
	_, err = keys.OpenAuthority(folder)
	must(t, err)
	return statedir.ReadKeys(folder)
}

func TestTheMigrationsCopyIsNotBackedUpAndOutlivesARestore(t *testing.T) {
	from := withOldCopy(t)
	inUse := createKeys(t, from.Keys)
	s, err := store.Open(from.Path(statedir.DatabaseFile), slog.New(slog.DiscardHandler))
	must(t, err)
	var file bytes.Buffer
	must(t, Write(&file, s, from, inUse, "test"))
	must(t, s.Close())

	// A restore refuses an archive with any entry that it does not expect, which the copy would be.
	for _, r := range []Restore{{Folders: withOldCopy(t)}, {Folders: from, Replace: true}} {
		_, err := r.From(t.Context(), bytes.NewReader(file.Bytes()))
		must(t, err)
		wantOldCopy(t, r.Folders)
	}
}

// Restoring format 1 migrates the staged database, which makes a copy of its own.
func TestRestoringFormat1KeepsTheEarlierCopy(t *testing.T) {
	fixture, err := os.ReadFile("../testing/promises/testdata/format1/records.gz")
	must(t, err)
	unzipped, err := gzip.NewReader(bytes.NewReader(fixture))
	must(t, err)
	records, err := io.ReadAll(unzipped)
	must(t, err)
	var file bytes.Buffer
	zipped := gzip.NewWriter(&file)
	archive := tar.NewWriter(zipped)
	must(t, add(archive, headerEntry, strings.NewReader(`{"format": 1}`)))
	must(t, add(archive, recordsEntry, bytes.NewReader(records)))
	for name, content := range createKeys(t, t.TempDir()) {
		must(t, add(archive, keysPrefix+name, bytes.NewReader(content)))
	}
	must(t, errors.Join(archive.Close(), zipped.Close()))

	r := Restore{Folders: withOldCopy(t)}
	_, err = r.From(t.Context(), &file)
	must(t, err)
	s, err := store.Open(r.Path(statedir.DatabaseFile), slog.New(slog.DiscardHandler)) // as the next start does
	must(t, err)
	must(t, s.Close())
	wantOldCopy(t, r.Folders)
}
