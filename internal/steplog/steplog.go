// Package steplog keeps the end of each machine's log, in memory only. A node has the
// same on its disk, and sends it again to a server that lacks it.
package steplog

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/pilotlight-boot/pilotlight/groups"
)

const (
	// MaxLines and MaxBytes bound one machine's log.
	MaxLines = 500
	MaxBytes = 64 << 10
	// maxTotal bounds all the logs together. lineCost is what a line takes beside its text.
	maxTotal, lineCost = 64 << 20, 64
)

// Line is one line of a log, already redacted.
type Line struct {
	// ID rises with each line. Time is when the node read the line, by its own clock.
	ID   uint64    `json:"id"`
	Time time.Time `json:"time"`
	Text string    `json:"text"`
}

// NewLine takes an id as a node gives it: the second, times a million, plus a count.
func NewLine(id uint64, text string) Line {
	return Line{id, time.Unix(int64(min(id/1e6, math.MaxUint32)), 0).UTC(), text}
}

// Log is the end of one machine's log.
type Log struct {
	// Attempt is the one that wrote it, or zero if the machine has sent no log.
	Attempt int `json:"attempt"`
	// Last is the id of the latest line.
	Last uint64 `json:"last"`
	// Dropped is true if the lines had to make room for other machines' logs.
	Dropped bool   `json:"dropped,omitempty"`
	Lines   []Line `json:"lines"`
}

// Compare orders the logs that two replicas have of one machine, the latest last.
func (l Log) Compare(other Log) int {
	return cmp.Or(cmp.Compare(l.Attempt, other.Attempt), cmp.Compare(l.Last, other.Last), len(l.Lines)-len(other.Lines))
}

// Source is the system that writes a log: a record's address and attempt, and the digest of its node's key.
type Source struct {
	MAC     groups.MAC
	Attempt int
	Key     string
}

type entry struct {
	Source
	last  uint64
	lines []Line
}

func (e *entry) cost() (bytes int) {
	for _, line := range e.lines {
		bytes += len(line.Text) + lineCost
	}
	return bytes
}

// Logs is safe for concurrent use.
type Logs struct {
	mu      sync.Mutex
	entries map[groups.MAC]*entry
	// written has the entries that have lines. One that loses them keeps its last id, or its node would send them again.
	written *simplelru.LRU[groups.MAC, *entry]
	total   int
}

// New returns an empty set of logs.
func New() *Logs {
	written, _ := simplelru.NewLRU[groups.MAC, *entry](math.MaxInt, nil) // it fails only for a size below one
	return &Logs{entries: map[groups.MAC]*entry{}, written: written}
}

// Append adds the lines that are new, and returns the id of the last line that it has from the source.
func (l *Logs) Append(from Source, lines []Line) uint64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	e := cmp.Or(l.entries[from.MAC], &entry{})
	if len(lines) == 0 && e.Source != from {
		return 0
	} else if len(lines) == 0 {
		return e.last
	}
	l.total -= e.cost()
	if e.Source != from {
		*e = entry{Source: from}
	}
	for _, line := range lines {
		if line.ID > e.last {
			e.lines, e.last = append(e.lines, line), line.ID
		}
	}
	e.lines = slices.Clone(End(e.lines))
	l.entries[from.MAC] = e
	l.written.Add(from.MAC, e)
	for l.total += e.cost(); l.total > maxTotal; {
		_, oldest, _ := l.written.RemoveOldest()
		l.total -= oldest.cost()
		oldest.lines = nil
	}
	return e.last
}

// Edit returns the lines as edit leaves them. It gets them as one text, and must keep the line breaks.
func Edit(lines []Line, edit func(string) string) []Line {
	texts := make([]string, len(lines))
	for i, line := range lines {
		texts[i] = line.Text
	}
	texts = strings.Split(edit(strings.Join(texts, "\n")), "\n")
	edited := slices.Clone(lines)
	for i := range edited {
		edited[i].Text = strings.Clone(texts[i]) // or it would keep the whole text in memory
	}
	return edited
}

// End returns as many of the last lines as a log keeps.
func End(lines []Line) []Line {
	first, room := len(lines), MaxBytes
	for first > max(0, len(lines)-MaxLines) && len(lines[first-1].Text) <= room {
		first--
		room -= len(lines[first].Text)
	}
	return lines[first:]
}

// Read returns the lines that come after an id.
func (l *Logs) Read(mac groups.MAC, after uint64) Log {
	l.mu.Lock()
	defer l.mu.Unlock()
	e := cmp.Or(l.entries[mac], &entry{})
	lines := slices.DeleteFunc(append([]Line{}, e.lines...), func(line Line) bool { return line.ID <= after })
	return Log{Attempt: e.Attempt, Last: e.last, Dropped: e.last > 0 && e.lines == nil, Lines: lines}
}
