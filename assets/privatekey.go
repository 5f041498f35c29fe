package assets

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"io"
	"regexp"
	"slices"
)

const (
	// maxKeyHeader bounds the first line of a key, in either spelling.
	maxKeyHeader = 96
	// maxKeyDownload keeps programs and archives, which may quote a key's first line, from being taken for keys.
	maxKeyDownload = 1 << 20
)

var (
	// keyHeader covers PKCS #1 and #8, EC, DSA, OpenSSH, SSH2 and PGP keys.
	keyHeader = regexp.MustCompile(`BEGIN [A-Z0-9 ]{0,32}PRIVATE KEY(?: BLOCK)? ?----`)
	// encodedHeader is the start of any PEM block in base64, as a kubeconfig stores one.
	encodedHeader = regexp.MustCompile(`LS0tLS1CRUdJTi[A-Za-z0-9+/]{50}`)
)

func hasPrivateKey(data []byte) bool {
	return keyHeader.Match(data) || slices.ContainsFunc(encodedHeader.FindAll(data, -1), func(encoded []byte) bool {
		header, _ := base64.StdEncoding.AppendDecode(nil, encoded) // the pattern matches only valid base64
		return keyHeader.Match(header)
	})
}

// keyFinder looks for a private key in what is written to it, in pieces of any size.
type keyFinder struct {
	found bool
	tail  []byte
}

func (f *keyFinder) Write(p []byte) (int, error) {
	if !f.found {
		f.tail = append(f.tail, p...)
		f.found = hasPrivateKey(f.tail)
		f.tail = bytes.Clone(f.tail[max(0, len(f.tail)-maxKeyHeader):])
	}
	return len(p), nil
}

// HasPrivateKey reports whether the contents have a PEM private key in them. It is
// false for an image, which is not yet downloaded when its mode is decided.
func (b *Blob) HasPrivateKey() bool { return b.privateKey || hasPrivateKey(b.data) }

// WithPrivateKey returns a copy that is known to contain a private key. It is for
// contents that cannot be read yet.
func (b *Blob) WithPrivateKey() *Blob {
	marked := *b
	marked.privateKey = true
	return &marked
}

// PrivateMode is the mode of a secret file that is given none.
const PrivateMode Mode = "0600"

func (b *Blob) defaultMode() Mode {
	if b.output != "" || b.HasPrivateKey() {
		return PrivateMode
	}
	return "0644"
}

// CheckDownload fails if an image turns out to contain a private key, and the manifest places it
// with the default mode. The mode cannot follow, as the revision is fixed before the download.
func (m *Manifest) CheckDownload(image Image, contents io.ReaderAt) error {
	for e := range m.entries() {
		if !e.modeless || e.blob.image == nil || e.blob.Digest != image.Digest() {
			continue
		}
		data, err := io.ReadAll(io.NewSectionReader(contents, 0, maxKeyDownload+1))
		if err == nil && len(data) <= maxKeyDownload && hasPrivateKey(data) {
			return fmt.Errorf("%s contains a private key, which every user of the machine could read; "+
				"give it a mode, such as %q, in %s of bundle %q", e.path, PrivateMode, e.field, e.bundle)
		}
		return err
	}
	return nil
}
