package groups

import (
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	macLabel  = "mac"
	uuidLabel = "uuid"

	maxQueryBytes = 2048
)

// Labels are what a machine says about itself, or what a selector asks for, in
// canonical form: keys, MAC and UUID in lower case, and no empty value.
type Labels map[string]string

// ParseLabels reads a URL's query. A query that cannot be fully parsed is refused,
// because dropping one label could hand the machine to a less specific group.
func ParseLabels(query string) (Labels, error) {
	if len(query) > maxQueryBytes {
		return nil, fmt.Errorf("the query is longer than %d bytes", maxQueryBytes)
	}
	labels := make(Labels, 8)
	for pair := range strings.SplitSeq(query, "&") {
		rawKey, rawValue, _ := strings.Cut(pair, "=")
		key, keyErr := url.QueryUnescape(rawKey)
		value, valueErr := url.QueryUnescape(rawValue)
		if keyErr != nil || valueErr != nil {
			return nil, fmt.Errorf("label %.64q is not properly escaped", rawKey)
		}
		key, value, err := canonical(key, value)
		if err != nil {
			return nil, err
		}
		if _, seen := labels[key]; !seen && key != "" {
			labels[key] = value // the first counts, even if it is empty
		}
	}
	maps.DeleteFunc(labels, func(_, value string) bool { return value == "" })
	return labels, nil
}

// canonical returns an empty value for a label that says nothing.
func canonical(key, value string) (string, string, error) {
	if !isText(key) || !isText(value) {
		return "", "", fmt.Errorf("label %.64q contains a control character or is not UTF-8", key)
	}
	key = strings.ToLower(strings.TrimSpace(key))
	switch {
	case strings.TrimSpace(value) == "":
		value = ""
	case key == macLabel:
		mac, err := ParseMAC(value)
		return key, string(mac), err
	case key == uuidLabel:
		value = strings.ToLower(strings.TrimSpace(value))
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

func isText(s string) bool {
	return utf8.ValidString(s) && !strings.ContainsFunc(s, func(r rune) bool {
		return unicode.IsControl(r) || r == '\u2028' || r == '\u2029' // YAML breaks lines at these two
	})
}

// MAC returns the machine's address, or "" if the labels have none.
func (l Labels) MAC() MAC { return MAC(l[macLabel]) }

// WithMAC returns a copy of the labels that has the given address.
func (l Labels) WithMAC(mac MAC) Labels {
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
