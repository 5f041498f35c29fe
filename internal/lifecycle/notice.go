package lifecycle

import (
	"cmp"
	"fmt"

	"github.com/pilotlight-boot/pilotlight/groups"
)

// newProblem returns a problem that no request causes and no event has recorded: the machine has
// stalled or gone silent, an edit has stranded it, or its agent lacks an action.
func (v View) newProblem(m *Machine) string {
	plan := v.finalPlan(m)
	problem := cmp.Or(v.nodeProblem(m, plan), v.twinProblem(m, plan), v.ignitionSilence(m, plan))
	known := cmp.Or(m.Seen.Problem, m.Install.Failure.Message, v.ignitionFailure(m), v.diskProblem(m), v.callerProblem(m))
	if problem == "" && known == "" {
		problem = v.stalled(m, plan)
	}
	if problem == "" || v.identify(m, problem) == m.Told.Problem {
		return ""
	}
	return problem
}

// identify tells one problem from the next. A silence goes by its turn, as replicas differ on when it began.
func (v View) identify(m *Machine, problem string) string {
	if problem == v.silence(m) || problem == v.healthProblem(m) {
		problem = fmt.Sprint("silent at turn ", m.Node.Turn)
	}
	return shortHash(problem)
}

// HasNewProblem reports whether RecordProblem would record anything.
func (v View) HasNewProblem(mac groups.MAC) bool {
	m := v.machine(mac)
	return v.HasGoneSilent(&m) || v.newProblem(&m) != ""
}

// RecordProblem records one event for a problem that time or an edit has caused.
func (w World) RecordProblem(mac groups.MAC) {
	m := w.machine(mac)
	problem := w.newProblem(&m)
	switch {
	case w.HasGoneSilent(&m):
		problem = cmp.Or(problem, w.silence(&m))
		m.Node.SilentSince = w.silentSince(&m) // so that a restart of the server does not make it up again
		w.emitHealth(&m, Silent, "problem", problem)
	case problem != "":
		w.emit(&m, "problem", "%s", problem)
	default:
		return
	}
	m.Told.Problem = w.identify(&m, problem)
	w.put(m)
}
