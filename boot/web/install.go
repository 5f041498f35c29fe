package web

import (
	"fmt"
	"net/http"
	"strconv"

	"github.com/labstack/echo/v4"

	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/hardware"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/store"
)

// An installer's config is open to anyone, so its requests can carry no credential.

// maxSurveyBytes has room for more than hardware.MaxDisks.
const maxSurveyBytes = 512 << 10

// guard answers the guard that runs before an installer. A forged survey can keep a disk from
// being written. It permits a write only if it comes with the evidence that a claim needs.
func (s *server) guard(c echo.Context) error {
	body, err := readBody(c, maxSurveyBytes)
	if err != nil {
		return err
	}
	survey, query, surveyed := lifecycle.Survey{From: s.claimant(c)}, "", false
	var facts []string
	_ = fields(body, func(name, value string) error {
		switch name {
		case "query":
			query = value
		case "profile":
			survey.Profile = value
		case "install":
			survey.Mode = value
		case "hardware":
			facts = append(facts, value)
		case "disks":
			survey.Disks = printable(value, maxMessage)
		case "found":
			survey.Found, surveyed = printable(value, maxFound), true
		}
		return nil
	})
	survey.Hardware = hardware.FromReport(hardware.FromInstaller, facts)
	var permit lifecycle.Permit
	err = s.Store.Update(c.Request().Context(), func(tx *store.Tx) (err error) {
		if survey.Labels, err = readLabels(query, tx.Snapshot()); err != nil {
			return err
		}
		if survey.Labels.MAC() == "" || !surveyed {
			return failf(http.StatusBadRequest, "the request needs a query with a mac, and what was found")
		}
		permit, err = tx.Guard(survey)
		return err
	})
	switch {
	case err != nil:
		return err
	case permit.Reboot:
		return failf(http.StatusConflict, "%s\nreboot\tnow", permit.Refusal)
	case permit.Refusal != "":
		return failf(http.StatusConflict, "%s", permit.Refusal)
	}
	answer := fmt.Appendf(nil, "attempt\t%d\n", permit.Attempt)
	if disk := permit.Disk; disk.Path != "" {
		answer = fmt.Appendf(answer, "disk\t%s\ndisk_name\t%s\n", disk.Path, disk.Name)
	}
	return send(c, textType, answer)
}

// installed records how an installer ended. A forged report keeps a disk from being written,
// and can never cause a write.
func (s *server) installed(c echo.Context) error {
	mac, macErr := groups.ParseMAC(c.QueryParam("mac"))
	attempt, attemptErr := strconv.Atoi(c.QueryParam("attempt"))
	if macErr != nil || attemptErr != nil {
		return failf(http.StatusBadRequest, "the query needs a mac and an attempt")
	}
	report, err := readReport(c, maxOtherBytes)
	if err != nil {
		return err
	}
	record := func(tx *store.Tx) error { return tx.Installed(mac, attempt, report.Failure) }
	if err := s.Store.Update(c.Request().Context(), record); err != nil {
		return err
	}
	return c.NoContent(http.StatusNoContent)
}
