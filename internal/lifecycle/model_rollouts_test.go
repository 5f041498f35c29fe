package lifecycle_test

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/profiles"
)

const (
	rolloutHistories = 1_000
	keepers          = 5
	// The files have the versions 0 to brokenFiles. With that one, no probe passes.
	brokenFiles = 3
	keptAgent   = "an-agent"
)

// keep is one history of a cluster that is ready, and is then rolled out to. Its oracle goes by what happened
// on the machines, and by what their reports have shown:
//
//  1. No more than max-unavailable machines are down by a rollout's doing.
//  2. A machine is taken only if fewer than max-unavailable others are down, and min_ready of them are up. One
//     that has not reported since the last turn ended, or for a minute, is not up.
//  3. The bootstrap never runs again, and a machine loses its system only in a rollout that reprovisions.
//  4. A machine fetches files only in its turn, and gets those that the rollout began with.
//  5. No turn begins in a rollout that is paused, cancelled or has met a failure, and no second one starts beside it.
//  6. Once the faults stop, two rollouts give every machine its files and its kernel.
type keep struct {
	lifecycle.World
	play
	records  *records
	machines [keepers]keeper
	editions map[keptEdition]lifecycle.Definitions
	now      keptEdition
	// lossy and failing are chances in 100.
	lossy, failing, serial int
	wire                   []func()

	initialised bool
	rollout     wish
	// limits and promised have the max-unavailable and the file of each turn, by its ticket.
	limits   map[string]int
	promised map[string]string
}

type keptEdition struct{ files, kernel, minReady int }

// wish is the latest rollout, as its operator knows it.
type wish struct {
	lifecycle.RolloutOptions
	keptEdition
	// open is true until it is cancelled, and going only while it may begin turns.
	open, going bool
	// since is when it started or resumed, or its last turn ended.
	since   time.Time
	tickets []string
	// failed are the turns whose failure has been reported.
	failed []string
}

func keptEditions(t *testing.T) map[keptEdition]lifecycle.Definitions {
	editions := map[keptEdition]lifecycle.Definitions{}
	for i := range (brokenFiles + 1) * 2 * 3 {
		e, d := keptEdition{i / 6, i % 2, []int{0, 3, 4}[i/2%3]}, newDraft()
		d.Bundles["key"] = keyBundle(t, "key", secret(e.files))
		d.Profiles["node"] = &profiles.Profile{
			ID: "node", Bundles: []string{"key"}, Boot: profiles.Boot{Kernel: "http://example.com/" + strconv.Itoa(e.kernel)},
		}
		d.Bootstraps["control"] = &lifecycle.Bootstrap{
			ID: "control", Members: keepers, MinReady: e.minReady,
			Command: "init", Join: "join", Ready: "probe", Health: "check", Drain: "drain",
		}
		for n := range keepers {
			id := "node" + strconv.Itoa(n)
			d.Groups[id] = &groups.Group{ID: id, Selector: labelsOf(n), Profile: "node", Bootstrap: "control"}
		}
		editions[e] = link(t, d)
	}
	return editions
}

// sight says which machines could be taken for up.
type sight [keepers]bool

func (k *keep) look() (up sight) {
	for i := range k.machines {
		m := &k.machines[i]
		granted := m.late != nil && m.late.Action == lifecycle.TakeTurn
		// A report that was on its way when the turn ended shows as much as one that was sent just after.
		up[i] = m.taken == 0 && !granted && m.ready && !m.saidSick &&
			!m.heard.Before(k.rollout.since) && k.Now.Sub(m.heard) <= time.Minute
	}
	return up
}

func (k *keep) judgeTaking(m *keeper, before sight, what string) {
	up, w := 0, k.rollout
	for i, isUp := range before {
		if isUp && i != m.index {
			up++
		}
	}
	switch down := keepers - 1 - up; {
	case !w.going:
		k.breach("rule 5: node%d %s, and the rollout is not to go on", m.index, what)
	case down >= w.MaxUnavailable:
		k.breach("rule 2: node%d %s with %d others down, and max-unavailable is %d", m.index, what, down, w.MaxUnavailable)
	case up < k.now.minReady && (w.Reprovision || m.ready && !m.saidSick):
		k.breach("rule 2: node%d %s with %d others up, and min_ready is %d", m.index, what, up, k.now.minReady)
	default:
		k.reach(down > 0, "took a machine while another was down")
		k.reach(m.saidSick, "took a machine that was failing")
	}
}

