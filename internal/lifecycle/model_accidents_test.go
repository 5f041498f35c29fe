package lifecycle_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
)

const accidentHistories = 5_000

// safeguard is what a history may do without, to show that the oracle would notice.
type safeguard int

const (
	none safeguard = iota
	diskGuard
	membersReport
)

// rack is one history of accidents. Its oracle goes by what happened on the machines.
type rack struct {
	lifecycle.World
	t        *testing.T
	rng      *rand.Rand
	without  safeguard
	editions rackEditions
	edition  rackEdition
	revision string
	machines [rackSize]server
	serial   int

	records   *records
	authority int
	backups   []backup
	// views are actions that operators have looked at and not yet confirmed.
	views []func()

	// reprovisions counts those of each machine, and spent those that a finished install has used.
	reprovisions, spent [rackSize]int
	resetSince          [rackSize]bool
	// unannounced is true after the records went back without the server being told, and waived
	// after an operator has said that the bootstrap is to run.
	unannounced, waived bool
	rewinds             int
	// resets counts the operators' resets, and generations has the gate's at each grant that was run.
	resets      int
	generations map[string]int

	reached map[string]bool
	failure string
	trace   []string
}

type backup struct {
	records   []byte
	authority int
	waived    bool
}

func (r *rack) note(format string, args ...any) {
	if r.trace != nil && r.failure == "" {
		r.trace = append(r.trace, fmt.Sprintf(format, args...))
	}
}

func (r *rack) breach(format string, args ...any) {
	if r.failure == "" {
		r.failure = fmt.Sprintf(format, args...)
	}
}

func (r *rack) judgeOverwrite(m *server) {
	switch {
	case m.disk == halfWritten:
		r.reached["repeated an install that lost power"] = true
	case m.disk == blank:
	case r.reprovisions[m.index] > r.spent[m.index]:
		r.reached["overwrote a system under a reprovision"] = true
	case r.unannounced && (m.system == nil || !m.system.shown):
		// Nothing can tell records that were copied back from the latest, until a machine does.
	default:
		r.breach("overwrite: node%d's system was overwritten with no reprovision", m.index)
	}
}

func (r *rack) judgeRun(runner *server, grant string) {
	r.reached["ran the bootstrap"] = true
	generation := r.records.Gate("control").Generation
	if generation > r.resets {
		r.breach("rerun: the gate shows %d resets, and operators made %d", generation, r.resets)
	}
	r.generations[grant] = generation
	for i := range r.machines {
		s := r.machines[i].system
		if s == nil || !s.witness || r.reprovisions[i] > r.spent[i] {
			continue
		}
		// Records can be put back that have a reset of the very run which the witness knows of.
		if r.generations[s.witnessed] < generation {
			continue
		}
		// A witness that is not on record is known only through its group.
		_, unknown := r.Entitlement(s.mac, s.key)
		named := r.Definitions.Primary(s.mac) != ""
		switch {
		case unknown == nil && s.testified, !r.waived && unknown != nil && s.testified && named:
			r.breach("rerun: node%d runs the bootstrap after node%d has told of its success", runner.index, i)
		case unknown == nil && s.awaited && !r.waived:
			r.breach("rerun: node%d runs the bootstrap after a restore, before node%d, which knows of its success, has reported", runner.index, i)
		}
	}
}

// rewind activates other records.
func (r *rack) rewind(to backup, announced bool) {
	r.note("the records go back to %s (announced: %t)", to.records, announced)
	*r.records = records{}
	if err := json.Unmarshal(to.records, r.records); err != nil {
		r.t.Fatal(err)
	}
	r.authority, r.unannounced, r.waived, r.views = to.authority, !announced, to.waived && !announced, nil
	r.rewinds++
	if announced {
		r.Restored()
	} else {
		r.Now = r.Now.Add(2 * time.Minute)
	}
	for i := range r.machines {
		if s := r.machines[i].system; s != nil {
			s.shown, s.testified, s.awaited = false, false, announced && s.witness
		}
	}
}

func (r *rack) rename(m *server, to naming) {
	r.note("node%d's group has naming %d", m.index, to)
	r.edition.names[m.index] = to
	r.Definitions = r.editions.snapshot(r.t, r.edition)
}

func (r *rack) reprovisioned(m *server) {
	r.reprovisions[m.index]++
	if m.system != nil {
		m.system.witness = false // the operator has disowned it
	}
}

// look has an operator open a prompt, which is confirmed at some later step. The action must be
// refused if what changed reports has happened in between.
func (r *rack) look(what string, changed func() bool, act func() error, done func()) {
	r.note("an operator looks at %s", what)
	r.views = append(r.views, func() {
		stale, writes := changed(), r.records.writes
		err := act()
		r.note("the operator confirms %s: error %v", what, err)
		switch {
		case err == nil && stale:
			r.breach("stale: %s was carried out on a view that had changed", what)
		case err == nil:
			done()
		case r.records.writes != writes:
			r.breach("stale: the refusal of %s changed a record", what)
		case stale:
			r.reached["refused an action on a stale view"] = true
		}
	})
}

func (r *rack) lookAtMachine(m *server) {
	mac := m.mac()
	seen, key := r.Machines(mac)[0].Basis, r.Key(mac)
	r.look("the reprovision of "+string(mac), func() bool { return r.Key(mac) == key && r.Machines(mac)[0].Attempt != seen.Attempt },
		func() error { return r.Reprovision(mac, "", &seen) }, func() { r.reprovisioned(m) })
}

