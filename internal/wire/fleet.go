package wire

import (
	"cmp"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
)

// Counts sums up machines.
type Counts struct {
	Total      int                     `json:"total"`
	Stages     map[lifecycle.Stage]int `json:"stages"`
	Problems   int                     `json:"problems"`
	Unapproved int                     `json:"unapproved"`
}

// CountMachines returns their Counts.
func CountMachines(machines []lifecycle.MachineStatus) Counts {
	c := Counts{Total: len(machines), Stages: map[lifecycle.Stage]int{}}
	for i := range machines {
		m := &machines[i]
		if c.Stages[m.Stage]++; m.Problem != "" {
			c.Problems++
		}
		if m.Unapproved {
			c.Unapproved++
		}
	}
	return c
}

// Fleet is a page of machines, with those that need an operator first.
type Fleet struct {
	Counts  Counts                    `json:"counts" doc:"Of all machines, whatever was asked for."`
	Matches int                       `json:"matches" doc:"How many were asked for, on all pages."`
	Items   []lifecycle.MachineStatus `json:"items"`
	Now     time.Time                 `json:"now" doc:"The server's time."`
}

// Link signs a browser in to the dashboard, once.
type Link struct {
	URL     string    `json:"url" doc:"Relative to the server that made it."`
	Expires time.Time `json:"expires"`
}

// Session stands for a token in a browser. It ends when that is revoked.
type Session struct {
	Name     string    `json:"name"`
	ReadOnly bool      `json:"read_only,omitempty"`
	Expires  time.Time `json:"expires"`
	Secret   string    `json:"secret"`
}

// SortByUrgency puts problems first, then claims to approve, then the machines that are
// on their way. Within each, a machine keeps its place as it advances.
func SortByUrgency(machines []lifecycle.MachineStatus) {
	rank := func(m *lifecycle.MachineStatus) int {
		return slices.Index([]bool{m.Problem != "", m.Unapproved, m.Stage.Reached(lifecycle.Booting) && m.Stage != lifecycle.Ready,
			m.Stage == lifecycle.Expected, m.Stage == lifecycle.Ready, true}, true)
	}
	slices.SortFunc(machines, func(a, b lifecycle.MachineStatus) int {
		return cmp.Or(rank(&a)-rank(&b), compareNames(a.Group, b.Group), cmp.Compare(a.MAC, b.MAC))
	})
}

// compareNames has node2 before node10.
func compareNames(a, b string) int {
	return cmp.Or(cmp.Compare(strings.TrimRightFunc(a, unicode.IsDigit), strings.TrimRightFunc(b, unicode.IsDigit)), len(a)-len(b), cmp.Compare(a, b))
}
