package web

import (
	"errors"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/pilotlight-boot/pilotlight/assets"
	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/descriptors"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/store"
)

const (
	maxReportBytes = 16 << 20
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

func readReport(c echo.Context, limit int64) (lifecycle.Report, error) {
	body, err := readBody(c, limit)
	if err != nil {
		return lifecycle.Report{}, err
	}
	report, err := parseReport(body)
	if err != nil {
		return report, failf(http.StatusBadRequest, "%v", err)
	}
	report.From = peer(c)
	return report, nil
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
	report, err := readReport(c, maxReportBytes)
	if err != nil {
		return err
	}
	report.Failure.Log, report.Server = s.redact(mac, key, report), s.TLSURL(local(c))
	answer, version, err := s.Store.Report(c.Request().Context(), mac, key, report)
	if err != nil {
		return err
	}
	// A node that has just changed stage is told at once.
	var pause time.Duration
	if answer.Action == lifecycle.Wait && !answer.Advanced {
		pause = s.longPoll(c, mac, answer, version)
	}
	return send(c, textType, encodeAnswer(answer, pause, s.replicas()))
}

// redact returns a report's log without the files that the node may have had.
func (s *server) redact(mac groups.MAC, key string, report lifecycle.Report) string {
	var revisions []string
	var current *assets.Manifest
	s.Store.Read(func(v store.View) { revisions, current = v.GivenRevisions(mac, key, report.Laid) })
	s.secrets.remember(current)
	return s.secrets.redact(report.Failure.Log, revisions)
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
	mac, _, plan, err := s.entitlement(c, true)
	if err != nil {
		return err
	}
	digest := c.Param("digest")
	if plan == nil || plan.Manifest.Blob(digest) == nil && plan.Manifest.Revision() != digest {
		return failf(http.StatusNotFound, "this machine's current revision has no such file")
	}
	s.secrets.remember(plan.Manifest)
	if plan.Manifest.Revision() == digest {
		return s.stream(c, plan.Manifest.WriteText)
	}
	if image := plan.Manifest.Blob(digest).Image(); image != nil {
		return s.bundleImage(c, mac, *image)
	}
	content, err := plan.Manifest.Blob(digest).Open()
	if err != nil {
		if descriptors.RanOut(err) {
			return s.ranOut(c)
		}
		s.Log.Warn("cannot serve a bundle's file", "error", err)
		return failf(http.StatusServiceUnavailable, "the file has changed or gone on the server")
	}
	return s.serveAndClose(c, content)
}
