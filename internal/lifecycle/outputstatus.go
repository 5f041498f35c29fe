package lifecycle

import (
	"fmt"
	"slices"
	"time"

	"github.com/pilotlight-boot/pilotlight/assets"
	"github.com/pilotlight-boot/pilotlight/groups"
)

// OutputState says whether an output can be handed out.
type OutputState string

const (
	// OutputMissing has never been made.
	OutputMissing OutputState = "missing"
	OutputStored  OutputState = "stored"
	// OutputStale is older than its max_age or its recipe, and is made anew when someone needs it.
	OutputStale OutputState = "stale"
	// OutputWanted is to be made now.
	OutputWanted OutputState = "wanted"
)

// OutputStatus is an output as operators see it, without its value or its size.
type OutputStatus struct {
	Name   string      `json:"name"`
	State  OutputState `json:"state" enum:"missing,stored,stale,wanted"`
	MaxAge string      `json:"max_age,omitempty"`
	MadeAt time.Time   `json:"made_at,omitzero"`
	MadeBy groups.MAC  `json:"made_by,omitempty"`
}

func (v View) outputStatuses(gate Gate) (all []OutputStatus) {
	due := v.due(gate)
	for _, ref := range v.refsOf(gate.ID) {
		s := OutputStatus{Name: ref.Name(), State: OutputMissing, MaxAge: v.recipe(ref).MaxAge}
		if o := v.stored(ref); o != nil {
			s.State, s.MadeAt, s.MadeBy = OutputStale, o.Made.At, o.Made.MAC
		}
		if slices.Contains(due, s.Name) {
			s.State = OutputWanted
		} else if v.usable(ref) || gate.Collecting {
			s.State = OutputStored
		}
		all = append(all, s)
	}
	return all
}

// awaitedOutput completes "it waits for ...".
func (v View) awaitedOutput(ref assets.OutputRef) string {
	gate := v.Records.Gate(ref.Bootstrap())
	what := fmt.Sprintf("the output %q of bootstrap %q", ref.Name(), gate.ID)
	switch {
	case gate.Collecting:
		return what + ", which has run and has not yet given all its outputs"
	case gate.Success.MAC == "" && !gate.Skipped:
		return what + ", which has not succeeded yet"
	case !v.anyCanCollect(gate):
		return what + ", which has no member that is ready and up to make it"
	}
	return what + ", which a member is to make anew"
}

func (v View) anyCanCollect(gate Gate) bool {
	members, _ := v.Records.Members(gate.ID)
	for m := range members {
		if v.canCollect(m, gate) && !v.silent(m) && m.Node.Lacks != Collect {
			return true
		}
	}
	return false
}

// stuckOutputs says why the outputs that are due may never be made, or returns "".
func (v View) stuckOutputs(gate Gate) string {
	due := v.due(gate)
	if len(due) == 0 || v.anyCanCollect(gate) {
		return ""
	}
	if !gate.Collecting {
		return fmt.Sprintf("has no member that is ready and up to make its outputs (%s); bring one back, "+
			"or if the cluster is gone, run pilotlight bootstrap reset %s", list(due), gate.ID)
	}
	holder, why := v.machine(gate.Success.MAC), "has gone silent"
	if !v.isCollectingHolder(&holder) {
		why = "has lost that system"
	} else if holder.Node.Lacks == Collect {
		why = "has an agent that cannot collect outputs"
	}
	return fmt.Sprintf("has run on %s, which %s, and its outputs (%s) are missing; "+
		"if that system cannot give them, run pilotlight bootstrap reset --reprovision %s",
		holder.MAC, why, list(due), gate.ID)
}

// waitingToJoin is for a confirmed member of a bootstrap that has succeeded.
func (v View) waitingToJoin(m *Machine, gate Gate) string {
	lacking := v.unusable(v.refsOf(gate.ID))
	switch {
	case gate.Holder.is(m):
		return fmt.Sprintf("it is joining bootstrap %q", gate.ID)
	case gate.Holder.MAC != "" && !v.joinOverdue(gate):
		return fmt.Sprintf("it waits to join bootstrap %q, which %s is joining now", gate.ID, gate.Holder.MAC)
	case len(lacking) > 0:
		return "its join waits for " + v.awaitedOutput(lacking[0])
	}
	return fmt.Sprintf("it waits for its turn to join bootstrap %q", gate.ID)
}

// stuckJoiner says why the member that is joining may never finish, or returns "".
func (v View) stuckJoiner(gate Gate, why string) string {
	if v.joinOverdue(gate) {
		return ""
	}
	return fmt.Sprintf("was being joined by %s, which %s; the next member joins at %s, or if that system is off, "+
		"once you run pilotlight bootstrap release %s",
		gate.Holder.MAC, why, gate.Holder.At.Add(joinLease).UTC().Format(time.RFC3339), gate.ID)
}
