// Package keys keeps the server's secrets in its state folder: the certificate
// authority that nodes trust, and the administrator's token.
package keys

import (
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/pilotlight-boot/pilotlight/internal/durable"
)

// The files of the state folder that clients on the same host read.
const (
	TokenFile     = "admin.token"
	AuthorityFile = "ca.crt"
	URLFile       = "api.url"
	// PathFile names the folder of the first two, if it is another.
	PathFile = "key.path"
)

// AuthorityKeyFile holds the private key of AuthorityFile.
const AuthorityKeyFile = "ca.key"

// DatabaseFile is the store's name in the state folder.
const DatabaseFile = "pilotlight.db"

// JoinedFile, beside the keys, says that their records are in etcd. No server then begins
// with none, which would install every machine again.
const JoinedFile = "in-etcd"

// WebhookFile holds the secret that webhooks are signed with.
const WebhookFile = "webhook.secret"

// Files are all that hold the server's identity, in the order in which to put them back.
func Files() []string { return []string{AuthorityKeyFile, AuthorityFile, TokenFile, WebhookFile} }

// Contents are those of a folder's Files, by name.
type Contents map[string][]byte

// Read returns those of a folder's Files that can be read and are not empty.
func Read(folder string) Contents {
	contents := Contents{}
	for _, name := range Files() {
		if data, err := os.ReadFile(filepath.Join(folder, name)); err == nil && len(data) > 0 {
			contents[name] = data
		}
	}
	return contents
}

// Folders returns where a state folder's keys may be: in the folder that is given for them,
// in the one that its last server used, or in the state folder itself.
func Folders(statePath, keyPath string) []string {
	if noted, _ := os.ReadFile(filepath.Join(statePath, PathFile)); len(noted) > 1 {
		return []string{keyPath, strings.TrimSuffix(string(noted), "\n"), statePath}
	}
	return []string{keyPath, statePath}
}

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

// Missing returns a file that replicas must share and the folder lacks, or "".
func Missing(folder string) string {
	for _, name := range []string{AuthorityKeyFile, TokenFile} {
		if _, err := os.Stat(filepath.Join(folder, name)); errors.Is(err, os.ErrNotExist) {
			return name
		}
	}
	return ""
}

// Joined reports whether the folder has a JoinedFile.
func Joined(folder string) bool {
	_, err := os.Stat(filepath.Join(folder, JoinedFile))
	return err == nil
}

// NoteJoined makes it.
func NoteJoined(folder string) error {
	if Joined(folder) {
		return nil
	}
	return durable.WriteFile(filepath.Join(folder, JoinedFile), []byte("The records are in etcd. Remove this file only to begin again with none.\n"))
}

// Locked makes the folder if need be, and runs f while no other server that shares it does.
func Locked(folder string, f func() error) error {
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return err
	}
	lock, err := os.Open(folder)
	if err != nil {
		return err
	}
	defer func() { _ = lock.Close() }()
	_ = syscall.Flock(int(lock.Fd()), syscall.LOCK_EX) // without locks, all but the first to start are refused
	return f()
}

// NewToken returns a fresh secret. Its prefix lets a scanner find a leaked one.
func NewToken() string { return "pilotlight_" + rand.Text() }

// AdminToken returns the token in the folder, and makes one if there is none.
func AdminToken(folder string) (string, error) {
	name := filepath.Join(folder, TokenFile)
	token, err := readOrMake(name, NewToken)
	if err == nil && (len(token) < minTokenLength || strings.ContainsAny(token, " \t\r\n")) {
		err = fmt.Errorf("%s must hold one word of at least %d characters; remove it to get a new token", name, minTokenLength)
	}
	return token, err
}

// WebhookKey returns the key in the folder, and makes one if there is none. Its file is
// in the form that the libraries of Standard Webhooks take.
func WebhookKey(folder string) ([]byte, error) {
	const prefix = "whsec_"
	name := filepath.Join(folder, WebhookFile)
	text, err := readOrMake(name, func() string {
		return prefix + base64.StdEncoding.EncodeToString([]byte(rand.Text() + rand.Text()))[:64]
	})
	if err != nil {
		return nil, err
	}
	key, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(text, prefix))
	if err != nil || len(key) < minTokenLength {
		return nil, fmt.Errorf("%s must hold %s and then at least %d bytes in base64; remove it to get a new secret", name, prefix, minTokenLength)
	}
	return key, nil
}

func readOrMake(name string, fresh func() string) (string, error) {
	if !Exists(name) {
		secret := fresh()
		return secret, durable.WriteFile(name, []byte(secret+"\n"))
	}
	data, err := os.ReadFile(name)
	return strings.TrimSpace(string(data)), err
}
