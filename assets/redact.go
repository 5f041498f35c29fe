package assets

import (
	"bytes"
	"regexp"
	"slices"
	"strings"
)

const redacted = "[bundle contents]"

var word = regexp.MustCompile(`[A-Za-z0-9+/_.-]{12,}={0,2}`)

// Secrets are the contents of bundles' files.
type Secrets []*Blob

// Secrets returns those of the manifest's files, without its scripts.
func (m *Manifest) Secrets() (s Secrets) {
	for _, e := range m.entries {
		if e.kind == kindFile {
			s = append(s, e.blob)
		}
	}
	return s
}

// Redact removes the contents from a node's log, which may
// hold them if a script printed a file or ran under "set -x". It finds whole
// lines, and key-like words from within a line. It cannot find what the script
// re-encoded, and does not read large files.
func (s Secrets) Redact(log string) string {
	if log == "" {
		return ""
	}
	log = strings.ReplaceAll(log, "\t", " ") // as may have been done on its way here
	var files [][]byte
	taken := map[string]bool{}
	for _, blob := range s {
		if data, ok := blob.Small(); ok && !taken[blob.Digest] {
			files, taken[blob.Digest] = append(files, data), true
		}
	}
	var quoted []string
	for _, data := range files {
		for line := range bytes.Lines(data) {
			// A short line in a longer file ("fi", "spec:") is no secret, and
			// removing it would shred the log.
			line = bytes.TrimSpace(line)
			if len(line) >= 8 || len(line) >= 4 && len(line) == len(bytes.TrimSpace(data)) {
				if text := strings.ReplaceAll(string(line), "\t", " "); strings.Contains(log, text) {
					quoted = append(quoted, text)
				}
			}
		}
	}
	// The longest first, or a line that is part of another would break it up.
	slices.SortStableFunc(quoted, func(a, b string) int { return len(b) - len(a) })
	for _, line := range quoted {
		log = strings.ReplaceAll(log, line, redacted)
	}
	return word.ReplaceAllStringFunc(log, func(w string) string {
		if !keyLike(w) {
			return w
		}
		for _, data := range files {
			if bytes.Contains(data, []byte(strings.TrimRight(w, "."))) {
				return redacted
			}
		}
		return w
	})
}

// keyLike spares paths and plain words, which an operator needs to see.
func keyLike(w string) bool {
	mixedCase := w[1:] != strings.ToLower(w[1:])
	return mixedCase || w[0] != '/' && strings.ContainsAny(w, "0123456789")
}
