package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/pilotlight-boot/pilotlight/internal/client"
	"github.com/pilotlight-boot/pilotlight/internal/definitions"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
)

func (a *app) rollout() *cobra.Command {
	return parent("rollout", "Change the files or the system of ready machines, a few at a time",
		a.startRollout(), a.rolloutStatus(),
		a.rolloutAction(lifecycle.PauseRollout, "Have a rollout begin no further turn"),
		a.rolloutAction(lifecycle.ResumeRollout, "Have a paused or stopped rollout go on"),
		a.rolloutAction(lifecycle.CancelRollout, "End a rollout, and leave its other machines as they are"))
}

type scopedRun func(context.Context, *client.Client, lifecycle.Scope) error

// scoped returns a command that takes a bootstrap or --profile. Only an optional scope may be empty.
func (a *app) scoped(name, short string, optional bool, run scopedRun) *cobra.Command {
	var scope lifecycle.Scope
	c := a.remote(name+" [BOOTSTRAP]", short, func(ctx context.Context, api *client.Client, args []string) error {
		if len(args) > 0 {
			scope.Bootstrap = args[0]
		}
		if scope.Bootstrap != "" && scope.Profile != "" || scope == (lifecycle.Scope{}) && !optional {
			return usagef("name a bootstrap, or give --profile ID, but not both")
		}
		return run(ctx, api, scope)
	})
	c.Flags().StringVar(&scope.Profile, "profile", "", "the machines of this profile `id`, in place of a bootstrap")
	onlyOnCommandLine(c, "profile")
	c.ValidArgsFunction = a.completeFirst(func(ctx context.Context, api *client.Client) ([]string, error) {
		return ids(ctx, api, definitions.KindBootstrap)
	})
	return c
}

// rolloutWait has the flags with which a command waits for a rollout.
type rolloutWait struct {
	wanted  bool
	timeout time.Duration
}

func (w *rolloutWait) addFlags(c *cobra.Command) {
	c.Flags().BoolVar(&w.wanted, "wait", false, "wait until it has ended or stopped, and fail unless it is done")
	c.Flags().DurationVar(&w.timeout, "timeout", client.DefaultRolloutTimeout, "how long --wait waits")
}

// finishWith waits if that is wanted, and then shows the rollout.
func (a *app) finishWith(ctx context.Context, api *client.Client, s lifecycle.RolloutStatus, w rolloutWait) error {
	var err error
	if start := time.Now(); w.wanted {
		s, err = api.AwaitRollout(ctx, s, client.RolloutWait{
			Timeout:  w.timeout,
			OnOutage: func(err error) { a.notef("%v; still waiting", err) },
			Progress: func(s lifecycle.RolloutStatus) {
				if s.State == lifecycle.RolloutRunning || s.State == lifecycle.RolloutPaused || s.InTurn > 0 {
					a.notef("%6s  it %s", time.Since(start).Round(time.Second), s.Summary)
				}
			},
		})
	}
	return errors.Join(err, a.show(s, func() {
		if err == nil {
			a.printf("The rollout to %s %s\n", s.Scope, s.Summary)
		}
	}))
}

func (a *app) startRollout() *cobra.Command {
	var request wire.StartRollout
	var dryRun bool
	var probeTimeout time.Duration
	var wait rolloutWait
	start := func(ctx context.Context, api *client.Client, scope lifecycle.Scope) error {
		switch {
		case request.MaxUnavailable < 1:
			return usagef("--max-unavailable must be at least 1")
		case probeTimeout < time.Second || probeTimeout > 24*time.Hour:
			return usagef("--probe-timeout must be from 1s to 24h")
		}
		request.Scope, request.ProbeSeconds, request.DryRun = scope, int(probeTimeout.Seconds()), true
		plan, err := api.StartRollout(ctx, request)
		switch {
		case err != nil:
			return err
		case dryRun || plan.Refusal != "":
			return errors.Join(a.show(plan, func() { a.printf("%s", preview(plan)) }), refusal(plan))
		case plan.Total > 0:
			err = a.confirm(ctx, preview(plan))
		case len(plan.LeftOut) > 0:
			a.notef("%s", preview(plan))
			err = errors.New("nothing was started, as no machine that needs a rollout can take part in one")
		default:
			a.noteStaleDirectory(ctx, api)
		}
		if err != nil {
			return err
		}
		request.DryRun, request.Seen = false, plan.Basis
		started, err := api.StartRollout(ctx, request)
		if err != nil {
			return err
		}
		return a.finishWith(ctx, api, started, wait)
	}
	c := a.scoped("start", "Show what would change on the machines that are behind, ask, and start", false, start)
	f := c.Flags()
	f.IntVar(&request.MaxUnavailable, "max-unavailable", 1, "the `number` of machines that may be down at once")
	f.BoolVar(&request.Reprovision, "reprovision", false, "provision the outdated machines again; may wipe their disks")
	f.BoolVar(&request.Agents, "agents", false, "also take the machines whose only change is their agent")
	f.DurationVar(&probeTimeout, "probe-timeout", lifecycle.DefaultProbeSeconds*time.Second,
		"how long a machine has to pass its probe, before it gets its old files back")
	f.BoolVar(&dryRun, "dry-run", false, "only show what would change")
	onlyOnCommandLine(c, "reprovision")
	wait.addFlags(c)
	return a.destructive(c)
}

