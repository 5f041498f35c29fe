package lifecycle

import (
	"cmp"
	"errors"
	"net/netip"
	"slices"
	"time"

	"github.com/pilotlight-boot/pilotlight/groups"
)

// Under release: tpm a node is given nothing until it has proved a TPM. The caller checks the proof, and this
// file decides whether that TPM is the machine's.

// Pin is the TPM that a machine last proved, or that an operator has accepted since.
type Pin struct {
	EK string `json:"ek"`
	// Approved is true if an operator chose it. It then stands for as long as the group's ek is Instead.
	Approved bool   `json:"approved,omitempty"`
	Instead  string `json:"instead,omitempty"`
}

// Proved is what a node has shown of its TPM.
type Proved struct {
	EK     string `json:"ek"`
	Resets uint32 `json:"resets"`
	// Certified is true if its vendor's chain was checked.
	Certified bool `json:"certified,omitempty"`
	// Moved is true if an operator has said that the node is on another mainboard now.
	Moved bool `json:"moved,omitempty"`
}

// Objection is the reason why a host that says it is the machine was not accepted.
type Objection string

// A host itself reports these, when it cannot make a proof.
const (
	NoTPM        Objection = "no-tpm"
	OldTPM       Objection = "old-tpm"
	NoTools      Objection = "no-tools"
	HasPassword  Objection = "password"
	HierarchyOff Objection = "hierarchy-off"
	TPMFailed    Objection = "failed"
)

// The server finds these.
const (
	Invalid      Objection = "invalid"
	Uncertified  Objection = "uncertified"
	otherTPM     Objection = "other-tpm"
	unvouched    Objection = "unvouched"
	sameBoot     Objection = "same-boot"
	otherAttempt Objection = "other-attempt"
	taken        Objection = "taken"
)

// ReadLack returns what a host has reported. It cannot claim what only the server finds.
func ReadLack(word string) Objection {
	if lack := Objection(word); slices.Contains([]Objection{NoTPM, OldTPM, NoTools, HasPassword, HierarchyOff}, lack) {
		return lack
	}
	return TPMFailed
}

// Prover is a host that tried to prove a TPM as the machine, and was refused.
type Prover struct {
	Address netip.Addr `json:"address"`
	At      time.Time  `json:"at"`
	// EK is empty unless it did prove that TPM.
	EK     string    `json:"ek,omitempty"`
	Why    Objection `json:"why"`
	Detail string    `json:"detail,omitempty"`
	// Own is true if it is the enrolled node.
	Own bool `json:"own,omitempty"`
}

// Terms are what a proof is checked against.
type Terms struct {
	Attempt int
	Pin, CA string
}

var errTermsChanged = errors.New("the machine's group, attempt or pin has changed since its proof began")

// Proof is a node's request under release: tpm, once the caller has checked it.
type Proof struct {
	// Labels contain the node's MAC.
	Labels groups.Labels
	Key    string
	From   Claimant
	// Booted is the attempt in which it got its config.
	Booted int
	Terms  Terms
	// EK is the TPM that it has proved, if any. Objection is what was wrong with the proof, if anything.
	EK        string
	Resets    uint32
	Objection Objection
	Detail    string
}

func (p *Plan) asksTPM() bool {
	return p != nil && p.Managed() && p.Group.Policy() == groups.ReleaseTPM
}

func (p *Plan) diskless() bool { return p.asksTPM() && p.Group.TPM.Diskless }

// pin returns the hash of the one TPM that may have the plan's secrets, or "" if that is yet to be learnt.
func (m *Machine) pin(plan *Plan) string {
	if written := plan.Group.TPM.Pin(); written != "" && written != m.Pin.Instead {
		return written
	}
	return m.Pin.EK
}

func (m *Machine) hasProved(plan *Plan) bool {
	proved := m.Node.Proved
	return proved.EK != "" && proved.EK == m.pin(plan) && !proved.Moved && (proved.Certified || plan.Group.TPM.CA == "")
}

// mustProve reports whether an enrolled node is to prove its TPM, as its group or its mainboard has changed.
func (m *Machine) mustProve(plan *Plan) bool {
	return m.enrolled() && plan.asksTPM() && !m.hasProved(plan)
}

