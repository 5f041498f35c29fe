package datadir

import (
	"bufio"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/pilotlight-boot/pilotlight/assets"
	"github.com/pilotlight-boot/pilotlight/internal/keys"
	"github.com/pilotlight-boot/pilotlight/internal/statedir"
)

// maxDecryptedBytes bounds one file. Decrypted contents are kept in memory, so that they touch no disk.
const maxDecryptedBytes = 64 << 20

// keyring is the identities of one reading, and what it has decrypted with them.
type keyring struct {
	keys.AgeIdentities
	// err is why the identities cannot be used, and used is true once a file has needed them.
	err  error
	used bool
	// sum is the digest of the identities' file, and plain has the contents by the digests of their ciphertexts.
	sum   [sha256.Size]byte
	plain map[string]*assets.Blob
}

// openKeyring reads the identities at each reading, so that a key can be replaced together with the files.
func (l *loader) openKeyring() *keyring {
	k := &keyring{plain: map[string]*assets.Blob{}}
	k.AgeIdentities, k.err = keys.ReadAgeIdentities(l.dir.AgeIdentity)
	data, _ := os.ReadFile(l.dir.AgeIdentity) // err has any failure
	k.sum = sha256.Sum256(data)
	at := openRoot(l.dir.AgeIdentity).real
	inState := within(filepath.Join(l.root.real, statedir.InnerFolder), at)
	if k.err == nil && at != "" && within(l.root.real, at) && !inState {
		k.err = fmt.Errorf("--age-identity: %s is in the data directory, and would go wherever the encrypted files do; "+
			"move it out", l.dir.AgeIdentity)
	}
	return k
}

// decrypt decrypts a file once, however many bundles contain it and however often the directory is read.
func (l *loader) decrypt(encrypted *assets.Blob) (plain *assets.Blob, err error) {
	k := l.keyring
	k.used = true
	if k.err != nil {
		return nil, errors.New("cannot be decrypted: " + k.err.Error())
	}
	plain = k.plain[encrypted.Digest]
	if before := l.previous.keyring; plain == nil && before != nil && before.sum == k.sum {
		plain = before.plain[encrypted.Digest]
	}
	if plain == nil {
		plain, err = k.decrypt(encrypted)
	}
	if err == nil {
		k.plain[encrypted.Digest] = plain
	}
	return plain, err
}

func (k *keyring) decrypt(encrypted *assets.Blob) (*assets.Blob, error) {
	content, err := encrypted.Open()
	if err != nil {
		return nil, unreadable(err)
	}
	defer content.Close()
	decrypted, err := k.Decrypt(bufio.NewReader(content))
	if errors.Is(err, keys.ErrNotAge) {
		return nil, fmt.Errorf("%w; encrypt it with age --armor --recipient KEY, and remove any copy in the clear", err)
	} else if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(io.LimitReader(decrypted, maxDecryptedBytes+1))
	switch {
	case err != nil:
		return nil, keys.ErrAgeDamaged
	case len(data) > maxDecryptedBytes:
		return nil, fmt.Errorf("is larger than the limit of %d MiB for an encrypted file; encrypt only its secret part",
			maxDecryptedBytes>>20)
	}
	return assets.NewBlob(data), nil
}

// decryptFile is decrypt for a bundle's file, which a rehearsal can do without.
func (l *loader) decryptFile(encrypted *assets.Blob) (*assets.Blob, error) {
	plain, err := l.decrypt(encrypted)
	if l.dir.StandIns && errors.Is(err, keys.ErrNoIdentity) {
		l.StandIns++
		return assets.NewBlob([]byte("a stand-in for an encrypted file\n")), nil
	}
	return plain, err
}
