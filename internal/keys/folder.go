// Package keys keeps the server's secrets in its state folder: the certificate
// authority that nodes trust, and the administrator's token.
package keys

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/pilotlight-boot/pilotlight/internal/durable"
)

// The files of the state folder that clients on the same host read.
const (
	TokenFile     = "admin.token"
	AuthorityFile = "ca.crt"
	URLFile       = "api.url"
)

// SystemStatePath is root's state folder, and a service's.
const SystemStatePath = "/var/lib/pilotlight-server"

// MatchboxPath is Matchbox's data directory, and InnerFolder the state folder
// within one, of a server that has taken Matchbox's place.
const (
	MatchboxPath = "/var/lib/matchbox"
	InnerFolder  = ".pilotlight"
)

const minTokenLength = 16

// DefaultStatePath returns the state folder of the user who is running.
func DefaultStatePath() string {
	if dir := os.Getenv("XDG_STATE_HOME"); filepath.IsAbs(dir) {
		return filepath.Join(dir, "pilotlight")
	}
	if home, err := os.UserHomeDir(); err == nil && os.Geteuid() != 0 {
		return filepath.Join(home, ".local", "state", "pilotlight")
	}
	return SystemStatePath
}

// NewToken returns a fresh secret. Its prefix lets a scanner find a leaked one.
func NewToken() string { return "pilotlight_" + rand.Text() }

// AdminToken returns the token in the folder, and makes one if there is none.
func AdminToken(folder string) (string, error) {
	name := filepath.Join(folder, TokenFile)
	data, err := os.ReadFile(name)
	if errors.Is(err, os.ErrNotExist) {
		token := NewToken()
		return token, durable.WriteFile(name, []byte(token+"\n"))
	} else if err != nil {
		return "", err
	}
	token := strings.TrimSpace(string(data))
	if len(token) < minTokenLength || strings.ContainsAny(token, " \t\r\n") {
		return "", fmt.Errorf("%s must hold one word of at least %d characters; remove it to get a new token", name, minTokenLength)
	}
	return token, nil
}
