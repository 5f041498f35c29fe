package matchbox

import (
	"bytes"
	"errors"
	"fmt"
	"os"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/packet"
)

// Signer makes detached OpenPGP signatures.
type Signer struct{ key *openpgp.Entity }

// OpenSigner reads a key ring, binary or armoured, and unlocks its first key.
func OpenSigner(path, passphrase string) (*Signer, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	read := openpgp.ReadKeyRing
	if bytes.Contains(data, []byte("-----BEGIN PGP")) {
		read = openpgp.ReadArmoredKeyRing
	}
	ring, err := read(bytes.NewReader(data))
	if err != nil || len(ring) == 0 || ring[0].PrivateKey == nil {
		return nil, errors.Join(fmt.Errorf("%s does not begin with a secret key; write one there with gpg --export-secret-keys", path), err)
	}
	s := &Signer{ring[0]}
	// Tried without the passphrase first: it may be a subkey that signs, and has none.
	if _, err = s.Sign(nil, false); err != nil && locked(s.key) {
		if s.key.DecryptPrivateKeys([]byte(passphrase)) != nil {
			return nil, fmt.Errorf("the key in %s is locked; put its passphrase in PILOTLIGHT_PASSPHRASE or MATCHBOX_PASSPHRASE", path)
		}
		_, err = s.Sign(nil, false)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w; export one that may sign, and has not expired", path, err)
	}
	return s, nil
}

func locked(key *openpgp.Entity) bool {
	for _, subkey := range key.Subkeys {
		if subkey.PrivateKey != nil && subkey.PrivateKey.Encrypted {
			return true
		}
	}
	return key.PrivateKey.Encrypted
}

// Sign signs the exact bytes. A text-mode signature would not do, as gpg cannot
// check one over a line as long as an Ignition config.
func (s *Signer) Sign(body []byte, armoured bool) ([]byte, error) {
	sign := openpgp.DetachSign
	if armoured {
		sign = openpgp.ArmoredDetachSign
	}
	var out bytes.Buffer
	// No salt in a notation, which verifiers inside boot loaders need not know.
	if err := sign(&out, s.key, bytes.NewReader(body), &packet.Config{NonDeterministicSignaturesViaNotation: new(false)}); err != nil {
		return nil, fmt.Errorf("the key cannot sign: %w", err)
	}
	if armoured {
		out.WriteByte('\n')
	}
	return out.Bytes(), nil
}
