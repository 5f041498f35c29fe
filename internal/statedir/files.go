package statedir

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/pilotlight-boot/pilotlight/internal/durable"
)

// Inspect looks into the folders, and changes nothing.
func (f Folders) Inspect() Found {
	found := Found{Folders: f, BeginEmpty: Exists(f.Path(BeginEmptyFile)), Format1: Exists(f.Path(Format1File))}
	_, err := os.Stat(filepath.Join(f.Keys, InEtcdFile))
	found.InEtcd = err == nil
	if database := f.Path(DatabaseFile); Exists(database) {
		found.Files, found.Database = []string{database}, databasePresent
		if info, err := os.Stat(database); errors.Is(err, os.ErrNotExist) {
			found.Database = databaseDangling
		} else if err == nil && info.Size() == 0 {
			found.Database = databaseEmpty
		}
	}
	for _, name := range KeyFiles() {
		if file := filepath.Join(f.Keys, name); Exists(file) {
			found.Files = append(found.Files, file)
		}
	}
	for _, name := range []string{TokenFile, AuthorityKeyFile} {
		if _, err := os.Stat(filepath.Join(f.Keys, name)); errors.Is(err, os.ErrNotExist) {
			found.MissingKey = name
		}
	}
	// The keys may be in the key folder, in the one that the last server used, or in the state folder.
	noted, _ := os.ReadFile(f.Path(KeyPathFile))
	for _, folder := range []string{f.Keys, cmp.Or(strings.TrimSuffix(string(noted), "\n"), f.State), f.State} {
		if found.AuthorityIn == "" && HasAuthority(folder) {
			found.AuthorityIn = folder
		}
		if len(found.Secrets) == 0 {
			found.Secrets = ReadKeys(folder)
		}
	}
	return found
}

// Keys are the contents of a folder's KeyFiles, by name.
type Keys map[string][]byte

// ReadKeys returns those of a folder's KeyFiles that can be read and are not empty.
func ReadKeys(folder string) Keys {
	keys := Keys{}
	for _, name := range KeyFiles() {
		if data, err := os.ReadFile(filepath.Join(folder, name)); err == nil && len(data) > 0 {
			keys[name] = data
		}
	}
	return keys
}

// HasAuthority reports whether the folder has either of the authority's files, even an invalid one.
func HasAuthority(folder string) bool {
	return Exists(filepath.Join(folder, AuthorityKeyFile)) || Exists(filepath.Join(folder, AuthorityFile))
}

// Exists is false only for a name that is certainly free. A dangling link counts as a file,
// as its target may be on a volume that is not mounted yet.
func Exists(name string) bool {
	_, err := os.Lstat(name)
	return !errors.Is(err, os.ErrNotExist)
}

// MarkInEtcd creates InEtcdFile, unless it was found.
func (f Found) MarkInEtcd() error {
	if f.InEtcd {
		return nil
	}
	const text = "The records are in etcd. Remove this file only to begin again with none.\n"
	return durable.WriteFile(filepath.Join(f.Keys, InEtcdFile), []byte(text))
}

// WithKeysLocked creates the key folder if need be, and runs do while no other server that shares it does.
func (f Folders) WithKeysLocked(do func() error) error {
	if err := os.MkdirAll(f.Keys, 0o700); err != nil {
		return err
	}
	lock, err := os.Open(f.Keys)
	if err != nil {
		return err
	}
	defer lock.Close()
	_ = syscall.Flock(int(lock.Fd()), syscall.LOCK_EX) // without locks, all but the first to start are refused
	return do()
}

// LockDatabase takes the lock that a running server has on its database, even if the database is damaged.
// The caller must call unlock.
func (f Folders) LockDatabase() (unlock func(), _ error) {
	file, err := os.Open(f.Path(DatabaseFile))
	if errors.Is(err, os.ErrNotExist) {
		return func() {}, nil
	} else if err != nil {
		return nil, err
	}
	if syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) != nil {
		return nil, errors.Join(fmt.Errorf("a server is using %s; stop it first", file.Name()), file.Close())
	}
	return func() { _ = file.Close() }, nil
}
