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
	"github.com/pilotlight-boot/pilotlight/internal/definitions/catalog"
	"github.com/pilotlight-boot/pilotlight/internal/durable"
	"github.com/pilotlight-boot/pilotlight/internal/keys"
	"github.com/pilotlight-boot/pilotlight/store"
)

// replicaFile is the staged database of a restore into etcd.
const replicaFile = "replica.db"

// Restore is a request to put a backup back.
type Restore struct {
	Folders
	// Replace allows it where there is state already, which is then set aside.
	Replace bool
	// Etcd, if set, gets the records in place of the state folder. It must have none.
	Etcd *store.Etcd
	// Confirm is asked before anything is forgotten, and stops the restore with an error.
	// It must be set with Replace.
	Confirm func(Header, Losses) error
}

// Restored is what a restore did.
type Restored struct {
	Header
	// Machines counts those that have a record.
	Machines int `json:"machines"`
	// SetAside is the folder that has the state which was replaced.
	SetAside  string `json:"set_aside,omitempty"`
	Forgotten Losses `json:"forgotten,omitzero"`
	// Voided are the machines whose reprovision no longer holds.
	Voided []Machine `json:"voided,omitempty"`
	Credentials
}

// From unpacks and checks the whole backup before it changes anything.
func (r Restore) From(ctx context.Context, backup io.Reader) (done Restored, err error) {
	present := r.findPresent()
	if len(present.files) > 0 && !r.Replace {
		return done, fmt.Errorf("%s is there already; name an empty folder, or pass --replace to set the present state aside", present.files[0])
	}
	if r.Etcd != nil {
		if err := r.Etcd.CheckUnused(ctx); err != nil {
			return done, err
		}
	}
	unlock, err := lock(filepath.Join(r.State, keys.DatabaseFile))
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
	header, records, err := unpack(backup, staged)
	if err != nil {
		return done, err
	}
	done = Restored{Header: header, Machines: len(records.Machines)}
	if len(present.files) > 0 {
		if done.Forgotten, err = r.confirm(&present, header, records, staged); err != nil {
			return done, err
		}
	}
	tokens, credentials, err := present.carryOver(records.Tokens, filepath.Join(staged, keysFolder))
	if err != nil {
		return done, err
	}
	done.Credentials = credentials
	voided, err := r.prepare(ctx, staged, tokens)
	if err != nil {
		return done, err
	}
	for _, mac := range voided {
		done.Voided = append(done.Voided, nameOf(mac, records, present.records))
	}
	if len(present.files) > 0 {
		if done.SetAside, err = r.setAside(present.files); err != nil {
			return done, err
		}
	}
	return done, r.place(staged)
}

// confirm reads the present records, and asks unless the backup has all that they have.
func (r Restore) confirm(p *present, h Header, backup store.Summary, staged string) (Losses, error) {
	if err := p.readRecords(r.State, staged); err != nil {
		return Losses{}, err
	}
	losses := Losses{Unknown: p.unknown}
	if p.unknown == "" {
		losses = compare(p.records, backup, p.continues(keys.Read(filepath.Join(staged, keysFolder))))
	}
	if !losses.Any() {
		return losses, nil
	}
	return losses, r.Confirm(h, losses)
}

// lock takes the lock that a server holds on its database, even if that is damaged.
func lock(database string) (unlock func(), _ error) {
	f, err := os.Open(database)
	if errors.Is(err, fs.ErrNotExist) {
		return func() {}, nil
	} else if err != nil {
		return nil, err
	}
	if syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) != nil {
		return nil, errors.Join(fmt.Errorf("a server is using %s; stop it first", database), f.Close())
	}
	return func() { _ = f.Close() }, nil
}

// unpack fills the folder from the backup, and checks that a server could use it.
func unpack(backup io.Reader, folder string) (h Header, records store.Summary, err error) {
	database := filepath.Join(folder, keys.DatabaseFile)
	h, err = read(backup, func(name string, content io.Reader) error {
		if name == recordsEntry {
			return store.Restore(database, content)
		}
		return durable.Copy(filepath.Join(folder, name), content)
	})
	if err == nil {
		_, err = keys.OpenAuthority(filepath.Join(folder, keysFolder))
	}
	if err == nil {
		records, err = store.Summarise(database)
	}
	return h, records, err
}

// prepare makes the staged records safe to serve, and only then copies them to etcd if they go there.
func (r Restore) prepare(ctx context.Context, staged string, tokens []store.Token) (voided []groups.MAC, err error) {
	s, err := store.Open(filepath.Join(staged, keys.DatabaseFile), slog.New(slog.DiscardHandler))
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, s.Close()) }()
	if voided, err = s.Restored(ctx, tokens); err != nil || r.Etcd == nil {
		return voided, err
	}
	authority, err := keys.OpenAuthority(filepath.Join(staged, keysFolder))
	if err != nil {
		return nil, err
	}
	r.Etcd.Key = authority.StoreKey()
	return voided, s.CopyTo(ctx, *r.Etcd, filepath.Join(staged, replicaFile))
}

// setAside leaves the files in their places too: a server that found no database after
// a crash here would refuse to start.
func (r Restore) setAside(files []string) (string, error) {
	folder, err := os.MkdirTemp(r.State, time.Now().UTC().Format("replaced-20060102-"))
	for _, file := range files {
		if err == nil {
			err = copyFile(file, filepath.Join(folder, filepath.Base(file)))
		}
	}
	// The server would soon sweep away those that the restored records do not name.
	for _, blob := range blobsIn(r.State) {
		if kept := filepath.Join(folder, blob); err == nil && durable.Link(filepath.Join(r.State, blob), kept) != nil {
			err = copyFile(filepath.Join(r.State, blob), kept)
		}
	}
	return folder, err
}

// blobsIn returns the uploads of a state folder, by their paths from there.
func blobsIn(state string) []string {
	blobs, _ := fs.Glob(os.DirFS(state), catalog.BlobsFolder+"/[0-9a-f]*") // fails only for a bad pattern
	return blobs
}

func copyFile(from, to string) error {
	f, err := os.Open(from)
	if err != nil {
		return err
	}
	return errors.Join(durable.Copy(to, f), f.Close())
}

// place ends with the database, so that it never lacks what it names.
func (r Restore) place(staged string) error {
	for _, blob := range blobsIn(staged) {
		if err := durable.Rename(filepath.Join(staged, blob), filepath.Join(r.State, blob)); err != nil {
			return err
		}
	}
	for _, name := range keys.Files() {
		err := copyFile(filepath.Join(staged, keysFolder, name), filepath.Join(r.Keys, name))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	database, note := keys.DatabaseFile, func(folder string) error { return durable.Remove(filepath.Join(folder, keys.JoinedFile)) }
	if r.Etcd != nil {
		database, note = replicaFile, keys.NoteJoined
	}
	err := durable.Rename(filepath.Join(staged, database), filepath.Join(r.State, keys.DatabaseFile))
	if err == nil {
		err = note(r.Keys)
	}
	return errors.Join(err, handOver(r.State), handOver(r.Keys))
}

// handOver gives what root has restored to the service that owns the folder.
func handOver(folder string) error {
	root, err := os.OpenRoot(folder) // no link that the service has made leads root out of it
	if err != nil {
		return err
	}
	defer func() { _ = root.Close() }()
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
