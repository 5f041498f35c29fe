package store

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"
)

// maxSessions bounds the sessions of one token. Past it, the oldest is ended.
const maxSessions = 100

// Session is a browser's sign-in. Its secret is never stored, and no backup has it.
type Session struct {
	// Digest is the SHA-256 of the secret.
	Digest string `json:"digest"`
	// Token names the token that signed in, and Seal ties the session to that token's secret.
	Token   string    `json:"token"`
	Seal    []byte    `json:"seal"`
	Expires time.Time `json:"expires"`
}

func sessionKey(digest string) []byte { return []byte(sessionPrefix + digest) }

// Session returns the session with that digest, unless it has ended or cannot be read.
func (s *Store) Session(digest string) (session Session, found bool) {
	value, err := s.db.meta(sessionPrefix + digest)
	return session, err == nil && json.Unmarshal(value, &session) == nil && s.now().Before(session.Expires)
}

// BeginSession stores a session, and deletes expired and surplus ones.
func (s *Store) BeginSession(ctx context.Context, session Session) error {
	surplus, err := s.surplusSessions(session.Token)
	if err != nil {
		return fmt.Errorf("read the sessions: %w", err)
	}
	return s.submit(ctx, nothing, func(tx *Tx) error {
		for _, old := range surplus {
			tx.delete(metaBucket, sessionKey(old.Digest))
		}
		tx.put(metaBucket, sessionKey(session.Digest), session)
		return nil
	})
}

// EndSession deletes a session, if it exists. Once it returns nil, no replica accepts it.
func (s *Store) EndSession(ctx context.Context, digest string) error {
	return s.submit(ctx, nothing, func(tx *Tx) error {
		tx.delete(metaBucket, sessionKey(digest))
		return nil
	})
}

// surplusSessions returns the sessions to delete before a token gets one more.
func (s *Store) surplusSessions(token string) (surplus []Session, _ error) {
	var own []Session
	err := s.db.scan(metaBucket, sessionKey(""), false, func(key, value []byte) (bool, error) {
		if !bytes.HasPrefix(key, sessionKey("")) {
			return false, nil
		}
		var session Session
		err := json.Unmarshal(value, &session)
		if !s.now().Before(session.Expires) {
			surplus = append(surplus, session)
		} else if session.Token == token {
			own = append(own, session)
		}
		return true, err
	})
	slices.SortFunc(own, func(a, b Session) int { return a.Expires.Compare(b.Expires) })
	return append(surplus, own[:max(0, len(own)+1-maxSessions)]...), err
}
