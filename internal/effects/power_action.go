package effects

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/bmc"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/store"
)

const tooLate = "it expired, as no server could carry it out for ten minutes"

// job is one action at one BMC.
type job struct {
	*Power
	action     lifecycle.Power
	definition *bmc.BMC
	boot       bmc.Boot
	controller bmc.Controller
}

func (p *Power) carryOut(ctx context.Context, mac groups.MAC) {
	defer p.locked(func() { delete(p.working, mac) })
	j := job{Power: p}
	var expired bool
	var firmware string
	p.Store.Read(func(v store.View) {
		j.action = *v.Records.Power(mac) // as it is now: the last worker may have moved it on
		j.definition, firmware, expired = v.Snapshot.BMC(j.action.BMC), v.FirmwareOf(mac), j.expired(v.View)
	})
	var cause string
	var err error
	switch {
	case !j.action.Step.Active():
	case expired:
		cause = tooLate
	case j.definition == nil:
		cause = fmt.Sprintf("BMC %q is no longer defined", j.action.BMC)
	default:
		j.boot = bmc.Boot{Device: j.action.Boot, UEFI: j.definition.IsUEFI(firmware)}
		if err = j.run(ctx); err != nil && !errors.As(err, new(unstored)) {
			cause = j.definition.Explain(err)
		}
	}
	if cause != "" && ctx.Err() == nil { // or else the next server finishes it
		err = p.decide(ctx, func(tx *store.Tx) { tx.FailPower(j.action, cause) })
	}
	if err != nil {
		pause(ctx, 5*p.Timing.Poll)
	}
}

func (j *job) expired(v lifecycle.View) (expired bool) {
	j.locked(func() { expired = v.PowerExpired(j.action, j.moved) })
	return expired
}

func (j *job) run(ctx context.Context) (err error) {
	if j.boot.Device == bmc.Media { // first, as a machine must not be left off for want of an image
		if j.boot.Image, err = j.Image(j.action.MAC, j.definition); err != nil {
			return fmt.Errorf("there is no boot media for it: %w", err)
		}
	}
	connect := func() (err error) {
		j.controller, err = openBMC(ctx, j.definition, j.Timing, j.trust(ctx, j.definition))
		return err
	}
	if j.action.Sent { // the machine may be off, which is worth some patience
		err = j.Timing.Until(ctx, connect)
	} else {
		err = connect()
	}
	if err != nil {
		return err
	}
	defer j.controller.Close()
	switch j.action.Step {
	case lifecycle.PowerQueued:
		return j.begin(ctx)
	case lifecycle.PowerCutting:
		return j.resumeCut(ctx)
	case lifecycle.PowerStarting:
		return j.start(ctx)
	case lifecycle.PowerDone, lifecycle.PowerFailed:
	}
	return nil
}

func (j *job) begin(ctx context.Context) error {
	identity, err := j.controller.Identity(ctx)
	if err != nil {
		return err
	}
	// A BMC that is away has taken no turn. A cycle takes its turn before the cut, so no machine waits while off.
	if j.action.Action != lifecycle.PowerOff {
		if err := j.turns.Wait(ctx); err != nil {
			return err
		}
	}
	state, err := j.controller.Power(ctx)
	if err != nil {
		return err
	}
	var step lifecycle.PowerStep
	if err := j.decide(ctx, func(tx *store.Tx) {
		if j.expired(tx.View) {
			tx.FailPower(j.action, tooLate)
		}
		step = tx.BeginPower(j.action, state, identity)
	}); err != nil {
		return err
	}
	j.locked(func() { j.moved = time.Now() })
	if step == lifecycle.PowerStarting {
		return j.start(ctx)
	} else if step != lifecycle.PowerCutting {
		return nil
	}
	if err := j.Timing.Switch(ctx, j.controller, bmc.Off); err != nil {
		return err
	}
	return j.afterCut(ctx)
}

// resumeCut only watches. A machine that stays on may have been started by hand since the cut, and be installing.
func (j *job) resumeCut(ctx context.Context) error {
	var state bmc.State
	err := j.Timing.Until(ctx, func() (err error) {
		if state, err = j.controller.Power(ctx); err == nil && state != bmc.Off {
			err = errors.New("the machine is neither on nor off; look at the BMC's own log")
		}
		return err
	})
	if state == bmc.On && ctx.Err() == nil {
		return j.decide(ctx, func(tx *store.Tx) { tx.AbandonCut(j.action) })
	} else if err != nil {
		return err
	}
	return j.afterCut(ctx)
}

func (j *job) afterCut(ctx context.Context) error {
	if j.action.Action == lifecycle.PowerOff {
		return j.decide(ctx, func(tx *store.Tx) { tx.FinishPower(j.action, bmc.Off) })
	}
	var may bool
	if err := j.decide(ctx, func(tx *store.Tx) { may = tx.StartPower(j.action) }); err != nil || !may {
		return err
	}
	return j.start(ctx)
}

// start may be repeated, as it does nothing to a machine that is on.
func (j *job) start(ctx context.Context) error {
	err := j.Timing.Until(ctx, func() error {
		state, err := j.controller.Power(ctx)
		if err != nil || state != bmc.Off || j.boot.Device == "" {
			return err
		}
		return j.controller.SetBoot(ctx, j.boot)
	})
	if err == nil {
		err = j.Timing.Switch(ctx, j.controller, bmc.On)
	}
	if err != nil {
		return err
	}
	return j.decide(ctx, func(tx *store.Tx) { tx.FinishPower(j.action, bmc.On) })
}
