package web

import (
	"errors"
	"net/http"

	"github.com/labstack/echo/v4"

	"github.com/pilotlight-boot/pilotlight/boot/lifecycle"
	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/store"
)

// machine is who is asking, and what the definitions and records say of it.
type machine struct {
	snapshot *store.Snapshot
	labels   groups.Labels
	plan     *lifecycle.Plan // nil if no group matches
	attempt  int
	onDisk   bool
}

// reply is what a machine is sent, and what goes in its history.
type reply struct {
	contentType string
	body        []byte
	// plan is nil unless the body is a step of the machine's plan.
	plan             *lifecycle.Plan
	message, problem string
}

// errNoGroup is no problem of the machine's: it is shown as discovered.
var errNoGroup = errors.New("no group matches this machine")

// forMachine does what each route that depends on the machine has in common:
// it matches the group, sends the reply, and then records what happened. An
// error from the route becomes the machine's problem.
func (s *server) forMachine(step lifecycle.Step, route func(echo.Context, machine) (reply, error)) echo.HandlerFunc {
	return func(c echo.Context) error {
		var m machine
		var err error
		s.Store.Read(func(v store.View) {
			if m.labels, err = readLabels(c.Request().URL.RawQuery, v.Snapshot); err == nil {
				m.snapshot, m.plan = v.Snapshot, v.Snapshot.Match(m.labels)
				m.attempt, m.onDisk = v.Attempt(m.labels.MAC()), v.OnDisk(m.labels.MAC(), m.plan)
			}
		})
		if err != nil {
			return err
		}
		r, err := route(c, m)
		switch {
		case errors.Is(err, errNoGroup):
			err = failure{noGroupStatus(c), err.Error()}
		case err != nil:
			r.problem = err.Error()
		default:
			err = send(c, r.contentType, r.body)
		}
		if mac := m.labels.MAC(); mac != "" && c.Request().Method == http.MethodGet {
			s.Store.See(lifecycle.Sighting{
				MAC: mac, Step: step, Address: peer(c), Labels: m.labels, Plan: r.plan, Message: r.message, Problem: r.problem,
			})
		}
		return err
	}
}

// noGroupStatus keeps Ignition trying, as the group may be about to be written.
func noGroupStatus(c echo.Context) int {
	if announcedSpec(c.Request()) != nil {
		return http.StatusServiceUnavailable
	}
	return http.StatusNotFound
}
