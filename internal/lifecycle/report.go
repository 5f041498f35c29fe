package lifecycle

import (
	"fmt"
	"net/netip"
	"strings"

	"github.com/pilotlight-boot/pilotlight/assets"
	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/hardware"
)

const (
	maxDifferences = 50
	// undone begins the one failure that the server finds, and the node does not repeat.
	undone = "after layout, "
)

// Report is a node's whole state, so a lost one costs nothing.
type Report struct {
	// Turn is the number that the last answer gave. A report with any other is
	// a replay, was overtaken, or comes from a restarted node.
	Turn uint64
	From netip.Addr
	// Server is the URL of the listener that it came to.
	Server string
	Can    Capabilities
	// Busy completes "it is ..." while the agent is in a long step.
	Busy string
	// Laid is the revision for which layout, with its scripts, last finished.
	Laid string
	// Measured is false during a run or a long step, and after the gate.
	Measured     bool
	Measurements []assets.Measurement
	// Running is the grant under which the bootstrap is running now, and
	// Succeeded the one under which it last succeeded.
	Running   string
	Succeeded string
	// Passed is the grant under which the node was told that it has passed its gate.
	Passed string
	// Probed is true if the probe has just passed.
	Probed bool
	// Failure, Unhealthy and the failure of Roll have logs that the caller has redacted.
	Failure Failure

	// Agent is the digest of its agent.
	Agent, OS, Kernel, BootID string
	// Hardware is in only some of its reports.
	Hardware *hardware.Inventory
	// Checked is the id of the HealthCheck that it has a verdict of. That is a failure unless Unhealthy is empty.
	Checked   string
	Unhealthy Failure
	Roll      RollReport
}

// Answer is the reply to a report.
type Answer struct {
	Action Action
	Turn   uint64
	// Stage is empty if the report was not accepted.
	Stage Stage
	// Advanced is true if the report changed the stage, or shows that the node missed the answer that made it ready.
	Advanced bool
	Revision string
	Grant    string
	// Passed is for the node to keep, and to send back in each report.
	Passed string
	// Bootstrap is the gate that the node is at, if any.
	Bootstrap *Bootstrap
	// After is a bootstrap that the node waits for: to be ready, or to make an output.
	After string
	// Outputs are those that a join gets.
	Outputs []*Output
	// Wanted are the outputs that the node's bootstrap has to make, if the node is one that can.
	Wanted []Order

	// Prove is true if the node is to prove its TPM, beside its action.
	Prove bool

	Check HealthCheck
	Roll  RollOrder
	// Ended is the ticket of a turn whose outcome is on record, so the node may forget it.
	Ended   string
	Urgency Urgency
	// Profile is the id of the node's, whose rollout would concern it.
	Profile string
}

