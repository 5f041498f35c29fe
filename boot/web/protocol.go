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
	"github.com/pilotlight-boot/pilotlight/internal/hardware"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/internal/steplog"
)

// Requests and answers under /node/v1 are lines of "name<tab>value", which bash
// reads with no help. Each side ignores names that it does not know, so that a
// node keeps working, with the scripts it got, against any later server.

const (
	maxMessage = 2000
	maxLog     = 4000
	maxWord    = 128
	maxFound   = 300
	// bootIDLength is enough to tell one boot from the next.
	bootIDLength = 8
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

// report is a node's state, and its part in the node's log.
type report struct {
	lifecycle.Report
	// logged is the id of the node's last line. lines are those that it thinks the server lacks.
	logged uint64
	lines  []steplog.Line
	// drafts are the files that are to become outputs. If keptFor has the ticket of a turn,
	// they also include those that it replaces.
	drafts  [][]byte
	keptFor string
}

func parseReport(body string) (r report, err error) {
	var facts []string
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
			r.Laid = strings.Clone(value) // or a record would keep the whole report in memory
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
		case "logged":
			r.logged, _ = strconv.ParseUint(value, 10, 64) // no fault in a log may hold up a report
		case "line":
			number, text, _ := strings.Cut(value, "\t")
			id, _ := strconv.ParseUint(number, 10, 64)
			r.lines = append(r.lines, steplog.NewLine(id, logLine(text)))
		case "draft":
			draft, _ := base64.StdEncoding.DecodeString(value)
			r.drafts = append(r.drafts, draft)
		case "hardware":
			facts = append(facts, value)
		case "path":
			var m assets.Measurement
			m, err = parseMeasurement(value)
			r.Measurements = append(r.Measurements, m)
		default:
			err = r.parseAfterReady(name, value)
		}
		return err
	})
	r.Hardware = hardware.FromReport(hardware.FromAgent, facts)
	for _, failure := range r.failures() {
		if failure.Message == "" {
			failure.Log = ""
		}
	}
	return r, err
}

func (r *report) failures() []*lifecycle.Failure {
	return []*lifecycle.Failure{&r.Failure, &r.Unhealthy, &r.Roll.Failure}
}

// parseAfterReady reads the fields about the node's system, its health and its turn in a rollout.
func (r *report) parseAfterReady(name, value string) (err error) {
	switch name {
	case "agent":
		r.Agent = printable(value, maxWord)
	case "os":
		r.OS = strings.TrimSpace(printable(value, maxWord))
	case "kernel":
		r.Kernel = printable(value, maxWord)
	case "boot":
		r.BootID = printable(value, bootIDLength)
	case "checked":
		r.Checked = value
	case "unhealthy":
		r.Unhealthy.Message = printable(value, maxMessage)
	case "unhealthy_log":
		r.Unhealthy.Log, err = parseLog(value)
	case "ticket":
		r.Roll.Ticket = printable(value, maxWord)
	case "outcome":
		r.Roll.Outcome = lifecycle.RollOutcome(value)
	case "turn_failure":
		r.Roll.Failure.Message = printable(value, maxMessage)
	case "turn_log":
		r.Roll.Failure.Log, err = parseLog(value)
	case "kept":
		r.keptFor = value
	case "placed":
		var m assets.Measurement
		m, err = parseMeasurement(value)
		r.Roll.Placed = append(r.Roll.Placed, m)
	}
	return err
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
		line = logLine(line)
		if line != "" {
			lines = append(lines, line)
		}
	}
	return strings.Join(lines, "\n"), err
}

func logLine(line string) string { return printable(strings.TrimRight(line, " \r\n"), maxLog) }

// printable makes a machine's text safe to keep and to show on a terminal.
func printable(s string, limit int) string {
	return strings.Map(func(r rune) rune {
		if r == '\t' {
			return ' '
		} else if !unicode.IsGraphic(r) {
			return '?'
		}
		return r
	}, strings.ToValidUTF8(strings.Clone(s[:min(len(s), limit)]), "?"))
}

