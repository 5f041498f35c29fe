package lifecycle

import (
	"fmt"

	"github.com/pilotlight-boot/pilotlight/groups"
)

// Anyone can send a serial or a UUID, and the link shows neither. So a group that selects one in place of a MAC
// belongs to the first machine that claims its secrets, for as long as that machine has a record.

// Identity returns the serial and the UUID that a group selects, if it has no MAC and its secrets are not open.
func (p *Plan) Identity() string {
	if p == nil || p.MAC != "" || !p.Managed() || p.open() {
		return ""
	}
	identity := groups.Labels{}
	for key, value := range p.Group.Labels() {
		if key == "serial" || key == "uuid" {
			identity[key] = value
		}
	}
	return identity.Query()
}

// BoundTo returns the address of the machine that a plan's group belongs to, or "".
func (v View) BoundTo(plan *Plan) groups.MAC {
	if m := v.holder(plan); m != nil {
		return v.Address(m)
	}
	return ""
}

func (v View) holder(plan *Plan) *Machine {
	if identity := plan.Identity(); identity != "" {
		return v.Records.Bound(identity)
	}
	return nil
}

// owns reports whether the plan is for this machine alone.
func (m *Machine) owns(plan *Plan) bool {
	return plan.MAC != "" || m.Bound != "" && m.Bound == plan.Identity()
}

// bindingProblem says why a machine may not have the secrets of a group that matches it, or returns "".
func (v View) bindingProblem(m *Machine, plan *Plan) string {
	holder := v.holder(plan)
	if holder == nil || holder.MAC == m.MAC {
		return ""
	}
	return fmt.Sprintf("its group %q belongs to %s, which claimed its secrets first; if that is this machine under "+
		"another address, run pilotlight replace %[2]s %s; if two machines have one serial, select each by its mac; "+
		"if %[2]s is a stranger, treat the secrets as known, and run pilotlight forget %[2]s",
		plan.Group.ID, v.Address(holder), v.Address(m))
}

// bind gives a machine a group that belongs to none. The caller must put it.
func (w World) bind(m *Machine, plan *Plan) {
	if identity := plan.Identity(); identity != "" && m.Bound != identity && w.Records.Bound(identity) == nil {
		m.Bound = identity
		w.emit(m, "bound", "group %q now belongs to this machine, and its secrets go to no other", plan.Group.ID)
	}
}
