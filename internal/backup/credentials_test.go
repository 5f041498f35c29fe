package backup

import (
	"fmt"
	"strings"
	"testing"

	"github.com/pilotlight-boot/pilotlight/internal/statedir"
	"github.com/pilotlight-boot/pilotlight/store"
)

// stateWith returns a state that has an authority, the secrets that are not empty, and the named tokens.
func stateWith(admin, webhook string, tokens ...string) state {
	s := state{keys: statedir.Keys{statedir.AuthorityKeyFile: []byte("key")}}
	for name, secret := range map[string]string{statedir.TokenFile: admin, statedir.WebhookFile: webhook} {
		if secret != "" {
			s.keys[name] = []byte(secret)
		}
	}
	for _, name := range tokens {
		s.Tokens = append(s.Tokens, store.Token{Name: name, Digest: name})
	}
	return s
}

func TestARestoreRevivesOnlyCredentialsThatMayStillBeValid(t *testing.T) {
	unreadable := stateWith("new", "")
	unreadable.unknown = "it is damaged"
	for name, c := range map[string]struct {
		present   state
		continues bool
		want      string
	}{
		"another server": {stateWith("new", "new", "c"), false, "old old [a b]; back [admin a b], left out []"},
		"no change":      {stateWith("old", "old", "a", "b"), true, "old old [a b]; back [], left out []"},
		"replaced":       {stateWith("new", "new", "b", "c"), true, "new new [b c]; back [], left out [admin a]"},
		"removed":        {stateWith("", ""), true, "pilotlight old []; back [], left out [admin a b]"},
		"keys lost":      {state{}, true, "old old []; back [admin], left out [a b]"},
		"records lost":   {unreadable, true, "new old [a b]; back [a b], left out [admin]"},
	} {
		backup := stateWith("old", "old", "a", "b")
		done := backup.keepCredentials(c.present, c.continues)
		var tokens []string
		for _, token := range backup.Tokens {
			tokens = append(tokens, token.Name)
		}
		admin, _, _ := strings.Cut(string(backup.keys[statedir.TokenFile]), "_") // a fresh token is random after this
		got := fmt.Sprintf("%s %s %v; back %v, left out %v",
			admin, backup.keys[statedir.WebhookFile], tokens, done.TokensBack, done.TokensLeftOut)
		if got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
