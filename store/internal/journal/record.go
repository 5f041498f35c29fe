package journal

import (
	"bytes"
	"compress/flate"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	etcd "go.etcd.io/etcd/client/v3"
)

const (
	// partBytes is a third of what etcd takes in one request by default.
	partBytes = 512 << 10
	// zipFrom spares small entries, where compressing costs more than it saves.
	zipFrom = 64 << 10
)

// Position is a place in one journal. Its zero value is before the first entry.
type Position struct {
	Journal string `json:"journal"`
	Index   uint64 `json:"index"`
	// ID tells the entry there from every other try at that index.
	ID string `json:"id,omitempty"`
	// Total is the weight of all entries so far.
	Total uint64 `json:"total,omitempty"`
}

func (p Position) String() string {
	text, _ := json.Marshal(p)
	return string(text)
}

// header is the first line of an entry or of a checkpoint. The encrypted body follows it,
// or is in Parts keys of its own.
type header struct {
	Position
	// Previous is the ID of the entry before, and Name is in the keys of the parts.
	Previous string `json:"previous,omitempty"`
	Name     string `json:"name"`
	Parts    int    `json:"parts,omitempty"`
	Zipped   bool   `json:"zipped,omitempty"`
}

// associatedData ties an encrypted body to its header, so that it cannot be moved to another place.
func (h header) associatedData() []byte {
	return fmt.Appendf(nil, "%s %s %s %t", h.Position, h.Previous, h.Name, h.Zipped)
}

func (j *Journal) partKey(h header, i int) string {
	return fmt.Sprintf("%s/%s/%d", j.indexed(partsKey, h.Index), h.Name, i)
}

func zip(fill func(io.Writer) error) ([]byte, error) {
	var out bytes.Buffer
	w, _ := flate.NewWriter(&out, flate.BestSpeed) // fails only for a wrong level
	err := errors.Join(fill(w), w.Close())
	return out.Bytes(), err
}

// pack encrypts a body and returns the value to store. It first stores the parts
// of a large body, which mean nothing until that value is stored too.
func (j *Journal) pack(ctx context.Context, h header, body []byte) (string, error) {
	nonce := make([]byte, j.cipher.NonceSize())
	rand.Read(nonce)
	h.Name = rand.Text()
	sealed := j.cipher.Seal(nonce, nonce, body, h.associatedData())
	if len(sealed) > partBytes || h.Previous == "" { // a checkpoint's header is read often, and its body seldom
		for part := range slices.Chunk(sealed, partBytes) {
			put := ops{etcd.OpPut(j.partKey(h, h.Parts), string(part))}
			if _, err := j.members.largeTxn(ctx, uint64(len(part)), nil, put, nil); err != nil {
				return "", err
			}
			h.Parts++
		}
		sealed = nil
	}
	line, _ := json.Marshal(h)
	return string(line) + "\n" + string(sealed), nil
}

func readHeader(value []byte) (h header, rest []byte, _ error) {
	line, rest, _ := bytes.Cut(value, []byte("\n"))
	if err := json.Unmarshal(line, &h); err != nil {
		return h, nil, errDamaged
	}
	return h, rest, nil
}

var (
	errDamaged = errors.New("a key in etcd is not as a replica wrote it; restore a backup under another --etcd-prefix")
	errTrimmed = errors.New("an entry was trimmed while it was being read")
)

func (j *Journal) unpack(ctx context.Context, value []byte) (header, io.Reader, error) {
	h, sealed, err := readHeader(value)
	if err != nil {
		return h, nil, err
	}
	for i := range h.Parts {
		got, err := j.members.largeTxn(ctx, partBytes, nil, ops{etcd.OpGet(j.partKey(h, i))}, nil)
		if err != nil {
			return h, nil, err
		} else if got.first(0).Value == nil {
			return h, nil, errTrimmed
		}
		sealed = append(sealed, got.first(0).Value...)
	}
	size := j.cipher.NonceSize()
	if len(sealed) < size {
		return h, nil, errDamaged
	}
	body, err := j.cipher.Open(nil, sealed[:size], sealed[size:], h.associatedData())
	switch {
	case err != nil:
		return h, nil, errDamaged
	case h.Zipped:
		return h, flate.NewReader(bytes.NewReader(body)), nil
	}
	return h, bytes.NewReader(body), nil
}
