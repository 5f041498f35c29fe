package web

import (
	"net/http"

	"github.com/labstack/echo/v4"

	"github.com/pilotlight-boot/pilotlight/assets"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/store"
)

// output takes an output that a member was asked to make, and answers once it is durable.
func (s *server) output(c echo.Context) error {
	mac, key, err := s.authenticate(c, false) // before a stranger can make us read much
	if err != nil {
		return err
	}
	body, err := readBody(c, lifecycle.MaxOutputBytes)
	if err != nil {
		return err
	}
	if body == "" {
		return failf(http.StatusBadRequest, "the output is empty")
	}
	delivery := lifecycle.Delivery{
		MAC: mac, Key: key, Name: c.Param("name"), Ticket: c.QueryParam("ticket"), Value: assets.NewBlob([]byte(body)),
	}
	if err := s.Store.Update(c.Request().Context(), func(tx *store.Tx) error { return tx.Deliver(delivery) }); err != nil {
		return err
	}
	return c.NoContent(http.StatusNoContent)
}
