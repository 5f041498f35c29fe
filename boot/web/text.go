package web

import (
	"fmt"
	"net/http"

	"github.com/pilotlight-boot/pilotlight/internal/definitions"

	"github.com/pilotlight-boot/pilotlight/internal/compose"
)

// text serves /generic or /cloud.
func (s *server) text(kind definitions.Kind) route {
	return func(m machine) (reply, error) {
		if err := m.planned(); err != nil {
			return reply{}, err
		}
		body, err := s.composer(m).Text(s.request(m), kind)
		if err != nil {
			return reply{}, err
		}
		return reply{body: body, message: fmt.Sprintf("got the %s config of profile %q, as group %q", kind, m.Plan.Profile.ID, m.Group.ID)}, nil
	}
}

// metadata needs no profile, so it is served while the group's is away.
func (s *server) metadata(m machine) (reply, error) {
	if m.Group == nil {
		return reply{}, m.planned()
	}
	body, err := compose.Metadata(s.request(m), m.Group)
	if err != nil {
		return reply{}, failf(http.StatusBadRequest, "%v", err)
	}
	return reply{contentType: textType, body: body, message: fmt.Sprintf("got the metadata of group %q", m.Group.ID)}, nil
}
