package web

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/netip"
	"strings"
	"time"

	"github.com/pilotlight-boot/pilotlight/internal/definitions"

	"github.com/coreos/go-semver/semver"
	"github.com/labstack/echo/v4"

	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/ignition"
	"github.com/pilotlight-boot/pilotlight/internal/compose"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/store"
)

// origin is where a request came from and what it asked, by HTTP or by TFTP.
type origin struct {
	ctx         context.Context
	query       string
	peer, local netip.Addr
	// spec is the newest that the client reads, if it is Ignition.
	spec *semver.Version
	// loader is true if it asks for a boot script.
	loader bool
}

func originOf(c echo.Context) origin {
	return origin{c.Request().Context(), c.Request().URL.RawQuery, peer(c), local(c), announcedSpec(c.Request()),
		strings.HasPrefix(c.Path(), "/ipxe") || strings.HasPrefix(c.Path(), "/grub")}
}

// machine is who is asking, and what the definitions and records say of it.
type machine struct {
	origin
	definitions.Selection
	snapshot *definitions.Snapshot
	labels   groups.Labels
	began    time.Time
	// reprovisioned is true if an operator has allowed its disks to be overwritten.
	onDisk, reprovisioned bool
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
type route func(machine) (reply, error)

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

func (s *server) identify(from origin) (m machine, err error) {
	m.origin = from
	var inForce bool
	read := func(v store.View) {
		if m.labels, err = readLabels(from.query, v.Snapshot); err != nil {
			return
		}
		mac := m.labels.MAC()
		m.snapshot, m.Selection, inForce = v.Snapshot, v.Snapshot.Select(m.labels), v.InForce()
		m.began = v.Began(mac)
		m.onDisk, m.reprovisioned = v.OnDisk(mac, m.Plan), v.Reprovisioned(mac)
		if hold := v.Fallen(mac, m.Plan); hold != "" {
			m.Selection = definitions.Selection{Hold: hold}
		}
	}
	unavailable := s.Store.Current(from.ctx, read)
	// A replica with no quorum may have missed an install or an edit. The one answer that
	// cannot then do harm is the way to the disk.
	if errors.Is(unavailable, store.ErrNoQuorum) {
		if s.Store.Read(read); err != nil || inForce && m.onDisk && m.loader {
			unavailable = nil
		}
	}
	return m, cmp.Or(unavailable, err)
}

func (s *server) composer(m machine) compose.Composer {
	return compose.Composer{Renderer: s.Renderer, Template: m.snapshot.Template}
}

func (s *server) request(m machine) ignition.Request {
	return ignition.Request{
		Plan: m.Plan, Labels: m.labels, RawQuery: m.query, Began: m.began,
		Server: ignition.Server{BootURL: s.BootURL(m.local), URL: s.TLSURL(m.local), Replicas: s.replicas(), Authority: s.Authority},
	}
}

// replicas returns the TLS listeners at which a node can go on, this one's among them.
func (s *server) replicas() (urls []string) {
	s.Store.Read(func(v store.View) {
		all, _ := v.Replicas()
		for _, r := range all {
			urls = append(urls, r.TLSURL)
		}
	})
	return urls
}

// forMachine does what each route that depends on the machine has in common:
// it matches the group, sends the reply, and then records what happened.
func (s *server) forMachine(step lifecycle.Step, answer route) echo.HandlerFunc {
	return func(c echo.Context) error {
		m, err := s.identify(originOf(c))
		if err != nil {
			return err
		}
		r, err := answer(m)
		if err == nil {
			if err := send(c, r.contentType, r.body); err != nil {
				return err
			}
		}
		if c.Request().Method != http.MethodHead {
			s.record(m, step, r, err)
		}
		return err
	}
}

func (s *server) record(m machine, step lifecycle.Step, r reply, err error) {
	// Asking for a template that the profile does not have is how a script finds out.
	probing := step == lifecycle.StepTemplate && isNotDefined(err)
	if err != nil && !errors.Is(err, errNoGroup) && !probing {
		r.problem = err.Error()
	}
	if mac := m.labels.MAC(); mac != "" {
		s.Store.See(lifecycle.Sighting{MAC: mac, Step: step, Address: m.peer, Labels: m.labels, Plan: r.plan, Message: r.message, Problem: r.problem})
	}
}

func isNotDefined(err error) bool {
	_, is := errors.AsType[compose.NotDefinedError](err)
	return is
}

// bodyOf returns what a route would send, and records nothing.
func (s *server) bodyOf(answer route) func(echo.Context) ([]byte, error) {
	return func(c echo.Context) ([]byte, error) {
		m, err := s.identify(originOf(c))
		if err != nil {
			return nil, err
		}
		r, err := answer(m)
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
