package statedir

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestInspectTellsTheStatesOfADatabaseApart(t *testing.T) {
	f := Folders{State: t.TempDir(), Keys: t.TempDir()}
	target := filepath.Join(t.TempDir(), "volume")
	want := func(state databaseState, files ...string) {
		t.Helper()
		if found := f.Inspect(); found.Database != state || !slices.Equal(found.Files, files) {
			t.Errorf("found %+v, want state %d and files %v", found, state, files)
		}
	}
	must(t, os.WriteFile(f.Path(Format1File), []byte("old records"), 0o600))
	want(databaseAbsent)
	must(t, os.Symlink(target, f.Path(DatabaseFile)))
	want(databaseDangling, f.Path(DatabaseFile))
	must(t, os.WriteFile(target, nil, 0o600))
	want(databaseEmpty, f.Path(DatabaseFile))
	must(t, os.WriteFile(target, []byte("records"), 0o600))
	want(databasePresent, f.Path(DatabaseFile))
}

func TestInspectLooksForKeysInEachPlaceInTurn(t *testing.T) {
	f, last := Folders{State: t.TempDir(), Keys: t.TempDir()}, t.TempDir()
	must(t, os.WriteFile(f.Path(KeyPathFile), []byte(last+"\n"), 0o600))
	if found := f.Inspect(); found.Used() {
		t.Errorf("folders with no keys count as used: %+v", found)
	}
	for _, folder := range []string{f.State, last, f.Keys} {
		must(t, os.WriteFile(filepath.Join(folder, AuthorityKeyFile), []byte(folder), 0o600))
		if found := f.Inspect(); found.AuthorityIn != folder || string(found.Secrets[AuthorityKeyFile]) != folder {
			t.Errorf("found %+v, want the keys in %s", found, folder)
		}
	}
}

func TestInspectNamesAKeyThatReplicasMustShare(t *testing.T) {
	f := Folders{State: t.TempDir(), Keys: t.TempDir()}
	for _, name := range []string{AuthorityKeyFile, TokenFile} {
		if got := f.Inspect().MissingKey; got != name {
			t.Errorf("got %q, want %q", got, name)
		}
		must(t, os.WriteFile(filepath.Join(f.Keys, name), nil, 0o600))
	}
	if got := f.Inspect().MissingKey; got != "" {
		t.Errorf("got %q, with both files there", got)
	}
}

func TestTheDatabaseIsLockedUntilUnlock(t *testing.T) {
	f := Folders{State: t.TempDir()}
	must(t, os.WriteFile(f.Path(DatabaseFile), []byte("damaged"), 0o600))
	unlock, err := f.LockDatabase()
	must(t, err)
	_, err = f.LockDatabase()
	wantRefusal(t, err, "stop it first")
	unlock()
	unlock, err = f.LockDatabase()
	must(t, err)
	unlock()
}
