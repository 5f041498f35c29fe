package web

import (
	"errors"
	"net/http"

	"github.com/labstack/echo/v4"

	"github.com/pilotlight-boot/pilotlight/boot/lifecycle"
	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/ignition"
	"github.com/pilotlight-boot/pilotlight/store"
)

// machine is who is asking, and what the definitions and records say of it.
type machine struct {
	store.Selection
	snapshot *store.Snapshot
	labels   groups.Labels
	attempt  int
	onDisk   bool
}

// reply is what a machine is sent, and what goes in its history.
type reply struct {
	// contentType is empty if the body is to show it.
	contentType string
	body        []byte
	// plan is nil unless the body is a step of the machine's plan.
	plan             *lifecycle.Plan
	message, problem string
}

// route answers a machine. Its error becomes the machine's problem.
type route func(echo.Context, machine) (reply, error)

// errNoGroup is no problem of the machine's: it is shown as discovered.
var errNoGroup = errors.New("no group matches this machine")

// planned says why the machine has no plan, if it has none.
func (m machine) planned() error {
	switch {
	case m.Hold != "":
		return errors.New(m.Hold)
	case m.Plan == nil:
		return errNoGroup
	}
	return nil
}

func (s *server) identify(c echo.Context) (m machine, err error) {
	s.Store.Read(func(v store.View) {
		if m.labels, err = readLabels(c.Request().URL.RawQuery, v.Snapshot); err == nil {
			m.snapshot, m.Selection = v.Snapshot, v.Snapshot.Select(m.labels)
			m.attempt, m.onDisk = v.Attempt(m.labels.MAC()), v.OnDisk(m.labels.MAC(), m.Plan)
		}
	})
	return m, err
}

func (s *server) composer(m machine) Composer { return Composer{s.Renderer, m.snapshot.Template} }

func (s *server) request(c echo.Context, m machine) ignition.Request {
	return ignition.Request{
		Plan: m.Plan, Labels: m.labels, RawQuery: c.Request().URL.RawQuery, Attempt: m.attempt,
		Server: ignition.Server{BootURL: s.BootURL(local(c)), URL: s.TLSURL(local(c)), Authority: s.Authority},
	}
}

// forMachine does what each route that depends on the machine has in common:
// it matches the group, sends the reply, and then records what happened.
func (s *server) forMachine(step lifecycle.Step, answer route) echo.HandlerFunc {
	return func(c echo.Context) error {
		m, err := s.identify(c)
		if err != nil {
			return err
		}
		r, err := answer(c, m)
		// Asking for a template that the profile does not have is how a script finds out.
		f, known := errors.AsType[failure](err)
		switch {
		case err == nil:
			err = send(c, r.contentType, r.body)
		case errors.Is(err, errNoGroup), known && step == lifecycle.StepTemplate && f.status == http.StatusNotFound:
		default:
			r.problem = err.Error()
		}
		if mac := m.labels.MAC(); mac != "" && c.Request().Method != http.MethodHead {
			s.Store.See(lifecycle.Sighting{
				MAC: mac, Step: step, Address: peer(c), Labels: m.labels, Plan: r.plan, Message: r.message, Problem: r.problem,
			})
		}
		return err
	}
}

// bodyOf returns what a route would send, and records nothing.
func (s *server) bodyOf(answer route) func(echo.Context) ([]byte, error) {
	return func(c echo.Context) ([]byte, error) {
		m, err := s.identify(c)
		if err != nil {
			return nil, err
		}
		r, err := answer(c, m)
		return r.body, err
	}
}

// noGroupStatus keeps Ignition trying, as the group may be about to be written.
func noGroupStatus(c echo.Context) int {
	if announcedSpec(c.Request()) != nil {
		return http.StatusServiceUnavailable
	}
	return http.StatusNotFound
}
