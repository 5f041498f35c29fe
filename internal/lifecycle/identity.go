package lifecycle

import (
	"cmp"
	"slices"

	"github.com/pilotlight-boot/pilotlight/groups"
)

// A record keeps the address under which it was made, and lists the machine's current ones.
// When a group's addresses change, it moves only if another machine needs that address.

// Record returns the record of the machine that has the address, or nil. The caller must not
// change it.
func (v View) Record(mac groups.MAC) *Machine {
	mac = cmp.Or(v.Definitions.Primary(mac), mac)
	own := v.Records.Machine(mac)
	if own != nil && !v.isRecordOf(own, mac) {
		own = nil
	}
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

// isRecordOf reports whether a record is that of the machine which has the address. A NIC or a
// mainboard that has moved does not take along the record of a machine that still has a group.
func (v View) isRecordOf(m *Machine, mac groups.MAC) bool {
	if len(m.Addresses) == 0 {
		return true // it was found under its only address
	}
	if named := v.namedAs(m); named != "" {
		return named == v.Definitions.Primary(mac)
	}
	return slices.Contains(m.Addresses, mac)
}

// lastingRecords returns the records that may be the machine's. There are several if its NICs
// were once seen as different machines.
func (v View) lastingRecords(mac groups.MAC) (records []*Machine) {
	for _, address := range v.addresses(mac) {
		if m := v.Records.Machine(address); m != nil && m.Lasting() && v.isRecordOf(m, address) {
			records = append(records, m)
		}
		for _, m := range v.Records.Listing(address) {
			if slices.Contains(m.Addresses, address) && v.isRecordOf(m, address) && !slices.Contains(records, m) {
				records = append(records, m)
			}
		}
	}
	return records
}

// addresses returns the address that the machine's groups select, and then its aliases.
func (v View) addresses(mac groups.MAC) []groups.MAC {
	return append([]groups.MAC{cmp.Or(v.Definitions.Primary(mac), mac)}, v.Definitions.Aliases(mac)...)
}

// namedAs returns the address by which groups now select the record's machine, or "".
func (v View) namedAs(m *Machine) groups.MAC {
	if len(m.Addresses) == 0 {
		return v.Definitions.Primary(m.MAC)
	}
	for _, address := range m.Addresses {
		if named := v.Definitions.Primary(address); named != "" {
			return named
		}
	}
	return ""
}

// Address returns the address by which operators now know the record's machine.
func (v View) Address(m *Machine) groups.MAC {
	if named := v.namedAs(m); named != "" || len(m.Addresses) == 0 {
		return cmp.Or(named, m.MAC)
	}
	return m.Addresses[0]
}

// Listed returns the addresses, other than its own, under which Reader.Listing must have the
// record. The node's credential has the one that it enrolled with.
func (m *Machine) Listed() (listed []groups.MAC) {
	all := append(slices.Clip(m.Addresses), m.Node.Labels.MAC())
	if m.Undo != nil {
		all = append(all, m.Undo.Machine.Node.Labels.MAC())
	}
	for _, mac := range all {
		if mac != "" && mac != m.MAC && !slices.Contains(listed, mac) {
			listed = append(listed, mac)
		}
	}
	return listed
}

// Key returns the address under which a machine's record and events are kept.
func (v View) Key(mac groups.MAC) groups.MAC { return v.machine(mac).MAC }

// machine returns a copy of the record, or that of a first attempt.
func (v View) machine(mac groups.MAC) Machine {
	if m := v.Record(mac); m != nil {
		return *m
	}
	return Machine{MAC: cmp.Or(v.Definitions.Primary(mac), mac), Attempt: 1}
}

func (v View) byKey(mac groups.MAC, key string) (Machine, error) {
	for _, m := range append([]*Machine{v.Records.Machine(mac)}, v.Records.Listing(mac)...) {
		if m != nil && m.hasKey(key) {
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
	if stored := w.Records.Machine(m.MAC); stored != nil && len(m.Addresses) == 0 && !w.isRecordOf(stored, m.MAC) {
		w.move(*stored)
	}
	if m.Undo != nil && m.hasActed() {
		m.Undo = nil
	}
	w.Changes.PutMachine(w.addressed(m))
}

// addressed returns the record with the addresses that its groups now give it.
func (v View) addressed(m Machine) Machine {
	if named := v.namedAs(&m); named != "" && m.Lasting() {
		m.Addresses = v.addresses(named)
		if len(m.Addresses) == 1 && named == m.MAC {
			m.Addresses = nil
		}
	}
	return m
}

// move stores a record under its machine's present address, as another machine has its old one.
func (w World) move(m Machine) {
	former := m.MAC
	m.MAC = w.Address(&m)
	w.moveReferences(former, m.MAC)
	w.emit(&m, "moved", "another machine now has its former address; its earlier events are under %s", former)
	w.put(m)
}

// moveReferences has the gates and the rollouts follow a record to its new address.
func (w World) moveReferences(from, to groups.MAC) {
	for _, gate := range w.gates() {
		moved := gate
		for _, mac := range []*groups.MAC{&moved.Holder.MAC, &moved.Success.MAC, &moved.Collector.MAC, &moved.Released} {
			if *mac == from {
				*mac = to
			}
		}
		if moved != gate {
			w.Changes.PutGate(moved)
		}
	}
	w.moveInRollouts(from, to)
}
