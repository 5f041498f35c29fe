package web

import (
	"errors"
	"io"
	"net/http"
	"strings"

	"github.com/labstack/echo/v4"

	"github.com/pilotlight-boot/pilotlight/assets"
	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/ignition"
	"github.com/pilotlight-boot/pilotlight/internal/descriptors"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/store"
)

const (
	// maxReportBytes has 16 MiB for the measurements, and room for a log with a draft of every output.
	maxReportBytes = 40 << 20
	maxOtherBytes  = 64 << 10
)

func bearer(c echo.Context) string {
	return strings.TrimPrefix(c.Request().Header.Get("Authorization"), "Bearer ")
}

// credential reads "Bearer MAC/KEY". Only that identifies a node, never its address.
func credential(c echo.Context) (mac groups.MAC, key string, err error) {
	text, key, _ := strings.Cut(bearer(c), "/")
	mac, err = groups.ParseMAC(text)
	if err != nil || len(key) < 32 {
		return "", "", failf(http.StatusUnauthorized, "the request has no node's credential")
	}
	return mac, key, nil
}

func readBody(c echo.Context, limit int64) (string, error) {
	body, err := io.ReadAll(http.MaxBytesReader(c.Response().Writer, c.Request().Body, limit))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return "", failf(http.StatusRequestEntityTooLarge, "the request is over the limit of %d KiB", limit>>10)
	} else if err != nil {
		return "", failf(http.StatusBadRequest, "the request was cut short")
	}
	return string(body), nil
}

func readReport(c echo.Context, limit int64) (report, error) {
	body, err := readBody(c, limit)
	if err != nil {
		return report{}, err
	}
	r, err := parseReport(body)
	if err != nil {
		return r, failf(http.StatusBadRequest, "%v", err)
	}
	r.From = peer(c)
	return r, nil
}

func (s *server) enrol(c echo.Context) error {
	mac, key, err := credential(c)
	if err != nil {
		return err
	}
	body, err := readBody(c, maxOtherBytes)
	if err != nil {
		return err
	}
	e := lifecycle.Enrolment{Key: key, From: peer(c)}
	err = fields(body, func(name, value string) (err error) {
		switch name {
		case "ticket":
			e.Ticket = value
		case "query":
			e.Labels, err = groups.ParseLabels(value)
		}
		return err
	})
	if err != nil {
		return failf(http.StatusBadRequest, "%v", err)
	}
	e.Labels = e.Labels.WithMAC(mac)
	err = s.Store.Update(c.Request().Context(), func(tx *store.Tx) error { return tx.Enrol(e) })
	if s.noteEnrolment(c, mac, err); err != nil {
		return err
	}
	return c.NoContent(http.StatusNoContent)
}

// noteEnrolment shows a refusal on the machine.
func (s *server) noteEnrolment(c echo.Context, mac groups.MAC, err error) {
	if errors.Is(err, lifecycle.ErrRefused) {
		s.Store.See(lifecycle.Sighting{MAC: mac, Step: lifecycle.StepEnrol,
			Problem: "an enrolment from " + peer(c).String() + " was refused: " + err.Error()})
	}
}

// authenticate reads the latest state if it is to release a secret, or before it refuses a key,
// which may have been enrolled at another replica a moment ago.
func (s *server) authenticate(c echo.Context, releasing bool) (groups.MAC, string, error) {
	mac, key, err := credential(c)
	if err != nil {
		return mac, key, err
	}
	read := func(v store.View) { _, err = v.WithKey(mac, key) }
	s.Store.Read(read)
	if err != nil || releasing {
		if unavailable := s.Store.Current(c.Request().Context(), read); unavailable != nil {
			err = unavailable
		}
	}
	return mac, key, err
}

