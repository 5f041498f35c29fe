package lifecycle

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/pilotlight-boot/pilotlight/assets"
	"github.com/pilotlight-boot/pilotlight/groups"
)

// Scope names the machines of a rollout. It has a bootstrap or a profile, and only the latest rollout of each is kept.
type Scope struct {
	Bootstrap string `json:"bootstrap,omitempty" doc:"Roll out to the members of this bootstrap."`
	Profile   string `json:"profile,omitempty" doc:"Or to the machines of this profile."`
}

// Key returns "bootstrap/ID" or "profile/ID".
func (s Scope) Key() string {
	if s.Profile != "" {
		return "profile/" + s.Profile
	}
	return "bootstrap/" + s.Bootstrap
}

func (s Scope) String() string {
	if s.Profile != "" {
		return fmt.Sprintf("profile %q", s.Profile)
	}
	return fmt.Sprintf("bootstrap %q", s.Bootstrap)
}

// command returns the command line that does something to the scope's rollout.
func (s Scope) command(verb string) string {
	return "pilotlight rollout " + verb + " " + s.Bootstrap + prefixed("--profile ", s.Profile)
}

// DefaultProbeSeconds is how long a member has to pass its probe, once its files have changed.
const DefaultProbeSeconds = 120

// RolloutOptions are what an operator asks of a rollout.
type RolloutOptions struct {
	Scope
	MaxUnavailable int  `json:"max_unavailable,omitempty" minimum:"0" doc:"How many machines may be down at once, those that are down already included. By default 1."`
	Reprovision    bool `json:"reprovision,omitempty" doc:"Take the machines that are outdated, and provision them again. An installer then overwrites their disks."`
	Agents         bool `json:"agents,omitempty" doc:"Also take the machines whose only change is that their agent is not this server's."`
	ProbeSeconds   int  `json:"probe_seconds,omitempty" minimum:"0" maximum:"86400" doc:"How long a machine has to pass its probe, before it gets its old files back. By default 120."`
}

// RolloutState is how far a rollout has come.
type RolloutState string

const (
	// RolloutPlanned is a preview, which is not stored.
	RolloutPlanned RolloutState = "planned"
	RolloutRunning RolloutState = "running"
	RolloutPaused  RolloutState = "paused"
	// RolloutStopped has met a failure. It may be resumed, and a new rollout may take its place.
	RolloutStopped   RolloutState = "stopped"
	RolloutDone      RolloutState = "done"
	RolloutCancelled RolloutState = "cancelled"
)

// RolloutStates returns the states of a stored rollout.
func RolloutStates() []RolloutState {
	return []RolloutState{RolloutRunning, RolloutPaused, RolloutStopped, RolloutDone, RolloutCancelled}
}

// Rollout is the part of a rollout's record that changes. What each machine has done is in the machine's own.
type Rollout struct {
	RolloutOptions
	// Number counts the scope's rollouts. Request is the key of the request that started it, if that had one.
	Number  int          `json:"number"`
	Request string       `json:"request,omitempty"`
	State   RolloutState `json:"state"`
	Actor   string       `json:"actor,omitempty"`
	Started time.Time    `json:"started"`
	// Changed is when it last changed its state, or a turn ended.
	Changed time.Time `json:"changed"`
	// Next are the first few machines that wait for their turn, in order.
	Next []groups.MAC `json:"next,omitempty"`
	// Failure says why it has stopped, and FailedTurn is the ticket of the turn that failed, if one did.
	Failure    Failure `json:"failure,omitzero"`
	FailedTurn string  `json:"failed_turn,omitempty"`
}

func (r Rollout) over() bool {
	return r.State != RolloutRunning && r.State != RolloutPaused && r.State != RolloutStopped
}

// Binding is what a rollout began with. It changes only when the rollout ends, and then loses the contents.
type Binding struct {
	// Members are the records, in order, of the scope's machines that had come up. Gates are their bootstraps.
	Members []groups.MAC `json:"members,omitempty"`
	Gates   []string     `json:"gates,omitempty"`
	// Small is true if those machines are so few that all of them can report before each turn.
	Small   bool             `json:"small,omitempty"`
	Targets []Target         `json:"targets,omitempty"`
	LeftOut []RolloutMachine `json:"left_out,omitempty"`
	// Places has the index of each target.
	Places map[groups.MAC]int `json:"places,omitempty"`
	// Bundles has the targets' bundles by their PinKey. Large has the digests of the contents that those lack.
	Bundles map[string]assets.Pinned `json:"bundles,omitempty"`
	Large   []string                 `json:"large,omitempty"`
}

