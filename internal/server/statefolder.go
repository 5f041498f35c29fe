package server

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/pilotlight-boot/pilotlight/internal/durable"
	"github.com/pilotlight-boot/pilotlight/internal/keys"
	"github.com/pilotlight-boot/pilotlight/internal/statedir"
	"github.com/pilotlight-boot/pilotlight/store"
)

// makeStateFolder creates the state folder, and refuses to keep secrets where /assets/ would serve them to anyone.
func (s *Server) makeStateFolder() error {
	c := &s.config
	if err := os.MkdirAll(c.StatePath, 0o700); err != nil {
		return fmt.Errorf("--state-path: %w; name a folder that this user may write to", err)
	}
	if c.AssetsPath == "" {
		return nil
	}
	secret := []string{s.folders.State, s.folders.Keys}
	if c.DataPath != "" {
		secret = append(secret, filepath.Join(c.DataPath, "bundles"))
	}
	for _, folder := range secret {
		if strings.HasPrefix(realPath(folder)+"/", strings.TrimSuffix(realPath(c.AssetsPath), "/")+"/") {
			return fmt.Errorf("--assets-path %s contains %s, whose secrets anyone could then download; "+
				"give the images a folder of their own", c.AssetsPath, folder)
		}
	}
	return nil
}

// realPath follows the links in as much of a path as exists.
func realPath(path string) string {
	path, _ = filepath.Abs(path) // fails only with no working directory
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	if parent := filepath.Dir(path); parent != path && path != "" {
		return filepath.Join(realPath(parent), filepath.Base(path))
	}
	return path
}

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
