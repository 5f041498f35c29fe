package server

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strings"

	"github.com/pilotlight-boot/pilotlight/internal/durable"
	"github.com/pilotlight-boot/pilotlight/internal/keys"
	"github.com/pilotlight-boot/pilotlight/store"
)

// joinReplicas opens the shared store. The listeners must be open, as the others are told of them.
func (s *Server) joinReplicas(ctx context.Context) error {
	cfg := &s.config
	etcd, err := cfg.Etcd.Resolve()
	if err != nil {
		return err
	}
	if s.self, err = s.describe(); err != nil {
		return err
	}
	// The lock is held until the store exists, so that a replica which shares the folder finds both or neither.
	return keys.Locked(cfg.KeyPath, func() error { return s.openReplica(ctx, etcd) })
}

func (s *Server) openReplica(ctx context.Context, etcd store.Etcd) (err error) {
	cfg := &s.config
	if missing := keys.Missing(cfg.KeyPath); missing != "" {
		if inUse, err := etcd.InUse(ctx); err != nil {
			return fmt.Errorf("cannot use etcd: %w", err)
		} else if inUse {
			return fmt.Errorf("--key-path: %s lacks %s, and there are replicas already; copy the files in one's --key-path there", cfg.KeyPath, missing)
		}
	}
	if err := cfg.checkAuthority(keys.Joined(cfg.KeyPath) || keys.Exists(cfg.databasePath())); err != nil {
		return err
	}
	// The store is begun after the keys are made, so a crash between the two must leave a mark.
	if !keys.HasAuthority(cfg.KeyPath) {
		if err := durable.WriteFile(cfg.beginPath(), nil); err != nil {
			return err
		}
	}
	if err := s.openKeys(); err != nil {
		return err
	}
	etcd.Key, etcd.Begin = s.authority.StoreKey(), !keys.Joined(cfg.KeyPath) && keys.Exists(cfg.beginPath())
	etcd.Doubt = s.doubt
	s.self.Token = fmt.Sprintf("%.8x", sha256.Sum256([]byte(s.AdminToken)))
	s.store, err = store.OpenReplica(ctx, cfg.databasePath(), etcd, s.self, cfg.Log)
	if errors.Is(err, store.ErrNoStore) {
		return fmt.Errorf("%w. To begin again with no records, create the file %s, and remove any %s from %s", err, cfg.beginPath(), keys.JoinedFile, cfg.KeyPath)
	} else if err != nil {
		return err
	}
	if err := keys.NoteJoined(cfg.KeyPath); err != nil { // it may be a read-only copy
		cfg.Log.Warn("cannot note beside the keys that their records are in etcd", "error", err)
	}
	return durable.Remove(cfg.beginPath())
}

// describe says how machines, clients and the other replicas reach this one in particular.
func (s *Server) describe() (store.Replica, error) {
	cfg := &s.config
	host := cfg.ReplicaAddress
	if bound := s.sealed.address.Addr(); host == "" && !bound.IsUnspecified() {
		host = bound.WithZone("").String()
	} else if host == "" {
		return store.Replica{}, errors.New("--replica-address is missing; this replica listens on several addresses, so name the one at which the others and the machines reach it")
	}
	at := func(l *listener, scheme string) string { return l.url(scheme, host)(netip.Addr{}) }
	self := store.Replica{BootURL: at(s.boot, cfg.bootScheme()), TLSURL: at(s.sealed, "https"), Version: cfg.Version}
	self.Name = strings.TrimPrefix(self.TLSURL, "https://")
	switch bound := s.api.address.Addr(); {
	case bound.IsUnspecified():
		self.APIURL = at(s.api, "https")
	case !bound.IsLoopback() || net.ParseIP(host).IsLoopback():
		self.APIURL = s.APIURL
	}
	return self, nil
}

// notePlaces keeps the files by which a client on this host finds the API and the keys.
// They are only a convenience, so a full disk does not stop the server.
func (s *Server) notePlaces() {
	cfg, urls := &s.config, []string{s.APIURL}
	for _, peer := range s.store.Peers() {
		if peer.APIURL != "" {
			urls = append(urls, peer.APIURL)
		}
	}
	keyPath, err := filepath.Abs(cfg.KeyPath)
	if note := filepath.Join(cfg.StatePath, keys.PathFile); cfg.KeyPath != cfg.StatePath {
		err = cmp.Or(err, durable.WriteFile(note, []byte(keyPath+"\n")))
	} else {
		_ = os.Remove(note) // there is seldom one
	}
	if err := errors.Join(err, durable.WriteFile(filepath.Join(cfg.StatePath, keys.URLFile), []byte(strings.Join(urls, ",")+"\n"))); err != nil {
		cfg.Log.Warn("cannot note the API's URL in the state folder", "error", err)
	}
}

func (s *Server) followReplicas(ctx context.Context) {
	for version := store.Version(0); s.store.Wait(ctx, version, store.ReplicasTopic); s.notePlaces() {
		s.store.Read(func(v store.View) { version = v.Version })
	}
}
