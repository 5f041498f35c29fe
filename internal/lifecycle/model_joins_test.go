package lifecycle_test

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/pilotlight-boot/pilotlight/assets"
	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/profiles"
)

const (
	joinHistories = 3_000
	controllers   = 4
	crewSize      = controllers + 2
	tokenAge      = 10 * time.Minute
)

// crew is one history of a cluster with outputs and a join. Its oracle goes by what happened on the machines:
//
//  1. One member joins at a time, and none before the success and all its outputs.
//  2. The cluster is initialised once.
//  3. An output that was acknowledged is kept until a newer one or a reset.
//  4. An output goes only to a worker whose bundle names it or to the joiner, and is never too old.
//  5. Once the faults stop, a member that always fails keeps no other from becoming ready.
type crew struct {
	lifecycle.World
	play
	records        *records
	members        [crewSize]member
	wire           []func()
	serial         int
	lossy, failing int

	// generation counts the resets, and generations has its value when each grant was given.
	generation  int
	generations map[string]int
	initialised bool
	kept        map[string]value
}

// value is an output as a member made it.
type value struct {
	text               string
	serial, generation int
	at                 time.Time
}

func (c *crew) collected() bool { return len(c.kept) == 2 }

// crewDefinitions has workers that wait for the control plane's output, and with after for its readiness too.
func crewDefinitions(t *testing.T, after ...string) draft {
	d := newDraft()
	d.Profiles["node"] = &profiles.Profile{ID: "node"}
	d.Bootstraps["control"] = &lifecycle.Bootstrap{
		ID: "control", Members: 2, MinReady: 1, Command: "init", Join: "join", Ready: "probe",
		Outputs: map[string]lifecycle.Recipe{"admin": {Path: "/etc/admin"}, "token": {Command: "token", MaxAge: tokenAge.String()}},
	}
	d.Bootstraps["workers"] = &lifecycle.Bootstrap{ID: "workers", Members: 1, Runs: lifecycle.RunsEach, Command: "join", After: after}
	bundle := assets.Bundle{ID: "token", Files: []assets.File{{Path: keyPath, Output: "control/token", Attributes: assets.Attributes{Mode: "0644"}}}}
	d.Bundles["token"] = bundle.Resolve(assets.Sources{}, func(field, message string) { t.Fatalf("%s: %s", field, message) })
	for i := range crewSize {
		g := &groups.Group{ID: "node" + strconv.Itoa(i), Selector: labelsOf(i), Profile: "node", Bootstrap: "control"}
		if i >= controllers {
			g.Bootstrap, g.Bundles = "workers", []string{"token"}
		}
		d.Groups[g.ID] = g
	}
	return d
}

func (c *crew) judgeDelivery(name string, made value, err error) {
	switch old, had := c.kept[name]; {
	case err != nil:
		c.reach(true, "refused an output that came late or twice")
	case made.generation != c.generation:
		c.breach("rule 3: %s is from a cluster that was reset, and was accepted", made.text)
	case made.serial <= old.serial:
		c.breach("rule 3: %s took the place of %s", made.text, old.text)
	default:
		c.kept[name] = made
		c.reach(had, "made an output anew")
	}
}

func (c *crew) judgeToken(who, text string) {
	if token := c.kept["token"]; !c.collected() || text != token.text || c.Now.Sub(token.at) > tokenAge {
		c.breach("rule 4: %s has %q, and the token is %q of %s", who, text, token.text, token.at.Format(time.TimeOnly))
	}
}

func (c *crew) judgeAnswer(m *member, r lifecycle.Report, file string, answer lifecycle.Answer) {
	if generation, given := c.generations[r.Succeeded]; given && generation == c.generation && answer.Stage != "" && !m.isWorker() {
		c.initialised = true
	}
	if answer.Grant != "" && !m.isWorker() {
		c.generations[answer.Grant] = c.generation
	}
	switch {
	case answer.Action == lifecycle.Run && m.isWorker():
		c.judgeToken("a worker that is to run", file)
		c.reach(true, "gave a worker its output")
	case answer.Action == lifecycle.Run && c.initialised:
		c.breach("rule 2: node%d is to initialise the cluster again", m.index)
	case answer.Action == lifecycle.Join:
		c.judgeJoin(m, answer)
	case answer.Stage.Reached(lifecycle.Bootstrapped) && !m.isWorker() && (m.inCluster != c.generation+1 || !c.collected()):
		if m.key != "" && m.attempt == c.records.Machine(macOf(m.index)).Attempt { // or else the report is an earlier system's
			c.breach("rule 1: node%d has passed, and has not joined or the outputs are missing", m.index)
		}
	}
}

