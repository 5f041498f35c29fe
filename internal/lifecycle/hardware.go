package lifecycle

import (
	"cmp"
	"fmt"
	"reflect"
	"strings"

	"github.com/pilotlight-boot/pilotlight/internal/hardware"
)

// A record's Hardware is only shown. A disk is chosen from the survey that the guard has just taken.

// listedDisks is how many disks a problem lists.
const listedDisks = 16

// noteHardware reports whether the record has changed.
func (m *Machine) noteHardware(newer *hardware.Inventory) bool {
	kept := m.Hardware.Update(newer)
	if reflect.DeepEqual(kept, m.Hardware) {
		return false
	}
	m.Hardware = kept
	return true
}

// Disk returns the selector of the disk that the plan installs to. Its profile must have an Install.
func (p *Plan) Disk() hardware.Selector { return cmp.Or(p.Group.Disk, p.Profile.Install.Disk) }

// diskChoice is the disk that an installer may write, or else why it is held. It is zero for an
// installer of the user's own, which chooses for itself.
type diskChoice struct {
	disk   hardware.Disk
	target hardware.Target
	held   string
}

func chooseDisk(m *Machine, plan *Plan, found *hardware.Inventory) (c diskChoice) {
	if plan.Profile.Install == nil || plan.Profile.InventoryOnly() {
		return c
	}
	var disks []hardware.Disk
	if found != nil {
		disks = found.Disks
	}
	var err error
	if c.disk, c.target, err = plan.Disk().Choose(disks, m.Target); err == nil {
		return c
	}
	lines := []string{"nothing is installed, as " + err.Error()}
	for _, d := range disks[:min(len(disks), listedDisks)] {
		lines = append(lines, d.String())
	}
	if rest := len(disks) - listedDisks; rest > 0 {
		lines = append(lines, fmt.Sprintf("and %d more", rest))
	}
	return diskChoice{held: strings.Join(lines, "\n")}
}

// inventoried reports whether the machine has done all that an inventory's profile is for.
func (m *Machine) inventoried(plan *Plan) bool {
	return plan != nil && plan.Profile.InventoryOnly() && m.Hardware != nil && m.Hardware.Source != hardware.FromLoader
}
