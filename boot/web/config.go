package web

import (
	"fmt"
	"net/http"
	"strings"

	"github.com/coreos/go-semver/semver"

	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/ignition"
	"github.com/pilotlight-boot/pilotlight/internal/compose"
	"github.com/pilotlight-boot/pilotlight/internal/definitions"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
)

func errInstalled(mac groups.MAC) error {
	return fmt.Errorf("it asked for an installer's config, but is installed already; "+
		"to install it again, run pilotlight reprovision %s", mac)
}

func (s *server) config(m machine) (reply, error) {
	if err := m.planned(); err != nil {
		return reply{}, err
	}
	profile := m.Plan.Profile
	// coreos-installer fetches the installed system's config before it touches the disk, so this stops it too.
	// Ignition itself asks for that config at the first boot, if it was deferred.
	if profile.InventoryOnly() {
		return reply{}, fmt.Errorf("it asked for a system's config, and profile %q only takes inventory", profile.ID)
	}
	if m.onDisk && profile.Installs() && (m.spec == nil || !profile.InstallsOwnConfig()) {
		return reply{}, errInstalled(m.labels.MAC())
	}
	req := s.request(m)
	config, err := s.composer(m).Config(req)
	if err != nil {
		return reply{}, fmt.Errorf("its Ignition config cannot be made: %w", err)
	}
	if err := compose.CheckWipes(req, config); err != nil && !m.reprovisioned {
		return reply{}, err
	}
	r := reply{contentType: jsonType, body: config.JSON, plan: m.Plan, message: m.got("Ignition config")}
	r.filesOnly = config.FilesOnly
	switch {
	case req.Defers():
		r.body, err = ignition.Deferred(req, config)
		return r, err
	case m.spec == nil:
	case config.Sealed:
		r.ignition = lifecycle.Fetching
	case profile.ConfiguresInstaller():
		r.ignition = lifecycle.Preparing
	}
	// Spec 2 clients announce less than they can read, so only spec 3 is compared.
	if client := m.spec; client != nil && config.Version.Major == 3 && client.LessThan(config.Version) {
		r.plan, r.ignition = nil, ""
		r.problem = fmt.Sprintf("its Ignition reads spec %s at most, and ignition/%s is spec %s; "+
			"lower the config's version, or boot a newer image", client, profile.IgnitionID, config.Version)
	}
	return r, nil
}

func (s *server) liveConfig(m machine) (reply, error) {
	switch {
	case m.Plan == nil:
		return reply{}, m.planned()
	case m.labels.MAC() == "":
		return reply{}, errNoGroup
	case !m.Plan.Profile.InstallsOwnConfig():
		return reply{}, fmt.Errorf("it booted an installer, but profile %q has none now; boot it again", m.Plan.Profile.ID)
	case m.onDisk:
		return reply{}, errInstalled(m.labels.MAC())
	}
	body, err := ignition.Live(s.request(m))
	return reply{contentType: jsonType, body: body, plan: m.Plan, message: "got the config of its installer"}, err
}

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
		return reply{body: body, plan: m.Plan, message: m.got(string(kind) + " config")}, nil
	}
}

// metadata needs no profile, so it is served even while the group's profile is missing.
func (s *server) metadata(m machine) (reply, error) {
	if m.Group == nil {
		return reply{}, m.planned()
	}
	body := ignition.Environment(s.request(m), m.Group)
	return reply{contentType: textType, body: body, message: fmt.Sprintf("got the metadata of group %q", m.Group.ID)}, nil
}

// announcedSpec returns the newest spec that the client reads, if it is Ignition.
func announcedSpec(r *http.Request) *semver.Version {
	_, rest, found := strings.Cut(r.Header.Get("Accept"), "application/vnd.coreos.ignition+json")
	if !found {
		return nil
	}
	_, rest, _ = strings.Cut(rest, "version=")
	text, _, _ := strings.Cut(rest, ",")
	text, _, _ = strings.Cut(text, ";")
	version, err := semver.NewVersion(strings.TrimSpace(text))
	if err != nil {
		return nil
	}
	return &semver.Version{Major: version.Major, Minor: version.Minor, Patch: version.Patch}
}
