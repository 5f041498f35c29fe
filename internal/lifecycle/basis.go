package lifecycle

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/pilotlight-boot/pilotlight/groups"
)

// MachineBasis is the state that an action on a machine depends on. An action may carry the basis
// that the operator was shown, and is refused if that has changed.
type MachineBasis struct {
	MAC     groups.MAC `json:"mac"`
	Attempt int        `json:"attempt"`
	// Holds is the bootstrap whose grant it has, if any.
	Holds  string `json:"holds,omitempty"`
	Passed bool   `json:"passed,omitempty"`
	Unsure bool   `json:"unsure,omitempty"`
	// ReleasedTo is the address that may have its secrets. Approved is true if an operator chose it.
	ReleasedTo string `json:"released_to,omitempty"`
	Approved   bool   `json:"approved,omitempty"`
	// TPM is the one that it last proved, or that was approved since.
	TPM string `json:"tpm,omitempty"`
	// PowerActions counts those that were asked for.
	PowerActions int `json:"power_actions,omitempty"`
}

// GateBasis is the same for an action on a bootstrap.
type GateBasis struct {
	Resets  int    `json:"resets,omitempty"`
	Holder  Runner `json:"holder,omitzero"`
	Success Runner `json:"success,omitzero"`
	Skipped bool   `json:"skipped,omitempty"`
	// Members leaves out the machines that have left it.
	Members []MachineBasis `json:"members,omitempty"`
}

func (v View) basis(m *Machine) MachineBasis {
	b := MachineBasis{
		MAC: v.Address(m), Attempt: m.Attempt, Passed: m.Node.Passed, Unsure: m.unsure() != "",
		ReleasedTo: text(m.Claim.Address), Approved: m.Claim.Approved, TPM: m.Pin.EK,
	}
	if p := v.Records.Power(b.MAC); p != nil {
		b.PowerActions = p.Number
	}
	// A turn to join is left out. It moves every few seconds between members that fail, and then
	// no action could be confirmed in time.
	if m.Node.Gate != "" && (v.hasGrant(m) && !isJoinGrant(m.Node.Grant) || v.isCollectingHolder(m)) {
		b.Holds = m.Node.Gate
	}
	return b
}

type changes []string

func (c *changes) note(differs bool, format string, args ...any) {
	if differs {
		*c = append(*c, fmt.Sprintf(format, args...))
	}
}

func (c changes) err() error {
	if len(c) == 0 {
		return nil
	}
	return refuse("nothing was done, because this has changed since you looked: %s; "+
		"look again, and repeat it if you still mean it", strings.ReplaceAll(list(c), ", ", "; "))
}

func (c *changes) noteAttempt(seen, now MachineBasis) {
	c.note(now.Attempt != seen.Attempt, "%s is now in attempt %d and was in attempt %d",
		now.MAC, now.Attempt, seen.Attempt)
}

// noteRun compares what a reprovision would destroy.
func (c *changes) noteRun(seen, now MachineBasis) {
	c.noteAttempt(seen, now)
	c.note(now.Holds != "" && now.Holds != seen.Holds, "%s now holds the grant of bootstrap %q", now.MAC, now.Holds)
	c.note(now.Passed && !seen.Passed, "%s has passed its gate", now.MAC)
}

func (c *changes) noteClaim(seen, now MachineBasis) {
	c.noteAttempt(seen, now)
	c.note(now.TPM != seen.TPM && now.TPM != "", "the TPM of %s is now %s", now.MAC, now.TPM)
	if now.ReleasedTo == "" || now.ReleasedTo == seen.ReleasedTo && now.Approved == seen.Approved {
		return
	}
	c.note(now.Approved, "%s has been approved for %s", now.ReleasedTo, now.MAC)
	c.note(!now.Approved, "%s has claimed the secrets of %s", now.ReleasedTo, now.MAC)
}

func (r Runner) same(other Runner) bool {
	return r.MAC == other.MAC && r.Attempt == other.Attempt && r.At.Equal(other.At)
}

// gateChanges compares the gate's own record, and the members that keep it shut.
func (v View) gateChanges(id string, seen *GateBasis) (c changes) {
	if seen == nil {
		return nil
	}
	now := v.Bootstrap(id).Basis
	c.note(now.Resets != seen.Resets, "bootstrap %q has been reset", id)
	c.note(now.Skipped && !seen.Skipped, "bootstrap %q has been skipped", id)
	succeeded := now.Success.MAC != "" && !now.Success.same(seen.Success)
	c.note(succeeded, "bootstrap %q has succeeded on %s", id, now.Success.MAC)
	c.note(!succeeded && !v.Records.Gate(id).done() && !now.Holder.same(seen.Holder),
		"the grant of bootstrap %q is now held by %s and was held by %s",
		id, cmp.Or(now.Holder.MAC, "no machine"), cmp.Or(seen.Holder.MAC, "no machine"))
	shown := byMAC(seen.Members)
	for _, m := range now.Members {
		c.note(m.Unsure && !shown[m.MAC].Unsure, "%s may have run it unrecorded", m.MAC)
	}
	return c
}

// memberChanges compares the machines that a reset would touch. One whose group has gone
// since is still touched: a destroy removes the groups before their bootstrap.
func (v View) memberChanges(id string, seen *GateBasis) (c changes) {
	if seen == nil {
		return nil
	}
	shown := byMAC(seen.Members)
	for _, m := range v.Bootstrap(id).Basis.Members {
		c.note(shown[m.MAC].MAC == "", "%s has become a member", m.MAC)
	}
	for _, was := range seen.Members {
		m := v.machine(was.MAC)
		c.noteRun(was, v.basis(&m))
		c.note(!v.belongs(&m, id) && v.hasOtherWork(&m), "%s has left the bootstrap", was.MAC)
	}
	return c
}

// hasOtherWork reports whether a group gives the machine a system to run.
func (v View) hasOtherWork(m *Machine) bool {
	isSystem := func(p *Plan) bool { return !p.Profile.ConfiguresInstaller() }
	return slices.ContainsFunc(v.Definitions.Naming(v.Address(m)), isSystem) || m.enrolled() && v.nodePlan(m) != nil
}

func byMAC(machines []MachineBasis) map[groups.MAC]MachineBasis {
	index := make(map[groups.MAC]MachineBasis, len(machines))
	for _, m := range machines {
		index[m.MAC] = m
	}
	return index
}
