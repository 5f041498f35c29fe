package media

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"slices"
)

// Image is a template with a script. It shares the template's bytes.
type Image struct {
	*Template
	script []byte
}

// With returns the image that runs an iPXE script.
func (t *Template) With(script []byte) (Image, error) {
	if len(script) > scriptBytes {
		return Image{}, fmt.Errorf("its script has %d bytes, and there is room for %d; "+
			"give the server fewer addresses, or --advertise-address", len(script), scriptBytes)
	}
	return Image{t, slices.Concat(script, bytes.Repeat([]byte("\n"), scriptBytes-len(script)))}, nil
}

// ID changes with any of the image's bytes.
func (i Image) ID() string {
	return fmt.Sprintf("%.8x", sha256.Sum256(slices.Concat(i.digest[:], i.script)))
}

// Open returns a reader of the image.
func (i Image) Open() *io.SectionReader { return io.NewSectionReader(i, 0, int64(len(i.data))) }

// ReadAt implements io.ReaderAt.
func (i Image) ReadAt(p []byte, offset int64) (int, error) {
	n, err := bytes.NewReader(i.data).ReadAt(p, offset)
	for _, at := range i.scripts {
		if from := at - int(offset); from < n && from > -scriptBytes {
			copy(p[max(from, 0):n], i.script[max(-from, 0):])
		}
	}
	return n, err
}