func (r *rack) lookAtGate(*server) {
	seen, before := r.Bootstrap("control").Basis, r.records.Gate("control")
	changed := func() bool {
		now := r.records.Gate("control")
		return now.Generation != before.Generation || now.Holder.MAC != before.Holder.MAC || now.Success.MAC != before.Success.MAC
	}
	if r.rng.IntN(2) == 0 {
		r.look("a release", changed, func() error { return r.ReleaseGrant("control", &seen) }, func() { r.waived = true })
		return
	}
	reprovision := r.rng.IntN(2) == 0
	r.look(fmt.Sprint("a reset, reprovision ", reprovision), changed, func() error { return r.Reset("control", reprovision, &seen) }, func() {
		r.waived = true
		r.resets++
		for i := range r.machines {
			m := &r.machines[i]
			r.resetSince[i] = true
			if m.system != nil {
				m.system.witness = false
			}
			for _, listed := range seen.Members { // exactly those that the operator was shown
				if reprovision && strings.HasSuffix(string(listed.MAC), fmt.Sprint(i)) {
					r.reprovisioned(m)
				}
			}
		}
	})
}

func (r *rack) accidents() []func(*server) {
	restore := func(announced bool, milestone string) func(*server) {
		return func(*server) {
			if len(r.backups) > 0 {
				succeeded := r.records.Gate("control").Success.MAC != ""
				r.rewind(pick(r.rng, r.backups...), announced)
				r.reached[milestone] = true
				r.reached["lost the record of a success"] = r.reached["lost the record of a success"] || succeeded && r.records.Gate("control").Success.MAC == ""
			}
		}
	}
	return []func(*server){
		restore(true, "restored a backup"), restore(true, "restored a backup"), restore(false, "went back unannounced"),
		func(*server) {
			r.serial++
			r.rewind(backup{records: []byte("{}"), authority: pick(r.rng, r.authority, r.serial)}, true)
			r.reached["lost the state"] = true
		},
		func(m *server) { r.rename(m, pick(r.rng, asBuilt, swapped)) },
		func(m *server) {
			r.rename(m, vanished)
			r.reached["lost a group"] = true
		},
		func(m *server) {
			if m.nic == 0 {
				m.cutPower()
				m.nic = pick(r.rng, 1, 2, 3)
				r.rename(m, pick(r.rng, newBoard, newBoard, r.edition.names[m.index]))
				r.reached["changed a mainboard"] = true
			}
		},
		(*server).cutPower, (*server).cutPower, r.lookAtMachine, r.lookAtMachine, r.lookAtGate,
	}
}

func playAccidents(t *testing.T, seed uint64, editions rackEditions, without safeguard, trace []string) *rack {
	r := &rack{t: t, rng: rand.New(rand.NewPCG(seed, 2)), without: without, editions: editions, records: &records{}, reached: map[string]bool{}, trace: trace}
	r.generations = map[string]int{}
	r.edition.members = 1 + r.rng.IntN(rackSize)
	r.World = lifecycle.World{View: lifecycle.View{Definitions: editions.snapshot(t, r.edition), Records: r.records, Now: epoch()}, Changes: r.records}
	r.revision = r.Definitions.Match(installedLabels(nicOf(0, 0))).Manifest.Revision()
	for i := range r.machines {
		r.machines[i] = server{index: i, disk: pick(r.rng, blank, blank, blank, blank, blank, whole)}
	}
	all := r.accidents()
	accidents := []func(*server){pick(r.rng, all...), pick(r.rng, all...), pick(r.rng, all...), pick(r.rng, all...), (*server).cutPower}
	for steps := 60 + r.rng.IntN(100); steps > 0 && r.failure == ""; steps-- {
		r.Now = r.Now.Add(time.Second)
		switch m, draw := &r.machines[r.rng.IntN(rackSize)], r.rng.IntN(100); {
		case draw < 12:
			pick(r.rng, accidents...)(m)
		case draw < 18:
			data, err := json.Marshal(r.records)
			if err != nil {
				t.Fatal(err)
			}
			r.backups = append(r.backups, backup{records: data, authority: r.authority, waived: r.waived})
		case draw < 24 && len(r.views) > 0:
			confirm := r.views[0]
			r.views = r.views[1:]
			confirm()
		default:
			r.step(m)
		}
	}
	return r
}

// TestModelOfAccidents plays random histories in which records are lost or wound back, addresses
// change, groups vanish and operators act on what they saw a while ago.
func TestModelOfAccidents(t *testing.T) {
	editions, reached := rackEditions{}, map[string]int{}
	for seed := range uint64(accidentHistories) {
		r := playAccidents(t, seed, editions, none, nil)
		if r.failure != "" {
			t.Fatalf("seed %d: %s\n%s", seed, r.failure, strings.Join(playAccidents(t, seed, editions, none, []string{}).trace, "\n"))
		}
		for what, did := range r.reached {
			if did {
				reached[what]++
			}
		}
	}
	for _, what := range []string{
		"restored a backup", "went back unannounced", "lost the state", "lost the record of a success", "lost a group", "changed a mainboard",
		"kept a system from an installer", "repeated an install that lost power", "overwrote a system under a reprovision",
		"heard a system that was not on record", "refused an action on a stale view", "ran the bootstrap",
	} {
		t.Logf("%6d histories %s", reached[what], what)
		if reached[what] < accidentHistories/50 {
			t.Errorf("only %d histories %s", reached[what], what)
		}
	}
}

func TestModelOfAccidentsFailsWithoutEitherSafeguard(t *testing.T) {
	editions := rackEditions{}
	for without, want := range map[safeguard]string{diskGuard: "overwrite:", membersReport: "rerun:"} {
		seed := uint64(0)
		for seed < accidentHistories && !strings.HasPrefix(playAccidents(t, seed, editions, without, nil).failure, want) {
			seed++
		}
		if seed == accidentHistories {
			t.Errorf("no history ends in %q", want)
		}
	}
}
