package store

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
)

// A run of writes, in a backup or in etcd, is for each its bucket, its key and its
// value. Each of those is a uvarint length and then the bytes. No value is empty, so
// an empty one stands for a delete.

// maxPart is above the largest document that the API takes.
const maxPart = 256 << 20

func encodeWrite(to io.Writer, w write) error {
	for _, part := range [][]byte{[]byte(w.bucket), w.key, w.value} {
		if _, err := to.Write(binary.AppendUvarint(nil, uint64(len(part)))); err != nil {
			return err
		}
		if _, err := to.Write(part); err != nil {
			return err
		}
	}
	return nil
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
		if err := visit(write{bucket(parts[0]), parts[1], parts[2]}); err != nil {
			return err
		}
	}
}
