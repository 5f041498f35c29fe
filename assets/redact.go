package assets

import (
	"bytes"
	"regexp"
	"slices"
	"strings"
)

const redacted = "[bundle contents]"

var (
	word = regexp.MustCompile(`[A-Za-z0-9+/_.-]{12,}={0,2}`)
	// longBase64 is as long as the encoding of the shortest key.
	longBase64 = regexp.MustCompile(`[A-Za-z0-9+/]{40,}={0,2}`)
)

// Secrets are the contents of bundles' files and scripts.
type Secrets []secret

type secret struct {
	*Blob
	script bool
}

// Secrets returns the contents of the manifest's files and scripts.
func (m *Manifest) Secrets() (s Secrets) {
	for _, e := range m.entries {
		if e.blob != nil {
			s = append(s, secret{e.blob, e.kind == kindScript})
		}
	}
	return s
}

// Redact removes the contents from a node's log, which may contain them if a script printed a file
// or ran under "set -x". It finds whole lines of files, and key-like words of files and scripts.
// It does not read large files, nor undo an encoding, so it also removes all long runs of base64.
func (s Secrets) Redact(log string) string {
	log = strings.ReplaceAll(log, "\t", " ") // as may have been done on its way here
	var files, all [][]byte
	taken := map[string]bool{}
	for _, secret := range s {
		data, small := secret.Small()
		if !small || taken[secret.Digest] {
			continue
		}
		all = append(all, data)
		if !secret.script { // a script's lines say where it failed
			files, taken[secret.Digest] = append(files, data), true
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
	log = longBase64.ReplaceAllStringFunc(log, func(run string) string {
		if run == strings.ToLower(run) || !strings.ContainsAny(run, "0123456789+=") { // a digest, or a path
			return run
		}
		return redacted
	})
	return word.ReplaceAllStringFunc(log, func(w string) string {
		hasWord := func(data []byte) bool { return bytes.Contains(data, []byte(strings.TrimRight(w, "."))) }
		if keyLike(w) && slices.ContainsFunc(all, hasWord) {
			return redacted
		}
		return w
	})
}

// keyLike spares paths and plain words, which an operator needs to see.
func keyLike(w string) bool {
	mixedCase := w[1:] != strings.ToLower(w[1:])
	return mixedCase || w[0] != '/' && strings.ContainsAny(w, "0123456789")
}
