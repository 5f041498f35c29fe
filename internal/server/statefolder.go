package server

import (
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/pilotlight-boot/pilotlight/internal/durable"
	"github.com/pilotlight-boot/pilotlight/internal/keys"
	"github.com/pilotlight-boot/pilotlight/internal/statedir"
	"github.com/pilotlight-boot/pilotlight/store"
)

// openSingle opens the store and the keys of a server that has no etcd. The caller must lock the key folder.
func (s *Server) openSingle() error {
	found, database := s.folders.Inspect(), s.folders.Path(statedir.DatabaseFile)
	cutShort, err := found.CheckSingle()
	if cutShort {
		err = os.Remove(database)
	}
	if err != nil {
		return err
	}
	// The database is durable before the keys are made, so no crash leaves keys without one.
	if s.store, err = store.Open(database, s.config.Log); err != nil {
		return err
	}
	if err := durable.SyncFolder(s.folders.State); err != nil {
		return err
	}
	if err := found.CheckAuthority(s.store.HasRecords()); err != nil {
		return err
	}
	if err := s.openKeys(); err != nil {
		return err
	}
	return durable.Remove(s.folders.Path(statedir.BeginEmptyFile))
}

// openKeys reads the keys, and creates those that are missing. The caller must check the authority first.
func (s *Server) openKeys() (err error) {
	folder := s.folders.Keys
	first, before := !statedir.HasAuthority(folder), statedir.ReadKeys(folder)
	// The authority comes last, so a start that is cut short is still a first one.
	if first || len(s.config.WebhookURLs) > 0 {
		if s.webhookKey, err = keys.WebhookKey(folder); err != nil {
			return err
		}
	}
	if s.AdminToken, err = keys.AdminToken(folder); err != nil {
		return err
	}
	if s.authority, err = keys.OpenAuthority(folder); err != nil {
		return err
	}
	s.keyFiles = statedir.ReadKeys(folder)
	for _, name := range statedir.KeyFiles() {
		if !first && before[name] == nil && s.keyFiles[name] != nil {
			s.config.Log.Warn("a key file was missing, and has been made again", "file", filepath.Join(folder, name))
		}
	}
	return nil
}

// writeClientFiles writes the files by which a client on this host finds the API and the keys.
// They are only a convenience, so a full disk does not stop the server.
func (s *Server) writeClientFiles() {
	urls := []string{s.APIURL}
	for _, peer := range s.store.Peers() {
		if peer.APIURL != "" {
			urls = append(urls, peer.APIURL)
		}
	}
	keyPath, err := filepath.Abs(s.folders.Keys)
	if file := s.folders.Path(statedir.KeyPathFile); s.folders.Keys == s.folders.State {
		_ = os.Remove(file) // there is seldom one
	} else if err == nil {
		err = durable.WriteFile(file, []byte(keyPath+"\n"))
	}
	err = errors.Join(err, durable.WriteFile(s.folders.Path(statedir.URLFile), []byte(strings.Join(urls, ",")+"\n")))
	if err != nil {
		s.config.Log.Warn("cannot write the API's URL to the state folder", "error", err)
	}
}
