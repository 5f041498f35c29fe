package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
)

const (
	pollSeconds = 20
	pollSlack   = 15 * time.Second // how late an answer may be before the connection counts as dead
)

// Wait describes a wait for one attempt of one machine.
type Wait struct {
	Machine  string
	For      lifecycle.Stage
	Healthy  bool                          // the machine must also be up
	Attempt  int                           // zero means the attempt in progress when the server first answers
	Timeout  time.Duration                 // zero checks once
	Progress func(lifecycle.MachineStatus) // if set, called with each new state
	OnOutage func(error)                   // if set, called when the server stops answering
}

// Wait returns once the machine has reached the stage, even if the server restarts meanwhile.
// An error names the machine, its stage and what is missing, and comes with the last status seen.
func (c *Client) Wait(ctx context.Context, w Wait) (lifecycle.MachineStatus, error) {
	var last wire.Progress
	var outage error
	for deadline := time.Now().Add(w.Timeout); ; {
		p, err := c.poll(ctx, w, last.Cursor, deadline)
		switch {
		case ctx.Err() != nil:
			return last.Machine, w.failure("was interrupted", last.Machine, nil)
		case IsTemporary(err):
			if outage == nil && w.OnOutage != nil {
				w.OnOutage(err)
			}
			outage = err
		case err != nil:
			return last.Machine, err
		default:
			if p.Cursor != last.Cursor && w.Progress != nil {
				w.Progress(p.Machine)
			}
			last, outage = p, nil
			w.Machine, w.Attempt = string(p.Machine.MAC), cmp.Or(w.Attempt, p.Machine.Attempt)
		}
		switch {
		case last.Reached:
			return last.Machine, nil
		case last.Superseded:
			what := fmt.Sprintf("was for attempt %d, and the machine has been reprovisioned since", w.Attempt)
			return last.Machine, w.failure(what, last.Machine, nil)
		case !time.Now().Before(deadline):
			return last.Machine, w.failure("timed out after "+w.Timeout.String(), last.Machine, outage)
		case outage != nil || time.Until(deadline) < time.Second:
			pause(ctx)
		}
	}
}

// poll makes one long poll. The first returns at once, so that the attempt is fixed early.
func (c *Client) poll(ctx context.Context, w Wait, seen string, deadline time.Time) (p wire.Progress, err error) {
	seconds := max(0, min(pollSeconds, int(time.Until(deadline).Seconds())))
	if seen == "" {
		seconds = 0
	}
	ctx, cancel := context.WithTimeout(ctx, time.Duration(seconds)*time.Second+pollSlack)
	defer cancel()
	query := values("for", string(w.For), "attempt", fmt.Sprint(w.Attempt), "seen", seen, "hold", fmt.Sprint(seconds))
	if w.Healthy {
		query.Set("healthy", "true")
	}
	err = c.try(ctx, call{path: machinePath(w.Machine) + "/wait", query: query}, &p)
	return p, err
}

func (w Wait) failure(what string, m lifecycle.MachineStatus, outage error) error {
	text := fmt.Sprintf("the wait for %s to be %s %s", w.Machine, w.For, what)
	if m.MAC != "" {
		text = fmt.Sprintf("the wait for %s to be %s %s; its stage is %s", Name(m), w.For, what, m.Stage)
	}
	if m.MAC != "" && w.Healthy {
		text += ", and its health is " + string(m.Health)
	}
	if m.Waiting != "" {
		text += "\nwaiting: " + m.Waiting
	}
	if m.Problem != "" {
		text += "\nproblem: " + m.Problem
	}
	if outage != nil {
		text += "\n" + outage.Error()
	}
	return errors.New(text)
}

// Name returns a machine's name for messages: "group (MAC)", or only the MAC.
func Name(m lifecycle.MachineStatus) string { return lifecycle.Name(m.Group, m.MAC) }
