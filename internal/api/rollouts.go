package api

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/pilotlight-boot/pilotlight/internal/definitions"
	"github.com/pilotlight-boot/pilotlight/internal/definitions/datadir"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
	"github.com/pilotlight-boot/pilotlight/store"
)

func (s *server) addRollouts() {
	route(s, "GET /rollouts", "list-rollouts", "List the latest rollout of each bootstrap and profile", s.listRollouts)
	route(s, "POST /rollouts", "start-rollout", "Start a rollout, or preview one", s.startRollout)
	route(s, "GET /rollouts/{kind}/{id}", "get-rollout", "Read the latest rollout of a bootstrap or profile", s.getRollout)
	act := func(action lifecycle.RolloutAction, summary string) {
		route(s, "POST /rollouts/{kind}/{id}/"+string(action), string(action)+"-rollout", summary, s.actOnRollout(action))
	}
	act(lifecycle.PauseRollout, "Have a rollout begin no further turn")
	act(lifecycle.ResumeRollout, "Have a paused or stopped rollout go on")
	act(lifecycle.CancelRollout, "End a rollout, and leave its other machines as they are")
}

type rolloutReply = reply[lifecycle.RolloutStatus]

// Scoped is the rollout in a route. It is exported because huma ignores unexported embedded structs.
type Scoped struct {
	Kind string `path:"kind" enum:"bootstrap,profile"`
	ID   string `path:"id"`
}

func (in Scoped) find(v lifecycle.View) (lifecycle.RolloutStatus, error) {
	scope := lifecycle.Scope{Bootstrap: in.ID}
	if in.Kind == "profile" {
		scope = lifecycle.Scope{Profile: in.ID}
	}
	status := v.Rollout(scope)
	if status.Number == 0 {
		return status, definitions.NotFound.Refusef("there has been no rollout to %s", scope)
	}
	return status, nil
}

func (s *server) listRollouts(context.Context, *struct{}) (out *reply[wire.List[lifecycle.RolloutStatus]], err error) {
	s.Store.ReadFleet(func(v store.View) { out, err = list(v.Rollouts()) })
	return out, err
}

func (s *server) getRollout(_ context.Context, in *Scoped) (out *rolloutReply, err error) {
	s.Store.ReadFleet(func(v store.View) { out, err = replyWith(in.find(v.View)) })
	return out, err
}

func checkScope(snapshot *definitions.Snapshot, scope lifecycle.Scope) error {
	switch {
	case (scope.Bootstrap == "") == (scope.Profile == ""):
		return invalid("bootstrap", errors.New("give a bootstrap or a profile, but not both"))
	case snapshot.Bootstraps[scope.Bootstrap] == nil && snapshot.Profiles[scope.Profile] == nil:
		return definitions.NotFound.Refusef("there is no %s", scope)
	}
	return nil
}

// planRollout waits for the data directory, as a script starts a rollout at once after its copy.
func (s *server) planRollout(ctx context.Context, o lifecycle.RolloutOptions) (plan lifecycle.RolloutPlan) {
	ctx, cancel := context.WithTimeout(ctx, datadir.Patience+5*time.Second)
	defer cancel()
	for {
		s.Store.ReadFleet(func(v store.View) { plan = v.PlanRollout(o) })
		if plan.Unsettled == "" {
			return plan
		}
		select {
		case <-ctx.Done():
			return plan
		case <-time.After(time.Second / 2):
		}
	}
}

func (s *server) startRollout(ctx context.Context, in *struct{ Body wire.StartRollout }) (*rolloutReply, error) {
	request := in.Body
	if err := checkScope(s.Store.Snapshot(), request.Scope); err != nil {
		return nil, err
	}
	plan := s.planRollout(ctx, request.RolloutOptions)
	if faults, _ := s.Catalog.Faults(); len(faults) > 0 && plan.Total > 0 {
		plan.Warnings = append(plan.Warnings, "the data directory is invalid, so this is its last valid state")
	}
	if request.DryRun {
		return replyWith(plan.RolloutStatus, nil)
	}
	basis := cmp.Or(request.Seen, plan.Basis)
	if plan.Refusal == "" && basis != plan.Basis {
		return nil, wire.Problemf(http.StatusConflict, "%v", lifecycle.ErrPlanChanged)
	}
	// The definitions name these until the rollout does, or else its basis has changed. So none is swept.
	if plan.Refusal == "" {
		if err := s.Catalog.Blobs.PutLarge(ctx, plan.Large); err != nil {
			return nil, err
		}
	}
	out := &rolloutReply{}
	return out, s.act(ctx, func(tx *store.Tx) (err error) {
		out.Body, err = tx.StartRollout(request.RolloutOptions, basis, request.Key)
		return err
	})
}

type rolloutAction struct {
	Scoped
	Body *wire.RolloutAction
}

type rolloutHandler = func(context.Context, *rolloutAction) (*rolloutReply, error)

func (s *server) actOnRollout(action lifecycle.RolloutAction) rolloutHandler {
	return func(ctx context.Context, in *rolloutAction) (*rolloutReply, error) {
		out := &rolloutReply{}
		return out, s.act(ctx, func(tx *store.Tx) error {
			before, err := in.find(tx.View)
			if err == nil {
				err = tx.ActOnRollout(before.Scope, action, cmp.Or(in.Body, &wire.RolloutAction{}).Number)
				out.Body = tx.Rollout(before.Scope)
			}
			return err
		})
	}
}
