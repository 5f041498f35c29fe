package keys

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"filippo.io/age"
	"filippo.io/age/agessh"
	"filippo.io/age/armor"
)

// These say why something cannot be decrypted. They take the place of the library's errors, which may quote it.
var (
	ErrNotAge     = errors.New("is not encrypted with age")
	ErrNoIdentity = errors.New("is encrypted, and no key was given; pass --age-identity FILE")
	ErrAgeDamaged = errors.New("is damaged or cut short, so it cannot be decrypted; get it again, and if git " +
		"has changed its line ends, encrypt it with --armor")
)

// AgeIdentities are the private keys in the file that --age-identity names. The zero value has none.
type AgeIdentities struct {
	file string
	all  []age.Identity
}

// ReadAgeIdentities reads a file that age-keygen wrote, or an SSH key. An empty name gives none.
// No error quotes the file.
func ReadAgeIdentities(file string) (AgeIdentities, error) {
	if file == "" {
		return AgeIdentities{}, nil
	}
	if strings.Contains(file, "AGE-SECRET-KEY-") {
		return AgeIdentities{}, errors.New("--age-identity is a key; put it in a file, and name that")
	}
	data, err := os.ReadFile(file)
	if errors.Is(err, os.ErrPermission) {
		return AgeIdentities{}, fmt.Errorf("--age-identity: %w; let this user read it, "+
			"and for the package's service, keep it outside /home and /root", err)
	} else if err != nil {
		return AgeIdentities{}, fmt.Errorf("--age-identity: %w; name the file that age-keygen wrote", err)
	}
	if all, err := age.ParseIdentities(bytes.NewReader(data)); err == nil {
		return AgeIdentities{file, all}, nil
	}
	if one, err := agessh.ParseIdentity(data); err == nil {
		return AgeIdentities{file, []age.Identity{one}}, nil
	}
	return AgeIdentities{}, fmt.Errorf("--age-identity: %s is not a private key that can be read; name a file that "+
		"age-keygen wrote, or an Ed25519 or RSA key of SSH's, with no passphrase and no plugin", file)
}

// Decrypt returns the plain text of what age wrote, in binary or with --armor. Its errors are the rest of a
// sentence about that input. It reads the input only if that is encrypted.
func (ids AgeIdentities) Decrypt(from *bufio.Reader) (io.Reader, error) {
	var encrypted io.Reader = from
	switch start, _ := from.Peek(128); { // a short file has fewer
	case bytes.HasPrefix(bytes.TrimSpace(start), []byte(armor.Header)):
		encrypted = armor.NewReader(from)
	case !bytes.HasPrefix(start, []byte("age-encryption.org/")):
		return nil, ErrNotAge
	}
	if ids.all == nil {
		return nil, ErrNoIdentity
	}
	plain, err := age.Decrypt(encrypted, ids.all...)
	if _, wrongKey := errors.AsType[*age.NoIdentityMatchError](err); wrongKey {
		return nil, fmt.Errorf("was not encrypted to the key in %s; pass the --age-identity that it was, "+
			"or encrypt it again to the recipient that age-keygen -y %[1]s prints", ids.file)
	} else if err != nil {
		return nil, ErrAgeDamaged
	}
	return plain, nil
}

// AgeRecipients reads public keys of age's or SSH's, each given as itself or as a file of them.
func AgeRecipients(given []string) (all []age.Recipient, _ error) {
	for _, text := range given {
		if data, err := os.ReadFile(text); err == nil {
			text = string(data)
		}
		before := len(all)
		for line := range strings.Lines(text) {
			if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
				continue
			}
			if recipients, err := age.ParseRecipients(strings.NewReader(line)); err == nil {
				all = append(all, recipients...)
			} else if recipient, err := agessh.ParseRecipient(line); err == nil {
				all = append(all, recipient)
			} else {
				return nil, errNoRecipient
			}
		}
		if len(all) == before {
			return nil, errNoRecipient
		}
	}
	return all, nil
}

var errNoRecipient = errors.New("--age-recipient is neither a public key nor a file of them; " +
	"give the age1... that age-keygen -y FILE prints, or a public key of SSH's")

// Encrypt passes on what fill writes, encrypted if there is a recipient.
func Encrypt(to io.Writer, recipients []age.Recipient, fill func(io.Writer) error) error {
	if recipients == nil {
		return fill(to)
	}
	encrypted, err := age.Encrypt(to, recipients...)
	if err != nil {
		return err
	}
	if err := fill(encrypted); err != nil {
		return err
	}
	return encrypted.Close()
}
