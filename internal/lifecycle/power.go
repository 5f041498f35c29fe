package lifecycle

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/bmc"
)

// A power action is stored at each step before the BMC is told of that step. So whoever finds one half done
// knows what may have been sent, and can finish it without cutting the power again.

const (
	// powerExpiry keeps a server that comes back from acting on what an operator has since done by hand.
	powerExpiry = 10 * time.Minute
	// maxPowerKeys is far more cycles than a configuration asks for.
	maxPowerKeys = 1000
)

// PowerAction is what an operator asks of a BMC.
type PowerAction string

// The actions. A cycle of a machine that is off only powers it on.
const (
	PowerOn    PowerAction = "on"
	PowerOff   PowerAction = "off"
	PowerCycle PowerAction = "cycle"
)

// PowerStep is how far an action has come.
type PowerStep string

// Nothing is sent while an action is PowerQueued.
const (
	PowerQueued   PowerStep = "queued"
	PowerCutting  PowerStep = "cutting"
	PowerStarting PowerStep = "starting"
	PowerDone     PowerStep = "done"
	PowerFailed   PowerStep = "failed"
)

// Active reports whether the action has yet to end.
func (s PowerStep) Active() bool { return s == PowerQueued || s == PowerCutting || s == PowerStarting }

// PowerRequest asks for an action.
type PowerRequest struct {
	Action PowerAction `json:"action" enum:"on,off,cycle"`
	Boot   bmc.Device  `json:"boot,omitempty" enum:"network,disk,media" doc:"Where it boots from, once. By default, a machine that is not installed boots as its BMC's boot says."`
	Key    string      `json:"key,omitempty" maxLength:"200" doc:"An idempotency key. If an action with it has reached this machine's BMC, the request does nothing."`
}

// Power is the stored record of a machine's latest action, and of what its BMC last said.
type Power struct {
	PowerRequest
	// MAC is the address by which groups select the machine. Number counts its actions.
	MAC     groups.MAC `json:"mac"`
	Number  int        `json:"number,omitempty"`
	BMC     string     `json:"bmc,omitempty"`
	Actor   string     `json:"actor,omitempty"`
	Step    PowerStep  `json:"step,omitempty"`
	Changed time.Time  `json:"changed,omitzero"`
	// Sent is true once the BMC may have been told anything. UsedKeys are digests of the keys of such actions.
	Sent     bool     `json:"sent,omitempty"`
	UsedKeys []string `json:"used_keys,omitempty"`
	// Seen, Acted and BootID are as the machine was when the action was asked for.
	Seen   MachineBasis `json:"seen,omitzero"`
	Acted  bool         `json:"acted,omitempty"`
	BootID string       `json:"boot_id,omitempty"`
	// Failure is why the action failed, and Trouble is why the BMC could not be read since.
	Failure string `json:"failure,omitempty"`
	Trouble string `json:"trouble,omitempty"`
	// State is as the BMC has said since StateSince.
	State      bmc.State `json:"state,omitempty"`
	StateSince time.Time `json:"state_since,omitzero"`
}

// power returns a copy of the record of the machine that groups select by the address.
func (v View) power(mac groups.MAC) Power {
	if p := v.Records.Power(mac); p != nil {
		return *p
	}
	return Power{MAC: mac}
}

