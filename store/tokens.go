package store

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

// Token is a named credential for the API. Its secret is never stored.
type Token struct {
	Name string `json:"name"`
	// Digest is the SHA-256 of the secret.
	Digest   string    `json:"digest"`
	ReadOnly bool      `json:"read_only,omitempty"`
	Created  time.Time `json:"created"`
}

// Tokens returns the tokens that have not been revoked, in order of name.
func (v View) Tokens() []Token {
	return slices.SortedFunc(maps.Values(v.state.tokens), func(a, b Token) int { return cmp.Compare(a.Name, b.Name) })
}

// HasToken reports whether a token of that name is in force.
func (tx *Tx) HasToken(name string) bool { return tx.store.working.tokens[name].Name != "" }

func tokensOf(s *state) map[string]Token { return s.tokens }

// PutToken stores a token.
func (tx *Tx) PutToken(token Token) { setRecord(tx, tokensBucket, tokensOf, token.Name, &token) }

// DeleteToken revokes a token, if it is there.
func (tx *Tx) DeleteToken(name string) { setRecord(tx, tokensBucket, tokensOf, name, nil) }
