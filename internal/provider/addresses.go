package provider

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/diag"

	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/client"
	"github.com/pilotlight-boot/pilotlight/internal/definitions"
	"github.com/pilotlight-boot/pilotlight/internal/wire"
)

// The groups of one machine must agree on its addresses, but Terraform updates them one at a time.
// So an update that conflicts only with the machine's other groups is deferred, and sent with
// their updates in one transaction. Until then the machine keeps all its old groups.
// If the run ends first, the next refresh finds those, and the next plan tries again.

// batch is the deferred updates of one machine's groups.
type batch struct {
	groups     []definitions.Object
	conditions []wire.Condition
	done       chan struct{}
}

// with returns a copy of request that includes the batch's updates.
func (b *batch) with(request *wire.Apply) *wire.Apply {
	joint := *request
	joint.Objects = slices.Concat(request.Objects, b.groups)
	joint.Conditions = slices.Concat(request.Conditions, b.conditions)
	return &joint
}

// apply sends a resource's request, or defers it if it updates a group that conflicts with
// the machine's other groups. The caller must have locked s.mu.
func (s *session) apply(
	ctx context.Context, api *client.Client, request *wire.Apply, own ownership, diags *diag.Diagnostics,
) (wire.Applied, error) {
	applied, err := applyFor(ctx, api, request, own)
	if len(own.refs) == 0 || own.refs[0].Kind != definitions.KindGroup {
		return applied, err
	}
	if err == nil {
		s.retryBatches(ctx, api)
	}
	if !client.HasStatus(err, http.StatusUnprocessableEntity) {
		return applied, err
	}
	current, readErr := api.Get(ctx, own.refs[0])
	if readErr != nil {
		return applied, err
	}
	mac := current.(*definitions.Group).Labels().MAC()
	b := s.batches[mac]
	if b == nil {
		b = &batch{done: make(chan struct{})}
	} else if applied, err = applyFor(ctx, api, b.with(request), own); err == nil {
		s.endBatch(mac)
		return applied, nil
	}
	if mac == "" || len(request.Delete) > 0 {
		return applied, err
	}
	blockers := blockingGroups(ctx, api, b.with(request), mac)
	if blockers == nil {
		return applied, err
	}
	b.groups = append(b.groups, request.Objects...)
	b.conditions = append(b.conditions, wire.Condition{Ref: own.refs[0], IfMatch: current.About().ETag})
	s.batches[mac] = b
	diags.AddWarning(own.refs[0].String()+" changes together with "+strings.Join(blockers, ", "), fmt.Sprintf(
		"They are groups of one machine, %s, so they are written in one transaction with the last of them. "+
			"If this run does not update them all, none has changed, and the next plan shows that.", mac))
	return wire.Applied{}, nil
}

// retryBatches sends the batches that another write has made valid.
func (s *session) retryBatches(ctx context.Context, api *client.Client) {
	for mac, b := range s.batches {
		if _, err := api.Apply(ctx, b.with(&wire.Apply{Writer: definitions.WriterTerraform})); err == nil {
			s.endBatch(mac)
		}
	}
}

func (s *session) endBatch(mac groups.MAC) {
	close(s.batches[mac].done)
	delete(s.batches, mac)
}

// blockingGroups names the machine's other groups, if Terraform can change them all and
// the request is valid without them.
func blockingGroups(ctx context.Context, api *client.Client, request *wire.Apply, mac groups.MAC) (names []string) {
	all, err := api.List(ctx, definitions.KindGroup)
	if err != nil {
		return nil
	}
	trial := *request
	trial.DryRun = true
	for _, o := range all {
		written := slices.ContainsFunc(request.Objects, func(g definitions.Object) bool { return g.Ref() == o.Ref() })
		if !written && o.(*definitions.Group).Labels().MAC() == mac && !isForeign(o.About().Writer) {
			trial.Delete, names = append(trial.Delete, o.Ref()), append(names, o.Ref().String())
		}
	}
	if _, err := api.Apply(ctx, &trial); err != nil {
		return nil
	}
	return names
}

// awaitBatch waits until no update of a machine's groups is deferred. Until then its new address
// would name another machine, and its groups' names would resolve to the old address.
func (s *session) awaitBatch(ctx context.Context, machine string) error {
	var done chan struct{}
	s.mu.Lock()
	for _, b := range s.batches {
		if slices.ContainsFunc(b.groups, func(o definitions.Object) bool {
			g := o.(*definitions.Group)
			return g.ID == machine || string(g.Labels().MAC()) == canonicalMAC(machine)
		}) {
			done = b.done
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
	case <-time.After(defaultRetryTimeout):
	}
	return fmt.Errorf("the groups of %s have not all been given its new address yet; "+
		"make this resource depend on them all", machine)
}

// plannedAddress is the machine to which the plan gives an address, and the group that does so.
type plannedAddress struct {
	machine groups.MAC
	group   string
}

// planAddresses fails a plan that changes only some of a machine's groups, which no apply could finish.
func (s *session) planAddresses(g *definitions.Group, diags *diag.Diagnostics) {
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
				"an address belongs to one machine, so change all of a machine's groups together",
				own.group, address, own.machine, other.group, other.machine))
		}
		s.addresses[address] = own
	}
}
