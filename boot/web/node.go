package web

import (
	"errors"
	"io"
	"net/http"
	"strings"

	"github.com/labstack/echo/v4"

	"github.com/pilotlight-boot/pilotlight/assets"
	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/descriptors"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/store"
)

const (
	// maxReportBytes has 16 MiB for the measurements, and room for a log with a draft of every output.
	maxReportBytes = 40 << 20
	maxOtherBytes  = 64 << 10
)

// credential reads "Bearer MAC/KEY". Only that identifies a node, never its address.
func credential(c echo.Context) (mac groups.MAC, key string, err error) {
	text, key, _ := strings.Cut(strings.TrimPrefix(c.Request().Header.Get("Authorization"), "Bearer "), "/")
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
	if errors.Is(err, lifecycle.ErrRefused) {
		s.Store.See(lifecycle.Sighting{MAC: mac, Step: lifecycle.StepEnrol,
			Problem: "an enrolment from " + e.From.String() + " was refused: " + err.Error()})
	}
	if err != nil {
		return err
	}
	return c.NoContent(http.StatusNoContent)
}

// entitlement reads the latest state if it is to release a secret, or before it refuses a key,
// which may have been enrolled at another replica a moment ago.
func (s *server) entitlement(c echo.Context, releasing bool) (groups.MAC, string, *lifecycle.Plan, error) {
	mac, key, err := credential(c)
	if err != nil {
		return mac, key, nil, err
	}
	var plan *lifecycle.Plan
	read := func(v store.View) { plan, err = v.Entitlement(mac, key) }
	s.Store.Read(read)
	if err != nil || releasing {
		if unavailable := s.Store.Current(c.Request().Context(), read); unavailable != nil {
			err = unavailable
		}
	}
	return mac, key, plan, err
}

func (s *server) report(c echo.Context) error {
	mac, key, _, err := s.entitlement(c, false) // before a stranger can make us read much
	if errors.Is(err, lifecycle.ErrUnknownKey) {
		s.noteStray(c, mac, key)
		noteCaller(s.Store, mac, key, peer(c))
		s.Store.Read(func(v store.View) {
			if v.Replaced(mac, key) {
				err = failf(http.StatusUnauthorized, "this machine was reprovisioned, so %v\nnext_boot\tnetwork", err)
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
	} else if a.Action == lifecycle.Watch {
		s.Store.Read(func(v store.View) { a.logEvery = logEvery(v.Enrolled()) })
	}
	a.replicas = s.replicas()
	return send(c, textType, a.encode())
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
	mac, key, _, err := s.entitlement(c, true)
	if err != nil {
		return err
	}
	digest := c.Param("digest")
	var manifest *assets.Manifest
	var blob *assets.Blob
	s.Store.Read(func(v store.View) { manifest, blob = v.Fetchable(mac, key, digest) })
	if manifest == nil || blob == nil && manifest.Revision() != digest {
		return failf(http.StatusNotFound, "this machine's current revision has no such file")
	}
	s.secrets.remember(manifest)
	if blob == nil {
		return s.stream(c, manifest.WriteText)
	}
	if image := blob.Image(); image != nil {
		return s.bundleImage(c, mac, *image)
	}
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