// prover returns the machine that a host says it is, and whether the host is its enrolled node.
func (v View) prover(p Proof) (m Machine, plan *Plan, own bool, _ error) {
	m, unknown := v.byKey(p.Labels.MAC(), p.Key)
	if own = unknown == nil; own {
		plan = v.nodePlan(&m)
	} else {
		m = v.machine(p.Labels.MAC())
		plan = v.match(&m, p.Labels)
	}
	if own && !plan.asksTPM() { // it was asked before an edit, which is no problem of the machine's
		return m, nil, own, errTermsChanged
	} else if !plan.asksTPM() {
		return m, nil, own, refuse("no group with release: tpm has bundles or a bootstrap for %s; "+
			"if its group has another policy now, %s", v.Address(&m), v.reprovisionHint(&m))
	}
	if problem := v.bindingProblem(&m, plan); problem != "" {
		return m, nil, own, refusal(problem)
	}
	return m, plan, own, nil
}

// Terms returns what the proof of a host with those labels and that key must meet.
func (v View) Terms(p Proof) (Terms, error) {
	m, plan, _, err := v.prover(p)
	if err != nil {
		return Terms{}, err
	}
	return Terms{m.Attempt, m.pin(plan), plan.Group.TPM.CA}, nil
}

// Prove enrols a node that has proved the machine's TPM, or notes the proof of one that is enrolled. It
// records a refusal for the operator, and returns it as withheld.
func (w World) Prove(p Proof) (withheld string, _ error) {
	m, plan, own, err := w.prover(p)
	if err != nil {
		return "", err
	}
	if terms, _ := w.Terms(p); terms != p.Terms {
		return "", errTermsChanged
	}
	if !own && slices.Contains(m.Node.Retired, hashKey(p.Key)) {
		return "", errRetired(&m)
	}
	if why := w.objection(&m, plan, own, p); why != "" {
		refused := Prover{Address: p.From.Address, At: w.Now, EK: p.EK, Why: why, Detail: p.Detail, Own: own}
		w.addProver(&m, plan, refused)
		return w.refusalOf(&m, plan, refused), nil
	}
	if err := w.checkRoom(&m); err != nil {
		return "", err
	}
	// A TPM that was reset has ended the earlier boot. Another TPM shows nothing of that.
	if !own && m.Node.Running && !w.silent(&m) && p.EK != m.Node.Proved.EK {
		return "", ErrBusy
	}
	w.pinProved(&m, plan, p.EK)
	w.bind(&m, plan)
	answered := func(other Prover) bool { return other.EK == p.EK || other.EK == "" || other.Own }
	m.Claim = Claim{Provers: slices.DeleteFunc(slices.Clone(m.Claim.Provers), answered)}
	proved := Proved{EK: p.EK, Resets: p.Resets, Certified: p.Terms.CA != ""}
	if !own {
		m.Given = nil // they were an earlier boot's
		w.accept(m, plan, Node{Key: hashKey(p.Key), Address: p.From.Address, Labels: p.Labels,
			Release: groups.ReleaseTPM, Proved: proved})
		return "", nil
	}
	if m.Node.Release == groups.ReleaseAlways {
		m.Node.Release = groups.ReleaseTPM
	}
	if m.Node.Proved != proved {
		m.Node.Proved = proved
		w.emit(&m, "proved", "it has proved its TPM")
	}
	w.put(m)
	return "", nil
}

func (v View) objection(m *Machine, plan *Plan, own bool, p Proof) Objection {
	pin, last := m.pin(plan), m.Node.Proved
	// An operator's word that the mainboard has changed is about the node that has the key, and the old pin.
	moved := own && last.Moved && pin == last.EK
	// The first proof is believed on the same evidence as the first claim under release: once.
	vouched := own && m.Node.Release != groups.ReleaseAlways || m.Forgotten == "" && v.proves(p.From, p.Labels.MAC())
	switch {
	case !own && (v.settled(m) || m.Forgotten != "" && !plan.diskless()):
		return taken
	case p.Objection != "" || p.EK == "":
		return cmp.Or(p.Objection, Invalid)
	case !own && p.Booted != m.Attempt && !plan.diskless(): // it would use up a reprovision with its old system
		return otherAttempt
	case pin == "" && !vouched:
		return unvouched
	case pin != "" && p.EK != pin && !moved:
		return otherTPM
	case !own && p.EK == last.EK && p.Resets <= last.Resets:
		return sameBoot
	}
	return ""
}

