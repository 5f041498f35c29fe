package client

import (
	"context"
	"fmt"
	"net/url"
	"time"

	"github.com/pilotlight-boot/pilotlight/internal/steplog"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
)

// DefaultOutputTimeout is far longer than a member takes to make an output anew.
const DefaultOutputTimeout = 5 * time.Minute

// Output returns one of a bootstrap's outputs. It waits up to timeout for it to be made, even if
// the server restarts meanwhile, and calls waiting with each new reason.
func (c *Client) Output(
	ctx context.Context, id, name string, timeout time.Duration, waiting func(reason string),
) (value []byte, _ error) {
	request, last := call{path: bootstrapPath(id) + "/outputs/" + url.PathEscape(name)}, ""
	for deadline, hold := time.Now().Add(timeout), 0; ; {
		request.query = values("hold", fmt.Sprint(hold))
		err := c.try(ctx, request, &value)
		if !IsTemporary(err) && problemIn(err).Type != wire.TypeOutputPending {
			return value, err
		}
		if !time.Now().Before(deadline) || !pause(ctx) {
			return nil, fmt.Errorf("gave up after %s: %w", timeout, err)
		}
		if err.Error() != last {
			last = err.Error()
			waiting(last)
		}
		hold = max(0, min(pollSeconds, int(time.Until(deadline).Seconds())))
	}
}

// Log returns the lines of a machine's log that come after an id.
func (c *Client) Log(ctx context.Context, machine string, after uint64) (steplog.Log, error) {
	return fetch[steplog.Log](ctx, c, call{path: machinePath(machine) + "/log", query: values("after", fmt.Sprint(after))})
}

// FollowLog shows each line that a machine adds to the log that was seen, until ctx ends. It goes
// on through a restart of the server and into the machine's next attempt.
func (c *Client) FollowLog(
	ctx context.Context, machine string, seen steplog.Log, show func(steplog.Line) error, onOutage func(error),
) error {
	for down := false; pause(ctx); {
		log, err := c.Log(ctx, machine, seen.Last)
		switch {
		case ctx.Err() != nil:
		case IsTemporary(err) && !down:
			onOutage(err)
		case IsTemporary(err):
		case err != nil:
			return err
		case log.Attempt > seen.Attempt && seen.Last > 0: // its clock may have gone back
			seen = steplog.Log{Attempt: log.Attempt}
		case log.Attempt >= seen.Attempt:
			for _, line := range log.Lines {
				if err := show(line); err != nil {
					return err
				}
			}
			seen.Attempt, seen.Last = log.Attempt, max(seen.Last, log.Last)
		}
		down = err != nil
	}
	return nil
}
