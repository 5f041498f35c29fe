// Package lifecycle decides how a machine advances from firmware to ready, and
// when a bootstrap may run. It does no I/O and reads no clock: every decision
// is a function of the definitions, the records and the time that it is given.
package lifecycle

import (
	"fmt"
	"maps"
	"strings"

	"github.com/pilotlight-boot/pilotlight/assets"
	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/bmc"
	"github.com/pilotlight-boot/pilotlight/profiles"
)

// Runs says how many members run a bootstrap.
type Runs string

const (
	RunsOnce Runs = "once"
	RunsEach Runs = "each"
)

const maxCommandKiB = 64

// Bootstrap is what runs once enough machines have confirmed their assets.
type Bootstrap struct {
	ID      string `json:"id,omitempty"`
	Members int    `json:"members"`
	Runs    Runs   `json:"runs,omitempty"`
	// Unit is a systemd service to start. Command is bash to run instead.
	Unit    string   `json:"unit,omitempty"`
	Command string   `json:"command,omitempty"`
	After   []string `json:"after,omitempty"`
	// Ready is bash that each member repeats until it succeeds.
	Ready string `json:"ready,omitempty"`
	// Join is bash that every other member runs after the success, one at a time.
	Join string `json:"join,omitempty"`
	// MinReady is how many members must be ready and up for After, once the bootstrap has been ready.
	MinReady int `json:"min_ready,omitempty"`
	// Health is bash that each ready member repeats for as long as it lives.
	Health string `json:"health,omitempty"`
	// Drain is bash that a member runs before a rollout reprovisions it.
	Drain string `json:"drain,omitempty"`
	// Outputs are what it makes for operators and other machines, by name.
	Outputs map[string]Recipe `json:"outputs,omitempty"`
}

// Check calls fault for each invalid field. It does not follow references.
func (b *Bootstrap) Check(fault func(field, message string)) {
	if b.Members < 1 {
		fault("members", "must be at least 1; say how many machines have to confirm before it runs")
	}
	if b.Runs != "" && b.Runs != RunsOnce && b.Runs != RunsEach {
		fault("runs", fmt.Sprintf("%q is not a choice; write once or each", b.Runs))
	}
	switch {
	case b.Unit == "" && strings.TrimSpace(b.Command) == "":
		fault("unit", "is missing; give a unit to start, or a command to run")
	case b.Unit != "" && b.Command != "":
		fault("command", "cannot go with unit; keep one")
	case b.Unit != "":
		if message := profiles.CheckUnit(b.Unit); message != "" {
			fault("unit", message)
		}
	}
	checkScript("command", b.Command, fault)
	checkScript("ready", b.Ready, fault)
	checkScript("join", b.Join, fault)
	checkScript("health", b.Health, fault)
	checkScript("drain", b.Drain, fault)
	if b.Join != "" && b.Runs == RunsEach {
		fault("join", "cannot go with runs: each, where every member runs the bootstrap itself; keep one")
	} else if b.Join != "" && strings.TrimSpace(b.Join) == "" {
		fault("join", "is blank; give a command, or leave it out")
	}
	if b.MinReady < 0 || b.MinReady > max(b.Members, 1) {
		fault("min_ready", fmt.Sprintf("must be from 1 to members, which is %d", b.Members))
	}
	b.checkOutputs(fault)
}

func checkScript(field, script string, fault func(field, message string)) {
	if len(script) > maxCommandKiB<<10 || strings.ContainsRune(script, 0) {
		fault(field, fmt.Sprintf("must be text of at most %d KiB; put a longer script in a bundle", maxCommandKiB))
	}
}

// NeedsMembers reports whether members that are ready still have work to do, or must be known to be up.
func (b *Bootstrap) NeedsMembers() bool { return b != nil && (len(b.Outputs) > 0 || b.MinReady > 0) }

// Plan is a group with everything that it refers to.
type Plan struct {
	Group    *groups.Group
	Profile  *profiles.Profile
	Manifest *assets.Manifest
	// Bootstrap is nil for a group that waits at no gate.
	Bootstrap *Bootstrap
	// MAC is the machine that the group selects by address, if it does.
	MAC groups.MAC
}

// Managed reports whether the plan's machines enrol and report. Those of a plan
// with no bundle and no bootstrap get the user's config and nothing more.
func (p *Plan) Managed() bool {
	return p.Bootstrap != nil || len(p.Group.Bundles)+len(p.Profile.Bundles) > 0
}

// Metadata returns the group's, with the profile's for each key that it lacks. The caller must not change it.
func (p *Plan) Metadata() groups.Metadata {
	if len(p.Profile.Metadata) == 0 {
		return p.Group.Metadata
	}
	all := maps.Clone(p.Profile.Metadata)
	maps.Copy(all, p.Group.Metadata)
	return all
}

func (p *Plan) gate() string {
	if p == nil || p.Bootstrap == nil {
		return ""
	}
	return p.Bootstrap.ID
}

// Definitions is one consistent set of definitions.
type Definitions interface {
	// Match returns the plan for a machine with these labels, or nil.
	Match(groups.Labels) *Plan
	// Held says why a machine with these labels has a group and no plan, or returns "".
	Held(groups.Labels) string
	// Naming returns the plans that select the machine by its address.
	Naming(groups.MAC) []*Plan
	// Primary returns the address by which groups select the machine that has a NIC, or "" if
	// none does. Aliases returns that machine's other addresses.
	Primary(groups.MAC) groups.MAC
	Aliases(groups.MAC) []groups.MAC
	// Bootstrap returns nil for an id that is not defined.
	Bootstrap(id string) *Bootstrap
	// Waiting returns the plans that wait at a bootstrap's gate.
	Waiting(id string) []*Plan
	// BMCOf returns the BMC of the machine that groups select by the address, or nil.
	BMCOf(groups.MAC) *bmc.BMC
	// Origin returns digests of what a plan's machines boot, and of the config that they get.
	Origin(*Plan) Origin
}
