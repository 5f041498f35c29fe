package lifecycle_test

import (
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/pilotlight-boot/pilotlight/assets"
	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/definitions"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/profiles"
)

const (
	fleet = 4
	// A bundle has contents 1 to versions. 0 stands for anything else.
	versions = 3
	keyPath  = "/etc/cluster/key"
)

// gateID indexes a model's two bootstraps. The workers may come after control.
type gateID int

const (
	noGate gateID = iota
	control
	workers
	gateIDs
)

func (g gateID) String() string { return [...]string{"", "control", "workers"}[g] }

func (g gateID) other() gateID { return control + workers - g }

func gateNamed(name string) gateID {
	switch name {
	case "control":
		return control
	case "workers":
		return workers
	}
	return noGate
}

// edition is the definitions at one time, both as the oracle reads them and as
// the real snapshot that the code under test reads.
type edition struct {
	groups     [fleet]groupEdition
	bootstraps [gateIDs]bootstrapEdition
	snapshot   *definitions.Snapshot
}

type groupEdition struct {
	deleted bool
	gate    gateID
	version int
	release groups.Release
}

type bootstrapEdition struct {
	deleted, each, probe, after bool
	members                     int
}

// names reports whether a machine's group exists and waits at the gate.
func (e *edition) names(machine int, gate gateID) bool {
	return !e.groups[machine].deleted && e.groups[machine].gate == gate
}

func (e *edition) String() string {
	var text strings.Builder
	for i, g := range e.groups {
		if !g.deleted {
			fmt.Fprintf(&text, "node%d{%s v%d %s} ", i, g.gate, g.version, g.release)
		}
	}
	for id := control; id < gateIDs; id++ {
		if b := e.snapshot.Bootstraps[id.String()]; b != nil {
			fmt.Fprintf(&text, "%s{%d %s after%v probe=%t} ", id, b.Members, b.Runs, b.After, b.Ready != "")
		}
	}
	return text.String()
}

// storyline is a chain of edits, along which histories walk both ways. Linking
// a snapshot costs as much as a dozen reports, so many histories share one chain.
type storyline struct {
	editions []*edition
	// finished has, for each edition, what the operator was on the way to.
	finished []*edition
	diskless [fleet]bool
}

func newStoryline(t *testing.T, seed uint64) *storyline {
	rng, s := rand.New(rand.NewPCG(seed, 1)), &storyline{}
	var e edition
	for i := range e.groups {
		e.groups[i] = groupEdition{gate: control, version: 1, release: anyRelease(rng)}
		s.diskless[i] = e.groups[i].release == groups.ReleaseAlways && rng.IntN(4) > 0
		if i >= 2 && rng.IntN(4) < i {
			e.groups[i].gate = workers
		}
	}
	for id := control; id < gateIDs; id++ {
		e.bootstraps[id] = bootstrapEdition{
			members: 1 + rng.IntN(3), each: rng.IntN(4) < int(id), probe: rng.IntN(2) == 0, after: id == workers && rng.IntN(4) > 0,
		}
	}
	e = e.finish()
	for range 6 {
		s.editions, s.finished = append(s.editions, e.link(t)), append(s.finished, e.finish().link(t))
		e.edit(rng)
	}
	return s
}

func anyRelease(rng *rand.Rand) groups.Release {
	return pick(rng, groups.ReleaseOnce, groups.ReleaseOnce, groups.ReleaseOnce, groups.ReleaseApproved, groups.ReleaseAlways, groups.ReleaseAlways)
}

func pick[T any](rng *rand.Rand, from ...T) T { return from[rng.IntN(len(from))] }

func (e *edition) edit(rng *rand.Rand) {
	g, id := &e.groups[rng.IntN(fleet)], pick(rng, control, control, workers)
	b := &e.bootstraps[id]
	switch rng.IntN(12) {
	case 0, 1:
		g.version = g.version%versions + 1
	case 2:
		for i := range e.groups {
			e.groups[i].version = e.groups[i].version%versions + 1
		}
	case 3:
		g.deleted = !g.deleted
	case 4:
		g.gate = (g.gate + gateID(1+rng.IntN(2))) % gateIDs
	case 5:
		g.release = anyRelease(rng)
	case 6:
		b.members = 1 + rng.IntN(fleet)
	case 7:
		b.each = !b.each
	case 8:
		b.probe = !b.probe
	case 9:
		e.bootstraps[workers].after = !e.bootstraps[workers].after
	case 10:
		b.deleted = !b.deleted
	case 11: // a rename, unless the other has members or a record of its own
		b.deleted, e.bootstraps[id.other()].deleted = true, false
		for i := range e.groups {
			if e.groups[i].gate == id {
				e.groups[i].gate = id.other()
			}
		}
	}
}

// finish restores what was deleted, and asks for no more members than there are.
func (e edition) finish() edition {
	var named [gateIDs]int
	for i := range e.groups {
		e.groups[i].deleted = false
		named[e.groups[i].gate]++
	}
	for id := control; id < gateIDs; id++ {
		e.bootstraps[id].deleted = false
		e.bootstraps[id].members = max(1, min(e.bootstraps[id].members, named[id]))
	}
	e.bootstraps[workers].after = e.bootstraps[workers].after && named[control] > 0
	return e
}

// link makes the real snapshot. A deleted bootstrap takes what refers to it along.
func (e edition) link(t *testing.T) *edition {
	e.bootstraps[workers].after = e.bootstraps[workers].after && !e.bootstraps[control].deleted
	d := newDraft()
	d.Profiles["node"] = &profiles.Profile{ID: "node"}
	for id := control; id < gateIDs; id++ {
		from := e.bootstraps[id]
		b := &lifecycle.Bootstrap{ID: id.String(), Members: from.members, Runs: lifecycle.RunsOnce, Command: "apply"}
		if from.each {
			b.Runs = lifecycle.RunsEach
		}
		if from.probe {
			b.Ready = "probe"
		}
		if from.after {
			b.After = []string{control.String()}
		}
		if !from.deleted {
			d.Bootstraps[b.ID] = b
		}
	}
	for i := range e.groups {
		g, id := &e.groups[i], "node"+strconv.Itoa(i)
		g.deleted = g.deleted || e.bootstraps[g.gate].deleted
		if !g.deleted {
			d.Bundles[id] = keyBundle(t, id, secret(g.version))
			d.Groups[id] = &groups.Group{
				ID: id, Selector: labelsOf(i), Profile: "node", Bundles: []string{id}, Bootstrap: g.gate.String(), Release: g.release,
			}
		}
	}
	e.snapshot = link(t, d)
	return &e
}

func link(t *testing.T, d draft) *definitions.Snapshot {
	t.Helper()
	snapshot, faults := definitions.NewSnapshot(d.set(), definitions.Options{})
	if err := faults.Err(); err != nil {
		t.Fatal(err)
	}
	return snapshot
}

func secret(version int) string { return "the secret of version " + strconv.Itoa(version) }

// keyBundle has one file, and keyOnDisk is what a node measures when it has that file.
func keyBundle(t *testing.T, id, content string) *assets.Contents {
	bundle := assets.Bundle{ID: id, Files: []assets.File{{Path: keyPath, Data: assets.Data{Content: &content}}}}
	return bundle.Resolve(assets.Sources{}, func(field, message string) { t.Fatalf("%s: %s", field, message) })
}

func keyOnDisk(content string) []assets.Measurement {
	return []assets.Measurement{{
		Path: keyPath, Type: "file", Mode: "644", UID: "0", GID: "0", Digest: fmt.Sprintf("%x", sha256.Sum256([]byte(content))),
	}}
}
