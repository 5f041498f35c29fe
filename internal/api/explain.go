package api

import (
	"context"

	"github.com/pilotlight-boot/pilotlight/internal/explain"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
	"github.com/pilotlight-boot/pilotlight/store"
)

func (s *server) explain(_ context.Context, in *struct {
	Machine string   `path:"machine" doc:"A MAC address, or the id of a group, which stands for its selector."`
	Labels  []string `query:"label,explode" doc:"Another label that the machine sends, as KEY=VALUE. Repeatable."`
}) (*reply[wire.Explanation], error) {
	var question explain.Question
	var notes []string
	var err error
	s.Store.Read(func(v store.View) {
		if question, err = explain.Ask(v.Snapshot, in.Machine, in.Labels); err == nil {
			notes = question.Notes(v.View)
		}
	})
	if err != nil {
		return nil, invalid("machine", err)
	}
	explanation := question.Explain(s.Catalog.Renderer)
	explanation.Notes = notes
	return replyWith(explanation, nil)
}
