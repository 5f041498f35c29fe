package lifecycle

import (
	"net/netip"
	"slices"
	"time"

	"github.com/pilotlight-boot/pilotlight/groups"
)

// maxPastCauses is far more attempts than a machine has in its life.
const maxPastCauses = 1000

// Reprovision starts a machine's next attempt. A grant that the old attempt has stays with
// it, as that system may still be working. A request with a key that has begun any attempt
// of the machine is a repeat, and does nothing.
func (w World) Reprovision(mac groups.MAC, key string, seen *MachineBasis) error {
	if !w.Known(mac) {
		return refuse("%s has never been seen and no group names it; check the address", mac)
	}
	old := w.machine(mac)
	if key != "" && (key == old.Cause || slices.Contains(old.PastCauses, shortHash(key))) {
		return nil
	}
	if err := w.checkSeen(&old, seen); err != nil {
		return err
	}
	w.put(w.nextAttempt(old, key))
	return nil
}

// Known reports whether a machine has a record, or a group that may match it.
func (v View) Known(mac groups.MAC) bool {
	return v.Record(mac) != nil || v.Definitions.Primary(mac) != "" ||
		v.Definitions.Match(groups.Labels{}.WithMAC(mac)) != nil
}

// nextAttempt returns the record for the caller to put.
func (w World) nextAttempt(old Machine, key string) Machine {
	m := Machine{
		MAC: old.MAC, Addresses: old.Addresses, Attempt: old.Attempt + 1,
		Began: w.Now.Truncate(time.Second), Cause: key, PastCauses: old.pastCauses(), Undo: w.undoOf(old),
		Displaced: old.unrecorded() || old.Displaced && !old.enrolled(),
		Pin:       old.Pin, Bound: old.Bound, Hardware: old.Hardware, Target: old.Target,
		Seen: Seen{
			Firmware: old.Seen.Firmware, UUID: old.Seen.UUID, Hostname: old.Seen.Hostname, Serial: old.Seen.Serial,
		},
	}
	m.Node.Retired = old.pastKeys()
	// Any other record of the machine would now outrank this one.
	for _, other := range w.lastingRecords(w.Address(&old)) {
		if other.MAC != m.MAC {
			m.Node.Retired = append(m.Node.Retired, other.pastKeys()...)
			w.Changes.PutMachine(Machine{MAC: other.MAC, Attempt: 1})
		}
	}
	w.emit(&m, "reprovisioned", "attempt %d begins at its next network boot", m.Attempt)
	return m
}

// pastCauses returns the keys that are used up once the attempt has ended.
func (m *Machine) pastCauses() []string {
	if m.Cause == "" {
		return m.PastCauses
	}
	return last(maxPastCauses, append(slices.Clone(m.PastCauses), shortHash(m.Cause)))
}

// Approve lets one address have a machine's secrets in this attempt. The address
// may be left zero if only one has asked. Only an operator who has seen an earlier
// approval can replace it.
func (w World) Approve(mac groups.MAC, address netip.Addr, seen *MachineBasis) error {
	m := w.machine(mac)
	if err := w.checkClaim(&m, seen); err != nil {
		return err
	}
	plan := w.finalPlan(&m)
	if plan.asksTPM() && !address.IsValid() {
		return w.ApproveTPM(mac, "", seen)
	}
	if err := w.checkApprovable(&m, plan); err != nil {
		return err
	}
	if !address.IsValid() {
		switch asking := w.asking(&m, plan); len(asking) {
		case 0:
			return refuse("no address has asked for the config of %s; boot it first, or name the address", mac)
		case 1:
			address = asking[0]
		default:
			return refuse("several addresses have asked for the config of %s (%s); name the right one", mac, list(asking))
		}
	}
	if seen == nil && m.Claim.Approved && m.Claim.Address != address {
		return refuse("%s is already approved for %s; to replace that, send the machine's basis as seen",
			m.Claim.Address, mac)
	}
	switch open := m.Node.Release == groups.ReleaseAlways; {
	case open && m.Claim.askedBy(address):
		// It has rebooted and lost the key on record. To approve that key would keep the new boot out.
	case m.enrolled() && m.Node.Address == address:
		m.Node.Release = groups.ReleaseApproved
	case m.enrolled() && !open:
		return refuse("%s enrolled from %s; approve that address, or %s", mac, m.Node.Address, w.reprovisionHint(&m))
	}
	if m.Claim.Address != address {
		m.Claim.Ticket = "" // whoever fetched the config before can no longer enrol
	}
	m.Claim.Address, m.Claim.Approved, m.Claim.Askers = address, true, nil
	w.emit(&m, "approved", "%s was approved", address)
	w.put(m)
	return nil
}

// checkClaim refuses an approval, if who may have the secrets is not what the operator saw.
func (v View) checkClaim(m *Machine, seen *MachineBasis) error {
	var changed changes
	if seen != nil {
		changed.noteClaim(*seen, v.basis(m))
	}
	return changed.err()
}

func (v View) checkApprovable(m *Machine, plan *Plan) error {
	switch {
	case plan == nil || !plan.Managed() || plan.Group.Policy() == groups.ReleaseAlways:
		return refuse("%s has no sealed config, so there is nothing to approve", v.Address(m))
	case plan.asksTPM():
		return refuse("%s has release: tpm, so no address can have its secrets; approve a TPM instead", v.Address(m))
	case m.enrolled() && entitled(m, plan):
		return refuse("%s has already enrolled; to let another system take its place, %s", v.Address(m), v.reprovisionHint(m))
	}
	return nil
}

// asking returns the addresses that are waiting for, or were refused, secrets.
func (v View) asking(m *Machine, plan *Plan) []netip.Addr {
	var addresses []netip.Addr
	if m.enrolled() && plan != nil && !plan.asksTPM() && !entitled(m, plan) {
		addresses = append(addresses, m.Node.Address)
	}
	for _, a := range m.Claim.Askers {
		if v.Now.Sub(a.At) < askerKept && !slices.Contains(addresses, a.Address) {
			addresses = append(addresses, a.Address)
		}
	}
	return addresses
}
