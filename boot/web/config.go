package web

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"github.com/coreos/go-semver/semver"
	"github.com/labstack/echo/v4"

	"github.com/pilotlight-boot/pilotlight/boot/lifecycle"
	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/ignition"
	"github.com/pilotlight-boot/pilotlight/store"
)

// liveRoute has the config of a live system that installs from kernel arguments.
const liveRoute = "/installer.ign"

func errInstalled(mac groups.MAC) error {
	return fmt.Errorf("it asked for an installer's config, but is installed already; to install it again, run pilotlight reprovision %s", mac)
}

func (s *server) config(m machine) (reply, error) {
	if err := m.planned(); err != nil {
		return reply{}, err
	}
	profile := m.Plan.Profile
	// coreos-installer fetches the installed system's config before it touches
	// the disk, so this stops it too.
	if m.onDisk && profile.Installer != "" {
		return reply{}, errInstalled(m.labels.MAC())
	}
	config, err := s.composer(m).Config(s.request(m))
	if err != nil {
		return reply{}, fmt.Errorf("its Ignition config cannot be made: %w", err)
	}
	r := reply{contentType: jsonType, body: config.JSON, plan: m.Plan,
		message: fmt.Sprintf("got the Ignition config of profile %q, as group %q", profile.ID, m.Plan.Group.ID)}
	// Spec 2 clients announce less than they can read, so only the spec is compared.
	if client := m.spec; client != nil && config.Version.Major == 3 && client.LessThan(config.Version) {
		r.plan = nil
		r.problem = fmt.Sprintf("its Ignition reads spec %s at most, and ignition/%s is spec %s; lower the config's version, or boot a newer image",
			client, profile.IgnitionID, config.Version)
	}
	return r, nil
}

func (s *server) liveConfig(m machine) (reply, error) {
	switch {
	case m.Plan == nil:
		return reply{}, m.planned()
	case m.labels.MAC() == "":
		return reply{}, errNoGroup
	case !m.Plan.Profile.InstallsFromArgs():
		return reply{}, fmt.Errorf("it booted an installer, but profile %q has none now; boot it again", m.Plan.Profile.ID)
	case m.onDisk:
		return reply{}, errInstalled(m.labels.MAC())
	}
	body, err := ignition.Live(s.request(m))
	return reply{contentType: jsonType, body: body, plan: m.Plan, message: "got the config of its installer"}, err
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

// sealed releases a machine's secrets, once the claim is durable. A claim that
// is held or refused gets 503, so that the machine is still asking when an
// operator has put things right.
func (s *server) sealed(c echo.Context) error {
	spec, _ := strconv.ParseInt(c.Param("spec"), 10, 64)
	if spec != 2 && spec != 3 {
		return echo.ErrNotFound
	}
	query, from, ticket := c.Request().URL.RawQuery, peer(c), rand.Text()
	var release lifecycle.Release
	var labels groups.Labels
	err := s.Store.Update(c.Request().Context(), func(tx *store.Tx) (err error) {
		if labels, err = readLabels(query, tx.Snapshot()); err == nil {
			release = tx.Claim(labels, from, ticket)
		}
		return err
	})
	if err != nil {
		return err
	}
	if release.Plan == nil {
		return failf(http.StatusServiceUnavailable, "%s", release.Withheld)
	}
	body, err := ignition.Sealed(s.request(machine{origin: originOf(c), Selection: store.Selection{Plan: release.Plan}, labels: labels}), spec, release.Ticket)
	if err != nil {
		return err
	}
	return send(c, jsonType, body)
}