func (c *crew) judgeJoin(m *member, answer lifecycle.Answer) {
	if !c.initialised || !c.collected() || len(answer.Outputs) != 2 {
		c.breach("rule 1: node%d is to join before the success or its outputs", m.index)
		return
	}
	c.judgeToken("a joiner", string(answer.Outputs[1].Value))
	for i := range c.members {
		other := &c.members[i]
		if other != m && (other.running == answer.Grant || other.late != nil && other.late.Grant == answer.Grant) {
			c.breach("rule 1: node%d is to join while node%d does", m.index, i)
		}
	}
	c.reach(true, "had a member join")
	c.reach(m.attempt > 1, "had a reprovisioned member join")
}

// judgeRecords compares what would be durable with what was acknowledged, and asks what each node could fetch.
func (c *crew) judgeRecords() {
	stored := slices.Collect(c.records.Outputs())
	if len(stored) != len(c.kept) || slices.ContainsFunc(stored, func(o *lifecycle.Output) bool { return string(o.Value) != c.kept[o.Name].text }) {
		c.breach("rule 3: %d outputs are stored, and they are not %v", len(stored), c.kept)
	}
	gate, m := c.records.Gate("control"), &c.members[c.rng.IntN(crewSize)]
	for _, o := range stored {
		_, blob := c.Fetchable(macOf(m.index), m.key, o.SHA256)
		if blob != nil && (!c.collected() || gate.Holder.MAC != macOf(m.index) && (!m.isWorker() || o.Name != "token")) {
			c.breach("rule 4: node%d can fetch %s", m.index, o.Name)
		}
	}
	if c.chance(10) && !c.collected() && c.Bootstrap("control").Success.MAC != "" {
		c.breach("rule 1: it counts as succeeded without its outputs")
	}
}

func (c *crew) reprovision(m *member) {
	c.note("node%d is reprovisioned", m.index)
	if err := c.Reprovision(macOf(m.index), "", nil); err != nil {
		c.breach("%v", err)
	}
}

// wipe boots a machine from the network, if it has been reprovisioned.
func (c *crew) wipe(m *member) {
	if m.key != "" && m.attempt != c.records.Machine(macOf(m.index)).Attempt {
		c.note("node%d is installed again", m.index)
		*m = member{index: m.index, broken: m.broken}
	}
}

func (c *crew) reset() {
	c.note("the cluster is reset")
	if err := c.Reset("control", true, nil); err != nil {
		c.breach("%v", err)
	}
	c.reach(len(c.kept) > 0, "reset a cluster that had outputs")
	c.generation, c.initialised, c.kept = c.generation+1, false, map[string]value{}
}

func (c *crew) faults() []func(*member) {
	reprovision := func(m *member) {
		c.reach(isJoin(m.running), "reprovisioned a member in mid-join")
		c.reprovision(m)
	}
	crash := func(m *member) {
		c.note("node%d loses power", m.index)
		c.reach(c.initialised && !c.collected() && m.inCluster > 0, "cut the holder's power before its outputs")
		m.cutPower()
	}
	return []func(*member){
		reprovision, crash, crash,
		func(m *member) {
			m.cutOff = !m.cutOff
			c.note("node%d is cut off: %t", m.index, m.cutOff)
			c.reach(isJoin(m.running), "cut a member off in mid-join")
		},
		func(*member) {
			c.pass(pick(c.rng, 30*time.Second, 2*time.Minute, 11*time.Minute, 14*time.Minute, time.Hour))
		},
		func(*member) {
			c.note("the server restarts")
			if err := c.records.restart(); err != nil {
				c.breach("%v", err)
			}
		},
		func(*member) {
			if text, waiting := c.ReadOutput("control", "token"); waiting == "" {
				c.judgeToken("an operator", string(text))
			}
		},
		func(*member) {
			if c.chance(20) {
				c.reset()
			}
		},
	}
}