func (k *keep) judgeRebuild(m *keeper, before sight) {
	k.judgeTaking(m, before, "is reprovisioned")
	if w := k.rollout; !w.Reprovision || m.roll.outcome != lifecycle.RollDone || m.kernel == w.kernel || w.kernel != k.now.kernel {
		k.breach("rule 3: node%d is reprovisioned, with kernel %d and the turn %+v", m.index, m.kernel, m.roll)
	}
	m.ready = false
	k.reach(true, "reprovisioned a machine")
}

func (k *keep) judgeAnswer(m *keeper, r lifecycle.Report, answer lifecycle.Answer, before sight) {
	if answer.Stage == "" {
		return
	}
	w := &k.rollout
	m.heard, m.ready = k.Now, answer.Stage == lifecycle.Ready
	if answer.Action != lifecycle.TakeTurn { // which withdraws the check
		m.currentCheck = answer.Check.ID
	}
	switch {
	case r.Roll.Outcome == lifecycle.RollUnready && answer.Ended != "":
		m.saidSick = true
	case r.Checked != "" && r.Checked == m.currentCheck:
		m.saidSick = r.Unhealthy.Message != ""
	}
	if m.ready && r.Roll.Ticket == "" && m.roll.Ticket == "" && r.Checked != "" && !m.saidSick {
		m.taken = 0 // it is back from a reprovision
	}
	if ticket := r.Roll.Ticket; r.Roll.Failure.Message != "" && slices.Contains(w.tickets, ticket) && !slices.Contains(w.failed, ticket) {
		w.going, w.failed = false, append(w.failed, ticket)
	}
	if answer.Ended != "" && m.roll.Ticket == answer.Ended {
		m.taken = 0 // a drained machine that is let go is the operator's
	}
	k.initialised = k.initialised || r.Succeeded != ""
	switch {
	case answer.Action == lifecycle.Run && k.initialised:
		k.breach("rule 3: node%d is to run the bootstrap again", m.index)
	case answer.Action == lifecycle.Repair && m.passed != "":
		k.breach("rule 4: node%d is to lay out its files after its gate", m.index)
	case answer.Action == lifecycle.TakeTurn:
		k.judgeTaking(m, before, "gets its turn")
		ticket := answer.Roll.Ticket
		k.limits[ticket], k.promised[ticket], w.tickets = w.MaxUnavailable, secret(w.files), append(w.tickets, ticket)
	}
}

// judgeRecords follows the turns that have ended, and asks what one node could fetch.
func (k *keep) judgeRecords() {
	taken, limit := 0, 0
	for i := range k.machines {
		if m := &k.machines[i]; m.taken > 0 {
			taken, limit = taken+1, max(limit, m.taken)
		}
	}
	if taken > limit {
		k.breach("rule 1: %d machines are down by our doing, and max-unavailable is %d", taken, limit)
	}
	k.reach(taken > 1, "had two machines in their turn")
	m := &k.machines[k.rng.IntN(keepers)]
	if manifest, _ := k.Fetchable(macOf(m.index), m.key, ""); manifest != nil && m.passed != "" &&
		k.records.Machine(macOf(m.index)).Roll.Ticket == "" {
		k.breach("rule 4: node%d can fetch its files outside a turn", m.index)
	}
}

func (k *keep) follow(e lifecycle.Event) {
	k.note("  event: %s %s", e.Machine, e.Message)
	if e.Kind == "turn-done" && slices.Contains(k.rollout.tickets, k.records.Machine(e.Machine).Roll.Ticket) && k.rollout.going {
		k.rollout.since = k.Now
	}
}

func (k *keep) edit(e keptEdition) {
	k.note("the definitions are now %+v", e)
	k.now, k.Definitions = e, k.editions[e]
}

func keptScope() lifecycle.Scope { return lifecycle.Scope{Bootstrap: "control"} }

