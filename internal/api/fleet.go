package api

import (
	"context"
	"strings"

	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
	"github.com/pilotlight-boot/pilotlight/store"
)

// FleetQuery selects a page of the fleet. It is exported for huma to see.
type FleetQuery struct {
	Search string `query:"search" maxLength:"200" doc:"Words that must all be in a machine's names, addresses, stage or problem."`
	Only   string `query:"only" doc:"A stage, problems or unapproved."`
	Offset int    `query:"offset" minimum:"0"`
	Limit  int    `query:"limit" default:"100" minimum:"0" maximum:"1000"`
}

func (s *server) fleet(_ context.Context, q *FleetQuery) (*reply[wire.Fleet], error) {
	if _, err := lifecycle.ParseStage(q.Only); err != nil && q.Only != "" && q.Only != "problems" && q.Only != "unapproved" {
		return nil, invalid("only", err)
	}
	var fleet wire.Fleet
	s.Store.Read(func(v store.View) { fleet.Items, fleet.Now = v.Machines(v.MACs()...), v.Now.UTC() })
	fleet.Counts = wire.CountMachines(fleet.Items)
	words, found := strings.Fields(strings.ToLower(q.Search)), fleet.Items[:0]
	for _, m := range fleet.Items {
		if q.admits(&m) && mentions(&m, words) {
			found = append(found, m)
		}
	}
	wire.SortByUrgency(found)
	fleet.Matches, found = len(found), found[min(q.Offset, len(found)):]
	fleet.Items = found[:min(q.Limit, len(found))]
	return replyWith(fleet, nil)
}

func (q *FleetQuery) admits(m *lifecycle.MachineStatus) bool {
	return q.Only == "" || q.Only == string(m.Stage) || q.Only == "problems" && m.Problem != "" || q.Only == "unapproved" && m.Unapproved
}

func mentions(m *lifecycle.MachineStatus, words []string) bool {
	if len(words) == 0 {
		return true
	}
	mac := string(m.MAC) // as a label on a chassis or a switch may spell it, too
	text := strings.ToLower(strings.Join([]string{mac, strings.ReplaceAll(mac, ":", "-"), strings.ReplaceAll(mac, ":", ""),
		m.Group, m.Hostname, m.Profile, m.Bootstrap, m.Address, m.UUID, string(m.Stage), m.Problem}, " "))
	for _, word := range words {
		if !strings.Contains(text, word) {
			return false
		}
	}
	return true
}
