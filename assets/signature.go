package assets

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/ProtonMail/go-crypto/openpgp"
	pgperrors "github.com/ProtonMail/go-crypto/openpgp/errors"
)

// ReadKeys reads OpenPGP public keys: binary, or any number of armoured blocks.
func ReadKeys(data []byte) (keys openpgp.EntityList, err error) {
	const begin = "-----BEGIN PGP PUBLIC KEY BLOCK-----"
	blocks := bytes.Split(data, []byte(begin))[1:]
	if len(blocks) == 0 {
		keys, err = openpgp.ReadKeyRing(bytes.NewReader(data))
	}
	for _, block := range blocks {
		more, blockErr := openpgp.ReadArmoredKeyRing(bytes.NewReader(append([]byte(begin), block...)))
		keys, err = append(keys, more...), errors.Join(err, blockErr)
	}
	if len(keys) == 0 {
		return nil, errors.Join(errors.New("it has no OpenPGP public key"), err)
	}
	return keys, nil
}

// Fingerprint returns the fingerprint of a key's primary, as gpg prints it.
func Fingerprint(key *openpgp.Entity) string { return fmt.Sprintf("%X", key.PrimaryKey.Fingerprint) }

// Signer checks a detached, binary signature of a cached image, and returns the fingerprint of the key that made it.
func (c *Cache) Signer(image Image, signature []byte, keys openpgp.EntityList) (string, error) {
	f, err := os.Open(c.File(image.Digest()))
	if err != nil {
		return "", fmt.Errorf("%s is not in the cache; pull it first", image)
	}
	defer f.Close()
	key, err := signer(f, signature, keys)
	if err != nil {
		return "", fmt.Errorf("%s fails its signature: %w", image, err)
	}
	return Fingerprint(key), nil
}

func signer(content io.Reader, signature []byte, keys openpgp.EntityList) (*openpgp.Entity, error) {
	key, err := openpgp.CheckDetachedSignature(keys, content, bytes.NewReader(signature), nil)
	switch {
	case errors.Is(err, pgperrors.ErrKeyExpired) && key != nil:
		// Flatcar's subkeys last a year, and its LTS images longer. A revoked key gives another error.
		return key, nil
	case errors.Is(err, pgperrors.ErrUnknownIssuer):
		return nil, errors.New("none of the keys made it")
	}
	return key, err
}