// Report records what a node reported and decides what it does next.
func (w World) Report(mac groups.MAC, key string, r Report) (Answer, error) {
	m, err := w.byKey(mac, key)
	if err != nil {
		return Answer{}, err
	}
	// Anyone can enrol under release: always, so such a node's turn proves nothing.
	if w.IsAhead(&m, r.Turn) && !m.Node.Unheard && m.Node.Release != groups.ReleaseAlways {
		w.Restored()
		w.Changes.Emit(Event{Time: w.Now, Kind: "rewound",
			Message: fmt.Sprintf("the records have gone back: %s has had an answer that they do not show", w.Address(&m))})
	}
	// The definitions may have changed while no server ran.
	if id := m.Node.Gate; id != "" && (w.Records.Gate(id).Runs == "" || w.Definitions.Bootstrap(id) == nil) {
		w.FollowRenames()
	}
	m = *w.Records.Machine(m.MAC)
	node := &m.Node
	if lowerHalf(r.Turn) != lowerHalf(node.Turn) {
		return Answer{Action: Again, Turn: w.turnFor(&m)}, nil
	}
	before := node.Failure
	node.Turn++
	node.ReportedAt, node.Address, node.Server = w.Now, r.From, r.Server
	node.NextServer = w.NextServer
	m.noteSystem(r)
	node.Running, node.Busy, node.Failure = r.Running != "", r.Busy, r.Failure
	if r.Busy != "" && r.Failure.Message == "" && strings.HasPrefix(before.Message, undone) {
		node.Failure = before // until the files are measured again
	}

	plan := w.nodePlan(&m)
	stage := nodeStage(&m, plan)
	if plan != nil {
		node.Group = plan.Group.ID
	}
	if plan != nil && entitled(&m, plan) {
		w.bind(&m, plan) // its group's selector may have been changed
	}
	m.noteHardware(r.Hardware)
	m.endApproval(plan)
	switch {
	case node.Passed:
	case r.Succeeded == node.Grant && isJoinGrant(node.Grant):
		w.joined(&m)
	case r.Succeeded != "" && r.Succeeded == node.Grant:
		w.succeed(&m, r.Passed != "")
	default:
		w.recoverRun(&m, plan, r)
	}
	node.Unheard, m.Forgotten, m.Seen.Ignition = false, "", IgnitionRun{}
	m.addGiven(r.Laid)
	w.endTurns(&m, r)
	ended := w.followRoll(&m, r)
	w.noteLaid(&m, plan, r)
	w.noteHealth(&m, r)
	if w.rebuild(&m) {
		return Answer{Action: Again, Turn: r.Turn}, nil // its next report is turned away, and it reboots
	}
	answer := w.ask(&m, plan, r, w.advance(&m, plan, r))
	w.endRebuild(&m)
	if plan != nil {
		answer.Profile = plan.Profile.ID
	}
	if node.Failure.Message != "" && node.Failure.Message != before.Message {
		w.emit(&m, "problem", "%s", node.Failure)
	}
	if stored := w.Records.Machine(m.MAC); !w.repeats(m) {
		w.put(m)
	} else if stored.Node.Turn != node.Turn { // or else checkGate has stored it
		node.Turn = stored.Node.Turn
		w.Changes.Heard(m.MAC, w.Now)
	}
	answer.Turn, answer.Stage = w.turnFor(&m), nodeStage(&m, plan)
	answer.Advanced = answer.Stage != stage || answer.Stage == Ready && r.Probed || ended != ""
	answer.Check, answer.Ended, answer.Urgency = w.healthCheck(&m), ended, w.urgency(&m)
	if node.Passed && node.Gate != "" && !node.Lapsed {
		answer.Passed = w.Records.Gate(node.Gate).grant()
	}
	answer.Bootstrap = w.Definitions.Bootstrap(node.Gate)
	switch b := answer.Bootstrap; {
	case b != nil && node.Ready && (answer.Advanced || b.MinReady > 0):
		w.noteReady(b)
	case node.Passed:
	case plan != nil && len(w.lacking(plan)) > 0:
		answer.After = w.lacking(plan)[0].Bootstrap()
	case b != nil:
		answer.After = w.awaited(b)
	}
	answer.Wanted, answer.Prove = w.orders(&m), m.mustProve(plan)
	return answer, nil
}

// ask is the one way by which an action reaches an agent. Whatever comes of asking for an action
// is recorded here, after the check, so that nothing is granted to an agent which cannot use it.
func (w World) ask(m *Machine, plan *Plan, r Report, wanted Action) Answer {
	answer := Answer{Action: wanted}
	m.Node.Lacks, m.Node.BlockingScripts = "", 0
	if !r.Can.has(wanted) {
		answer.Action, m.Node.Lacks = Wait, wanted
	}
	switch answer.Action {
	case Repair:
		answer.Revision = w.Manifest(plan).Revision()
		m.addGiven(answer.Revision)
		if r.Can == nil {
			m.Node.BlockingScripts = plan.Manifest.Scripts()
		}
	case Run:
		answer.Grant = w.grant(m, plan.Bootstrap)
	case Join:
		answer.Grant, answer.Outputs = w.grantJoin(m), w.outputsOf(m.Node.Gate)
	case Collect:
		w.makeCollector(m, r.Busy != "")
	case TakeTurn:
		answer.Roll = w.beginRoll(m, w.nextIn(m))
	case Again, Wait, Watch, Stop, Probe:
	}
	return answer
}

