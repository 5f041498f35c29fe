package api

import (
	"context"

	"github.com/pilotlight-boot/pilotlight/internal/explain"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
	"github.com/pilotlight-boot/pilotlight/store"
)

func (s *server) explain(ctx context.Context, in *struct {
	Machine string   `path:"machine" doc:"A MAC address, or the id of a group whose selector gives the labels."`
	Labels  []string `query:"label,explode" doc:"Another label that the machine sends, as KEY=VALUE. Repeatable."`
	AsSeen  bool     `query:"as_seen" doc:"Also use the labels that the machine last sent."`
	Rivals  int      `query:"rivals" minimum:"0" doc:"The number of losing groups to list, closest first. By default, all."`

	Profile   string `query:"profile" doc:"The profile to write into the suggestion."`
	Bootstrap string `query:"bootstrap" doc:"The bootstrap to write into the suggestion, if it has a profile."`
}) (*reply[wire.Explanation], error) {
	var question explain.Question
	var notes []string
	var err error
	s.Store.Read(func(v store.View) {
		question, err = explain.Ask(v.Snapshot, in.Machine, in.Labels)
		if m := v.Records.Machine(question.Labels().MAC()); err == nil && in.AsSeen && m != nil {
			question, err = explain.Ask(v.Snapshot, string(m.MAC), append(sentBy(m), in.Labels...))
		}
		if err == nil {
			notes = question.Notes(v.View)
		}
	})
	if err != nil {
		return nil, invalid("machine", err)
	}
	explanation := question.Explain(s.Catalog.Renderer, explain.Choice{Profile: in.Profile, Bootstrap: in.Bootstrap})
	explanation.Notes = notes
	if in.Rivals > 0 {
		explanation.Rivals = explanation.Rivals[:min(in.Rivals, len(explanation.Rivals))]
	}
	if callerOf(ctx).ReadOnly {
		s.keyPreview(&explanation.Preview)
	}
	return replyWith(explanation, nil)
}

// sentBy returns the labels by which a machine is matched, as KEY=VALUE.
func sentBy(m *lifecycle.Machine) (pairs []string) {
	labels := m.Node.Labels
	if labels == nil {
		labels = m.Seen.Labels
	}
	for key, value := range labels {
		pairs = append(pairs, key+"="+value)
	}
	return pairs
}
