package matchbox

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"slices"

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
		const message = "%s does not begin with a secret key; write one there with gpg --export-secret-keys"
		return nil, errors.Join(fmt.Errorf(message, path), err)
	}
	s := &Signer{ring[0]}
	// Try without the passphrase first, because the signing key may be a subkey that has none.
	if _, err = s.Sign(nil, false); err != nil && locked(s.key) {
		if s.key.DecryptPrivateKeys([]byte(passphrase)) != nil {
			return nil, fmt.Errorf("the key in %s is locked; "+
				"put its passphrase in PILOTLIGHT_PASSPHRASE or MATCHBOX_PASSPHRASE", path)
		}
		_, err = s.Sign(nil, false)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w; export one that may sign, and has not expired", path, err)
	}
	return s, nil
}

func locked(key *openpgp.Entity) bool {
	return key.PrivateKey.Encrypted || slices.ContainsFunc(key.Subkeys, func(subkey openpgp.Subkey) bool {
		return subkey.PrivateKey != nil && subkey.PrivateKey.Encrypted
	})
}

// Sign returns a binary-mode signature of body. In text mode, gpg cannot verify
// a line as long as an Ignition config.
func (s *Signer) Sign(body []byte, armoured bool) ([]byte, error) {
	sign := openpgp.DetachSign
	if armoured {
		sign = openpgp.ArmoredDetachSign
	}
	var out bytes.Buffer
	// Leave out the salt notation, which a boot loader's verifier may not support.
	config := &packet.Config{NonDeterministicSignaturesViaNotation: new(false)}
	if err := sign(&out, s.key, bytes.NewReader(body), config); err != nil {
		return nil, fmt.Errorf("the key cannot sign: %w", err)
	}
	if armoured {
		out.WriteByte('\n')
	}
	return out.Bytes(), nil
}
