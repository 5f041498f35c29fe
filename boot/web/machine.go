package web

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/netip"
	"strings"

	"github.com/coreos/go-semver/semver"
	"github.com/labstack/echo/v4"

	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/ignition"
	"github.com/pilotlight-boot/pilotlight/internal/addressing"
	"github.com/pilotlight-boot/pilotlight/internal/compose"
	"github.com/pilotlight-boot/pilotlight/internal/definitions"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/profiles"
	"github.com/pilotlight-boot/pilotlight/store"
)

// origin is where a request came from and what it asked, by HTTP or by TFTP.
type origin struct {
	ctx         context.Context
	path, query string
	peer, local netip.Addr
	// spec is the newest spec that the client reads, if the client is Ignition.
	spec *semver.Version
	// loader is true if the client asks for a boot script.
	loader bool
}

func originOf(c echo.Context) origin {
	r := c.Request()
	return origin{r.Context(), c.Path(), r.URL.RawQuery, peer(c), local(c), announcedSpec(r),
		strings.HasPrefix(c.Path(), "/ipxe") || strings.HasPrefix(c.Path(), "/grub")}
}

// machine is who is asking, and what the definitions and records say of it.
type machine struct {
	origin
	definitions.Selection
	snapshot *definitions.Snapshot
	labels   groups.Labels
	static   *addressing.Static
	// reprovisioned is true if an operator has allowed its disks to be overwritten.
	onDisk, reprovisioned bool
}

// reply is what a machine is sent, and what goes in its history.
type reply struct {
	// contentType is empty if the type is to be sniffed.
	contentType string
	body        []byte
	// plan is nil unless the body is a step of the machine's plan.
	plan             *lifecycle.Plan
	message, problem string
	// fetches and https are a boot script's. missing is the path that its problem is about.
	fetches        []profiles.Fetch
	https, missing string
	// ignition is set if the client is Ignition, and its config has it ask us for more.
	ignition  lifecycle.IgnitionStage
	filesOnly bool
}

// route answers a machine. Its error becomes the machine's problem.
type route func(machine) (reply, error)

// errNoGroup is not recorded as a problem: the machine is shown as discovered.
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

func (m machine) fromMedia() bool { return m.labels[groups.MediaLabel] != "" }

// got returns the line for the history of a machine that has a plan.
func (m machine) got(what string) string {
	return "got the " + what + ` of profile "` + m.Plan.Profile.ID + `", as group "` + m.Plan.Group.ID + `"`
}

func (s *server) identify(from origin) (m machine, err error) {
	m.origin = from
	var active bool
	read := func(v store.View) {
		if m.labels, err = readLabels(from.query, v.Snapshot); err != nil {
			return
		}
		mac := m.labels.MAC()
		m.snapshot, m.Selection, active = v.Snapshot, v.Snapshot.Select(m.labels), v.InService()
		m.onDisk, m.reprovisioned = v.OnDisk(mac, m.Plan), v.Reprovisioned(mac)
		if m.static = compose.StaticOf(v.Snapshot, m.labels, nil); m.static == nil && !m.loader {
			m.static = compose.StaticOf(v.Snapshot, m.labels, v.Record(mac))
		}
		if hold := v.FallbackProblem(mac, m.Plan); hold != "" {
			m.Selection = definitions.Selection{Hold: hold}
		}
	}
	unavailable := s.Store.Current(from.ctx, read)
	// A replica with no quorum may have missed an install or an edit. The only safe
	// answer then is to send an installed machine to its disk.
	if errors.Is(unavailable, store.ErrNoQuorum) {
		s.Store.Read(read)
		if err != nil || active && m.onDisk && m.loader {
			unavailable = nil
		}
	}
	return m, cmp.Or(unavailable, err)
}

func (s *server) composer(m machine) compose.Composer {
	return compose.New(s.Renderer, m.snapshot)
}

func (s *server) request(m machine) ignition.Request {
	us := ignition.Server{BootURL: s.BootURL(m.local), URL: s.TLSURL(m.local), Authority: s.Authority}
	us.Replicas = s.replicas()
	return ignition.Request{Plan: m.Plan, Labels: m.labels, RawQuery: m.query, Server: us, Static: m.static,
		OnlySpec2: m.spec != nil && m.spec.Major == 2}
}

// replicas returns the URLs of the TLS listeners that a node can use, this one's included.
func (s *server) replicas() (urls []string) {
	s.Store.Read(func(v store.View) {
		all, _ := v.Replicas()
		for _, r := range all {
			urls = append(urls, r.TLSURL)
		}
	})
	return urls
}

// forMachine matches the machine's group, sends the reply, and then records what happened.
func (s *server) forMachine(step lifecycle.Step, answer route) echo.HandlerFunc {
	return func(c echo.Context) error {
		m, err := s.identify(originOf(c))
		memory := held{server: s}
		defer memory.release()
		if err == nil && step == lifecycle.StepConfig && m.Plan != nil {
			if err := memory.grow(c, s.composer(m).ExpectedSize(m.Plan)); err != nil {
				return err
			}
		}
		var r reply
		if err == nil {
			r, err = answer(m)
		}
		if err == nil {
			if err := memory.take(c, len(r.body)); err != nil {
				return err
			}
			if err := s.download(c, int64(len(r.body)), func() error { return send(c, r.contentType, r.body) }); err != nil {
				return err
			}
		}
		// A script may ask for a template only to find out whether the profile has one.
		probing := step == lifecycle.StepTemplate && isNotDefined(err)
		nameless := err != nil && m.labels.MAC() == ""
		if c.Request().Method == http.MethodHead || probing || nameless || errors.Is(err, store.ErrUnavailable) {
			return err
		}
		s.record(m, step, r, err)
		if err != nil {
			return recorded{err}
		}
		return nil
	}
}

func (s *server) record(m machine, step lifecycle.Step, r reply, err error) {
	seen := lifecycle.Sighting{
		MAC: m.labels.MAC(), Step: step, Path: cmp.Or(r.missing, m.path), Address: m.peer, Labels: m.labels,
		Plan: r.plan, Fetches: r.fetches, HTTPS: r.https, Message: r.message, Problem: r.problem,
		Ignition: r.ignition, FilesOnly: r.filesOnly,
		Fetched: err == nil && r.problem == "" && step != lifecycle.StepScript, Unmatched: errors.Is(err, errNoGroup),
	}
	if err != nil && !seen.Unmatched {
		seen.Problem = err.Error()
	}
	if m.snapshot == nil { // its query was refused, so these are not all of its labels
		seen.Labels, seen.Problem = nil, "its request for "+m.path+" was refused: "+seen.Problem
	}
	if seen.MAC != "" || seen.Fetched {
		s.see(seen)
	}
}

// bodyOf returns what a route would send, and records nothing.
func (s *server) bodyOf(answer route) bodyFunc {
	return func(c echo.Context) ([]byte, error) {
		m, err := s.identify(originOf(c))
		if err != nil {
			return nil, err
		}
		r, err := answer(m)
		return r.body, err
	}
}
