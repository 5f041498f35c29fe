package assets

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
)

const (
	// maxInMemory is the size up to which a file's contents are kept in memory, so
	// that they outlive an edit of the file.
	maxInMemory = 256 << 10
	maxBlob     = 16 << 30
)

// Blob is the contents of one file, named by their SHA-256, or by the digest of
// the Image that they are.
type Blob struct {
	Digest string
	Size   int64

	data  []byte
	file  string      // where a large blob is read from
	info  fs.FileInfo // that file, as it was when hashed
	image *Image
	late  func() (io.ReadSeekCloser, error)
	// output is set in a placeholder, which has no contents.
	output OutputRef
	// privateKey is true if hashing found one in a large blob.
	privateKey bool
	pinned     bool
}

// Image returns where the contents are published, if only a Cache can open them.
func (b *Blob) Image() *Image { return b.image }

// IsDigest reports whether text is a SHA-256 in lower-case hex.
func IsDigest(text string) bool { return isHex(text, sha256.Size) }

// NewBlob returns a blob of data, which must not change afterwards.
func NewBlob(data []byte) *Blob {
	sum := sha256.Sum256(data)
	return &Blob{Digest: hex.EncodeToString(sum[:]), Size: int64(len(data)), data: data}
}

// HashedBlob is NewBlob for data whose SHA-256 is known.
func HashedBlob(digest string, data []byte) *Blob {
	return &Blob{Digest: digest, Size: int64(len(data)), data: data}
}

// LazyBlob returns a blob of large contents that need not be available until they are opened.
func LazyBlob(digest string, open func() (io.ReadSeekCloser, error)) *Blob {
	return &Blob{Digest: digest, Size: maxBlob, late: open}
}

// IsLazy reports whether the blob was made by LazyBlob.
func (b *Blob) IsLazy() bool { return b.late != nil }

// FileBlob hashes a regular file. If previous was made from the same large
// file, and that has not changed, it is returned instead of hashing again.
func FileBlob(ctx context.Context, name string, previous *Blob) (*Blob, error) {
	info, err := os.Stat(name) // before opening, which would block on a pipe
	switch {
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, fmt.Errorf("%s is not a regular file", name)
	case info.Size() > maxBlob:
		return nil, fmt.Errorf("%s is larger than the limit of %d GiB", name, maxBlob>>30)
	case info.Size() <= maxInMemory:
		data, err := os.ReadFile(name)
		if err != nil {
			return nil, err
		}
		return NewBlob(data), nil
	case previous != nil && previous.file == name && previous.unchanged(info):
		return previous, nil
	}
	f, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	defer context.AfterFunc(ctx, func() { _ = f.Close() })()
	hash, keys := sha256.New(), &keyFinder{}
	size, err := io.Copy(io.MultiWriter(hash, keys), f)
	if err != nil {
		return nil, cmp.Or(ctx.Err(), err)
	}
	digest := hex.EncodeToString(hash.Sum(nil))
	return &Blob{Digest: digest, Size: size, file: name, info: info, privateKey: keys.found}, nil
}

func (b *Blob) unchanged(now fs.FileInfo) bool {
	return os.SameFile(b.info, now) && now.Size() == b.Size && now.ModTime().Equal(b.info.ModTime())
}

// Small returns the contents of a blob that is small enough to travel inside a
// config. The caller must not change them.
func (b *Blob) Small() ([]byte, bool) {
	return b.data, b.file == "" && b.image == nil && b.output == "" && b.Size <= maxInMemory
}

// Open returns the contents. It fails if they are in a file that has changed
// since it was hashed.
func (b *Blob) Open() (io.ReadSeekCloser, error) {
	switch {
	case b.image != nil:
		return nil, fmt.Errorf("%s is in the image cache", b.image)
	case b.output != "":
		return nil, fmt.Errorf("the output %s has not been made", b.output)
	case b.late != nil:
		return b.late()
	case b.file == "":
		return NewReader(b.data), nil
	}
	f, err := os.Open(b.file)
	if err != nil {
		return nil, err
	}
	info, err := f.Stat()
	if err == nil && !b.unchanged(info) {
		err = fmt.Errorf("%s has changed since the definitions were loaded", b.file)
	}
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

// NewReader returns a reader of data whose Close does nothing.
func NewReader(data []byte) io.ReadSeekCloser { return memoryReader{bytes.NewReader(data)} }

type memoryReader struct{ *bytes.Reader }

func (memoryReader) Close() error { return nil }
