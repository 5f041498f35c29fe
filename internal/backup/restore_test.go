package backup

import (
	"bytes"
	"log/slog"
	"os"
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

func TestTheMigrationsCopyIsNotBackedUpAndOutlivesARestore(t *testing.T) {
	from := withOldCopy(t)
	_, err := keys.AdminToken(from.Keys)
	must(t, err)
	_, err = keys.OpenAuthority(from.Keys)
	must(t, err)
	s, err := store.Open(from.Path(statedir.DatabaseFile), slog.New(slog.DiscardHandler))
	must(t, err)
	var file bytes.Buffer
	must(t, Write(&file, s, from, statedir.ReadKeys(from.Keys), "test"))
	must(t, s.Close())

	// A restore refuses an archive with any entry that it does not expect, which the copy would be.
	for _, r := range []Restore{{Folders: withOldCopy(t)}, {Folders: from, Replace: true}} {
		_, err := r.From(t.Context(), bytes.NewReader(file.Bytes()))
		must(t, err)
		if kept, err := os.ReadFile(r.Path(statedir.Format1File)); string(kept) != oldCopy {
			t.Errorf("with Replace %v, the copy is %q, with the error %v", r.Replace, kept, err)
		}
	}
}
