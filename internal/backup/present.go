package backup

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"

	"github.com/pilotlight-boot/pilotlight/internal/durable"
	"github.com/pilotlight-boot/pilotlight/internal/keys"
	"github.com/pilotlight-boot/pilotlight/store"
)

// present is the state that a restore would replace.
type present struct {
	// files are those that it would overwrite.
	files []string
	keys  keys.Contents
	// records are valid unless unknown says why they cannot be read.
	records store.Summary
	unknown string
}

func (r Restore) findPresent() (p present) {
	candidates := []string{filepath.Join(r.State, keys.DatabaseFile)}
	for _, name := range keys.Files() {
		candidates = append(candidates, filepath.Join(r.Keys, name))
	}
	p.files = slices.DeleteFunc(candidates, func(file string) bool { return !keys.Exists(file) })
	for _, folder := range keys.Folders(r.State, r.Keys) {
		if p.keys = keys.Read(folder); len(p.keys) > 0 {
			break
		}
	}
	return p
}

// readRecords reads a copy in the scratch folder, as the restore holds the lock of the database itself.
func (p *present) readRecords(state, scratch string) error {
	database, duplicate := filepath.Join(state, keys.DatabaseFile), filepath.Join(scratch, "present.db")
	if _, err := os.Stat(database); err != nil {
		p.unknown = database + " is missing"
		return nil
	}
	if err := copyFile(database, duplicate); err != nil {
		return err
	}
	var err error
	if p.records, err = store.Summarise(duplicate); err != nil {
		p.unknown = database + " is damaged, or of a newer version"
	}
	return os.Remove(duplicate)
}

// continues reports whether this state is a later one of the server that made the backup. One with
// another authority was begun afresh, and has revoked nothing of that server's.
func (p present) continues(backup keys.Contents) bool {
	key := p.keys[keys.AuthorityKeyFile]
	return len(p.files) > 0 && (key == nil || bytes.Equal(key, backup[keys.AuthorityKeyFile]))
}

// keepSecrets puts this state's admin.token and webhook.secret in the place of the backup's,
// which may have been replaced because they had leaked. It reports whether admin.token differs.
func (p present) keepSecrets(staged string) (kept bool, _ error) {
	backup := keys.Read(staged)
	token := p.keys[keys.TokenFile]
	if token == nil && p.keys[keys.AuthorityKeyFile] != nil {
		token = []byte(keys.NewToken() + "\n") // it was removed, which is how it is replaced
	}
	for name, content := range (keys.Contents{keys.TokenFile: token, keys.WebhookFile: p.keys[keys.WebhookFile]}) {
		if content == nil {
			continue
		}
		if err := durable.WriteFile(filepath.Join(staged, name), content); err != nil {
			return false, err
		}
	}
	return token != nil && !bytes.Equal(token, backup[keys.TokenFile]), nil
}

// Credentials says what a restore did with the tokens.
type Credentials struct {
	// TokensBack are the backup's that work again, and may have been revoked since. "admin" is admin.token.
	TokensBack []string `json:"tokens_back,omitempty"`
	// TokensLeftOut are the backup's that the replaced state had revoked or replaced.
	TokensLeftOut []string `json:"tokens_left_out,omitempty"`
}

// adminName stands for admin.token among the names of tokens.
const adminName = "admin"

// carryOver returns the tokens that are to be in force, and writes the secrets that are to the
// staged folder. Where the present state knows them, they stay as they are.
func (p present) carryOver(backup []store.Token, staged string) (tokens []store.Token, c Credentials, err error) {
	continues, replaced := p.continues(keys.Read(staged)), false
	if continues {
		if replaced, err = p.keepSecrets(staged); err != nil {
			return nil, c, err
		}
	}
	if replaced {
		c.TokensLeftOut = []string{adminName}
	} else if !continues || p.keys[keys.TokenFile] == nil {
		c.TokensBack = []string{adminName}
	}
	if !continues || p.unknown != "" {
		for _, token := range backup {
			c.TokensBack = append(c.TokensBack, token.Name)
		}
		return backup, c, nil
	}
	for _, token := range backup {
		if !slices.ContainsFunc(p.records.Tokens, func(t store.Token) bool { return t.Digest == token.Digest }) {
			c.TokensLeftOut = append(c.TokensLeftOut, token.Name)
		}
	}
	return p.records.Tokens, c, nil
}
