package web

import (
	"net/http"
	"regexp"
	"strings"

	"github.com/labstack/echo/v4"

	"github.com/pilotlight-boot/pilotlight/assets"
	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/store"
)

const maxIgnitionLine = 1000

var (
	ignitionUnit = regexp.MustCompile(`^ignition-([a-z-]{1,40})$`)
	// verdict matches a line of Ignition's log, with the prefixes that it has on standard output.
	verdict = regexp.MustCompile(`(?m)^(?:[A-Z]+ *: )?(?:Ignition failed: (.*)|(error at \$.*))$`)
	// passwordHash is in the command line that Ignition quotes when useradd fails.
	passwordHash = regexp.MustCompile(`("--password" ")[^"]*`)
)

// mark serves an empty file that shows how far Ignition has come. It refuses nothing that
// our configs ask for, as that would fail the boot.
func (s *server) mark(c echo.Context) error {
	stage := lifecycle.IgnitionStage(c.Param("stage"))
	if stage != lifecycle.Writing && stage != lifecycle.Written {
		return echo.ErrNotFound
	}
	s.follow(c, lifecycle.Sighting{Ignition: stage})
	return send(c, textType, nil)
}

// ignitionFailed takes the report of the hook that ignition.HookArgs gives a network boot.
func (s *server) ignitionFailed(c echo.Context) error {
	unit := ignitionUnit.FindStringSubmatch(c.QueryParam("unit"))
	if _, err := groups.ParseMAC(c.QueryParam("mac")); err != nil || unit == nil {
		return failf(http.StatusBadRequest, "the query needs a mac, and the unit of Ignition's that has failed")
	}
	log, err := readBody(c, maxOtherBytes)
	if err != nil {
		return err
	}
	s.follow(c, lifecycle.Sighting{IgnitionFailure: lifecycle.IgnitionFailure{Stage: unit[1], Line: verdictOf(log)}})
	return c.NoContent(http.StatusNoContent)
}

func (s *server) follow(c echo.Context, seen lifecycle.Sighting) {
	seen.Step, seen.Address = lifecycle.StepIgnition, peer(c)
	s.Store.Read(func(v store.View) {
		labels, _ := v.Snapshot.ReadLabels(c.Request().URL.RawQuery)
		seen.MAC = labels.MAC()
	})
	s.Store.See(seen)
}

// verdictOf returns Ignition's reason for failing, after any faults that it found in the merged config.
func verdictOf(log string) string {
	var lines []string
	for _, match := range verdict.FindAllStringSubmatch(log, 4) {
		lines = append(lines, match[1]+match[2])
	}
	line := passwordHash.ReplaceAllString(strings.Join(lines, "; "), "${1}"+assets.HiddenPassword)
	return printable(string(assets.HidePasswords([]byte(line))), maxIgnitionLine)
}
