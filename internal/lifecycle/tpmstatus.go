package lifecycle

import (
	"fmt"
	"slices"
	"strings"
)

// TPMStatus is a machine's TPM as operators see it. Each TPM is named by the hash of its endorsement key.
type TPMStatus struct {
	// Pin is the one that may have the machine's secrets. It is empty until the first is proved.
	Pin      string `json:"pin,omitempty"`
	PinnedBy string `json:"pinned_by,omitempty" enum:"group,proof,operator"`
	// Proved is the one that its running system has proved.
	Proved string `json:"proved,omitempty"`
	// Refused are those that approve can accept.
	Refused []RefusedTPM `json:"refused,omitempty"`
}

// RefusedTPM is one that a host has proved, and that is not the machine's pin.
type RefusedTPM struct {
	EK      string `json:"ek"`
	Address string `json:"address"`
}

func (v View) tpmStatus(m *Machine, plan *Plan) *TPMStatus {
	if !plan.asksTPM() {
		return nil
	}
	s := &TPMStatus{Pin: m.pin(plan), Proved: m.Node.Proved.EK}
	switch {
	case s.Pin == "":
	case s.Pin == plan.Group.TPM.Pin():
		s.PinnedBy = "group"
	case m.Pin.Approved:
		s.PinnedBy = "operator"
	default:
		s.PinnedBy = "proof"
	}
	for _, p := range v.provers(m, plan) {
		if v.isApprovable(m, p) {
			s.Refused = append(s.Refused, RefusedTPM{p.EK, p.Address.String()})
		}
	}
	return s
}

// provers returns the refusals that still hold, the latest last.
func (v View) provers(m *Machine, plan *Plan) []Prover {
	if !plan.asksTPM() {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(m.Claim.Provers), func(p Prover) bool {
		pinnedSince := (p.Why == otherTPM || p.Why == unvouched) && p.EK == m.pin(plan)
		return pinnedSince || !v.within(p.At, askerKept) || p.Own && !m.mustProve(plan)
	})
}

func (v View) isApprovable(m *Machine, p Prover) bool {
	return (p.Why == otherTPM || p.Why == unvouched) && (p.Own || !v.settled(m))
}

func (v View) approvableTPMs(m *Machine, plan *Plan) (hashes []string) {
	for _, p := range v.provers(m, plan) {
		if v.isApprovable(m, p) && !slices.Contains(hashes, p.EK) {
			hashes = append(hashes, p.EK)
		}
	}
	return hashes
}

// awaitsTPM reports whether the machine cannot go on until an operator approves a TPM.
func (v View) awaitsTPM(m *Machine, plan *Plan) bool {
	return len(v.approvableTPMs(m, plan)) > 0 && (!m.enrolled() || m.mustProve(plan) || v.silent(m))
}

func (v View) tpmProblem(m *Machine, plan *Plan) string {
	var problems []string
	if m.mustProve(plan) && m.Node.Agent == "" && !m.Node.ReportedAt.IsZero() {
		problems = append(problems, "its agent is too old to prove a TPM, as its group asks; "+v.reprovisionHint(m))
	}
	for _, p := range last(3, v.provers(m, plan)) {
		problems = append(problems, v.refusalOf(m, plan, p))
	}
	return strings.Join(problems, ". Also: ")
}

// refusalOf says why a host was not accepted, and what to do if it is the machine.
func (v View) refusalOf(m *Machine, plan *Plan, p Prover) string {
	mac, why := v.Address(m), p.Why
	if !p.Own && v.settled(m) {
		why = taken // which is all that matters now
	}
	approve := fmt.Sprintf("pilotlight approve %s --tpm %s", mac, p.EK)
	var text string
	switch why {
	case NoTPM:
		text = "has no TPM; turn on TPM 2.0, Intel PTT or AMD fTPM in its firmware's setup, and boot it again"
	case OldTPM:
		text = "has a TPM 1.2, and needs 2.0; switch or upgrade it in its firmware's setup, or fit another"
	case NoTools:
		text = "has no tpm2-tools 5 or later; give it a system that has them, such as Flatcar 3975 or later " +
			"or Fedora CoreOS, and " + v.reprovisionHint(m)
	case HasPassword:
		text = "has a TPM with an endorsement password; clear the TPM in its firmware's setup, " +
			"which destroys any key that is sealed to it, and boot it again"
	case HierarchyOff:
		text = "has a TPM whose endorsement hierarchy is off; turn that on in its firmware's setup, and boot it again"
	case TPMFailed:
		text = fmt.Sprintf("cannot use its TPM (%q); look at its firmware's TPM settings, and boot it again", p.Detail)
	case Invalid:
		text = "sent a proof that is not valid: " + p.Detail
	case Uncertified:
		text = fmt.Sprintf("has the TPM %s, which %s; if that is this machine, add the issuer's certificates to "+
			"tpm.ca, or remove that and pin the TPM with tpm.ek", p.EK, p.Detail)
	case otherTPM:
		text = fmt.Sprintf("has the TPM %s, and this machine's is %s; if its TPM or its mainboard was replaced, run %s",
			p.EK, m.pin(plan), approve)
	case unvouched:
		text = fmt.Sprintf("has the TPM %s, and nothing shows that it is this machine, which has no pin; if it is, run %s, "+
			"or to trust its network, serve with --boot-network %s", p.EK, approve, BootNetworkFor(p.Address))
	case sameBoot:
		text = "has this machine's TPM, which has enrolled a key in this boot already; reboot it through its firmware, " +
			"or if the TPM was cleared, run pilotlight reprovision " + string(mac)
	case otherAttempt:
		text = "runs the system of another attempt; reboot it, set to boot from the network"
	case taken:
		text = fmt.Sprintf("is not the system that has enrolled%s%s; if the machine lost its disk, run "+
			"pilotlight reprovision %s, and if it has none, write tpm.diskless: true",
			prefixed(" with the TPM ", m.Node.Proved.EK), prefixed(", and has the TPM ", p.EK), mac)
	}
	return fmt.Sprintf("%s gets no secret, as it %s", p.Address, text)
}