// pinProved keeps a TPM that was accepted, even one that the group names, as the group may lose its ek.
func (w World) pinProved(m *Machine, plan *Plan, ek string) {
	switch written := plan.Group.TPM.Pin(); m.pin(plan) {
	case "":
		m.Pin = Pin{EK: ek}
		w.emit(m, "pinned", "its TPM is %s, and no other is accepted from now on", ek)
	case ek:
		if written == ek {
			m.Pin = Pin{EK: ek}
		}
	default:
		w.approveTPM(m, plan, ek)
	}
}

func (w World) approveTPM(m *Machine, plan *Plan, ek string) {
	w.emit(m, "approved", "the TPM %s was accepted%s", ek, prefixed(" in place of ", m.pin(plan)))
	m.Pin, m.Claim.Provers = Pin{EK: ek, Approved: true, Instead: plan.Group.TPM.Pin()}, nil
}

// endApproval lets a group's ek count again once it has been edited, even if it is later edited back.
func (m *Machine) endApproval(plan *Plan) {
	if m.Pin.Instead != "" && plan.asksTPM() && plan.Group.TPM.Pin() != m.Pin.Instead {
		m.Pin.Instead = ""
	}
}

func (w World) addProver(m *Machine, plan *Plan, p Prover) {
	same := func(other Prover) bool {
		return other.EK == p.EK && other.Own == p.Own && (p.EK != "" || other.Why == p.Why)
	}
	i := slices.IndexFunc(m.Claim.Provers, same)
	isNew := i < 0 || m.Claim.Provers[i].Why != p.Why
	if !isNew && w.within(m.Claim.Provers[i].At, seenEvery) {
		return
	}
	// Anyone can be refused, so a crowd or a changing reason must not push the history out.
	if !w.within(m.Claim.RefusedAt, time.Hour) {
		m.Claim.RefusedAt, m.Claim.Refusals = w.Now, 0
	}
	m.Claim.Provers = last(maxAskers, append(slices.DeleteFunc(slices.Clone(m.Claim.Provers), func(other Prover) bool {
		return same(other) || other.EK == "" && other.Address == p.Address // it has got past that
	}), p))
	if isNew && m.Claim.Refusals < maxAskers {
		m.Claim.Refusals++
		w.emit(m, "problem", "%s", w.refusalOf(m, plan, p))
	}
	w.put(*m)
}

// ApproveTPM pins a machine to a TPM, in place of any other. The hash may be empty if it has no pin, and
// only one TPM was refused.
func (w World) ApproveTPM(mac groups.MAC, ek string, seen *MachineBasis) error {
	m := w.machine(mac)
	if err := w.checkClaim(&m, seen); err != nil {
		return err
	}
	plan := w.finalPlan(&m)
	if !plan.asksTPM() {
		return refuse("%s has no group with release: tpm and bundles or a bootstrap, so it has no TPM to approve", mac)
	}
	switch refused := w.approvableTPMs(&m, plan); {
	case w.settled(&m) && m.hasProved(plan):
		return refuse("%s has enrolled with the TPM %s; to let another system take its place, %s",
			mac, m.Node.Proved.EK, w.reprovisionHint(&m))
	case ek != "":
	case len(refused) == 0:
		return refuse("no TPM waits to be approved for %s; boot it first, or name the TPM's hash", mac)
	case len(refused) > 1 || m.pin(plan) != "":
		return refuse("name the TPM to accept for %s%s; these were refused: %s",
			mac, prefixed(" in place of ", m.pin(plan)), list(refused))
	default:
		ek = refused[0]
	}
	w.approveTPM(&m, plan, ek)
	w.put(m)
	return nil
}

// replaceTPM accepts a new mainboard's TPM. A system on the disks proves it under the key that it has. A
// diskless machine has none, so its TPM must be the only one that was refused.
func (w World) replaceTPM(m, board *Machine) {
	m.Node.Proved.Moved, m.Claim.Provers = m.Node.Proved.EK != "", nil
	if plan := w.finalPlan(m); plan.diskless() {
		if refused := w.approvableTPMs(board, plan); len(refused) == 1 {
			w.approveTPM(m, plan, refused[0])
		}
	}
}