func (k *keep) start(o lifecycle.RolloutOptions) {
	was := k.records.Rollout(k.rollout.Key()).State
	status, err := k.StartRollout(o, k.PlanRollout(o).Basis, "")
	k.note("a rollout %+v %s; error %v", o, status.Summary, err)
	switch busy := was == lifecycle.RolloutRunning || was == lifecycle.RolloutPaused; {
	case err != nil:
		k.reach(busy, "refused a second rollout")
	case status.Total == 0 && !busy:
		k.rollout.open = k.rollout.open && k.records.Rollout(k.rollout.Key()).State == lifecycle.RolloutStopped
	case status.Total == 0:
	case busy:
		k.breach("rule 5: a second rollout has started")
	default:
		k.rollout = wish{RolloutOptions: o, keptEdition: k.now, open: true, going: true, since: k.Now}
	}
}

func (k *keep) act(action lifecycle.RolloutAction) {
	w := &k.rollout
	was := k.records.Rollout(w.Key()).State
	err := k.ActOnRollout(w.Scope, action, 0)
	k.note("the operator says %s: error %v", action, err)
	if err != nil {
		return
	}
	w.open = w.open && action != lifecycle.CancelRollout
	if w.going = w.open && action == lifecycle.ResumeRollout; was != lifecycle.RolloutRunning {
		w.since = k.Now
	}
	k.reach(was == lifecycle.RolloutStopped && w.going, "resumed a rollout that had stopped")
}

func (k *keep) startAny() {
	e := k.now
	o := lifecycle.RolloutOptions{Scope: keptScope(), MaxUnavailable: pick(k.rng, 1, 1, 2, 3), Reprovision: k.chance(35)}
	if k.chance(20) {
		o.Scope = lifecycle.Scope{Profile: "node"}
	}
	if o.Reprovision {
		e.kernel, e.files = 1-e.kernel, e.files%brokenFiles
	} else {
		e.files = (e.files + 1 + k.rng.IntN(brokenFiles)) % (brokenFiles + 1)
	}
	k.edit(e)
	k.start(o)
}

// pass lets time go by. A request or an answer does not outlive its connection.
func (k *keep) pass(d time.Duration) {
	k.Now = k.Now.Add(d)
	if d < 20*time.Second {
		return
	}
	k.wire = nil
	for i := range k.machines {
		k.machines[i].late = nil
	}
}

func (k *keep) faults() []func(*keeper) {
	power := func(m *keeper) {
		k.note("node%d is switched on: %t", m.index, m.off)
		k.reach(m.taken > 0, "cut a machine's power in its turn")
		if m.off {
			m.off = false
		} else {
			m.cutPower()
			m.off = k.chance(40)
		}
	}
	return []func(*keeper){
		power, power,
		func(m *keeper) { m.cutOff = !m.cutOff; k.note("node%d is cut off: %t", m.index, m.cutOff) },
		func(m *keeper) { m.sick = !m.sick; k.note("node%d is sick: %t", m.index, m.sick) },
		func(*keeper) { k.pass(pick(k.rng, 30*time.Second, 70*time.Second, 3*time.Minute)) },
		func(*keeper) {
			k.note("the server restarts")
			k.reach(k.rollout.going, "restarted the server in a rollout")
			if k.Listening = k.Now; k.records.restart() != nil {
				k.breach("the records do not survive a restart")
			}
		},
		func(*keeper) { k.startAny() },
		func(*keeper) {
			k.act(pick(k.rng, lifecycle.PauseRollout, lifecycle.ResumeRollout, lifecycle.ResumeRollout))
		},
		func(*keeper) {
			k.act(lifecycle.CancelRollout)
			k.startAny()
		},
		func(*keeper) { k.edit(keptEdition{k.rng.IntN(brokenFiles), k.now.kernel, pick(k.rng, 0, 3, 4)}) },
	}
}

// tick is the server's own loops.
func (k *keep) tick() {
	k.AdvanceRollouts()
	for i := range keepers {
		k.RecordProblem(macOf(i))
	}
}

// until has every machine step, with no faults, and reports whether the condition came to hold.
func (k *keep) until(holds func() bool) bool {
	for round := 0; round < 300 && k.failure == ""; round++ {
		for i := range k.machines {
			k.pass(time.Second / 4)
			k.step(&k.machines[i])
			k.judgeRecords()
		}
		if k.AdvanceRollouts(); holds() {
			return true
		}
	}
	return false
}

func (k *keep) allHealthy() bool {
	return !slices.ContainsFunc(k.machines[:], func(m keeper) bool {
		return !m.ready || m.roll.Ticket != "" || !k.Healthy(macOf(m.index))
	})
}

