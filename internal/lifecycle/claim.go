package lifecycle

import (
	"cmp"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/pilotlight-boot/pilotlight/assets"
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

func errRetired(m *Machine) error {
	return refuse("this key is from an earlier boot or attempt of %s; boot it again", m.MAC)
}

// Release is the answer to a request for a sealed config.
type Release struct {
	// Plan is nil if the config is withheld, and Withheld then says why.
	Plan     *Plan
	Ticket   string
	Withheld string
	// Attempt takes the place of the ticket under release: tpm, whose config has no secret.
	Attempt int
}

// Admit decides whether an address gets a machine's sealed config. That has no secret, so it binds
// the machine to no address: a boot that ends before its files, as most failures do, leaves no claim.
func (w World) Admit(labels groups.Labels, claimant Claimant) Release {
	plan := w.Definitions.Match(labels)
	if plan.open() {
		return Release{Plan: plan}
	}
	if plan == nil || plan.MAC == "" && (plan.Identity() == "" || labels.MAC() == "") || !plan.Managed() {
		return Release{Withheld: "no group that selects one machine has bundles or a bootstrap for this one"}
	}
	own := cmp.Or(plan.MAC, labels.MAC())
	m := w.machine(own)
	if problem := w.bindingProblem(&m, plan); problem != "" {
		w.See(Sighting{MAC: own, Step: StepEnrol, Address: claimant.Address, Labels: labels, Problem: problem})
		return Release{Withheld: problem}
	}
	claim, from, mac := &m.Claim, claimant.Address, string(own)
	approved := claim.Approved && claim.Address == from
	asker := Asker{Address: from, At: w.Now}
	withheld, reprovision := "", "its config is released again after: pilotlight reprovision "+mac
	switch {
	case w.settled(&m):
		withheld = "this machine has enrolled; " + reprovision
	case m.Forgotten != "" && !approved && !plan.diskless():
		withheld = "a system that is not on record runs on this machine; " + reprovision
	case plan.asksTPM():
		return Release{Plan: plan, Attempt: m.Attempt}
	case approved:
	case plan.Group.Policy() == groups.ReleaseApproved:
		withheld = "held for an operator: pilotlight approve " + mac
	case claim.Address.IsValid() && claim.Address != from:
		withheld = "another address has claimed this machine's config; " +
			"if that was this machine before a reboot, run: pilotlight approve " + mac
	case !w.proves(claimant, own):
		asker.Unproven, asker.Hardware = true, claimant.Hardware
		withheld = lackOfEvidence(asker, own)
	}
	if withheld != "" {
		w.addAsker(&m, asker, withheld)
		return Release{Withheld: withheld}
	}
	return Release{Plan: plan}
}

// open reports whether anyone may have the plan's bundles.
func (p *Plan) open() bool {
	return p != nil && p.Managed() && p.Group.Policy() == groups.ReleaseAlways
}

// Claim decides whether an address gets the sealed config's files, and keeps them from any
// other. The ticket must be fresh and random; it is used if this is the first release.
func (w World) Claim(labels groups.Labels, claimant Claimant, ticket string) Release {
	release := w.Admit(labels, claimant)
	plan := release.Plan
	if plan == nil || plan.open() || plan.asksTPM() {
		return release
	}
	own := cmp.Or(plan.MAC, labels.MAC())
	m := w.machine(own)
	claim, from := &m.Claim, claimant.Address
	revision := plan.Manifest.Revision()
	if claim.Ticket != "" && m.owns(plan) &&
		maps.Equal(claim.Labels, labels) && slices.Contains(m.Given, ShortRevision(revision)) {
		return Release{Plan: plan, Ticket: claim.Ticket} // one config takes several requests
	}
	m.addGiven(revision)
	w.bind(&m, plan)
	if claim.Ticket == "" {
		claim.Ticket = ticket
		w.emit(&m, "claimed", "the sealed config was released to %s", from)
	}
	claim.Address, claim.Labels = from, labels.WithMAC(own)
	claim.Askers = withoutAsker(claim.Askers, from)
	w.put(m)
	return Release{Plan: plan, Ticket: claim.Ticket}
}

func (w World) addAsker(m *Machine, asker Asker, why string) {
	from := asker.Address
	i := slices.IndexFunc(m.Claim.Askers, func(a Asker) bool { return a.Address == from })
	if i >= 0 && w.Now.Sub(m.Claim.Askers[i].At) < seenEvery {
		return
	}
	// Only the first few make events, so that a crowd cannot push the history out.
	if i < 0 && len(m.Claim.Askers) < maxAskers {
		if !asker.Unproven {
			why = fmt.Sprintf("%s asked for the sealed config: %s", from, why)
		}
		w.emit(m, "withheld", "%s", why)
	}
	m.Claim.Askers = last(maxAskers, append(withoutAsker(m.Claim.Askers, from), asker))
	w.put(*m)
}

func (c *Claim) askedBy(address netip.Addr) bool {
	return c.Ticket != "" && c.Address == address || len(withoutAsker(c.Askers, address)) < len(c.Askers)
}

func withoutAsker(askers []Asker, address netip.Addr) []Asker {
	return slices.DeleteFunc(slices.Clone(askers), func(a Asker) bool { return a.Address == address })
}

// Enrolment is a node's request that its own key be accepted.
type Enrolment struct {
	// Labels contain the node's MAC. With a ticket, the others are the claim's.
	Labels groups.Labels
	// Ticket is empty for a node whose config was open to anyone.
	Ticket string
	Key    string
	From   netip.Addr
}

// Enrol accepts a node's key. It is idempotent for the same key.
func (w World) Enrol(e Enrolment) error {
	if _, err := w.byKey(e.Labels.MAC(), e.Key); err == nil {
		return nil
	}
	m := w.machine(e.Labels.MAC())
	node := Node{Key: hashKey(e.Key), Address: e.From, Labels: e.Labels, Release: groups.ReleaseAlways}
	if e.Ticket != "" {
		node.Labels, node.Release = m.Claim.Labels.WithMAC(e.Labels.MAC()), groups.ReleaseOnce
		if m.Claim.Approved {
			node.Release = groups.ReleaseApproved
		}
	}
	plan, startOver := w.match(&m, node.Labels), "run pilotlight reprovision "+m.MAC+" and boot it again"
	switch {
	case e.Ticket != "" && !sameSecret(e.Ticket, m.Claim.Ticket):
		return refuse("the ticket is used up or from another attempt; %s", startOver)
	case slices.Contains(m.Node.Retired, node.Key):
		return errRetired(&m)
	case w.settled(&m):
		return refuse("%s has enrolled with another key; %s", m.MAC, startOver)
	case plan == nil || !plan.Managed() || e.Ticket != "" && !m.owns(plan): // no falling to a catch-all
		return refuse("no group has bundles or a bootstrap for %s", m.MAC)
	case e.Ticket == "" && plan.Group.Policy() != groups.ReleaseAlways:
		return refuse("group %q now has release: %s; boot %s again", plan.Group.ID, plan.Group.Policy(), m.MAC)
	case m.Node.Running && !w.silent(&m):
		return ErrBusy
	}
	if err := w.checkRoom(&m); err != nil {
		return err
	}
	if e.Ticket == "" {
		m.Given = nil // they were an earlier boot's
	}
	w.accept(m, plan, node)
	return nil
}

// accept makes a node the machine's, in place of any other.
func (w World) accept(m Machine, plan *Plan, node Node) {
	w.FollowRenames() // the definitions may have changed while no server ran
	// A diskless machine enrols anew at each boot, and has to confirm its files again.
	// A grant that it has is in the gate's record, and stays with it.
	node.Retired = m.pastKeys()
	node.Group, node.Gate = plan.Group.ID, plan.gate()
	node.Origin = m.Seen.System.or(Origin{Config: w.Definitions.Origin(plan).Config}) // a sighting may have been lost
	if m.Roll.Phase != Rebuilding {
		m.Roll = Roll{}
	}
	if w.hasGrant(&m) {
		node.Gate = m.Node.Gate
	}
	m.addGiven(plan.Manifest.Revision())
	m.Node, m.Claim.Ticket, m.Forgotten = node, "", ""
	m.Claim.Askers = withoutAsker(m.Claim.Askers, node.Address) // it has what it asked for
	m.Seen.clearProblem()
	m.Seen.Ignition = IgnitionRun{}
	w.emit(&m, "enrolled", "enrolled from %s in group %q", node.Address, plan.Group.ID)
	w.put(m)
}

// Entitlement returns the plan whose files a node may fetch with its key, or nil if there is none.
func (v View) Entitlement(mac groups.MAC, key string) (*Plan, error) {
	m, err := v.byKey(mac, key)
	if err != nil {
		return nil, err
	}
	// A node that has passed its gate may fetch only what its turn in a rollout changes.
	if plan := v.nodePlan(&m); plan != nil && entitled(&m, plan) && !m.Node.Passed {
		return plan, nil
	}
	return nil, nil
}

// Fetchable returns the manifest that a node may fetch with its key, and the contents that it may have under
// a digest: one of its files, an output of its bootstrap while it is joining, or what changes in its turn of a
// rollout. Either may be nil.
func (v View) Fetchable(mac groups.MAC, key, digest string) (*assets.Manifest, *assets.Blob) {
	if m, _ := v.byKey(mac, key); m.Roll.changesFiles() {
		if update, manifest := v.update(&m); update != nil && v.memberPlan(&m) != nil {
			return manifest, update.Blob(digest)
		}
		return nil, nil
	}
	plan, _ := v.Entitlement(mac, key)
	if plan == nil {
		return nil, nil
	}
	manifest := v.Manifest(plan)
	if m, _ := v.byKey(mac, key); isJoinGrant(m.Node.Grant) && v.hasGrant(&m) && plan.gate() == m.Node.Gate {
		for _, o := range v.outputsOf(m.Node.Gate) {
			if o.SHA256 == digest {
				return manifest, o.blob()
			}
		}
	}
	return manifest, manifest.Blob(digest)
}

// pastKeys returns the keys to refuse once the present one is replaced, so that
// an enrolment which is repeated late cannot displace a newer system.
func (m *Machine) pastKeys() []string {
	return last(maxRetired, slices.Concat(m.Node.Retired, nonEmpty(m.Forgotten, m.Node.Key)))
}

func (m *Machine) hasKey(key string) bool { return sameSecret(hashKey(key), m.Node.Key) }

func hashKey(key string) string {
	sum := sha256.Sum256([]byte(key))
	return hex.EncodeToString(sum[:])
}

func sameSecret(a, b string) bool { return subtle.ConstantTimeCompare([]byte(a), []byte(b)) == 1 }

func shortHash(text string) string { return hashKey(text)[:16] }

func last[T any](n int, items []T) []T { return items[max(0, len(items)-n):] }
