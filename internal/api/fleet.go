package api

import (
	"context"
	"slices"
	"strings"

	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
	"github.com/pilotlight-boot/pilotlight/store"
)

type fleetQuery struct {
	Search string `query:"search" maxLength:"200" doc:"Words that must all appear in a machine's names, addresses, model, OS, stage or problem."`
	Only   string `query:"only" doc:"A stage, a health, or one of problems, unapproved, behind and outdated."`
	Offset int    `query:"offset" minimum:"0"`
	Limit  int    `query:"limit" default:"100" minimum:"0" maximum:"1000"`
}

func (s *server) fleet(_ context.Context, q *fleetQuery) (*reply[wire.Fleet], error) {
	_, err := lifecycle.ParseStage(q.Only)
	if err != nil && !slices.Contains([]string{"", "problems", "unapproved", "behind", "outdated"}, q.Only) &&
		!slices.Contains(lifecycle.Healths(), lifecycle.Health(q.Only)) {
		return nil, invalid("only", err)
	}
	var fleet wire.Fleet
	words := strings.Fields(strings.ToLower(q.Search))
	s.Store.ReadFleet(func(v store.View) {
		fleet.Items, fleet.Now = v.Machines(v.MACs()...), v.Now.UTC()
		for i, word := range words {
			if mac, err := groups.ParseMAC(word); err == nil && strings.ContainsAny(word, ".:-") {
				words[i] = string(v.Snapshot.Index.Primary(mac))
			}
		}
	})
	fleet.Counts = wire.CountMachines(fleet.Items)
	fleet.NoteNewcomers()
	found := fleet.Items[:0]
	for _, m := range fleet.Items {
		if q.admits(&m) && mentions(&m, words) {
			found = append(found, m)
		}
	}
	wire.SortByUrgency(found)
	if len(words) > 0 {
		slices.SortStableFunc(found, func(a, b lifecycle.MachineStatus) int { return named(&b, words) - named(&a, words) })
	}
	fleet.Matches = len(found)
	found = found[min(q.Offset, len(found)):]
	fleet.Items = found[:min(q.Limit, len(found))]
	return replyWith(fleet, nil)
}

func (q *fleetQuery) admits(m *lifecycle.MachineStatus) bool {
	return q.Only == "" || q.Only == string(m.Stage) || q.Only == string(m.Health) ||
		q.Only == "behind" && m.Behind || q.Only == "outdated" && m.Outdated ||
		q.Only == "problems" && m.Problem != "" || q.Only == "unapproved" && m.Unapproved
}

// named returns 1 if a word is the whole of one of the machine's names, and otherwise 0.
func named(m *lifecycle.MachineStatus, words []string) (n int) {
	for _, name := range []string{m.Group, m.Hostname, string(m.MAC), m.Address, m.Serial} {
		if slices.ContainsFunc(words, func(word string) bool { return strings.EqualFold(word, name) }) {
			n++
		}
	}
	return min(n, 1)
}

func mentions(m *lifecycle.MachineStatus, words []string) bool {
	if len(words) == 0 {
		return true
	}
	// Labels and switches write an address in many ways, and a search may be for a part of one.
	mac, bare := string(m.MAC), strings.ReplaceAll(string(m.MAC), ":", "")
	fours := []string{bare[:4], bare[4:8], bare[8:]}
	text := strings.ToLower(strings.Join([]string{
		mac, strings.ReplaceAll(mac, ":", "-"), bare, strings.Join(fours, "."), strings.Join(fours, "-"),
		bare[:6] + "-" + bare[6:], m.Group, m.Hostname, m.Serial, m.Profile, m.Bootstrap, m.Address, m.UUID,
		m.OS, string(m.Stage), m.Problem}, " "))
	if h := m.Hardware; h != nil {
		text += " " + strings.ToLower(h.Name())
		for _, disk := range h.Disks {
			text += " " + strings.ToLower(disk.Serial)
		}
	}
	return !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(text, word) })
}
