package lifecycle

import (
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"errors"
	"net/netip"
	"slices"
	"time"

	"github.com/pilotlight-boot/pilotlight/groups"
)

const (
	maxAskers  = 8
	maxRetired = 16
	// askerKept is how long an address that has stopped asking is still shown.
	askerKept = 24 * time.Hour
)

// ErrUnknownKey means that a key is not that of the machine's current attempt.
var ErrUnknownKey = errors.New("this key is not enrolled in the machine's current attempt")

// ErrBusy means that an enrolment may succeed if it is tried again later.
var ErrBusy = errors.New("an earlier boot of this machine may still be running the bootstrap")

// Release is the outcome of asking for a sealed config.
type Release struct {
	// Plan is nil if the config is withheld, and Withheld then says why.
	Plan     *Plan
	Ticket   string
	Withheld string
}

// Claim decides whether an address gets a machine's sealed config. The ticket
// must be fresh and random; it is used if this is the first release.
func (w World) Claim(labels groups.Labels, from netip.Addr, ticket string) Release {
	plan := w.Definitions.Match(labels)
	if plan == nil || plan.MAC == "" || !plan.Managed() {
		return Release{Withheld: "no group with a mac selector has bundles or a bootstrap for this machine"}
	}
	m := w.machine(plan.MAC)
	claim := &m.Claim
	withheld := ""
	switch {
	case m.enrolled() && m.Node.Release != groups.ReleaseAlways:
		withheld = "this machine has enrolled; its config is released again after: pilotlight reprovision " + string(m.MAC)
	case plan.Group.Policy() == groups.ReleaseApproved && !(claim.Approved && claim.Address == from):
		withheld = "held for an operator: pilotlight approve " + string(m.MAC)
	case claim.Address.IsValid() && claim.Address != from:
		withheld = "another address has claimed this machine's config; if that was this machine before a reboot, run: pilotlight approve " + string(m.MAC)
	}
	if withheld != "" {
		w.addAsker(&m, from, withheld)
		return Release{Withheld: withheld}
	}
	if claim.Ticket == "" {
		claim.Ticket = ticket
		w.emit(&m, "claimed", "the sealed config was released to %s", from)
	}
	claim.Address, claim.Labels = from, labels.WithMAC(m.MAC)
	claim.Askers = withoutAsker(claim.Askers, from)
	w.Changes.PutMachine(m)
	return Release{Plan: plan, Ticket: claim.Ticket}
}

func (w World) addAsker(m *Machine, from netip.Addr, why string) {
	i := slices.IndexFunc(m.Claim.Askers, func(a Asker) bool { return a.Address == from })
	if i >= 0 && w.Now.Sub(m.Claim.Askers[i].At) < seenEvery {
		return
	}
	// Only the first few make events, so that a crowd cannot push the history out.
	if i < 0 && len(m.Claim.Askers) < maxAskers {
		w.emit(m, "withheld", "%s asked for the sealed config: %s", from, why)
	}
	askers := append(withoutAsker(m.Claim.Askers, from), Asker{from, w.Now})
	m.Claim.Askers = askers[max(0, len(askers)-maxAskers):]
	w.Changes.PutMachine(*m)
}

func (c *Claim) askedBy(address netip.Addr) bool {
	return c.Ticket != "" && c.Address == address || slices.ContainsFunc(c.Askers, func(a Asker) bool { return a.Address == address })
}

func withoutAsker(askers []Asker, address netip.Addr) []Asker {
	return slices.DeleteFunc(slices.Clone(askers), func(a Asker) bool { return a.Address == address })
}

// Enrolment is a node's request that its own key be accepted.
type Enrolment struct {
	// Labels hold the node's MAC. With a ticket, the others are the claim's.
	Labels groups.Labels
	// Ticket is empty for a node whose config was open to anyone.
	Ticket string
	Key    string
	From   netip.Addr
}

// Enrol accepts a node's key. It bears repeating with the same key.
func (w World) Enrol(e Enrolment) error {
	m := w.machine(e.Labels.MAC())
	if m.holdsKey(e.Key) {
		return nil
	}
	node := Node{Key: hashKey(e.Key), Address: e.From, Labels: e.Labels, Release: groups.ReleaseAlways}
	if e.Ticket != "" {
		node.Labels, node.Release = m.Claim.Labels, groups.ReleaseOnce
		if m.Claim.Approved {
			node.Release = groups.ReleaseApproved
		}
	}
	plan := w.Definitions.Match(node.Labels)
	switch {
	case e.Ticket != "" && !sameSecret(e.Ticket, m.Claim.Ticket):
		return refuse("the ticket is used up or from another attempt; run pilotlight reprovision %s and boot it afresh", m.MAC)
	case slices.Contains(m.Node.Retired, node.Key):
		return refuse("this key is from an earlier boot or attempt of %s; boot it afresh", m.MAC)
	case m.enrolled() && m.Node.Release != groups.ReleaseAlways:
		return refuse("%s has enrolled with another key; run pilotlight reprovision %s and boot it afresh", m.MAC, m.MAC)
	case plan == nil || !plan.Managed() || e.Ticket != "" && plan.MAC == "": // it must not slide into a catch-all
		return refuse("no group has bundles or a bootstrap for %s", m.MAC)
	case e.Ticket == "" && plan.Group.Policy() != groups.ReleaseAlways:
		return refuse("group %q now has release: %s; boot %s afresh", plan.Group.ID, plan.Group.Policy(), m.MAC)
	case m.Node.Running && !w.silent(&m):
		return ErrBusy
	}
	if err := w.checkRoom(&m); err != nil {
		return err
	}
	// A diskless machine enrols anew at each boot, and has to prove all again.
	// A grant that it holds is in the gate's record, and stays with it.
	node.Retired = m.pastKeys()
	node.Group, node.Gate = plan.Group.ID, plan.gate()
	if w.holds(&m) {
		node.Gate = m.Node.Gate
	}
	m.Node, m.Claim.Ticket = node, ""
	m.Claim.Askers = withoutAsker(m.Claim.Askers, e.From) // it has what it asked for
	m.Seen.Problem, m.Seen.ProblemStep = "", ""
	w.emit(&m, "enrolled", "enrolled from %s in group %q", e.From, plan.Group.ID)
	w.Changes.PutMachine(m)
	return nil
}

// Entitlement returns the plan whose files the holder of a key may fetch, which
// is nil if there is none at present.
func (v View) Entitlement(mac groups.MAC, key string) (*Plan, error) {
	m := v.machine(mac)
	if !m.holdsKey(key) {
		return nil, ErrUnknownKey
	}
	// A node that has passed its gate needs nothing more, so its key opens nothing.
	if plan := v.nodePlan(&m); plan != nil && entitled(&m, plan) && !m.Node.Passed {
		return plan, nil
	}
	return nil, nil
}

// pastKeys returns the keys to refuse once the present one is replaced, so that
// an enrolment which is repeated late cannot displace a newer system.
func (m *Machine) pastKeys() []string {
	if !m.enrolled() {
		return m.Node.Retired
	}
	keys := append(slices.Clone(m.Node.Retired), m.Node.Key)
	return keys[max(0, len(keys)-maxRetired):]
}

func (m *Machine) holdsKey(key string) bool { return sameSecret(hashKey(key), m.Node.Key) }

func hashKey(key string) string {
	sum := sha256.Sum256([]byte(key))
	return hex.EncodeToString(sum[:])
}

func sameSecret(a, b string) bool { return subtle.ConstantTimeCompare([]byte(a), []byte(b)) == 1 }
