package lifecycle

import (
	"strings"
	"time"
)

const (
	// JoinLimit is how long a node lets a join run.
	JoinLimit = 15 * time.Minute
	// joinLease is when a joiner has certainly stopped, even if it is cut off and its answer came late.
	joinLease  = JoinLimit + 2*time.Minute
	joinPrefix = "join-"
)

// A join has a grant of its own, so that it is never taken for a run of the bootstrap.
func (g Gate) joinGrant() string { return joinPrefix + g.grant() }

func isJoinGrant(grant string) bool { return strings.HasPrefix(grant, joinPrefix) }

// runGrantOf returns the grant of the run whose cluster a grant is for joining, or "".
func runGrantOf(grant string) string {
	if !isJoinGrant(grant) {
		return ""
	}
	return grant[len(joinPrefix):]
}

// joins reports whether members have to join before they pass. It accepts a nil definition.
func (g Gate) joins(b *Bootstrap) bool { return g.done() && b != nil && b.Join != "" }

func (v View) joinOverdue(gate Gate) bool {
	return gate.done() && gate.Holder.MAC != "" && v.Now.Sub(gate.Holder.At) > joinLease
}

// checkJoin decides whether it is the turn of a member that has just confirmed.
func (w World) checkJoin(m *Machine, b *Bootstrap) Action {
	gate := w.Records.Gate(b.ID)
	if gate.Holder.MAC != "" && !w.joinOverdue(gate) {
		return Wait
	}
	members, _ := w.Records.Members(b.ID)
	for other := range members {
		if other.MAC != m.MAC && other.Node.Running && !other.Node.Passed && !w.silent(other) {
			return Wait // it has lost its grant, and is still stopping
		}
	}
	if lacking := w.unusable(w.refsOf(b.ID)); len(lacking) > 0 {
		w.want(lacking...)
		return Wait
	}
	waits := func(other *Machine) bool {
		return !other.Node.Passed && !other.Node.Rival && w.confirmed(other) && w.Records.Unsettled(w.nodePlan(other)) == ""
	}
	if w.othersFirst(m, waits) {
		return Wait
	}
	return Join
}

// othersFirst reports whether a member that could take the machine's turn has waited longer for one.
// So a member that keeps failing delays each of the others by one try at most.
func (v View) othersFirst(m *Machine, able func(*Machine) bool) bool {
	if m.Node.Try == 0 {
		return false
	}
	members, _ := v.Records.Members(m.Node.Gate)
	for other := range members {
		if other.MAC != m.MAC && other.Node.Try < m.Node.Try && other.Node.Lacks == "" && v.recent(other) && able(other) {
			return true
		}
	}
	return false
}

// beginTry always changes the machine's record, so no report that was sent earlier can end the turn.
func (w World) beginTry(m *Machine, gate *Gate) Runner {
	gate.Tries++
	m.Node.Try = gate.Tries
	return Runner{m.MAC, m.Attempt, w.Now}
}

func (w World) grantJoin(m *Machine) string {
	gate := w.Records.Gate(m.Node.Gate)
	if m.Node.Grant != gate.joinGrant() {
		w.emit(m, "joining", "it is its turn to join bootstrap %q", gate.ID)
	}
	gate.Holder = w.beginTry(m, &gate)
	w.Changes.PutGate(gate)
	m.Node.Grant, m.Node.Running = gate.joinGrant(), true
	return m.Node.Grant
}

// endTurns frees the turns of a machine that is doing nothing with them. Its report
// speaks for its earlier attempts too, whose system is then gone.
func (w World) endTurns(m *Machine, r Report) {
	was := w.Records.Gate(m.Node.Gate)
	gate := was
	if gate.done() && gate.Holder.MAC == m.MAC && (r.Running == "" || m.Node.Passed) {
		gate.Holder = Runner{}
	}
	if gate.Collector.MAC == m.MAC && r.Busy == "" {
		gate.Collector = Runner{}
	}
	if gate != was {
		w.Changes.PutGate(gate)
	}
}

func (w World) joined(m *Machine) {
	w.emit(m, "joined", "joined bootstrap %q", m.Node.Gate)
	w.pass(m)
}

// recoverJoin records a join that the records do not have. It shows that the bootstrap has succeeded.
func (w World) recoverJoin(m *Machine, gate Gate) {
	if !gate.done() {
		gate.Runs, gate.Success, gate.Reported, gate.Holder = RunsOnce, Runner{m.MAC, m.Attempt, w.Now}, true, Runner{}
		w.emit(m, "succeeded", "it is joining bootstrap %q, whose success was not on record", gate.ID)
	}
	if gate.Holder.MAC == "" {
		gate.Holder = w.beginTry(m, &gate)
	}
	gate.Collecting, m.Node.Grant = false, gate.joinGrant()
	w.Changes.PutGate(gate)
}