func (s *server) report(c echo.Context) error {
	mac, key, err := s.authenticate(c, false) // before a stranger can make us read much
	if errors.Is(err, lifecycle.ErrUnknownKey) {
		s.noteStray(c, mac, key)
		noteCaller(s.Store, mac, key, peer(c))
		s.Store.Read(func(v store.View) {
			if r := v.Replaced(mac, key); r != nil {
				const lines = "this machine was reprovisioned, so %v\nnext_boot\tnetwork\nmac\t%s\nreboot\t%s"
				err = failf(http.StatusUnauthorized, lines, err, r.MAC, r.Reboot)
			}
		})
	}
	if err != nil {
		return err
	}
	r, err := readReport(c, maxReportBytes)
	if err != nil {
		return err
	}
	r.Server = s.TLSURL(local(c))
	a := answer{logged: s.takeLogs(mac, key, &r)}
	var version store.Version
	if a.Answer, version, err = s.Store.Report(c.Request().Context(), mac, key, r.Report); err != nil {
		return err
	}
	// A node that has just changed stage is told at once, and so is one that has yet to learn that its log is missing.
	if a.Action == lifecycle.Wait && !a.Advanced && (a.logged >= r.logged || len(r.lines) > 0) {
		a.pause = s.longPoll(c, mac, a.Answer, version)
		s.addPulses(c, mac, key, &a)
	} else if a.Action == lifecycle.Watch {
		s.Store.Read(func(v store.View) { a.logEvery = logEvery(v.Enrolled()) })
	}
	a.replicas = s.nodesServers(r.Server)
	return send(c, textType, a.encode())
}

// nodesServers returns the URLs that a node is to keep. A single server gives its own, as the node
// may have been provisioned at an earlier address.
func (s *server) nodesServers(own string) []string {
	urls := s.replicas()
	if urls == nil {
		urls = []string{own}
	}
	s.Store.Read(func(v store.View) {
		if v.NextServer != "" {
			urls = append(urls, v.NextServer)
		}
	})
	return urls
}

// noteStray records a system that the records have lost. The node repeats its report, so a
// failure needs no handling.
func (s *server) noteStray(c echo.Context, mac groups.MAC, key string) {
	stray, unknown := lifecycle.Stray{MAC: mac, Key: key, From: s.claimant(c)}, false
	s.Store.Read(func(v store.View) { unknown = v.IsNewStray(stray) })
	if unknown {
		_ = s.Store.Update(c.Request().Context(), func(tx *store.Tx) error {
			tx.NoteStray(stray)
			return nil
		})
	}
}

func (s *server) blob(c echo.Context) error {
	mac, key, err := s.authenticate(c, true)
	if err != nil {
		return err
	}
	digest := c.Param("digest")
	if agent := ignition.Agent(); digest == agent.Digest {
		return s.serveBlob(c, agent)
	}
	manifest, blob, err := s.fetchable(mac, key, digest)
	if err != nil {
		return err
	}
	s.secrets.remember(manifest)
	if blob == nil {
		return s.stream(c, echo.MIMEOctetStream, manifest.WriteText)
	}
	if image := blob.Image(); image != nil {
		return s.bundleImage(c, mac, key, *image)
	}
	if blob.IsPinned() {
		if blob, err = s.Blobs.Get(c.Request().Context(), digest); err != nil {
			s.Log.Warn("cannot serve a file that a rollout is bound to", "error", err)
			return failf(http.StatusServiceUnavailable, "the file is missing on the server")
		}
	}
	return s.serveBlob(c, blob)
}

// fetchable returns no blob for the digest of the manifest itself.
func (s *server) fetchable(mac groups.MAC, key, digest string) (manifest *assets.Manifest, blob *assets.Blob, _ error) {
	s.Store.Read(func(v store.View) { manifest, blob = v.Fetchable(mac, key, digest) })
	if manifest == nil || blob == nil && manifest.Revision() != digest {
		return nil, nil, failf(http.StatusNotFound, "this machine's current revision has no such file")
	}
	return manifest, blob, nil
}

func (s *server) serveBlob(c echo.Context, blob *assets.Blob) error {
	content, err := blob.Open()
	if err != nil {
		if descriptors.RanOut(err) {
			return s.ranOut(c)
		}
		s.Log.Warn("cannot serve a bundle's file", "error", err)
		return failf(http.StatusServiceUnavailable, "the file has changed or gone on the server")
	}
	return s.serveAndClose(c, content)
}
