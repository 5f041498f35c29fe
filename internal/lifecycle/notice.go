package lifecycle

import (
	"cmp"

	"github.com/pilotlight-boot/pilotlight/groups"
)

// untold returns a problem that no request brings about, if the machine has one that
// no event has told of: it has stalled or fallen silent, or an edit has stranded it.
func (v View) untold(m *Machine) (problem, digest string) {
	plan := v.finalPlan(m)
	if problem = v.nodeProblem(m, plan); problem == "" && cmp.Or(m.Seen.Problem, m.Install.Failure.Message, v.diskProblem(m)) == "" {
		problem = v.stalled(m, plan)
	}
	if problem != "" {
		digest = shortHash(problem)
	}
	if digest == m.Told.Problem {
		return "", ""
	}
	return problem, digest
}

// Unnoticed reports whether Notice would record anything.
func (v View) Unnoticed(mac groups.MAC) bool {
	m := v.machine(mac)
	problem, _ := v.untold(&m)
	return problem != ""
}

// Notice makes an event, once, of a problem that has come with time or with an edit.
func (w World) Notice(mac groups.MAC) {
	m := w.machine(mac)
	if problem, digest := w.untold(&m); problem != "" {
		w.emit(&m, "problem", "%s", problem)
		m.Told.Problem = digest
		w.put(m)
	}
}
