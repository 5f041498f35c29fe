package backup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/durable"
	"github.com/pilotlight-boot/pilotlight/internal/keys"
	"github.com/pilotlight-boot/pilotlight/internal/statedir"
	"github.com/pilotlight-boot/pilotlight/store"
)

// replicaFile is the staged database of a restore into etcd.
const replicaFile = "replica.db"

// Restore is a request to restore a backup.
type Restore struct {
	statedir.Folders
	// Replace allows a restore where there is state already, which is then set aside. It needs Confirm.
	Replace bool
	// Confirm is called before anything is forgotten. An error from it stops the restore.
	Confirm func(Header, Losses) error
	// Etcd, if set, gets the records in place of the state folder. It must have none yet.
	Etcd *store.Etcd
}

// Restored is what a restore did.
type Restored struct {
	Header
	Machines  int       `json:"machines"`            // how many have a record
	SetAside  string    `json:"set_aside,omitempty"` // the folder that has the replaced state
	Forgotten Losses    `json:"forgotten,omitzero"`
	Voided    []Machine `json:"voided,omitempty"` // their reprovisions may have been used since, and are cancelled
	Credentials
}

// From restores the backup in the file. It unpacks and checks all of it before it changes anything.
func (r Restore) From(ctx context.Context, file io.Reader) (done Restored, err error) {
	found := r.Inspect()
	if len(found.Files) > 0 && !r.Replace {
		return done, fmt.Errorf("%s is there already; name an empty folder, or pass --replace to set the present state aside",
			found.Files[0])
	}
	if r.Etcd != nil {
		if err := r.Etcd.CheckUnused(ctx); err != nil {
			return done, err
		}
	}
	unlock, err := r.LockDatabase()
	if err != nil {
		return done, err
	}
	defer unlock()
	if err := errors.Join(os.MkdirAll(r.State, 0o700), os.MkdirAll(r.Keys, 0o700)); err != nil {
		return done, err
	}
	staged, err := os.MkdirTemp(r.State, durable.TempPrefix)
	if err != nil {
		return done, err
	}
	defer func() { _ = os.RemoveAll(staged) }()
	header, backup, err := r.unpack(file, staged)
	if err != nil {
		return done, err
	}
	present, err := readPresent(found, staged)
	if err != nil {
		return done, err
	}
	continues := found.Continues(backup.keys)
	done = Restored{Header: header, Machines: len(backup.Machines), Forgotten: compare(present, backup, continues)}
	if done.Forgotten.exist() {
		if err := r.Confirm(header, done.Forgotten); err != nil {
			return done, err
		}
	}
	done.Credentials = backup.keepCredentials(present, continues)
	voided, err := r.prepare(ctx, staged, backup.Tokens)
	if err != nil {
		return done, err
	}
	for _, mac := range voided {
		done.Voided = append(done.Voided, nameOf(mac, backup, present))
	}
	if len(found.Files) > 0 {
		if done.SetAside, err = r.setAside(found.Files); err != nil {
			return done, err
		}
	}
	return done, r.place(found, staged, backup.keys)
}

// unpack fills the staged folder from the file, and checks that a server could use it.
// It gives r.Etcd the key that goes with the backup's authority.
func (r Restore) unpack(file io.Reader, staged string) (h Header, backup state, err error) {
	database, keyFolder := filepath.Join(staged, statedir.DatabaseFile), filepath.Join(staged, keysPrefix)
	h, err = read(file, func(name string, content io.Reader) error {
		if name == recordsEntry {
			return store.Restore(database, content)
		}
		return durable.Copy(filepath.Join(staged, name), content)
	})
	if err != nil {
		return h, backup, err
	}
	authority, err := keys.OpenAuthority(keyFolder)
	if err != nil {
		return h, backup, err
	}
	if r.Etcd != nil {
		r.Etcd.Key = authority.StoreKey()
	}
	backup.keys = statedir.ReadKeys(keyFolder)
	backup.Summary, err = store.Summarise(database)
	return h, backup, err
}