func refusal(plan lifecycle.RolloutStatus) error {
	if plan.Refusal == "" {
		return nil
	}
	return errors.New(plan.Refusal)
}

func (a *app) rolloutAction(action lifecycle.RolloutAction, short string) *cobra.Command {
	var wait rolloutWait
	act := func(ctx context.Context, api *client.Client, scope lifecycle.Scope) error {
		s, err := api.Rollout(ctx, scope)
		if err == nil && action == lifecycle.ResumeRollout && s.Reprovision && s.State == lifecycle.RolloutStopped {
			err = a.confirm(ctx, fmt.Sprintf("The rollout to %s %s.\nResuming it reprovisions these machines, "+
				"and an installer will overwrite their disks:\n%s", s.Scope, s.Summary, unfinished(s)))
		}
		if err == nil {
			s, err = api.ActOnRollout(ctx, s, action)
		}
		if err != nil {
			return err
		}
		return a.finishWith(ctx, api, s, wait)
	}
	c := a.scoped(string(action), short, false, act)
	if action == lifecycle.ResumeRollout {
		wait.addFlags(c)
	}
	return a.destructive(c)
}

func unfinished(s lifecycle.RolloutStatus) (text string) {
	for _, m := range s.Machines {
		text += when(m.Progress == lifecycle.Pending || m.Progress == lifecycle.InTurn, fmt.Sprintf("  - %s\n", m))
	}
	return text
}

func (a *app) rolloutStatus() *cobra.Command {
	var wait rolloutWait
	show := func(ctx context.Context, api *client.Client, scope lifecycle.Scope) error {
		if scope == (lifecycle.Scope{}) && wait.wanted {
			return usagef("--wait needs a bootstrap, or --profile ID")
		} else if scope == (lifecycle.Scope{}) {
			all, err := api.Rollouts(ctx)
			return a.result(all, err, func() { a.printRollouts(all) })
		}
		s, err := api.Rollout(ctx, scope)
		if err == nil && wait.wanted {
			return a.finishWith(ctx, api, s, wait)
		}
		return a.result(s, err, func() { a.printRollout(s) })
	}
	c := a.scoped("status", "Show each rollout, or one with its machines", true, show)
	wait.addFlags(c)
	return c
}

func (a *app) printRollouts(all []lifecycle.RolloutStatus) {
	a.table(rowsOf(all, "ROLLOUT,STATE,UPDATED,STARTED,NOTE", func(s lifecycle.RolloutStatus) []string {
		note := when(s.State != lifecycle.RolloutDone || len(s.LeftOut) > 0, s.Summary)
		return []string{s.Key(), string(s.State), fmt.Sprintf("%d/%d", s.Updated, s.Total), ago(s.Started), note}
	}))
}

func (a *app) printRollout(s lifecycle.RolloutStatus) {
	a.printf("The rollout to %s %s\n\n", s.Scope, s.Summary)
	a.fields("state", string(s.State), "started", ago(s.Started)+when(s.Actor != "", " by "+s.Actor),
		"at once", fmt.Sprint(s.MaxUnavailable), "reprovision", when(s.Reprovision, "yes"),
		"problem", when(s.Problem != "", "it "+s.Problem))
	a.printf("\n")
	a.table(rowsOf(append(s.Machines, s.LeftOut...), "MAC,GROUP,PROGRESS,NOTE", func(m lifecycle.RolloutMachine) []string {
		return []string{string(m.MAC), m.Group, string(m.Progress), m.Note}
	}))
}