// advance records how far the node has come, and returns the action that it needs next.
func (w World) advance(m *Machine, plan *Plan, r Report) Action {
	node := &m.Node
	if node.Passed && node.Gate == "" && plan.gate() != "" {
		// It passed no gate, and now it has one.
		node.Passed, node.Ready, node.Confirmed = false, false, ""
	}
	switch {
	case m.Roll.Phase == Drained:
		return Wait
	case r.Roll.Ticket != "" && r.Roll.Outcome == "":
		return Again // it goes on by itself, even if its bootstrap has been reset
	case node.Passed && (!node.Running || r.Running == r.Succeeded):
		// A unit that has succeeded is not stopped, though it may not yet have ended.
		return w.afterGate(m, r)
	case w.isCollectingHolder(m) && (!node.Running || r.Running == r.Succeeded):
		return Collect // its files are not measured, as its run may have changed them
	case node.Rival:
		return Wait
	case node.Running && r.Running == node.Grant && w.hasGrant(m):
		return Watch
	case node.Running:
		if r.Running != node.Grant && !node.Passed {
			node.Confirmed = "" // a run that was never granted does not excuse it from measuring
		}
		return Stop
	case plan == nil || !entitled(m, plan) || w.hasOtherGrant(m, plan):
		node.Confirmed = ""
		return Wait
	case !r.Measured:
		node.Confirmed = ""
		return Again
	}
	if node.Gate != plan.gate() {
		node.Gate, node.Grant = plan.gate(), ""
	}
	if lacking := w.lacking(plan); len(lacking) > 0 {
		w.want(lacking...)
		node.Confirmed, node.Compared, node.Differences, node.Differing, node.Differs = "", "", nil, 0, nil
		return Wait
	}
	if !w.confirm(m, plan, r) {
		return Repair
	}
	if w.Records.Unsettled(plan) != "" {
		return Wait
	}
	switch gate := w.Records.Gate(node.Gate); {
	case plan.Bootstrap != nil && !gate.done():
		return w.checkGate(m, plan.Bootstrap)
	case gate.Collecting:
		return Wait
	case gate.joins(plan.Bootstrap):
		return w.checkJoin(m, plan.Bootstrap)
	}
	w.pass(m)
	return w.probe(m, false)
}

// confirm compares with the manifest that has the outputs in it. It records the revision of the one that
// has their placeholders, so a new value of an output does not put a machine behind.
func (w World) confirm(m *Machine, plan *Plan, r Report) bool {
	node, manifest, revision := &m.Node, w.Manifest(plan), plan.Manifest.Revision()
	laid := r.Laid == manifest.Revision()
	differences := manifest.Compare(r.Measurements)
	was, differed := node.Confirmed, node.Differing > 0
	node.Compared, node.Differing = revision, len(differences)
	node.Differences, node.Differs = differences[:min(len(differences), maxDifferences)], nil
	if len(differences) > maxDifferences {
		node.Differs = differingBits(manifest.Expectations(), differences)
	}
	if len(differences) == 0 && laid {
		node.Confirmed = revision
		if was != revision {
			w.emit(m, "confirmed", "its files match its bundles")
		}
		return true
	}
	node.Confirmed = ""
	switch {
	case was != "" && was != revision:
		w.emit(m, "repairing", "its bundles have changed")
	case was != "" && !laid && manifest != plan.Manifest:
		w.emit(m, "repairing", "an output in its bundles was made anew")
	case was != "":
		w.emit(m, "repairing", "its files have changed: %s", describe(node))
	case differed && laid && r.Failure.Message == "":
		node.Failure.Message = undone + describe(node) + "; check that no script or service changes it"
	}
	return false
}

// pass takes a node past its gate. From here on its files are the user's.
func (w World) pass(m *Machine) {
	m.Node.Passed, m.Node.Failure, m.Node.Inventories, m.Node.Laid = true, Failure{}, nil, ""
	w.noteInventories(m, w.nodePlan(m))
	if m.Node.Gate != "" {
		w.emit(m, "bootstrapped", "bootstrap %q has succeeded", m.Node.Gate)
	}
}

// afterGate returns the action of a node that has passed.
func (w World) afterGate(m *Machine, r Report) Action {
	failure := m.Node.Failure
	action := w.probe(m, r.Probed)
	hasOrders := len(w.orders(m)) > 0
	if hasOrders && !r.Probed {
		m.Node.Failure = failure // which may be of its last try
	}
	switch {
	case w.mayRoll(m, r):
		return TakeTurn
	case hasOrders && w.mayCollect(m):
		return Collect
	}
	return action
}

func (w World) probe(m *Machine, passed bool) Action {
	node := &m.Node
	b := w.Definitions.Bootstrap(node.Gate)
	switch {
	case node.Ready:
	case b == nil && node.Gate != "":
		return Wait // the probe went with the definition
	case b != nil && b.Ready != "" && !passed:
		return Probe
	default:
		node.Ready = true
		w.emit(m, "ready", "ready")
	}
	node.Failure = Failure{}
	return Wait
}

// String returns the message, followed by the log on lines of its own.
func (f Failure) String() string { return f.Message + prefixed("\n", f.Log) }
