package web

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/labstack/echo/v4"

	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/compose"
	"github.com/pilotlight-boot/pilotlight/internal/definitions"
	"github.com/pilotlight-boot/pilotlight/internal/hardware"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/profiles"
)

func (s *server) firstScript(c echo.Context) []byte {
	var urls []string
	for _, peer := range s.Store.Peers() {
		urls = append(urls, peer.BootURL)
	}
	return compose.FirstScript(s.WaitForGroup, urls, c.QueryParam(groups.MediaLabel))
}

func (s *server) stranger(c echo.Context) error {
	m, err := s.identify(originOf(c))
	if err != nil {
		return err
	}
	// A group with only metadata, or a profile with no kernel, leaves booting to the disk.
	noProfile := m.Group != nil && m.Group.Profile == ""
	noKernel := m.Plan != nil && m.Plan.Profile.Boot.Kernel == "" && m.Plan.Profile.IPXEID == ""
	if !noProfile && !noKernel && m.Selection != (definitions.Selection{}) {
		return failf(http.StatusNotFound, "a group matches this machine")
	}
	return send(c, textType, []byte(compose.StrangerScript))
}

// hardware takes what a loader has found. The answer is a script that does nothing.
func (s *server) hardware(c echo.Context) error {
	if mac, err := groups.ParseMAC(c.QueryParam("mac")); err == nil && len(c.QueryString()) <= maxHardwareQuery {
		s.Store.See(lifecycle.Sighting{MAC: mac, Step: lifecycle.StepHardware, Hardware: hardware.FromQuery(c.QueryParams())})
	}
	return send(c, textType, []byte("#!ipxe\n\n"))
}

const maxHardwareQuery = 8 << 10

// scriptKey is all that a static script depends on. An edit makes a new Profile, so no stale script is found.
type scriptKey struct {
	profile *profiles.Profile
	bootURL string
	loader  compose.Loader
	managed bool
}

func (s *server) cachedScript(m machine, loader compose.Loader) (compose.Script, error) {
	key := scriptKey{m.Plan.Profile, s.BootURL(m.local), loader, m.Plan.Managed()}
	if script, found := s.scripts.Peek(key); found && m.labels.MAC() != "" && !m.fromMedia() {
		return script, nil
	}
	script, err := s.composer(m).Script(s.request(m), loader)
	if err == nil && script.Static {
		s.scripts.Add(key, script)
	}
	return script, err
}

func (s *server) script(loader compose.Loader) route {
	return func(m machine) (reply, error) { return s.bootReply(m, loader) }
}

func (s *server) bootReply(m machine, loader compose.Loader) (reply, error) {
	if m.onDisk {
		body, err := compose.DiskScript(m.Plan, loader, m.fromMedia())
		if err != nil {
			return reply{}, err
		}
		return reply{contentType: textType, body: body, message: "sent to its disk"}, nil
	}
	if err := m.planned(); err != nil {
		return reply{}, err
	}
	profile := m.Plan.Profile
	script, err := s.cachedScript(m, loader)
	// The machine is held here because a loader keeps asking, while Ignition gives up after two minutes.
	if err == nil && profile.ConfiguresInstaller() && !m.reprovisioned {
		req := s.request(m)
		config, _ := s.composer(m).Config(req) // Ignition's own request may have other labels, and reports any error
		err = compose.CheckWipes(req, config)
	}
	if err == nil {
		err = s.wantImages(m.Plan)
	}
	if err != nil {
		return reply{}, err
	}
	r := reply{contentType: textType, body: script.Body, plan: m.Plan, message: m.got("boot script")}
	r.fetches, r.https = script.Fetches, script.HTTPS
	var problems []string
	for _, f := range script.Fetches {
		switch {
		case s.hasAsset(f):
		case f.Host != "": // it is another server's, or else its 404 will show
			r.fetches = slices.DeleteFunc(slices.Clone(r.fetches), func(other profiles.Fetch) bool { return other == f })
		default:
			problems, r.missing = append(problems, f.Missing()), f.Path
		}
	}
	if problems != nil {
		r.problem = fmt.Sprintf("profile %q cannot boot: %s", profile.ID, strings.Join(problems, "; "))
	}
	return r, nil
}