// RequestPower queues an action. It takes the place of one that has not begun.
func (w World) RequestPower(mac groups.MAC, r PowerRequest, seen *MachineBasis) error {
	m := w.machine(mac)
	mac = w.Address(&m)
	b, old := w.Definitions.BMCOf(mac), w.power(mac)
	if r.Key != "" {
		r.Key = shortHash(r.Key)
		if slices.Contains(old.UsedKeys, r.Key) || r.Key == old.Key && old.Step.Active() {
			return nil
		}
	}
	if err := w.checkSeen(&m, seen); err != nil {
		return err
	}
	switch {
	case b == nil:
		return refuse("%s has no BMC; define one in bmcs/, and name it in the machine's group with bmc", w.nameOf(&m))
	case seen != nil && seen.PowerActions != old.Number:
		return refuse("nothing was done, because a power %s of %s has been asked for since you looked; look again",
			old.Action, w.nameOf(&m))
	case old.Step.Active() && old.Action == r.Action && r.Action != PowerCycle && r.Boot == "":
		return nil
	case old.Step.Active() && old.Sent:
		return refuse("a power %s of %s is under way; wait until it has ended", old.Action, w.nameOf(&m))
	case r.Action == PowerOff && r.Boot != "":
		return refuse("a machine that is powered off boots nothing; leave out the boot device")
	case r.Boot == bmc.Media && b.Endpoint().Protocol == bmc.IPMI:
		return refuse("BMC %q speaks IPMI, which cannot insert media; give it a redfish:// url", b.ID)
	case r.Action != PowerOff && r.Boot == "" && !w.OnDisk(mac, w.installerPlan(&m)):
		r.Boot = b.BootDevice()
	}
	p := Power{
		PowerRequest: r, MAC: mac, Number: old.Number + 1, BMC: b.ID, Actor: w.Actor, UsedKeys: old.UsedKeys,
		Seen: w.basis(&m), Acted: m.hasActed(), BootID: m.Node.BootID, State: old.State, StateSince: old.StateSince,
	}
	w.stepPower(p, PowerQueued, "power", "a power %s was asked for%s", r.Action, prefixed(", to boot from ", string(r.Boot)))
	return nil
}

// ReprovisionWithPower is Reprovision, and then a cycle if that has begun an attempt.
func (w World) ReprovisionWithPower(mac groups.MAC, key string, seen *MachineBasis) error {
	before := w.machine(mac).Attempt
	if err := w.Reprovision(mac, key, seen); err != nil || w.machine(mac).Attempt == before {
		return err
	}
	return w.RequestPower(mac, PowerRequest{Action: PowerCycle}, nil)
}

func (w World) stepPower(p Power, step PowerStep, kind, format string, args ...any) {
	p.Step, p.Changed = step, w.Now
	if (step == PowerCutting || step == PowerStarting) && !p.Sent {
		if p.Sent = true; p.Key != "" {
			p.UsedKeys = last(maxPowerKeys, append(slices.Clone(p.UsedKeys), p.Key))
		}
	}
	w.Changes.PutPower(p)
	w.emitPower(p, kind, fmt.Sprintf(format, args...))
}

func (w World) emitPower(p Power, kind, message string) {
	m := w.machine(p.MAC)
	w.Changes.Emit(Event{Time: w.Now, Kind: kind, Machine: m.MAC, Attempt: m.Attempt, Message: message, Actor: p.Actor})
}

// ActivePowers returns the actions that have yet to end: those that were begun, and then the oldest first.
func (v View) ActivePowers() (active []Power) {
	for p := range v.Records.Powers() {
		if p.Step.Active() {
			active = append(active, *p)
		}
	}
	slices.SortFunc(active, func(a, b Power) int {
		if a.Sent && !b.Sent {
			return -1
		} else if b.Sent && !a.Sent {
			return 1
		}
		return cmp.Or(a.Changed.Compare(b.Changed), cmp.Compare(a.MAC, b.MAC))
	})
	return active
}

// PowerExpired reports whether it is too late for an action. moved is when its queue last moved, if that is known.
func (v View) PowerExpired(p Power, moved time.Time) bool {
	return v.Now.Sub(p.Changed) > powerExpiry && (p.Sent || v.Now.Sub(moved) > powerExpiry)
}

// current returns the stored record of an action, unless that has ended or been replaced.
func (v View) current(of Power) (Power, bool) {
	p := v.power(of.MAC)
	return p, p.Number == of.Number && p.Step.Active()
}

// BeginPower decides the first step of a queued action, from what the BMC has just said. The step is
// PowerCutting or PowerStarting if the caller is to send it.
func (w World) BeginPower(of Power, state bmc.State, identity bmc.Identity) PowerStep {
	p, current := w.current(of)
	if !current || p.Sent {
		return ""
	}
	m, b := w.machine(p.MAC), w.Definitions.BMCOf(p.MAC)
	cuts := p.Action != PowerOn && state != bmc.Off
	var changed changes
	changed.noteRun(p.Seen, w.basis(&m))
	var doubt string
	var wrong bool
	if b != nil {
		doubt, wrong = w.DoubtIdentity(p.MAC, b, identity)
	}
	switch {
	case b == nil || b.ID != p.BMC:
		w.FailPower(p, "its group no longer names that BMC")
	case wrong || doubt != "" && cuts:
		w.FailPower(p, doubt)
	case string(state) == string(p.Action):
		w.stepPower(p.observed(state, w.Now), PowerDone, "power", "it was %s already", state)
	case cuts && p.Action == PowerCycle && !p.Acted && m.hasActed():
		w.stepPower(p.observed(state, w.Now), PowerDone, "power", "it has begun to boot by itself, so its power was not cut")
	case cuts && changed != nil:
		w.FailPower(p, "this has changed since it was asked for: "+list(changed))
	case cuts:
		w.stepPower(p, PowerCutting, "power", "BMC %q is to cut its power", p.BMC)
	default:
		w.StartPower(p)
	}
	return w.power(p.MAC).Step
}

