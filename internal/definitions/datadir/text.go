package datadir

import (
	"bytes"
	"encoding/binary"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// problem is the reason why a whole file cannot be understood.
type problem struct {
	line    int
	message string
	// foreign marks bytes that are in no encoding that we know.
	foreign bool
}

// cleanText returns a file as UTF-8, with no byte order mark and with Unix line
// ends. With a problem, it returns what it could make of it.
func cleanText(data []byte) (string, *problem) {
	text, whole := string(data), true
	if order := utf16Order(data); order != nil {
		text, whole = fromUTF16(data, order)
	}
	text = strings.TrimLeft(text, "\ufeff")
	if !strings.Contains(text, "\n") {
		text = strings.ReplaceAll(text, "\r", "\n")
	}
	for range 2 { // a file that was converted twice has two returns
		text = strings.ReplaceAll(text, "\r\n", "\n")
	}
	if !whole {
		return text, &problem{line: lineAt(text, len(text)), message: "is UTF-16 that is damaged or cut short; save it again, as UTF-8"}
	}
	for i, r := range text {
		if r == 0 || r == utf8.RuneError && !strings.HasPrefix(text[i:], "\ufffd") {
			return text, &problem{line: lineAt(text, i), message: "is not text in UTF-8 or UTF-16; save it as UTF-8", foreign: true}
		}
	}
	return text, nil
}

// utf16Order returns nil for what is not UTF-16. Without a mark, that shows in
// the zero half of each ASCII character.
func utf16Order(data []byte) binary.ByteOrder {
	switch {
	case bytes.HasPrefix(data, []byte{0xff, 0xfe}):
		return binary.LittleEndian
	case bytes.HasPrefix(data, []byte{0xfe, 0xff}):
		return binary.BigEndian
	}
	var little, big int
	units := min(len(data), 4096) / 2
	for i := range units {
		switch first, second := data[2*i], data[2*i+1]; {
		case second == 0 && asciiText(first):
			little++
		case first == 0 && asciiText(second):
			big++
		}
	}
	switch {
	case little > units/2:
		return binary.LittleEndian
	case big > units/2:
		return binary.BigEndian
	}
	return nil
}

func asciiText(b byte) bool { return b >= ' ' && b <= '~' || b == '\t' || b == '\n' || b == '\r' }

// fromUTF16 stops at damage, where a library would put a replacement character.
func fromUTF16(data []byte, order binary.ByteOrder) (text string, whole bool) {
	out := make([]byte, 0, len(data)/2)
	for ; len(data) >= 2; data = data[2:] {
		r := rune(order.Uint16(data))
		if utf16.IsSurrogate(r) {
			if len(data) < 4 {
				break
			}
			if r = utf16.DecodeRune(r, rune(order.Uint16(data[2:]))); r == utf8.RuneError {
				break
			}
			data = data[2:]
		}
		out = utf8.AppendRune(out, r)
	}
	return string(out), len(data) == 0
}

func lineAt(text string, offset int) int {
	return 1 + strings.Count(text[:max(0, min(offset, len(text)))], "\n")
}
