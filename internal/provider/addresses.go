package provider

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/pilotlight-boot/pilotlight/internal/definitions"

	"github.com/hashicorp/terraform-plugin-framework/diag"

	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/client"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
)

// The groups of one machine must agree on its addresses, and Terraform updates them one at
// a time. So an update that only the machine's other groups stand in the way of is kept back,
// and sent with theirs in one transaction. Until then the machine has all its old groups.
// If the run ends first, the next refresh finds those, and the next plan tries again.

// move is the updates that are kept back for one machine.
type move struct {
	groups     []*wire.Group
	conditions []wire.Condition
	done       chan struct{}
}

// with returns a request that has the move's updates too.
func (m *move) with(request *wire.Apply) *wire.Apply {
	joint := *request
	joint.Groups, joint.Conditions = slices.Concat(request.Groups, m.groups), slices.Concat(request.Conditions, m.conditions)
	return &joint
}

// applyToGroup sends a request that updates or deletes a group, or keeps it back. It is called with the lock held.
func (s *session) applyToGroup(ctx context.Context, api *client.Client, request *wire.Apply, h holding, diags *diag.Diagnostics) (wire.Applied, error) {
	applied, err := applyFor(ctx, api, request, h)
	if err == nil {
		s.retryMoves(ctx, api)
	}
	if !client.HasStatus(err, http.StatusUnprocessableEntity) {
		return applied, err
	}
	current, readErr := api.Get(ctx, h.refs[0])
	if readErr != nil {
		return applied, err
	}
	mac := current.(*wire.Group).Labels().MAC()
	m := s.moves[mac]
	if m == nil {
		m = &move{done: make(chan struct{})}
	} else if applied, err = applyFor(ctx, api, m.with(request), h); err == nil {
		s.endMove(mac)
		return applied, nil
	}
	if mac == "" || len(request.Delete) > 0 {
		return applied, err
	}
	blockers := blockingSiblings(ctx, api, m.with(request), mac)
	if blockers == nil {
		return applied, err
	}
	m.groups = append(m.groups, request.Groups...)
	m.conditions = append(m.conditions, wire.Condition{Ref: h.refs[0], IfMatch: current.About().ETag})
	s.moves[mac] = m
	diags.AddWarning(h.refs[0].String()+" changes together with "+strings.Join(blockers, ", "), fmt.Sprintf(
		"They are groups of one machine, %s, so they are written in one transaction with the last of them. "+
			"If this run does not update them all, none has changed, and the next plan shows that.", mac))
	return wire.Applied{}, nil
}

// retryMoves sends the moves that another write has made possible.
func (s *session) retryMoves(ctx context.Context, api *client.Client) {
	for mac, m := range s.moves {
		if _, err := api.Apply(ctx, m.with(&wire.Apply{Writer: definitions.WriterTerraform})); err == nil {
			s.endMove(mac)
		}
	}
}

func (s *session) endMove(mac groups.MAC) {
	close(s.moves[mac].done)
	delete(s.moves, mac)
}

// blockingSiblings names the machine's other groups, if Terraform can change them all and
// the request is valid without them.
func blockingSiblings(ctx context.Context, api *client.Client, request *wire.Apply, mac groups.MAC) (names []string) {
	all, err := api.List(ctx, definitions.KindGroup)
	if err != nil {
		return nil
	}
	trial := *request
	trial.DryRun = true
	for _, o := range all {
		written := slices.ContainsFunc(request.Groups, func(g *wire.Group) bool { return g.Ref() == o.Ref() })
		if !written && o.(*wire.Group).Labels().MAC() == mac && !isRival(o.About().Writer) {
			trial.Delete, names = append(trial.Delete, o.Ref()), append(names, o.Ref().String())
		}
	}
	if _, err := api.Apply(ctx, &trial); err != nil {
		return nil
	}
	return names
}

// awaitMove returns once no update of a machine's groups is kept back. Until then its new
// address would stand for another machine, and its groups' names for the old address.
func (s *session) awaitMove(ctx context.Context, machine string) error {
	var done chan struct{}
	s.mu.Lock()
	for _, m := range s.moves {
		if slices.ContainsFunc(m.groups, func(g *wire.Group) bool {
			return g.ID == machine || string(g.Labels().MAC()) == canonicalMAC(machine)
		}) {
			done = m.done
		}
	}
	s.mu.Unlock()
	if done == nil {
		return nil
	}
	select {
	case <-done:
		return nil
	case <-ctx.Done():
	case <-time.After(defaultPatience):
	}
	return fmt.Errorf("the groups of %s have not all been given its new address yet; make this resource depend on them all", machine)
}

// plannedAddress is whose an address is, in the plan.
type plannedAddress struct {
	machine groups.MAC
	group   string
}

// planAddresses fails a plan that changes only some of a machine's groups, which no apply could finish.
func (s *session) planAddresses(g *wire.Group, diags *diag.Diagnostics) {
	s.mu.Lock()
	defer s.mu.Unlock()
	own := plannedAddress{g.Labels().MAC(), g.ID}
	for _, text := range append([]string{string(own.machine)}, g.Aliases...) {
		address, err := groups.ParseMAC(text)
		if err != nil {
			continue
		}
		if other, taken := s.addresses[address]; taken && other.machine != own.machine && other.group != own.group {
			diags.AddError("Invalid group", fmt.Sprintf("group %q gives %s to machine %s, and group %q gives it to %s; "+
				"an address belongs to one machine, so change all of a machine's groups together", own.group, address, own.machine, other.group, other.machine))
		}
		s.addresses[address] = own
	}
}
