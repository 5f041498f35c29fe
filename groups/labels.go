package groups

import (
	"fmt"
	"iter"
	"maps"
	"net/url"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	macLabel   = "mac"
	uuidLabel  = "uuid"
	makerLabel = "maker"
	modelLabel = "model"

	// MaxQueryBytes bounds the labels that a machine's record keeps.
	MaxQueryBytes = 2048
)

// ErrLongQuery refuses a query that is longer than MaxQueryBytes.
var ErrLongQuery = fmt.Errorf("the query is longer than %d bytes; send fewer labels", MaxQueryBytes)

// Labels are what a machine says about itself, or what a selector asks for, in
// canonical form: keys, MAC and UUID in lower case, and no empty value. They never change
// once made, so groups and records share them.
type Labels map[string]string

// Query is a URL's query, as far as it can be read.
type Query struct {
	Labels Labels
	// Damaged has each label that is not text, without the bytes that make it so. A mac that
	// is no address has an empty value here. Err describes the first of them.
	Damaged Labels
	Err     error
}

// Pairs yields a query's keys and values. A % that begins no escape stands for itself,
// because firmware's strings reach some scripts' queries unescaped.
func Pairs(query string) iter.Seq2[string, string] {
	unescape := func(text string) string {
		if unescaped, err := url.QueryUnescape(text); err == nil {
			return unescaped
		}
		return text
	}
	return func(yield func(string, string) bool) {
		for pair := range strings.SplitSeq(query, "&") {
			key, value, _ := strings.Cut(pair, "=")
			// iPXE writes a space as %20 and leaves a plus as it is, as in "DL360%20Gen10+".
			if (key == makerLabel || key == modelLabel) && (strings.Contains(value, "%20") || strings.HasSuffix(value, "+")) {
				value = strings.ReplaceAll(value, "+", "%2B")
			}
			if key != "" && !yield(unescape(key), unescape(value)) {
				return
			}
		}
	}
}

// ReadQuery reads a query of any length. Of two labels with one key the first counts, even if it is empty.
func ReadQuery(query string) Query {
	q := Query{Labels: make(Labels, 8)}
	for written, text := range Pairs(query) {
		key, value, err := canonical(written, text)
		if err != nil {
			key, value, _ = canonical(onlyText(written), strings.TrimSpace(onlyText(text)))
		}
		if _, seen := q.Labels[key]; seen || key == "" {
			continue
		}
		q.Labels[key] = value
		if err != nil {
			if q.Err == nil {
				q.Damaged, q.Err = Labels{}, err
			}
			q.Labels[key], q.Damaged[key] = "", value
		}
	}
	maps.DeleteFunc(q.Labels, func(_, value string) bool { return value == "" })
	return q
}

// ParseLabels reads a query in which every label must be intact.
func ParseLabels(query string) (Labels, error) {
	if len(query) > MaxQueryBytes {
		return nil, ErrLongQuery
	}
	q := ReadQuery(query)
	if q.Err != nil {
		return nil, q.Err
	}
	return q.Labels, nil
}

// canonical returns an empty value for a label that says nothing.
func canonical(key, value string) (string, string, error) {
	written := key
	key = strings.ToLower(strings.TrimSpace(key))
	if key == macLabel || key == uuidLabel {
		value = strings.TrimSpace(value) // a script may leave the line's end on what it read from /sys
	}
	switch {
	case !IsText(written) || !IsText(value):
		return "", "", fmt.Errorf("label %.64q contains a control character or is not UTF-8", written)
	case strings.TrimSpace(value) == "":
		value = ""
	case key == macLabel:
		mac, err := ParseMAC(value)
		return key, string(mac), err
	case key == makerLabel, key == modelLabel:
		value = strings.Join(strings.Fields(value), " ") // firmware pads them
	case key == "serial":
		value = strings.TrimSpace(value)
	case key == uuidLabel:
		value = strings.ToLower(value)
		if isFiller(value) {
			value = ""
		}
	}
	return key, value, nil
}

// isFiller reports whether whole batches of boards ship with a UUID, so that it identifies nothing.
func isFiller(uuid string) bool {
	// These two are one BIOS vendor's UUID, in both byte orders.
	return uuid == "03000200-0400-0500-0006-000700080009" || uuid == "00020003-0004-0005-0006-000700080009" ||
		len(uuid) >= 32 && (strings.Trim(uuid, "0-") == "" || strings.Trim(uuid, "f-") == "")
}

// IsText reports whether a label may have the text.
func IsText(s string) bool { return utf8.ValidString(s) && !strings.ContainsFunc(s, isBreak) }

// IsPlain reports whether text means the same wherever YAML or a script has it.
func IsPlain(text string) bool {
	for i, c := range []byte(text) {
		alphanumeric := 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9'
		if !alphanumeric && (i == 0 || strings.IndexByte("._:/@+=%-", c) < 0) {
			return false
		}
	}
	return !strings.HasSuffix(text, ":") && !strings.EqualFold(text, "null")
}

func isBreak(r rune) bool {
	return unicode.IsControl(r) || r == '\u2028' || r == '\u2029' // YAML breaks lines at these two
}

func onlyText(s string) string {
	return strings.Join(strings.FieldsFunc(strings.ToValidUTF8(s, ""), isBreak), "")
}

// MAC returns the machine's address, or "" if the labels have none.
func (l Labels) MAC() MAC { return MAC(l[macLabel]) }

// WithMAC returns the labels with the given address.
func (l Labels) WithMAC(mac MAC) Labels {
	if mac != "" && l.MAC() == mac {
		return l
	}
	out := make(Labels, len(l)+1)
	maps.Copy(out, l)
	out[macLabel] = string(mac)
	return out
}

// String returns the sorted pairs, as in "mac=52:54:00:a1:9c:ae,os=installed".
func (l Labels) String() string {
	pairs := make([]string, 0, len(l))
	for key, value := range l {
		pairs = append(pairs, key+"="+value)
	}
	slices.Sort(pairs)
	return strings.Join(pairs, ",")
}

// Query returns the labels as a URL's query, which ParseLabels reads back.
func (l Labels) Query() string {
	values := make(url.Values, len(l))
	for key, value := range l {
		values.Set(key, value)
	}
	return values.Encode()
}

// MediaLabel is sent by a machine that has booted from Pilotlight's media. Its value says where its address is from.
const MediaLabel, StaticMedia, DHCPMedia = "pilotlight_media", "static", "dhcp"