// answer is a decision, and what this server adds to it.
type answer struct {
	lifecycle.Answer
	// pause is how long the node sleeps before it reports again.
	pause    time.Duration
	replicas []string
	// pulses take the place of the pause, for a node that can send them to pulseURL.
	pulses   []lifecycle.Pulse
	pulseURL string
	// logged is the id of the last line that this server has. logEvery is how often a run's new lines are sent.
	logged   uint64
	logEvery time.Duration
}

func (a answer) encode() []byte {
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
	field("replicas", strings.Join(a.replicas, " "))
	field("logged", strconv.FormatUint(a.logged, 10))
	if a.pause > 0 {
		field("pause", strconv.Itoa(int(a.pause.Seconds())))
	}
	if a.Prove {
		field("prove", "yes")
	}
	a.encodeAfterReady(field)
	b := a.Bootstrap
	if b == nil {
		return out
	}
	unit := b.Unit
	switch a.Action {
	case lifecycle.Run:
		field("command", encodeText(b.Command))
	case lifecycle.Join:
		unit = ""
		field("command", encodeText(b.Join))
		field("outputs", encodeOutputs(a.Outputs))
		field("limit", strconv.Itoa(int(lifecycle.JoinLimit.Seconds())))
	case lifecycle.Probe:
		field("probe", encodeText(b.Ready))
	case lifecycle.Watch:
		field("log_every", strconv.Itoa(int(a.logEvery.Seconds())))
	case lifecycle.Again, lifecycle.Wait, lifecycle.Repair, lifecycle.Stop, lifecycle.Collect, lifecycle.TakeTurn:
	}
	field("unit", cmp.Or(unit, ignition.CommandUnit))
	field("wanted", encodeOrders(a.Wanted))
	field("paths", outputPaths(b))
	return out
}

func (a answer) encodeAfterReady(field func(name, value string)) {
	field("ended", a.Ended)
	if a.Check.ID != "" {
		field("check", a.Check.ID+" "+encodeTexts(a.Check.Scripts))
	}
	if len(a.pulses) > 0 {
		var words []string
		for _, p := range a.pulses {
			words = append(words, fmt.Sprint(p.At, "/", p.Proof))
		}
		field("pulses", strings.Join(words, " "))
		field("pulse_url", a.pulseURL)
		field("pulse_every", strconv.Itoa(int(lifecycle.PulseEvery.Seconds())))
	}
	if order := a.Roll; a.Action == lifecycle.TakeTurn {
		field("ticket", order.Ticket)
		field("update", order.Update)
		field("revision", order.Revision)
		field("agent", order.Agent)
		field("drain", encodeText(order.Drain))
		field("probes", encodeTexts(order.Probes))
		field("probe_seconds", strconv.Itoa(order.ProbeSeconds))
	}
}

func encodeTexts(texts []string) string {
	var words []string
	for _, text := range texts {
		words = append(words, encodeText(text))
	}
	return strings.Join(words, " ")
}

func encodeText(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

// encodeOutputs gives NAME=DIGEST for each.
func encodeOutputs(outputs []*lifecycle.Output) string {
	var words []string
	for _, o := range outputs {
		words = append(words, o.Name+"="+o.SHA256)
	}
	return strings.Join(words, " ")
}

// encodeOrders gives NAME:TICKET:KIND:SOURCE for each.
func encodeOrders(orders []lifecycle.Order) string {
	var words []string
	for _, o := range orders {
		source := "command:" + encodeText(o.Command)
		if o.Path != "" {
			source = "path:" + encodeText(o.Path)
		}
		words = append(words, o.Name+":"+o.Ticket+":"+source)
	}
	return strings.Join(words, " ")
}

// outputPaths puts tabs between them, which no path contains.
func outputPaths(b *lifecycle.Bootstrap) string {
	var paths []string
	for _, name := range b.OutputNames() {
		if path := b.Outputs[name].Path; path != "" {
			paths = append(paths, path)
		}
	}
	return strings.Join(paths, "\t")
}
