package assets

import (
	"bytes"
	"regexp"
)

// HiddenPassword stands in for a password in a URL.
const HiddenPassword = "PASSWORD-HIDDEN"

// These patterns work alike on plain text and on JSON, which may spell & as \u0026.
// JSON within JSON has more backslashes.
var (
	// urlText is a URL from the end of its scheme. A template's action may have spaces in it.
	urlText = regexp.MustCompile(`://(?:\{\{[^{}"\\<>\n]*\}\}|\\+u0026|[^\x00-\x20"\\<>])+`)
	// credentials end at the last @ before the path, as net/url has it.
	credentials = regexp.MustCompile(`^(://[^/?#:]*:)([^/?#]+)(@)`)
	// bareToken is a user with no password, which is how many sites take a token. Short
	// ones are names, such as git and core.
	bareToken       = regexp.MustCompile(`^(://)([^/?#:]{20,})(@)`)
	secretParameter = regexp.MustCompile(`(?i)((?:[?&]|\\+u0026)[\w.-]*` +
		`(?:password|passwd|secret|token|signature|sig|api_?key)=)([^&#\\']+)()`)
	variable = regexp.MustCompile(`^(?:\{\{[^{}]*\}\}|\$\{[^{}]*\})$`)
)

// HidePasswords returns text, or JSON, with HiddenPassword in place of the password of
// each URL, and of any query parameter that is named like a secret. It is idempotent.
func HidePasswords(text []byte) []byte {
	return urlText.ReplaceAllFunc(text, hideInURL)
}

func hideInURL(url []byte) []byte {
	for _, pattern := range []*regexp.Regexp{credentials, bareToken, secretParameter} {
		url = pattern.ReplaceAllFunc(url, func(match []byte) []byte {
			parts := pattern.FindSubmatch(match)
			if variable.Match(parts[2]) {
				return match
			}
			return bytes.Join([][]byte{parts[1], parts[3]}, []byte(HiddenPassword))
		})
	}
	return url
}

// RestorePasswords undoes HidePasswords for each URL that the original has too. A
// password never moves to another URL, so complete is false if such a URL was changed or added.
func RestorePasswords(hidden, original []byte) (restored []byte, complete bool) {
	originals := map[string][][]byte{}
	for _, url := range urlText.FindAll(original, -1) {
		shown := string(hideInURL(url))
		originals[shown] = append(originals[shown], url)
	}
	complete = true
	restored = urlText.ReplaceAllFunc(hidden, func(url []byte) []byte {
		candidates := originals[string(url)]
		switch {
		case !bytes.Contains(url, []byte(HiddenPassword)):
			return url
		case len(candidates) == 0:
			complete = false
			return url
		case len(candidates) > 1: // URLs that differ only in their passwords keep their order
			originals[string(url)] = candidates[1:]
		}
		return candidates[0]
	})
	return restored, complete
}
