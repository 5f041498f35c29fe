package server

import (
	"context"
	"crypto/sha256"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"time"

	"github.com/pilotlight-boot/pilotlight/internal/durable"
	"github.com/pilotlight-boot/pilotlight/internal/statedir"
	"github.com/pilotlight-boot/pilotlight/store"
)

// joinReplicas opens the shared store. The listeners must be open, as the other replicas are told of them.
func (s *Server) joinReplicas(ctx context.Context) error {
	etcd, err := s.config.Etcd.Resolve()
	if err != nil {
		return err
	}
	if s.self, err = s.describe(); err != nil {
		return err
	}
	s.background(s.followReplicas)
	// The lock lasts until the store exists, so a replica that shares the folder finds both keys and store, or neither.
	return s.folders.WithKeysLocked(func() error { return s.openReplica(ctx, etcd) })
}

func (s *Server) openReplica(ctx context.Context, etcd store.Etcd) (err error) {
	found, beginFile := s.folders.Inspect(), s.folders.Path(statedir.BeginEmptyFile)
	if found.MissingKey != "" {
		if inUse, err := etcd.InUse(ctx); err != nil {
			return fmt.Errorf("cannot use etcd: %w", err)
		} else if inUse {
			return fmt.Errorf("--key-path: %s lacks %s, and there are replicas already; "+
				"copy the files in one's --key-path there", found.Keys, found.MissingKey)
		}
	}
	if etcd.Begin, err = found.CheckReplica(); err != nil {
		return err
	}
	// The store is begun after the keys are made, so a crash between the two must leave a mark.
	if found.AuthorityIn == "" {
		if err := durable.WriteFile(beginFile, nil); err != nil {
			return err
		}
	}
	if err := s.openKeys(); err != nil {
		return err
	}
	etcd.Key, etcd.SuspectRewind = s.authority.StoreKey(), s.suspectRewind
	s.self.Token = fmt.Sprintf("%.8x", sha256.Sum256([]byte(s.AdminToken)))
	s.store, err = store.OpenReplica(ctx, s.folders.Path(statedir.DatabaseFile), etcd, s.self, s.config.Log)
	if errors.Is(err, store.ErrNoStore) {
		return fmt.Errorf("%w. To begin again with no records, create the file %s, and remove any %s from %s",
			err, beginFile, statedir.InEtcdFile, found.Keys)
	} else if err != nil {
		return err
	}
	if err := found.MarkInEtcd(); err != nil { // the key folder may be a read-only copy
		s.config.Log.Warn("cannot note beside the keys that their records are in etcd", "error", err)
	}
	return durable.Remove(beginFile)
}

// describe returns the URLs by which machines, clients and other replicas reach this particular replica.
func (s *Server) describe() (store.Replica, error) {
	cfg := &s.config
	host := cfg.ReplicaAddress
	if bound := s.sealed.address.Addr(); host == "" && !bound.IsUnspecified() {
		host = bound.WithZone("").String()
	} else if host == "" {
		return store.Replica{}, errors.New("--replica-address is missing; this replica listens on several addresses, " +
			"so name the one at which the others and the machines reach it")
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

func (s *Server) followReplicas(ctx context.Context) {
	var seen store.Version
	for s.store.Wait(ctx, seen, store.ReplicasTopic) {
		s.store.Read(func(v store.View) { seen = v.Version })
		s.writeClientFiles()
	}
}

// suspectRewind says why a starting replica cannot rule out that etcd was restored from a snapshot, or returns "".
// Only a replica that had seen later records can tell, and one that is running does so unasked.
func (s *Server) suspectRewind(r store.Rejoining) string {
	switch {
	case r.NoCopy && r.Listed:
		return "has lost its copy of the records"
	case r.Behind && len(r.Peers) > 0 && !s.anyAnswers(r.Peers):
		return "had not seen the latest records, and reaches no replica that has"
	}
	return ""
}

// anyAnswers reports whether any of the replicas is serving with the same keys, and answers in time.
func (s *Server) anyAnswers(replicas []store.Replica) bool {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	dialer := &tls.Dialer{Config: &tls.Config{RootCAs: s.authority.Roots(), MinVersion: tls.VersionTLS12}}
	answers := make(chan bool, len(replicas))
	for _, replica := range replicas {
		go func() {
			conn, err := dialer.DialContext(ctx, "tcp", strings.TrimPrefix(replica.TLSURL, "https://"))
			if err == nil {
				_ = conn.Close() // the handshake is the answer
			}
			answers <- err == nil
		}()
	}
	for range replicas {
		if <-answers {
			return true
		}
	}
	return false
}
