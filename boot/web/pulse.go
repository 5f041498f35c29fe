package web

import (
	"net/http"
	"strconv"

	"github.com/labstack/echo/v4"

	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/store"
)

// pulsesAtOnce is how many pulses a node sends between two reports.
const pulsesAtOnce = 39

const pulseRoute = "/pulse/:record/:at/:proof"

// pulse takes a ready node's sign of life. Any answer but 204 has the node report.
func (s *server) pulse(c echo.Context) error {
	c.Response().Header().Set("Connection", "close") // which saves waking up to see the node close it
	at, _ := strconv.ParseInt(c.Param("at"), 10, 64) // the proof is not for any other time
	if s.Store.Pulse(groups.MAC(c.Param("record")), lifecycle.Pulse{At: at, Proof: c.Param("proof")}) {
		return c.NoContent(http.StatusNoContent)
	}
	return c.NoContent(http.StatusResetContent)
}

// addPulses has a node that would sleep for too long send pulses. The first version's agent sleeps anyway.
func (s *server) addPulses(c echo.Context, mac groups.MAC, key string, a *answer) {
	if a.pause <= lifecycle.PulseEvery {
		return
	}
	s.Store.Read(func(v store.View) {
		m, _ := v.WithKey(mac, key)
		a.pulses, a.pulseURL = v.Pulses(mac, key, pulsesAtOnce), s.BootURL(local(c))+"/pulse/"+string(m.MAC)
	})
}

// stopped takes the last word of an agent that is stopped on purpose.
func (s *server) stopped(c echo.Context) error {
	mac, key, err := credential(c)
	if err == nil {
		err = s.Store.Update(c.Request().Context(), func(tx *store.Tx) error { return tx.Stop(mac, key) })
	}
	if err != nil {
		return err
	}
	return c.NoContent(http.StatusNoContent)
}
