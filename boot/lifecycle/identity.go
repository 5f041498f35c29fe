package lifecycle

import (
	"cmp"
	"slices"

	"github.com/pilotlight-boot/pilotlight/groups"
)

// A record keeps the address under which it was made, and lists the machine's others.
// Nothing is moved when a group's addresses change, so a mistake in a group is undone by
// correcting the group.

// Record returns the record of the machine that has the address, or nil. The caller must not
// change it.
func (v View) Record(mac groups.MAC) *Machine {
	own := v.Records.Machine(cmp.Or(v.Definitions.Primary(mac), mac))
	if own != nil && own.provisioned() {
		return own
	}
	records := v.lastingRecords(mac)
	if i := slices.IndexFunc(records, (*Machine).provisioned); i >= 0 {
		return records[i]
	}
	if len(records) > 0 {
		return records[0]
	}
	return own
}

// lastingRecords returns all that may be the machine's. There are several if its NICs were
// once taken for different machines.
func (v View) lastingRecords(mac groups.MAC) (records []*Machine) {
	addresses := v.addresses(mac)
	for _, address := range addresses {
		if m := v.Records.Machine(address); m != nil && m.Lasting() {
			records = append(records, m)
		}
	}
	for _, address := range addresses {
		for _, m := range v.Records.Listing(address) {
			// A NIC that has moved here does not bring the record of a machine that still has a group.
			if named := v.namedAs(m); (named == "" || named == addresses[0]) && !slices.Contains(records, m) {
				records = append(records, m)
			}
		}
	}
	return records
}

// addresses returns the one that the machine's groups select, and then their aliases.
func (v View) addresses(mac groups.MAC) []groups.MAC {
	return append([]groups.MAC{cmp.Or(v.Definitions.Primary(mac), mac)}, v.Definitions.Aliases(mac)...)
}

// namedAs returns the address by which groups now select the record's machine, or "".
func (v View) namedAs(m *Machine) groups.MAC {
	named := v.Definitions.Primary(m.MAC)
	for i := 0; named == "" && i < len(m.OtherMACs); i++ {
		named = v.Definitions.Primary(m.OtherMACs[i])
	}
	return named
}

// Address returns the address by which operators now know the record's machine.
func (v View) Address(m *Machine) groups.MAC { return cmp.Or(v.namedAs(m), m.MAC) }

// Key returns the address under which a machine's record and events are kept.
func (v View) Key(mac groups.MAC) groups.MAC { return v.machine(mac).MAC }

// machine returns a copy of the record, or that of a first attempt.
func (v View) machine(mac groups.MAC) Machine {
	if m := v.Record(mac); m != nil {
		return *m
	}
	return Machine{MAC: cmp.Or(v.Definitions.Primary(mac), mac), Attempt: 1}
}

// keyHolder returns a copy of the record that has a node's key.
func (v View) keyHolder(mac groups.MAC, key string) (Machine, error) {
	for _, m := range append([]*Machine{v.Records.Machine(mac)}, v.Records.Listing(mac)...) {
		if m != nil && m.holdsKey(key) {
			return *m, nil
		}
	}
	return Machine{}, ErrUnknownKey
}

// match returns the plan for labels that the machine sent, perhaps under an earlier address.
func (v View) match(m *Machine, labels groups.Labels) *Plan {
	if address := v.Address(m); labels.MAC() != address {
		labels = labels.WithMAC(address)
	}
	return v.Definitions.Match(labels)
}

// put stores a record with the machine's present addresses. While no group names the
// machine, the record keeps those that it had.
func (w World) put(m Machine) {
	if named := w.namedAs(&m); named != "" && m.Lasting() {
		others := w.addresses(named)
		// The node's credential has the address under which it enrolled.
		if enrolled := m.Node.Labels.MAC(); enrolled != "" && !slices.Contains(others, enrolled) {
			others = append(others, enrolled)
		}
		m.OtherMACs = nil
		for _, other := range others {
			if other != m.MAC {
				m.OtherMACs = append(m.OtherMACs, other)
			}
		}
	}
	w.Changes.PutMachine(m)
}
