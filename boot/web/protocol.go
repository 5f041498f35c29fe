package web

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/pilotlight-boot/pilotlight/assets"
	"github.com/pilotlight-boot/pilotlight/ignition"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
)

// Requests and answers under /node/v1 are lines of "name<tab>value", which bash
// reads with no help. Each side ignores names that it does not know, so that a
// node keeps working, with the scripts it got, against any later server.

const (
	maxMessage = 2000
	maxLog     = 4000
	maxWord    = 128
	maxFound   = 300
)

func fields(body string, visit func(name, value string) error) error {
	for line := range strings.Lines(body) {
		name, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), "\t")
		if err := visit(name, value); err != nil {
			return fmt.Errorf("field %.20q: %w", name, err)
		}
	}
	return nil
}

func parseReport(body string) (r lifecycle.Report, err error) {
	err = fields(body, func(name, value string) (err error) {
		switch name {
		case "turn":
			r.Turn, err = strconv.ParseUint(value, 10, 64)
			err = errors.Unwrap(err) // without the text that was sent
		case "can":
			r.Can = lifecycle.ParseCapabilities(value)
		case "busy":
			r.Busy = printable(value, maxFound)
		case "laid":
			r.Laid = value
		case "running":
			r.Running = value
		case "succeeded":
			r.Succeeded = value
		case "passed":
			r.Passed = value
		case "probed":
			r.Probed = value != ""
		case "measured":
			r.Measured = value != ""
		case "failure":
			r.Failure.Message = printable(value, maxMessage)
		case "log":
			r.Failure.Log, err = parseLog(value)
		case "path":
			var m assets.Measurement
			m, err = parseMeasurement(value)
			r.Measurements = append(r.Measurements, m)
		}
		return err
	})
	if r.Failure.Message == "" {
		r.Failure.Log = ""
	}
	return r, err
}

func parseMeasurement(value string) (assets.Measurement, error) {
	parts := strings.Split(value, "\t")
	if len(parts) != 9 {
		return assets.Measurement{}, errors.New("must have nine parts")
	}
	for i, part := range parts[:8] {
		parts[i] = printable(part, maxWord)
		if part == "-" {
			parts[i] = ""
		}
	}
	return assets.Measurement{
		Type: parts[0], Mode: parts[1], UID: parts[2], GID: parts[3], User: parts[4], Group: parts[5],
		SELinux: parts[6], Digest: parts[7], Path: parts[8],
	}, nil
}

func parseLog(value string) (string, error) {
	log, err := base64.StdEncoding.DecodeString(value)
	var lines []string
	for line := range strings.Lines(string(log[max(0, len(log)-maxLog):])) {
		line = printable(strings.TrimRight(line, " \r\n"), maxLog)
		if line != "" {
			lines = append(lines, line)
		}
	}
	return strings.Join(lines, "\n"), err
}

// printable makes a machine's text safe to keep and to show on a terminal.
func printable(s string, limit int) string {
	return strings.Map(func(r rune) rune {
		if r == '\t' {
			return ' '
		} else if !unicode.IsGraphic(r) {
			return '?'
		}
		return r
	}, strings.ToValidUTF8(s[:min(len(s), limit)], "?"))
}

// encodeAnswer encodes an answer. With a pause, the node sleeps that long before it reports again.
func encodeAnswer(a lifecycle.Answer, pause time.Duration, replicas []string) []byte {
	var out []byte
	field := func(name, value string) {
		if value != "" {
			out = fmt.Appendf(out, "%s\t%s\n", name, value)
		}
	}
	field("action", string(a.Action))
	field("turn", strconv.FormatUint(a.Turn, 10))
	field("stage", string(a.Stage))
	field("revision", a.Revision)
	field("grant", a.Grant)
	field("passed", a.Passed)
	field("replicas", strings.Join(replicas, " "))
	if pause > 0 {
		field("pause", strconv.Itoa(int(pause.Seconds())))
	}
	if b := a.Bootstrap; b != nil {
		field("unit", cmp.Or(b.Unit, ignition.CommandUnit))
		switch a.Action {
		case lifecycle.Run:
			field("command", base64.StdEncoding.EncodeToString([]byte(b.Command)))
		case lifecycle.Probe:
			field("probe", base64.StdEncoding.EncodeToString([]byte(b.Ready)))
		case lifecycle.Again, lifecycle.Wait, lifecycle.Repair, lifecycle.Watch, lifecycle.Stop:
		}
	}
	return out
}
