package lifecycle

import (
	"fmt"
	"slices"
)

// Stage is how far a machine has come in its current attempt.
type Stage string

// The stages, in order. A machine passes through those that do not apply to it.
const (
	// Discovered machines asked to boot, and no group matches them.
	Discovered   Stage = "discovered"
	Expected     Stage = "expected"
	Booting      Stage = "booting"
	Installed    Stage = "installed"
	Enrolled     Stage = "enrolled"
	Confirmed    Stage = "confirmed"
	Bootstrapped Stage = "bootstrapped"
	Ready        Stage = "ready"
)

// Stages returns the stages in order.
func Stages() []Stage {
	return []Stage{Discovered, Expected, Booting, Installed, Enrolled, Confirmed, Bootstrapped, Ready}
}

// ParseStage returns the stage of that name.
func ParseStage(name string) (Stage, error) {
	if !slices.Contains(Stages(), Stage(name)) {
		return "", fmt.Errorf("%q is not a stage; the stages are %s", name, list(Stages()))
	}
	return Stage(name), nil
}

// Reached reports whether s is the goal or comes after it.
func (s Stage) Reached(goal Stage) bool {
	return slices.Index(Stages(), s) >= slices.Index(Stages(), goal)
}

func nodeStage(m *Machine, plan *Plan) Stage {
	switch node := &m.Node; {
	case node.Passed && node.Gate == "" && plan.gate() != "":
		return Enrolled // it has been given a gate, and has not yet been told
	case node.Ready:
		return Ready
	case node.Passed:
		return Bootstrapped
	case plan != nil && node.Confirmed == plan.Manifest.Revision():
		return Confirmed
	}
	return Enrolled
}

func (v View) stage(m *Machine, plan *Plan) Stage {
	switch seen := &m.Seen; {
	case m.enrolled():
		return nodeStage(m, plan)
	case m.superseded(plan):
		return Expected
	case plan != nil && !plan.Managed() && (m.installed() || seen.Served && !seen.Installing && m.Install.Found == ""):
		return Ready // it will report nothing, so no later stage applies
	case m.installed():
		return Installed
	case plan == nil && v.hold(m) != "":
		return Expected
	case plan == nil && seen.Labels == nil && seen.Reached != "":
		return Booting // it was made an offer, and its labels will decide its group
	case plan == nil:
		return Discovered
	case seen.Booting || m.Install.Found != "" || m.Claim.Ticket != "" || len(m.Claim.Askers)+len(m.Claim.Provers) > 0:
		return Booting
	}
	return Expected
}