// Target is a machine that a rollout is to take.
type Target struct {
	MAC     groups.MAC `json:"mac"`
	Group   string     `json:"group"`
	Attempt int        `json:"attempt"`
	// From is the revision that it had, and Revision the one that it is to have.
	From     string   `json:"from,omitempty"`
	Revision string   `json:"revision,omitempty"`
	Bundles  []string `json:"bundles,omitempty"`
	// Agent is set if it is taken only to replace that agent.
	Agent string `json:"agent,omitempty"`
	// Origins are those of its installer and its system, in a rollout that reprovisions.
	Origins [2]Origin `json:"origins,omitzero"`
	// Outcome is set when the rollout ends.
	Outcome Progress `json:"outcome,omitempty"`
}

// isSmall reports whether each turn may look at every machine, and wake them all. A large rollout
// leaves its line-up to AdvanceRollouts.
func (v View) isSmall(r Rollout) bool { return v.Records.Binding(r.Key()).Small }

func (b *Binding) target(mac groups.MAC) *Target {
	if i, found := b.Places[mac]; found {
		return &b.Targets[i]
	}
	return nil
}

func (b *Binding) add(t Target) {
	if b.Places == nil {
		b.Places = map[groups.MAC]int{}
	}
	b.Places[t.MAC], b.Targets = len(b.Targets), append(b.Targets, t)
}

func (b *Binding) hasMember(mac groups.MAC) bool {
	_, found := slices.BinarySearch(b.Members, mac)
	return found
}

// Progress is how far a rollout has come with one machine.
type Progress string

const (
	Pending Progress = "pending"
	InTurn  Progress = "in-turn"
	Updated Progress = "updated"
	// Skipped is a machine that was forgotten, reset or provisioned again by other means.
	Skipped Progress = "skipped"
)

func (v View) progress(r Rollout, t *Target) Progress {
	return progressOf(r, t, v.Records.Machine(t.MAC))
}

func progressOf(r Rollout, t *Target, m *Machine) Progress {
	switch {
	case t.Outcome != "":
		return t.Outcome
	case m == nil:
		return Skipped
	case m.Roll.isOf(r), r.Reprovision && m.Attempt > t.Attempt && !m.Node.Ready:
		return InTurn
	case r.Reprovision && m.Attempt > t.Attempt:
		return Updated
	case m.Attempt != t.Attempt || !m.Node.Passed:
		return Skipped
	case r.Reprovision, m.Node.Confirmed == t.From && (t.From != t.Revision || m.Node.Agent == t.Agent):
		return Pending
	case m.Node.Confirmed == t.Revision:
		return Updated
	}
	return Skipped
}

// lineUp returns the machines that come next. Those that are down already come first, as they cost nothing to take.
func (v View) lineUp(r Rollout) (next []groups.MAC, finished bool) {
	var down, up []groups.MAC
	finished = true
	room, targets := 2*r.MaxUnavailable, v.Records.Binding(r.Key()).Targets
	for i := range targets {
		p, m := v.progress(r, &targets[i]), v.Records.Machine(targets[i].MAC)
		finished = finished && p != Pending && p != InTurn
		switch {
		case p != Pending || len(up) >= room && !m.knownDown() || v.unreachable(m) != "":
		case m.knownDown():
			down = append(down, m.MAC)
		default:
			up = append(up, m.MAC)
		}
	}
	next = append(down, up...)
	return next[:min(len(next), room)], finished
}

// unreachable says why a machine cannot be given its turn, or returns "".
func (v View) unreachable(m *Machine) string {
	switch {
	case m.Node.Stopped:
		return "its agent was stopped"
	case v.health(m) == Silent:
		return "it is silent"
	case v.memberPlan(m) == nil:
		return "its group is gone, names another bootstrap, or has a stricter release"
	}
	return ""
}

// RolloutsDue reports whether AdvanceRollouts would change anything.
func (v View) RolloutsDue() bool {
	for r := range v.Records.Rollouts() {
		if r.State != RolloutRunning {
			continue
		}
		if next, finished := v.lineUp(r); finished || !slices.Equal(next, r.Next) {
			return true
		}
	}
	return false
}

// AdvanceRollouts follows what no turn reveals, such as the silence of the machine that was next.
func (w World) AdvanceRollouts() {
	for _, r := range w.rollouts() {
		if r.State == RolloutRunning {
			w.advanceRollout(r, false)
		}
	}
}

// advanceRollout stores a running rollout with its next machines, or ends it.
func (w World) advanceRollout(r Rollout, changed bool) {
	next, finished := w.lineUp(r)
	switch {
	case finished:
		w.endRollout(r, RolloutDone, "it is done")
	case changed || !slices.Equal(next, r.Next):
		r.Next = next
		w.Changes.PutRollout(r)
	}
}

