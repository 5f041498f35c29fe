package backup

import (
	"bytes"
	"slices"

	"github.com/pilotlight-boot/pilotlight/internal/keys"
	"github.com/pilotlight-boot/pilotlight/internal/statedir"
	"github.com/pilotlight-boot/pilotlight/store"
)

// Credentials says what a restore did with the tokens. The name "admin" stands for admin.token.
type Credentials struct {
	// TokensBack are the backup's tokens that work again, and may have been revoked since.
	TokensBack []string `json:"tokens_back,omitempty"`
	// TokensLeftOut are the backup's tokens that the replaced state had revoked or replaced.
	TokensLeftOut []string `json:"tokens_left_out,omitempty"`
}

const adminName = "admin"

// state is what a restore compares: a backup's contents, or what the backup would replace.
type state struct {
	store.Summary
	keys statedir.Keys
	// unknown says why the records cannot be read, if they cannot.
	unknown string
}

// keepCredentials gives the backup the tokens and the webhook secret of the present state, if that continues
// the backup's. The backup's own may have leaked and been replaced.
func (backup *state) keepCredentials(present state, continues bool) (c Credentials) {
	var admin []byte
	if continues {
		admin = present.keys[statedir.TokenFile]
		if admin == nil && present.keys[statedir.AuthorityKeyFile] != nil {
			admin = []byte(keys.NewToken() + "\n") // removing the file is how an operator replaces it
		}
		if secret := present.keys[statedir.WebhookFile]; secret != nil {
			backup.keys[statedir.WebhookFile] = secret
		}
	}
	if admin == nil {
		c.TokensBack = []string{adminName}
	} else if !bytes.Equal(admin, backup.keys[statedir.TokenFile]) {
		c.TokensLeftOut = []string{adminName}
		backup.keys[statedir.TokenFile] = admin
	}
	known := continues && present.unknown == ""
	for _, token := range backup.Tokens {
		if !known {
			c.TokensBack = append(c.TokensBack, token.Name)
		} else if !slices.ContainsFunc(present.Tokens, func(t store.Token) bool { return t.Digest == token.Digest }) {
			c.TokensLeftOut = append(c.TokensLeftOut, token.Name)
		}
	}
	if known {
		backup.Tokens = present.Tokens
	}
	return c
}
