package lifecycle

import (
	"cmp"

	"github.com/pilotlight-boot/pilotlight/groups"
)

// newProblem returns a problem that no request causes and no event has recorded: the machine has
// stalled or gone silent, an edit has stranded it, or its agent lacks an action.
func (v View) newProblem(m *Machine) string {
	plan := v.finalPlan(m)
	problem := cmp.Or(v.nodeProblem(m, plan), v.twinProblem(m, plan))
	if cmp.Or(problem, m.Seen.Problem, m.Install.Failure.Message, v.diskProblem(m), v.callerProblem(m)) == "" {
		problem = v.stalled(m, plan)
	}
	if problem == "" || shortHash(problem) == m.Told.Problem {
		return ""
	}
	return problem
}

// HasNewProblem reports whether RecordProblem would record anything.
func (v View) HasNewProblem(mac groups.MAC) bool {
	m := v.machine(mac)
	return v.newProblem(&m) != ""
}

// RecordProblem records one event for a problem that time or an edit has caused.
func (w World) RecordProblem(mac groups.MAC) {
	m := w.machine(mac)
	if problem := w.newProblem(&m); problem != "" {
		w.emit(&m, "problem", "%s", problem)
		m.Told.Problem = shortHash(problem)
		w.put(m)
	}
}
