package wire

import (
	"cmp"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
)

// Counts has the number of machines in each state.
type Counts struct {
	Total      int                     `json:"total"`
	Stages     map[lifecycle.Stage]int `json:"stages"`
	Problems   int                     `json:"problems"`
	Unapproved int                     `json:"unapproved"`
}

// CountMachines counts machines by state.
func CountMachines(machines []lifecycle.MachineStatus) Counts {
	c := Counts{Total: len(machines), Stages: map[lifecycle.Stage]int{}}
	for i := range machines {
		m := &machines[i]
		c.Stages[m.Stage]++
		if m.Problem != "" {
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
	Counts  Counts                    `json:"counts" doc:"The counts of all machines, ignoring the filters."`
	Matches int                       `json:"matches" doc:"The number of machines that match the filters, on all pages."`
	Items   []lifecycle.MachineStatus `json:"items"`
	Now     time.Time                 `json:"now" doc:"The server's time."`
}

// Link is a one-time link that signs a browser in to the dashboard.
type Link struct {
	URL     string    `json:"url" doc:"The link, relative to the server that created it."`
	Expires time.Time `json:"expires"`
}

// Session gives a browser a token's rights. It ends when the token is revoked.
type Session struct {
	Name     string    `json:"name"`
	ReadOnly bool      `json:"read_only,omitempty"`
	Expires  time.Time `json:"expires"`
	Secret   string    `json:"secret"`
}

// SortByUrgency puts problems first, then claims to approve, then the machines in progress.
// Within each class, a machine keeps its place as it advances.
func SortByUrgency(machines []lifecycle.MachineStatus) {
	rank := func(m *lifecycle.MachineStatus) int {
		inProgress := m.Stage.Reached(lifecycle.Booting) && m.Stage != lifecycle.Ready
		return slices.Index([]bool{m.Problem != "", m.Unapproved, inProgress,
			m.Stage == lifecycle.Expected, m.Stage == lifecycle.Ready, true}, true)
	}
	slices.SortFunc(machines, func(a, b lifecycle.MachineStatus) int {
		return cmp.Or(rank(&a)-rank(&b), compareNames(a.Group, b.Group), cmp.Compare(a.MAC, b.MAC))
	})
}

// compareNames sorts node2 before node10.
func compareNames(a, b string) int {
	stemA, stemB := strings.TrimRightFunc(a, unicode.IsDigit), strings.TrimRightFunc(b, unicode.IsDigit)
	return cmp.Or(cmp.Compare(stemA, stemB), len(a)-len(b), cmp.Compare(a, b))
}
