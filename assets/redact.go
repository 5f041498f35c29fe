package assets

import (
	"bytes"
	"cmp"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

const (
	redacted    = "[bundle contents]"
	maybeSecret = "[may be a secret]"
)

var (
	word = regexp.MustCompile(`[A-Za-z0-9+/_.-]{12,}={0,2}`)
	// longBase64 is as long as the encoding of the shortest key.
	longBase64 = regexp.MustCompile(`[A-Za-z0-9+/]{40,}={0,2}`)
	longWord   = regexp.MustCompile(`[A-Za-z0-9]{16,}`)
	// joinToken is a Kubernetes bootstrap token, which may have no digit.
	joinToken = regexp.MustCompile(`\b[a-z0-9]{6}\.[a-z0-9]{16}\b`)
)

// shortestLine is the length from which a line of a longer file counts as a secret.
const shortestLine = 8

// Secrets are what a node's log must not quote.
type Secrets struct {
	Manifests []*Manifest
	// Outputs are the contents of a bootstrap's outputs, and of the files that are to become outputs.
	Outputs [][]byte
	// Unknown is true if the node makes secrets, which it may print before anyone can know them.
	Unknown bool
}

// contents returns the outputs and the small contents of the manifests' files, and then those with the scripts too.
func (s Secrets) contents() (files, all [][]byte) {
	files, all = slices.Clone(s.Outputs), slices.Clone(s.Outputs)
	seen := map[*Contents]bool{}
	for _, m := range s.Manifests {
		for _, c := range m.bundles {
			if seen[c] {
				continue
			}
			seen[c] = true
			for _, e := range c.laid().blobs {
				data, _ := e.blob.Small()
				all = append(all, data)
				if e.kind == kindFile { // a script's lines say where it failed
					files = append(files, data)
				}
			}
		}
	}
	return files, all
}

// quotedLines returns the lines of the files that are in a log which has no tabs.
func quotedLines(files [][]byte, log string) (quoted []string) {
	// Few lines begin as any part of the log does, so few need a search.
	beginnings := map[string]bool{}
	for i := 0; i+shortestLine <= len(log); i++ {
		beginnings[log[i:i+shortestLine]] = true
	}
	for _, data := range files {
		whole := len(bytes.TrimSpace(data))
		for line := range bytes.Lines(data) {
			line = bytes.TrimSpace(line)
			if bytes.IndexByte(line, '\t') >= 0 {
				line = bytes.ReplaceAll(line, []byte("\t"), []byte(" "))
			}
			// A short line in a longer file ("fi", "spec:") is no secret, and removing it would shred the log.
			possible := len(line) >= 4 && len(line) == whole ||
				len(line) >= shortestLine && beginnings[string(line[:shortestLine])]
			if possible && strings.Contains(log, string(line)) {
				quoted = append(quoted, string(line))
			}
		}
	}
	return quoted
}

// Redact removes the secrets from a node's log, which may contain them if a script printed a file
// or ran under "set -x". It finds whole lines of files, and key-like words of files and scripts.
// It does not read large files, nor undo an encoding, so it also removes all long runs of base64.
func (s Secrets) Redact(log string) string {
	log = strings.ReplaceAll(log, "\t", " ") // as may have been done on its way here
	files, all := s.contents()
	quoted := quotedLines(files, log)
	// The longest first, or a line that is part of another would break it up.
	slices.SortFunc(quoted, func(a, b string) int { return cmp.Or(len(b)-len(a), strings.Compare(a, b)) })
	for _, line := range slices.Compact(quoted) {
		log = strings.ReplaceAll(log, line, redacted)
	}
	log = longBase64.ReplaceAllStringFunc(log, func(run string) string {
		if run == strings.ToLower(run) || !strings.ContainsAny(run, "0123456789+=") { // a digest, or a path
			return run
		}
		return redacted
	})
	isSecret := map[string]bool{} // a log repeats its words, and each search reads every file
	log = word.ReplaceAllStringFunc(log, func(w string) string {
		hasWord := func(data []byte) bool { return bytes.Contains(data, []byte(strings.TrimRight(w, "."))) }
		if _, searched := isSecret[w]; !searched {
			isSecret[w] = keyLike(w) && slices.ContainsFunc(all, hasWord)
		}
		if isSecret[w] {
			return redacted
		}
		return w
	})
	log = joinToken.ReplaceAllString(log, maybeSecret)
	if !s.Unknown {
		return log
	}
	return longWord.ReplaceAllStringFunc(log, func(w string) string {
		if looksRandom(w) {
			return maybeSecret
		}
		return w
	})
}

// looksRandom spares numbers, and names such as ClusterRoleBinding.
func looksRandom(w string) bool {
	var capitals, digits int
	for _, r := range w {
		if unicode.IsUpper(r) {
			capitals++
		} else if unicode.IsDigit(r) {
			digits++
		}
	}
	return digits > 0 && digits < len(w) || 4*capitals > len(w)
}

// keyLike spares paths and plain words, which an operator needs to see.
func keyLike(w string) bool {
	mixedCase := w[1:] != strings.ToLower(w[1:])
	return mixedCase || w[0] != '/' && strings.ContainsAny(w, "0123456789")
}
