package api

import (
	"context"
	"slices"
	"strings"

	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
	"github.com/pilotlight-boot/pilotlight/store"
)

type fleetQuery struct {
	Search string `query:"search" maxLength:"200" doc:"Words that must all appear in a machine's names, addresses, stage or problem."`
	Only   string `query:"only" doc:"The name of a stage, or the word problems or unapproved."`
	Offset int    `query:"offset" minimum:"0"`
	Limit  int    `query:"limit" default:"100" minimum:"0" maximum:"1000"`
}

func (s *server) fleet(_ context.Context, q *fleetQuery) (*reply[wire.Fleet], error) {
	_, err := lifecycle.ParseStage(q.Only)
	if err != nil && !slices.Contains([]string{"", "problems", "unapproved"}, q.Only) {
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
	fleet.Matches = len(found)
	found = found[min(q.Offset, len(found)):]
	fleet.Items = found[:min(q.Limit, len(found))]
	return replyWith(fleet, nil)
}

func (q *fleetQuery) admits(m *lifecycle.MachineStatus) bool {
	return q.Only == "" || q.Only == string(m.Stage) ||
		q.Only == "problems" && m.Problem != "" || q.Only == "unapproved" && m.Unapproved
}

func mentions(m *lifecycle.MachineStatus, words []string) bool {
	if len(words) == 0 {
		return true
	}
	mac := string(m.MAC) // a chassis label or a switch may write it with dashes, or with no separator
	text := strings.ToLower(strings.Join([]string{
		mac, strings.ReplaceAll(mac, ":", "-"), strings.ReplaceAll(mac, ":", ""),
		m.Group, m.Hostname, m.Profile, m.Bootstrap, m.Address, m.UUID, string(m.Stage), m.Problem}, " "))
	return !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(text, word) })
}
