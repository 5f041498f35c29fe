package store

import "time"

var tokens = newTable[Token](bucket{name: "tokens"})

// Token is a named credential for the API. Its secret is never stored.
type Token struct {
	Name string `json:"name"`
	// Digest is the SHA-256 of the secret.
	Digest   string    `json:"digest"`
	ReadOnly bool      `json:"read_only,omitempty"`
	Created  time.Time `json:"created"`
}

// Tokens returns the tokens that have not been revoked, in order of name.
func (v View) Tokens() []Token { return tokens.sorted(v.state) }

// HasToken reports whether the named token exists.
func (tx *Tx) HasToken(name string) bool { return tokens.in(tx.state)[name].Name != "" }

// PutToken stores a token.
func (tx *Tx) PutToken(token Token) { tokens.set(tx, token.Name, &token) }

// DeleteToken revokes a token, if it exists.
func (tx *Tx) DeleteToken(name string) { tokens.set(tx, name, nil) }
