package server

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pilotlight-boot/pilotlight/internal/durable"
	"github.com/pilotlight-boot/pilotlight/internal/keys"
	"github.com/pilotlight-boot/pilotlight/store"
)

// The keys and the records belong together, so a start that finds only one of them is refused.

// beginFile, in the state folder, lets the next start begin with no records under keys that
// exist already. That start removes it.
const beginFile = "begin-empty"

func (c *Config) databasePath() string { return filepath.Join(c.StatePath, keys.DatabaseFile) }
func (c *Config) beginPath() string    { return filepath.Join(c.StatePath, beginFile) }

// authorityFolder returns the folder that has this state's authority, or "" if none has.
func (c *Config) authorityFolder() string {
	folders := keys.Folders(c.StatePath, c.KeyPath)
	if i := slices.IndexFunc(folders, keys.HasAuthority); i >= 0 {
		return folders[i]
	}
	return ""
}

// openSingle opens the store and the keys of a server that has no etcd.
// The caller holds the lock of the key folder.
func (s *Server) openSingle() (err error) {
	cfg := &s.config
	if keys.Joined(cfg.KeyPath) {
		return fmt.Errorf("the records that go with the keys in %s are in etcd; give --etcd-endpoints, or leave etcd with pilotlight backup and restore", cfg.KeyPath)
	}
	if err := cfg.checkDatabase(); err != nil {
		return err
	}
	// The database is durable before the keys are made, so no crash leaves keys without one.
	if s.store, err = store.Open(cfg.databasePath(), cfg.Log); err != nil {
		return err
	}
	if err := durable.SyncFolder(cfg.StatePath); err != nil {
		return err
	}
	if err := cfg.checkAuthority(s.store.HasRecords()); err != nil {
		return err
	}
	if err := s.openKeys(); err != nil {
		return err
	}
	return durable.Remove(cfg.beginPath())
}

// checkDatabase refuses to make a database for keys that have had one.
func (c *Config) checkDatabase() error {
	folder := c.authorityFolder()
	info, err := os.Stat(c.databasePath())
	switch {
	case err == nil && info.Size() == 0 && (folder == "" || keys.Exists(c.beginPath())):
		return os.Remove(c.databasePath()) // a first start was cut short
	case !errors.Is(err, os.ErrNotExist):
		return nil
	case keys.Exists(c.databasePath()):
		return fmt.Errorf("%s is a link to a file that is missing; mount its volume, or put the file back", c.databasePath())
	case folder == "" || keys.Exists(c.beginPath()):
		return nil
	}
	return fmt.Errorf("%s is missing, though the keys in %s have been used, so the records of the machines are lost; "+
		"check --state-path, or restore a backup with pilotlight restore FILE --replace. To begin again with no records, create the file %s",
		c.databasePath(), folder, c.beginPath())
}

// checkAuthority refuses to make an authority where machines may trust an earlier one.
func (c *Config) checkAuthority(hasRecords bool) error {
	switch folder := c.authorityFolder(); {
	case folder == c.KeyPath, folder == "" && !hasRecords:
		return nil
	case folder != "":
		return fmt.Errorf("--key-path: %s has no keys, and enrolled machines trust those in %s; name that folder, or move %s from it",
			c.KeyPath, folder, strings.Join(keys.Files(), ", "))
	}
	return fmt.Errorf("%s and %s are missing from %s, and the machines on record trust no others; "+
		"check --key-path, or put them back from a backup's keys folder. To begin again with no records, use an empty --state-path and --key-path",
		keys.AuthorityKeyFile, keys.AuthorityFile, c.KeyPath)
}

// openKeys reads the keys, and makes those that are missing. Call checkAuthority first.
func (s *Server) openKeys() (err error) {
	cfg, folder := &s.config, s.config.KeyPath
	first, before := !keys.HasAuthority(folder), keys.Read(folder)
	// The authority comes last, so a start that is cut short is still a first one.
	if first || len(cfg.WebhookURLs) > 0 {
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
	s.keyFiles = keys.Read(folder)
	for _, name := range keys.Files() {
		if !first && before[name] == nil && s.keyFiles[name] != nil {
			cfg.Log.Warn("a file of the keys was missing, and has been made again", "file", filepath.Join(folder, name))
		}
	}
	return nil
}
