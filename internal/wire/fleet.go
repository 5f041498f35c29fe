package wire

import (
	"cmp"
	"slices"
	"time"

	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
)

// Counts has the number of machines in each state.
type Counts struct {
	Total      int                      `json:"total"`
	Stages     map[lifecycle.Stage]int  `json:"stages"`
	Problems   int                      `json:"problems"`
	Unapproved int                      `json:"unapproved"`
	Health     map[lifecycle.Health]int `json:"health"`
	Behind     int                      `json:"behind"`
	Outdated   int                      `json:"outdated"`
}

// CountMachines counts machines by state.
func CountMachines(machines []lifecycle.MachineStatus) Counts {
	c := Counts{Total: len(machines), Stages: map[lifecycle.Stage]int{}, Health: map[lifecycle.Health]int{}}
	for i := range machines {
		m := &machines[i]
		c.Stages[m.Stage]++
		c.Health[m.Health]++
		if m.Behind {
			c.Behind++
		}
		if m.Outdated {
			c.Outdated++
		}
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
	// These ignore the filters, like Counts.
	Newcomers int        `json:"newcomers" doc:"The number of machines with no group that began to ask in the last 15 minutes."`
	Newest    groups.MAC `json:"newest,omitempty" doc:"The latest of those."`
	Now       time.Time  `json:"now" doc:"The server's time."`
}

// NoteNewcomers must be called while Items has every machine.
func (f *Fleet) NoteNewcomers() {
	var latest time.Time
	for i := range f.Items {
		if m := &f.Items[i]; m.Stage == lifecycle.Discovered && f.Now.Sub(m.AskingSince) < 15*time.Minute {
			f.Newcomers++
			if m.AskingSince.After(latest) {
				latest, f.Newest = m.AskingSince, m.MAC
			}
		}
	}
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
// Within each class, a machine keeps its place as it advances. Of those with no group, the newest is first.
func SortByUrgency(machines []lifecycle.MachineStatus) {
	rank := func(m *lifecycle.MachineStatus) int {
		inProgress := m.Stage.Reached(lifecycle.Booting) && m.Stage != lifecycle.Ready || m.Rollout != ""
		return slices.Index([]bool{m.Problem != "", m.Unapproved, inProgress,
			m.Stage == lifecycle.Expected, m.Stage == lifecycle.Ready, true}, true)
	}
	slices.SortFunc(machines, func(a, b lifecycle.MachineStatus) int {
		newer := 0
		if a.Stage == lifecycle.Discovered && b.Stage == lifecycle.Discovered {
			newer = b.AskingSince.Compare(a.AskingSince)
		}
		return cmp.Or(rank(&a)-rank(&b), newer, lifecycle.CompareNames(a.Group, b.Group), cmp.Compare(a.MAC, b.MAC))
	})
}
