package web

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/pilotlight-boot/pilotlight/assets"
	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/store"
)

const (
	maxReportBytes = 16 << 20
	maxOtherBytes  = 64 << 10

	// A node with nothing to do gets its answer when something changes, or when its long poll
	// ends. One at a gate must report often enough to count as recent.
	waitingPoll = 10 * time.Second
	readyPoll   = 30 * time.Second
	// maxPolls bounds the open long polls. Past it, nodes sleep instead.
	maxPolls = 2048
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
	}
	if err != nil {
		return err
	}
	report, err := readReport(c, maxReportBytes)
	if err != nil {
		return err
	}
	report.Failure.Log, report.Server = s.redact(mac, key, report), s.TLSURL(local(c))
	var answer lifecycle.Answer
	var version store.Version
	err = s.Store.Update(c.Request().Context(), func(tx *store.Tx) (err error) {
		version = tx.Version
		answer, err = tx.Report(mac, key, report)
		return err
	})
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

// longPoll returns when the node may have something to do, or at once with a time for it to sleep.
func (s *server) longPoll(c echo.Context, mac groups.MAC, answer lifecycle.Answer, since store.Version) time.Duration {
	limit := waitingPoll
	if answer.Stage == lifecycle.Ready {
		limit = readyPoll
	}
	select {
	case s.polls <- struct{}{}:
		defer func() { <-s.polls }()
	default:
		return limit
	}
	topics := []store.Topic{store.MachineTopic(mac)}
	s.Store.Read(func(v store.View) { topics = append(topics, store.MachineTopic(v.Key(mac))) })
	if answer.Stage != lifecycle.Ready { // which only an operator's action on the machine undoes
		topics = append(topics, store.DefinitionsTopic)
		if b := answer.Bootstrap; b != nil {
			for _, id := range append([]string{b.ID}, b.After...) {
				topics = append(topics, store.GateTopic(id))
			}
		}
	}
	ctx, cancel := context.WithTimeout(c.Request().Context(), limit)
	defer cancel()
	s.Store.Wait(ctx, since, topics...)
	return 0
}

func (s *server) blob(c echo.Context) error {
	mac, _, plan, err := s.entitlement(c, true)
	if err != nil {
		return err
	}
	digest := c.Param("digest")
	if plan == nil || plan.Manifest.Blob(digest) == nil {
		return failf(http.StatusNotFound, "this machine's current revision has no such file")
	}
	s.secrets.remember(plan.Manifest)
	if image := plan.Manifest.Blob(digest).Image(); image != nil {
		return s.bundleImage(c, mac, *image)
	}
	content, err := plan.Manifest.Blob(digest).Open()
	if err != nil {
		s.Log.Warn("cannot serve a bundle's file", "error", err)
		return failf(http.StatusServiceUnavailable, "the file has changed or gone on the server")
	}
	return serveAndClose(c, content)
}
