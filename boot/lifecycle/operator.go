package lifecycle

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/pilotlight-boot/pilotlight/groups"
)

// Reprovision starts a machine's next attempt. A grant that the old attempt
// holds stays with it, as that system may still be working. A request with
// the key of the one that began the current attempt is a repeat, and does nothing.
func (w World) Reprovision(mac groups.MAC, key string) error {
	if w.Records.Machine(mac) == nil && len(w.Definitions.Naming(mac)) == 0 {
		return refuse("%s has never been seen and no group names it; check the address", mac)
	}
	old := w.machine(mac)
	if key != "" && key == old.Cause {
		return nil
	}
	m := Machine{MAC: mac, Attempt: old.Attempt + 1, Cause: key, Seen: Seen{Firmware: old.Seen.Firmware, UUID: old.Seen.UUID}}
	m.Node.Retired = old.pastKeys()
	w.emit(&m, "reprovisioned", "attempt %d begins at its next network boot", m.Attempt)
	w.Changes.PutMachine(m)
	return nil
}

// Approve lets one address have a machine's secrets in this attempt. The address
// may be left zero if only one has asked.
func (w World) Approve(mac groups.MAC, address netip.Addr) error {
	m := w.machine(mac)
	plan := w.finalPlan(&m)
	switch {
	case plan == nil || !plan.Managed() || plan.Group.Policy() == groups.ReleaseAlways:
		return refuse("%s has no sealed config, so there is nothing to approve", mac)
	case m.enrolled() && entitled(&m, plan):
		return refuse("%s has already enrolled; to let another system take its place, run pilotlight reprovision %s", mac, mac)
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
	switch open := m.Node.Release == groups.ReleaseAlways; {
	case open && m.Claim.askedBy(address):
		// It has booted afresh, so the key on record is gone, and must not be
		// made one that keeps the new boot out.
	case m.enrolled() && m.Node.Address == address:
		m.Node.Release = groups.ReleaseApproved
	case m.enrolled() && !open:
		return refuse("%s enrolled from %s; approve that address, or run pilotlight reprovision %s", mac, m.Node.Address, mac)
	}
	if m.Claim.Address != address {
		m.Claim.Ticket = "" // whoever fetched the config before can no longer enrol
	}
	m.Claim.Address, m.Claim.Approved, m.Claim.Askers = address, true, nil
	w.emit(&m, "approved", "%s was approved", address)
	w.Changes.PutMachine(m)
	return nil
}

// asking returns the addresses that are waiting for, or were refused, secrets.
func (v View) asking(m *Machine, plan *Plan) []netip.Addr {
	var addresses []netip.Addr
	if m.enrolled() && plan != nil && !entitled(m, plan) {
		addresses = append(addresses, m.Node.Address)
	}
	for _, a := range m.Claim.Askers {
		if v.Now.Sub(a.At) < askerKept && !slices.Contains(addresses, a.Address) {
			addresses = append(addresses, a.Address)
		}
	}
	return addresses
}

// ReleaseGrant takes a bootstrap's grant from its holder, so that another member
// may have it.
func (w World) ReleaseGrant(id string) error {
	gate := w.Records.Gate(id)
	switch {
	case gate.spent():
		return refuse("bootstrap %q has already succeeded; to run it again, use pilotlight bootstrap reset", id)
	case gate.Holder.MAC == "":
		return refuse("no machine holds the grant of bootstrap %q, so there is nothing to release", id)
	}
	gate.Released, gate.Holder = gate.Holder.MAC, Runner{}
	w.Changes.PutGate(gate)
	w.emitGate(id, "released", fmt.Sprintf("the grant was taken from %s", gate.Released))
	return nil
}

// Reset forgets that a bootstrap has run. Its members go back to the gate as
// they are, or, with reprovision, each starts a new attempt.
func (w World) Reset(id string, reprovision bool) error {
	gate, members := w.Records.Gate(id), w.members(id)
	if gate == (Gate{ID: id}) && len(members) == 0 && w.Definitions.Bootstrap(id) == nil {
		return refuse("there is no bootstrap %q, and no record of one", id)
	}
	w.Changes.PutGate(Gate{ID: id, Generation: gate.Generation + 1})
	w.emitGate(id, "reset", "its record was cleared, so it will run again")
	for _, m := range members {
		if reprovision {
			if err := w.Reprovision(m.MAC, ""); err != nil {
				return err
			}
			continue
		}
		node := &m.Node
		node.Grant, node.Confirmed, node.Passed, node.Ready = "", "", false, false
		node.Turn++ // a report on its way was made under the old record
		w.emit(&m, "reset", "back at the gate of bootstrap %q", id)
		w.Changes.PutMachine(m)
	}
	return nil
}

func (w World) emitGate(id, kind, message string) {
	w.Changes.Emit(Event{Time: w.Now, Kind: kind, Bootstrap: id, Message: message, Actor: w.Actor})
}
