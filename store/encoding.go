package store

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/pilotlight-boot/pilotlight/internal/definitions"
)

// maxPart is above the largest document that the API accepts.
const maxPart = 256 << 20

// write sets a key, or deletes it if value is nil.
type write struct {
	bucket     *bucket
	key, value []byte
}

// appendTo encodes a write for a backup or the journal, as its bucket, key and value, each
// after its length as a uvarint. No value is empty, so an empty one means a delete.
func (w write) appendTo(data []byte) []byte {
	for _, part := range [][]byte{[]byte(w.bucket.name), w.key, w.value} {
		data = append(binary.AppendUvarint(data, uint64(len(part))), part...)
	}
	return data
}

func decodeWrites(from io.Reader, visit func(write) error) error {
	r := bufio.NewReader(from)
	for {
		if _, err := r.Peek(1); errors.Is(err, io.EOF) {
			return nil
		}
		var parts [3][]byte
		for i := range parts {
			size, err := binary.ReadUvarint(r)
			if err == nil && size > maxPart {
				err = errors.New("it is too long")
			} else if err == nil && size > 0 {
				parts[i] = make([]byte, size)
				_, err = io.ReadFull(r, parts[i])
			}
			if err != nil {
				return fmt.Errorf("read a record: %w", err)
			}
		}
		b, err := bucketNamed(parts[0])
		if err == nil {
			// The first version could put a key in the journal that no replica could store.
			err = visit(write{b, []byte(definitions.ShortKey(string(parts[1]))), parts[2]})
		}
		if err != nil {
			return err
		}
	}
}
