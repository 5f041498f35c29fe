package client

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
)

type rolloutStatus = lifecycle.RolloutStatus

// DefaultRolloutTimeout leaves time to install a few machines, one after another.
const DefaultRolloutTimeout = time.Hour

func rolloutPath(scope lifecycle.Scope) string {
	kind, id, _ := strings.Cut(scope.Key(), "/")
	return "/rollouts/" + kind + "/" + url.PathEscape(id)
}

// StartRollout starts a rollout, or previews one. With a key, it is idempotent.
func (c *Client) StartRollout(ctx context.Context, start wire.StartRollout) (rolloutStatus, error) {
	request := post("/rollouts", start)
	request.once = start.Key == "" && !start.DryRun
	return fetch[rolloutStatus](ctx, c, request)
}

// Rollouts lists the latest rollout of each bootstrap and profile.
func (c *Client) Rollouts(ctx context.Context) ([]rolloutStatus, error) {
	return fetchList[rolloutStatus](ctx, c, call{path: "/rollouts"})
}

// Rollout reads a scope's latest rollout.
func (c *Client) Rollout(ctx context.Context, scope lifecycle.Scope) (rolloutStatus, error) {
	return get[rolloutStatus](ctx, c, rolloutPath(scope))
}

// ActOnRollout pauses, resumes or cancels the rollout that was seen. It is idempotent.
func (c *Client) ActOnRollout(ctx context.Context, seen rolloutStatus, action lifecycle.RolloutAction) (
	rolloutStatus, error,
) {
	path := rolloutPath(seen.Scope) + "/" + string(action)
	return fetch[rolloutStatus](ctx, c, post(path, wire.RolloutAction{Number: seen.Number}))
}

// RolloutWait describes a wait for one rollout.
type RolloutWait struct {
	Timeout  time.Duration
	Progress func(rolloutStatus) // called with each new summary
	OnOutage func(error)         // called when the server stops answering
}

// AwaitRollout returns once a rollout has ended or stopped, and no machine is in its turn, even if the server
// restarts meanwhile. It fails unless every machine that needed the rollout has had it.
func (c *Client) AwaitRollout(ctx context.Context, last rolloutStatus, w RolloutWait) (rolloutStatus, error) {
	var outage error
	w.Progress(last)
	for deadline := time.Now().Add(w.Timeout); !hasSettled(last); {
		if !time.Now().Before(deadline) || !pause(ctx) {
			what := "timed out after " + w.Timeout.String()
			if ctx.Err() != nil {
				what = "was interrupted"
			}
			return last, errors.Join(fmt.Errorf("the wait for the rollout to %s %s, and has not stopped it; it %s%s",
				last.Scope, what, last.Summary, problemLine(last)), outage)
		}
		var now rolloutStatus
		asking, cancel := context.WithTimeout(ctx, pollSlack)
		err := c.try(asking, call{path: rolloutPath(last.Scope)}, &now)
		cancel()
		switch {
		case ctx.Err() != nil:
		case IsTemporary(err) && outage == nil:
			w.OnOutage(err)
		case IsTemporary(err):
		case err != nil:
			return last, err
		case now.Number != last.Number:
			return last, fmt.Errorf("another rollout to %s has taken the place of this one", last.Scope)
		default:
			if now.Summary != last.Summary {
				w.Progress(now)
			}
			last = now
		}
		outage = err
	}
	return last, outcomeOf(last)
}

func hasSettled(s rolloutStatus) bool {
	return s.State != lifecycle.RolloutRunning && s.State != lifecycle.RolloutPaused && s.InTurn == 0
}

func problemLine(s rolloutStatus) string {
	if s.Problem == "" {
		return ""
	}
	return "\nproblem: it " + s.Problem
}

func outcomeOf(s rolloutStatus) error {
	switch {
	case s.State == lifecycle.RolloutStopped:
		return fmt.Errorf("the rollout to %s %s", s.Scope, s.Problem)
	case s.State != lifecycle.RolloutDone:
		return fmt.Errorf("the rollout to %s %s", s.Scope, s.Summary)
	}
	var err error
	for _, m := range s.LeftOut {
		err = errors.Join(err, fmt.Errorf("the rollout to %s has left out %s: %s", s.Scope, m, m.Note))
	}
	return err
}
