//go:build linux

package lab

import (
	"regexp"
	"strings"
	"sync"
)

// transcript collects output while others read it.
type transcript struct {
	mu   sync.Mutex
	text strings.Builder
}

func (t *transcript) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.Write(p)
}

func (t *transcript) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.String()
}

var terminalCodes = regexp.MustCompile(`\x1b(\[[0-9;=?]*[A-Za-z]|c)|[\r\x00]`)

// plain returns the text without the codes with which firmware would clear the reader's terminal.
func (t *transcript) plain() string { return terminalCodes.ReplaceAllString(t.String(), "") }

// tail returns the last n lines of text.
func tail(text string, n int) string {
	lines := strings.Split(strings.TrimSpace(text), "\n")
	return strings.Join(lines[max(0, len(lines)-n):], "\n")
}