// readPresent reads a copy of the database in the staged folder, as the restore has locked the original.
func readPresent(found statedir.Found, staged string) (present state, err error) {
	if len(found.Files) == 0 {
		return present, nil
	}
	present.keys = found.Secrets
	database, duplicate := found.Path(statedir.DatabaseFile), filepath.Join(staged, "present.db")
	if _, err := os.Stat(database); err != nil {
		present.unknown = database + " is missing"
		return present, nil
	}
	if err := copyFile(database, duplicate); err != nil {
		return present, err
	}
	if present.Summary, err = store.Summarise(duplicate); err != nil {
		present.unknown = database + " is damaged, or of a newer version"
	}
	return present, os.Remove(duplicate)
}

// prepare makes the staged records safe to serve, and only then copies them to etcd if they go there.
func (r Restore) prepare(ctx context.Context, staged string, tokens []store.Token) (voided []groups.MAC, err error) {
	s, err := store.Open(filepath.Join(staged, statedir.DatabaseFile), slog.New(slog.DiscardHandler))
	if err != nil {
		return nil, err
	}
	voided, err = s.Restored(ctx, tokens)
	if err == nil && r.Etcd != nil {
		err = s.CopyTo(ctx, *r.Etcd, filepath.Join(staged, replicaFile))
	}
	return voided, errors.Join(err, s.Close())
}

// setAside copies the files and does not move them: after a crash here, a server that found no database
// would refuse to start.
func (r Restore) setAside(files []string) (string, error) {
	folder, err := os.MkdirTemp(r.State, statedir.ReplacedPrefix+time.Now().UTC().Format("20060102-"))
	for _, file := range files {
		if err == nil {
			err = copyFile(file, filepath.Join(folder, filepath.Base(file)))
		}
	}
	// The server would soon delete the blobs that the restored records do not name.
	blobs, _ := blobsIn(r.State) // a folder that cannot be read must not block the restore
	for _, blob := range blobs {
		if kept := filepath.Join(folder, blob); err == nil && durable.Link(r.Path(blob), kept) != nil {
			err = copyFile(r.Path(blob), kept)
		}
	}
	return folder, err
}

func copyFile(from, to string) error {
	f, err := os.Open(from)
	if err != nil {
		return err
	}
	return errors.Join(durable.Copy(to, f), f.Close())
}

// place puts the database in place last, so that it never lacks a blob or a key that it needs.
func (r Restore) place(found statedir.Found, staged string, secrets statedir.Keys) error {
	blobs, err := blobsIn(staged)
	for _, blob := range blobs {
		if err == nil {
			err = durable.Rename(filepath.Join(staged, blob), r.Path(blob))
		}
	}
	for _, name := range statedir.KeyFiles() {
		if err == nil && secrets[name] != nil {
			err = durable.WriteFile(filepath.Join(r.Keys, name), secrets[name])
		}
	}
	database, mark := statedir.DatabaseFile, func() error {
		return durable.Remove(filepath.Join(r.Keys, statedir.InEtcdFile))
	}
	if r.Etcd != nil {
		database, mark = replicaFile, found.MarkInEtcd
	}
	if err == nil {
		err = durable.Rename(filepath.Join(staged, database), r.Path(statedir.DatabaseFile))
	}
	if err == nil {
		err = mark()
	}
	return errors.Join(err, chownToOwner(r.State), chownToOwner(r.Keys))
}

// chownToOwner gives what root has restored to the service that owns the folder.
func chownToOwner(folder string) error {
	root, err := os.OpenRoot(folder) // no link that the service has made leads root out of it
	if err != nil {
		return err
	}
	defer root.Close()
	info, err := root.Stat(".")
	if err != nil {
		return err
	}
	owner := info.Sys().(*syscall.Stat_t)
	if os.Geteuid() != 0 || owner.Uid == 0 {
		return nil
	}
	return fs.WalkDir(root.FS(), ".", func(name string, _ fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		return root.Lchown(name, int(owner.Uid), int(owner.Gid))
	})
}