func (v View) rollouts() []Rollout {
	return slices.SortedFunc(v.Records.Rollouts(), func(a, b Rollout) int { return cmp.Compare(a.Key(), b.Key()) })
}

// setState stores the rollout with an event of the kind "rollout-" and the verb.
func (w World) setState(r *Rollout, state RolloutState, verb, message string) {
	r.State, r.Changed, r.Next = state, w.Now, nil
	w.Changes.PutRollout(*r)
	w.Changes.Emit(Event{
		Time: w.Now, Kind: RolloutEvent + verb, Bootstrap: r.Bootstrap, Rollout: r.Key(), Actor: w.Actor,
		Message: fmt.Sprintf("the rollout to %s: %s", r.Scope, message),
	})
}

// RolloutEvent begins the kind of each event of a rollout as a whole.
const RolloutEvent = "rollout-"

func (w World) endRollout(r Rollout, state RolloutState, message string) {
	binding := w.Records.Binding(r.Key())
	ended := &Binding{LeftOut: binding.LeftOut}
	for _, t := range binding.Targets {
		outcome := Target{MAC: t.MAC, Group: t.Group, Attempt: t.Attempt}
		if p := w.progress(r, &t); p == InTurn { // which goes on, and is then followed as before
			outcome.From, outcome.Revision, outcome.Agent = t.From, t.Revision, t.Agent
		} else {
			outcome.Outcome = p
		}
		ended.add(outcome)
	}
	w.Changes.PutBinding(r.Key(), ended)
	w.setState(&r, state, string(state), message)
}

// stopRollout keeps the first failure. A later word on the same turn replaces it, and is not an event.
func (w World) stopRollout(r Rollout, ticket string, failure Failure) {
	switch {
	case r.over():
	case r.State != RolloutStopped:
		r.Failure, r.FailedTurn = failure, ticket
		w.setState(&r, RolloutStopped, "stopped", "it has stopped: "+failure.String())
	case ticket != "" && r.FailedTurn == ticket && r.Failure != failure:
		r.Failure = failure
		w.Changes.PutRollout(r)
	}
}

// stopRollouts is for restored records, whose rollouts may have been cancelled since.
func (w World) stopRollouts() {
	for _, r := range w.rollouts() {
		w.stopRollout(r, "", Failure{Message: "the records were restored, and it may have been cancelled since"})
	}
}

// RolloutAction is what an operator can do to a rollout that has started.
type RolloutAction string

const (
	PauseRollout  RolloutAction = "pause"
	ResumeRollout RolloutAction = "resume"
	CancelRollout RolloutAction = "cancel"
)

// ActOnRollout is idempotent. If number is not zero, it must be that of the rollout. A turn that has begun to
// change files always runs to its end.
func (w World) ActOnRollout(scope Scope, action RolloutAction, number int) error {
	r := w.Records.Rollout(scope.Key())
	switch {
	case number != 0 && number != r.Number:
		return refuse("nothing was done, because another rollout to %s has started since you looked; look again", scope)
	case action == CancelRollout && r.State == RolloutCancelled:
	case r.over():
		return refuse("the rollout to %s is %s, so there is nothing to %s", scope, cmp.Or(r.State, "unknown"), action)
	case action == CancelRollout:
		w.endRollout(r, RolloutCancelled, "it was cancelled")
	case action == PauseRollout && r.State == RolloutRunning:
		w.setState(&r, RolloutPaused, "paused", "it was paused")
	case action == ResumeRollout && r.State != RolloutRunning:
		r.Failure, r.FailedTurn = Failure{}, ""
		w.setState(&r, RolloutRunning, "resumed", "it was resumed")
		w.advanceRollout(r, false)
	}
	return nil
}

// moveInRollouts follows a record to its new address.
func (w World) moveInRollouts(from, to groups.MAC) {
	for _, r := range w.rollouts() {
		binding := *w.Records.Binding(r.Key())
		if !binding.hasMember(from) && binding.target(from) == nil {
			continue
		}
		binding.Members, binding.Targets = slices.Clone(binding.Members), slices.Clone(binding.Targets)
		if i, found := slices.BinarySearch(binding.Members, from); found {
			binding.Members[i] = to
			slices.Sort(binding.Members)
		}
		if t := binding.target(from); t != nil {
			binding.Places = maps.Clone(binding.Places)
			t.MAC, binding.Places[to] = to, binding.Places[from]
			delete(binding.Places, from)
		}
		w.Changes.PutBinding(r.Key(), &binding)
	}
}
