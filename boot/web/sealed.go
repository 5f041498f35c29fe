package web

import (
	"bufio"
	"crypto/rand"
	"errors"
	"io"
	"net/netip"
	"slices"
	"strconv"

	"github.com/labstack/echo/v4"

	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/ignition"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/store"
)

// sealed serves the config that names a machine's secret files. It has no secret itself, but
// is held like them, so that a machine waits before Ignition has touched its disks.
func (s *server) sealed(c echo.Context) error {
	spec, _ := strconv.ParseInt(c.Param("spec"), 10, 64)
	if spec != 2 && spec != 3 {
		return echo.ErrNotFound
	}
	req, _, err := s.release(c, (*store.Tx).Admit)
	if err != nil {
		return err
	}
	s.follow(c, lifecycle.Sighting{Ignition: lifecycle.Fetched})
	return s.stream(c, jsonType, func(w io.Writer) error { return ignition.WriteSealed(w, req, spec) })
}

func (s *server) sealedFile(c echo.Context) error {
	if !ignition.IsSealedFile(c.Param("name")) {
		return echo.ErrNotFound
	}
	fresh := rand.Text()
	req, release, err := s.release(c, func(tx *store.Tx, labels groups.Labels, from lifecycle.Claimant) lifecycle.Release {
		return tx.Claim(labels, from, fresh)
	})
	if err != nil {
		return err
	}
	s.follow(c, lifecycle.Sighting{Ignition: lifecycle.Written})
	return s.stream(c, echo.MIMEOctetStream, func(w io.Writer) error {
		return ignition.WriteSealedFile(w, req, c.Param("name"), release)
	})
}

// stream is send for a body that is too large to copy for each client. It calls write
// twice, first only to learn the length.
func (s *server) stream(c echo.Context, contentType string, write func(io.Writer) error) error {
	var length byteCount
	if err := write(&length); err != nil {
		return err
	}
	return s.download(c, int64(length), func() error {
		header := c.Response().Header()
		header.Set("Cache-Control", "no-store")
		header.Set("Content-Type", contentType)
		header.Set("Content-Length", strconv.Itoa(int(length)))
		body := bufio.NewWriterSize(c.Response(), min(int(length), tlsRecordSize))
		return errors.Join(write(body), body.Flush())
	})
}

const tlsRecordSize = 16 << 10

type byteCount int

func (n *byteCount) Write(p []byte) (int, error) {
	*n += byteCount(len(p))
	return len(p), nil
}

// WriteString saves the copy that io.WriteString would make.
func (n *byteCount) WriteString(text string) (int, error) {
	*n += byteCount(len(text))
	return len(text), nil
}

type releaseRule func(*store.Tx, groups.Labels, lifecycle.Claimant) lifecycle.Release

// release returns once the rule's decision is durable. A claim that is held or refused gets 503,
// so that the machine is still retrying when an operator has fixed the cause.
func (s *server) release(c echo.Context, rule releaseRule) (req ignition.Request, release lifecycle.Release, _ error) {
	m, claimant := machine{origin: originOf(c)}, s.claimant(c)
	err := s.Store.Update(m.ctx, func(tx *store.Tx) (err error) {
		if m.labels, err = readLabels(m.query, tx.Snapshot()); err == nil {
			release = rule(tx, m.labels, claimant)
		}
		return err
	})
	if err != nil {
		return req, release, err
	}
	m.Plan = release.Plan
	if m.Plan == nil {
		return req, release, errors.New(release.Withheld)
	}
	s.secrets.remember(m.Plan.Manifest)
	return s.request(m), release, nil
}

// claimant returns what the server can see of who is asking. No request header affects it.
func (s *server) claimant(c echo.Context) lifecycle.Claimant {
	from := peer(c)
	// A listener on every address does not trust loopback: any user of the host, or a
	// proxy for anyone at all, may be behind it.
	hasClaimant := func(network netip.Prefix) bool { return network.Contains(from.WithZone("")) }
	if s.OnLoopback || slices.ContainsFunc(s.BootNetworks, hasClaimant) {
		return lifecycle.Claimant{Address: from, Trusted: true}
	}
	hardware, err := neighbour(from.WithZone(""))
	if err != nil {
		s.Log.Warn("cannot read the neighbour table, so a claim has no evidence", "from", from, "error", err)
	}
	return lifecycle.Claimant{Address: from, Hardware: hardware}
}
