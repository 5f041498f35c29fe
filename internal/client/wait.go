package client

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
)

const (
	holdSeconds = 20
	// holdSlack is how late an answer may be before the connection counts as dead.
	holdSlack = 15 * time.Second
)

// Wait is a wait for one attempt of one machine.
type Wait struct {
	Machine string
	For     lifecycle.Stage
	// Attempt is by default the one in progress when the server first answers.
	Attempt int
	// Timeout of zero asks once.
	Timeout time.Duration
	// Progress, if set, is told of each new state. Away is told when the server
	// stops answering.
	Progress func(lifecycle.MachineStatus)
	Away     func(error)
}

// Wait returns once the machine has reached the stage, however often the server
// restarts meanwhile. An error names the machine, its stage and what is missing,
// and comes with the last state that was seen.
func (c *Client) Wait(ctx context.Context, w Wait) (lifecycle.MachineStatus, error) {
	var last wire.Progress
	var away error
	for deadline := time.Now().Add(w.Timeout); ; {
		p, err := c.poll(ctx, w, last.Cursor, deadline)
		switch {
		case ctx.Err() != nil:
			return last.Machine, w.failure("was interrupted", last.Machine, nil)
		case IsAway(err):
			if away == nil && w.Away != nil {
				w.Away(err)
			}
			away = err
		case err != nil:
			return last.Machine, err
		default:
			if p.Cursor != last.Cursor && w.Progress != nil {
				w.Progress(p.Machine)
			}
			if last, away, w.Machine = p, nil, string(p.Machine.MAC); w.Attempt == 0 {
				w.Attempt = p.Machine.Attempt
			}
		}
		switch {
		case last.Reached:
			return last.Machine, nil
		case last.Superseded:
			return last.Machine, w.failure(fmt.Sprintf("was for attempt %d, and the machine has been reprovisioned since", w.Attempt), last.Machine, nil)
		case !time.Now().Before(deadline):
			return last.Machine, w.failure("timed out after "+w.Timeout.String(), last.Machine, away)
		case away != nil || time.Until(deadline) < time.Second:
			pause(ctx)
		}
	}
}

// poll is answered at once the first time, so that the attempt is fixed early.
func (c *Client) poll(ctx context.Context, w Wait, seen string, deadline time.Time) (p wire.Progress, err error) {
	hold := max(0, min(holdSeconds, int(time.Until(deadline).Seconds())))
	if seen == "" {
		hold = 0
	}
	ctx, cancel := context.WithTimeout(ctx, time.Duration(hold)*time.Second+holdSlack)
	defer cancel()
	err = c.try(ctx, call{method: http.MethodGet, path: machinePath(w.Machine) + "/wait",
		query: values("for", string(w.For), "attempt", strconv.Itoa(w.Attempt), "seen", seen, "hold", strconv.Itoa(hold))}, &p)
	return p, err
}

func (w Wait) failure(what string, m lifecycle.MachineStatus, away error) error {
	lines := []string{fmt.Sprintf("the wait for %s to be %s %s", w.Machine, w.For, what)}
	if m.MAC != "" {
		lines[0] = fmt.Sprintf("the wait for %s to be %s %s; its stage is %s", Name(m), w.For, what, m.Stage)
	}
	if m.Waiting != "" {
		lines = append(lines, "waiting: "+m.Waiting)
	}
	if m.Problem != "" {
		lines = append(lines, "problem: "+m.Problem)
	}
	if away != nil {
		lines = append(lines, away.Error())
	}
	return errors.New(strings.Join(lines, "\n"))
}

// Name returns a machine as messages name it.
func Name(m lifecycle.MachineStatus) string {
	if m.Group == "" {
		return string(m.MAC)
	}
	return fmt.Sprintf("%s (%s)", m.Group, m.MAC)
}