// StartPower records that the machine is off, and reports whether the caller may now power it on.
func (w World) StartPower(of Power) bool {
	p, current := w.current(of)
	if current && p.Step != PowerStarting {
		w.stepPower(p.observed(bmc.Off, w.Now), PowerStarting, "power", "it is off, and BMC %q is to power it on", p.BMC)
	}
	return current
}

// FinishPower records that the machine has reached the state.
func (w World) FinishPower(of Power, state bmc.State) {
	if p, current := w.current(of); current {
		w.stepPower(p.observed(state, w.Now), PowerDone, "power", "it is powered %s", state)
	}
}

// FailPower ends an action with a problem, which says what may have become of the machine.
func (w World) FailPower(of Power, cause string) {
	if p, current := w.current(of); current {
		p = p.failed(cause)
		w.stepPower(p, PowerFailed, "problem", "%s", p.Failure)
	}
}

// AbandonCut ends an action whose server stopped at the cut, and whose machine has stayed on.
func (w World) AbandonCut(of Power) {
	if p, current := w.current(of); current {
		p.Failure = fmt.Sprintf("its power %s may not have happened: the server stopped as it was about to cut the power, "+
			"and the machine is on. A cut is never sent twice, so if it is still needed, run pilotlight power %[1]s %s",
			p.Action, p.MAC)
		w.stepPower(p.observed(bmc.On, w.Now), PowerFailed, "problem", "%s", p.Failure)
	}
}

func (p Power) failed(cause string) Power {
	outcome := "nothing was changed"
	if p.Sent {
		p.State, p.StateSince = "", time.Time{}
		outcome = "THE MACHINE MAY BE OFF; run pilotlight power status " + string(p.MAC)
	}
	if p.Sent && p.Action == PowerOff {
		outcome = "the machine may still be on"
	}
	p.Failure = fmt.Sprintf("its power %s has failed, and %s. The cause: %s", p.Action, outcome, cause)
	return p
}

func (p Power) observed(state bmc.State, now time.Time) Power {
	if p.Trouble = ""; p.State != state {
		p.State, p.StateSince = state, now
	}
	return p
}

// ObservePower records what a BMC has said, or else the trouble with it. An operator who has looked needs no
// reminder of a failure, unless that has left the machine off.
func (w World) ObservePower(mac groups.MAC, state bmc.State, trouble string) {
	old := w.power(mac)
	p := old
	switch {
	case old.Step.Active():
		return
	case trouble != "":
		p.Trouble, p.State, p.StateSince = trouble, "", time.Time{}
	default:
		if p = p.observed(state, w.Now); !p.Sent || p.Action == PowerOff || state == bmc.On {
			p.Failure = ""
		}
	}
	if p.Trouble != old.Trouble && trouble != "" {
		w.emitPower(Power{MAC: mac}, "problem", trouble)
	}
	if p.Trouble != old.Trouble || p.State != old.State || p.Failure != old.Failure {
		w.Changes.PutPower(p)
	}
}

// cancelPower ends an action that has not begun.
func (w World) cancelPower(m *Machine) {
	if p := w.power(w.Address(m)); p.Step == PowerQueued {
		w.stepPower(p, PowerFailed, "power", "its power %s was cancelled before it began", p.Action)
	}
}

// voidPowers is for restored records, whose actions may have been carried out since.
func (w World) voidPowers() {
	for _, p := range w.ActivePowers() {
		p.Sent = true
		p = p.failed("the records were restored, so it is not known how far it came")
		p.Step, p.Changed = PowerFailed, w.Now
		w.Changes.PutPower(p)
		w.Changes.Emit(Event{Time: w.Now, Kind: "problem", Machine: p.MAC, Message: p.Failure})
	}
}
