package datadir

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// problem is the reason why a whole file cannot be decoded.
type problem struct {
	line    int
	message string
	// foreign is true for a file that is not text, unless it is marked as UTF-16.
	foreign bool
}

func problemf(line int, format string, args ...any) *problem {
	return &problem{line: line, message: fmt.Sprintf(format, args...)}
}

// cleanText returns a file as UTF-8 with Unix line ends. It honours a byte order mark, and removes it.
// If it returns a problem, the text is damaged and must not be loaded.
func cleanText(data []byte) (string, *problem) {
	decoded, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), data) // these transformers never fail
	text := strings.TrimLeft(string(decoded), "\ufeff")
	if !strings.Contains(text, "\n") {
		text = strings.ReplaceAll(text, "\r", "\n")
	}
	for range 2 { // a file that was converted twice has two carriage returns
		text = strings.ReplaceAll(text, "\r\n", "\n")
	}
	// The library turns damaged UTF-16 into U+FFFD, so only valid UTF-8 may contain that character.
	valid := utf8.Valid(data)
	if i := strings.IndexFunc(text, func(r rune) bool { return r == 0 || r == utf8.RuneError && !valid }); i >= 0 {
		return text, &problem{line: lineAt(text, i), foreign: valid || !utf8.Valid(decoded),
			message: "is not text in UTF-8, or in UTF-16 with a byte order mark; save it as UTF-8"}
	}
	return text, nil
}

func lineAt(text string, offset int) int {
	return 1 + strings.Count(text[:max(0, min(offset, len(text)))], "\n")
}