func playJoins(seed uint64, definitions lifecycle.Definitions, trace []string) *play {
	c := &crew{records: &records{}, generations: map[string]int{}, kept: map[string]value{}}
	c.play = newPlay(rand.NewPCG(seed, 3), &c.Now, trace)
	c.World = lifecycle.World{View: lifecycle.View{Definitions: definitions, Records: c.records, Now: epoch()}, Changes: c.records}
	for i := range c.members {
		c.members[i].index = i
	}
	c.members[0].broken = c.chance(40)
	c.lossy, c.failing = pick(c.rng, 0, 5, 15), pick(c.rng, 0, 20, 40)
	all := c.faults()
	faults := []func(*member){pick(c.rng, all...), pick(c.rng, all...), pick(c.rng, all...), pick(c.rng, all...)}
	for steps := 60 + c.rng.IntN(200); steps > 0 && c.failure == ""; steps-- {
		c.pass(time.Second / 4)
		switch m := &c.members[c.rng.IntN(crewSize)]; {
		case c.chance(6):
			pick(c.rng, faults...)(m)
		case len(c.wire) > 0 && c.chance(10):
			i := c.rng.IntN(len(c.wire))
			c.wire[i]()
			c.wire = slices.Delete(c.wire, i, i+1)
		case c.chance(15):
			c.wipe(m)
		default:
			c.step(m)
		}
		c.judgeRecords()
	}
	c.settle()
	return &c.play
}

// settle ends the faults, except that a broken member stays broken, and that one other may stay off for good.
func (c *crew) settle() {
	c.note("the faults stop")
	c.lossy, c.failing, c.wire = 0, 0, nil
	live := []*member{}
	for i := range c.members {
		m := &c.members[i]
		m.cutOff = false
		if isJoin(m.running) && !m.broken && len(live) == i && c.chance(50) {
			c.note("node%d dies in mid-join", i)
			c.reach(true, "lost a member for good in mid-join")
			m.cutPower()
			continue
		}
		live = append(live, m)
	}
	var unready []lifecycle.MachineStatus
	for round := 1; round < 200 && c.failure == ""; round++ {
		c.pass(10 * time.Second)
		for _, m := range live {
			c.wipe(m)
			c.step(m)
			c.judgeRecords()
		}
		if round%10 != 0 {
			continue
		}
		c.help(live)
		unready = nil
		for _, m := range live {
			if s := c.Machines(macOf(m.index))[0]; s.Behind {
				c.breach("rule 4: node%d is behind", m.index)
			} else if s.Stage != lifecycle.Ready && !m.broken {
				unready = append(unready, s)
			}
		}
		if unready == nil {
			c.reach(c.members[0].broken && c.members[0].passed == "", "finished beside a member that never joins")
			return
		}
	}
	if c.failure == "" {
		c.breach("rule 5: %s is stuck, as %s; the bootstrap %s", unready[0].Group, unready[0].Waiting, c.Bootstrap("control").Summary)
	}
}

// help does what the status asks for, if the machines show that it is needed.
func (c *crew) help(live []*member) {
	status := c.Bootstrap("control")
	able := slices.ContainsFunc(live, func(m *member) bool {
		return !m.isWorker() && m.inCluster == c.generation+1 && (!m.broken || !c.collected())
	})
	switch {
	case !c.initialised && strings.Contains(status.Problem, "bootstrap release"):
		c.note("its holder was reprovisioned, and the grant is released")
		_ = c.ReleaseGrant("control", nil)
	case c.initialised && !able && slices.ContainsFunc(status.Outputs, func(o lifecycle.OutputStatus) bool { return o.State == lifecycle.OutputWanted }):
		c.members[0].broken = false
		c.reach(true, "lost every member that could make an output")
		c.reset()
	}
}

// TestModelOfOutputsAndJoins plays random histories of four controllers and two workers.
func TestModelOfOutputsAndJoins(t *testing.T) {
	t.Parallel()
	editions := []lifecycle.Definitions{link(t, crewDefinitions(t)), link(t, crewDefinitions(t, "control"))}
	playHistories(t, joinHistories, func(seed uint64, trace []string) *play { return playJoins(seed, editions[seed%2], trace) },
		"had a member join", "failed a join", "had a reprovisioned member join", "reprovisioned a member in mid-join",
		"cut a member off in mid-join", "lost a member for good in mid-join", "finished beside a member that never joins",
		"gave a worker its output", "made an output anew", "failed to make an output", "refused an output that came late or twice",
		"cut the holder's power before its outputs", "lost every member that could make an output", "reset a cluster that had outputs")
}
