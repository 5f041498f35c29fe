// Package keys creates and reads the secrets in a server's key folder: the certificate authority that nodes
// trust, the administrator's token, and the key that signs webhooks.
package keys

import (
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/pilotlight-boot/pilotlight/internal/durable"
	"github.com/pilotlight-boot/pilotlight/internal/statedir"
)

const minLength = 16

// NewToken returns a fresh secret. Its prefix lets a scanner find a leaked one.
func NewToken() string { return "pilotlight_" + rand.Text() }

// AdminToken returns the token in the folder, and creates one if there is none.
func AdminToken(folder string) (string, error) {
	name := filepath.Join(folder, statedir.TokenFile)
	token, err := readOrCreate(name, NewToken())
	if err == nil && (len(token) < minLength || strings.ContainsAny(token, " \t\r\n")) {
		err = fmt.Errorf("%s must contain one word of at least %d characters; remove it to get a new token", name, minLength)
	}
	return token, err
}

// WebhookKey returns the key in the folder, and creates one if there is none. The file has the form that
// Standard Webhooks libraries read.
func WebhookKey(folder string) ([]byte, error) {
	const prefix = "whsec_"
	name := filepath.Join(folder, statedir.WebhookFile)
	text, err := readOrCreate(name, prefix+base64.StdEncoding.EncodeToString([]byte(rand.Text() + rand.Text()))[:64])
	if err != nil {
		return nil, err
	}
	key, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(text, prefix))
	if err != nil || len(key) < minLength {
		return nil, fmt.Errorf("%s must contain %s and then at least %d bytes in base64; remove it to get a new secret",
			name, prefix, minLength)
	}
	return key, nil
}

func readOrCreate(name, fresh string) (string, error) {
	if !statedir.Exists(name) {
		return fresh, durable.WriteFile(name, []byte(fresh+"\n"))
	}
	data, err := os.ReadFile(name)
	return strings.TrimSpace(string(data)), err
}