// broken counts the machines that were provisioned with files that pass no probe.
func (k *keep) broken() (count int) {
	for i := range k.machines {
		if k.machines[i].text == secret(brokenFiles) {
			count++
		}
	}
	return count
}

func (k *keep) settle() {
	k.note("the faults stop")
	k.lossy, k.failing, k.wire = 0, 0, nil
	k.act(lifecycle.CancelRollout)
	k.edit(keptEdition{k.now.files % brokenFiles, k.now.kernel, k.now.minReady})
	for i := range k.machines {
		m := &k.machines[i]
		m.off, m.cutOff = false, false
	}
	k.until(func() bool { // a turn may still leave a machine sick
		for i := range k.machines {
			k.machines[i].sick = false
		}
		return !slices.ContainsFunc(k.machines[:], func(m keeper) bool {
			return m.passed == "" || m.roll.Ticket != "" || k.Machines(macOf(m.index))[0].Rollout != "" ||
				m.text != secret(brokenFiles) && !k.Healthy(macOf(m.index))
		})
	})
	for _, reprovision := range []bool{false, true} {
		k.start(lifecycle.RolloutOptions{Scope: keptScope(), MaxUnavailable: 1 + k.broken(), Reprovision: reprovision})
		if !k.until(func() bool {
			return k.allHealthy() && k.records.Rollout(keptScope().Key()).State != lifecycle.RolloutRunning
		}) {
			k.breach("rule 6: the rollout %s", k.Rollout(keptScope()).Summary)
		}
	}
	for i := range k.machines {
		m, s := &k.machines[i], k.Machines(macOf(i))[0]
		if m.text != secret(k.now.files) || m.kernel != k.now.kernel || s.Behind || s.Outdated || s.Health != lifecycle.Up {
			k.breach("rule 6: node%d has %q and kernel %d, and is %+v", i, m.text, m.kernel, s)
		}
	}
}

func playRollouts(seed uint64, editions map[keptEdition]lifecycle.Definitions, trace []string) *play {
	k := &keep{records: &records{}, editions: editions, limits: map[string]int{}, promised: map[string]string{}}
	k.play = newPlay(rand.NewPCG(seed, 4), &k.Now, trace)
	k.records.onEvent, k.rollout.Scope = k.follow, keptScope()
	k.World = lifecycle.World{View: lifecycle.View{Records: k.records, Now: epoch(), Host: lifecycle.Host{Agent: keptAgent}}, Changes: k.records}
	k.edit(keptEdition{minReady: pick(k.rng, 0, 3, 4)})
	for i := range k.machines {
		k.machines[i].index = i
	}
	if !k.until(k.allHealthy) {
		k.breach("the cluster does not come up: it %s", k.Bootstrap("control").Summary)
	}
	k.lossy, k.failing = pick(k.rng, 0, 5, 15), pick(k.rng, 0, 0, 15)
	k.startAny()
	all := k.faults()
	faults := []func(*keeper){pick(k.rng, all...), pick(k.rng, all...), pick(k.rng, all...), pick(k.rng, all...)}
	for steps := 100 + k.rng.IntN(300); steps > 0 && k.failure == ""; steps-- {
		k.pass(time.Second / 4)
		switch m := &k.machines[k.rng.IntN(keepers)]; {
		case k.chance(4):
			pick(k.rng, faults...)(m)
		case len(k.wire) > 0 && k.chance(10):
			i := k.rng.IntN(len(k.wire))
			k.wire[i]()
			k.wire = slices.Delete(k.wire, i, i+1)
		case k.chance(8):
			k.tick()
		default:
			k.step(m)
		}
		k.judgeRecords()
	}
	k.settle()
	return &k.play
}

// TestModelOfRollouts plays random histories of five members.
func TestModelOfRollouts(t *testing.T) {
	t.Parallel()
	editions := keptEditions(t)
	playHistories(t, rolloutHistories, func(seed uint64, trace []string) *play { return playRollouts(seed, editions, trace) },
		"had two machines in their turn", "took a machine while another was down", "took a machine that was failing",
		"reprovisioned a machine", "put a machine's files back", "delivered files that had been edited since",
		"cut a machine's power in its turn", "restarted the server in a rollout", "refused a second rollout",
		"resumed a rollout that had stopped")
}
