package lifecycle

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/bmc"
)

// PowerStatus is what is known of a machine's power. No BMC is asked for it.
type PowerStatus struct {
	BMC   string    `json:"bmc"`
	State bmc.State `json:"state,omitempty" enum:"on,off,changing" doc:"What the BMC said when it was last asked."`
	Since time.Time `json:"since,omitzero" doc:"When it first said so."`
	// These are of the latest action.
	Number  int         `json:"number,omitempty"`
	Action  PowerAction `json:"action,omitempty" enum:"on,off,cycle"`
	Boot    bmc.Device  `json:"boot,omitempty" enum:"network,disk,media"`
	Step    PowerStep   `json:"step,omitempty" enum:"queued,cutting,starting,done,failed"`
	Sent    bool        `json:"sent,omitempty" doc:"False while the action has told the BMC nothing."`
	Failure string      `json:"failure,omitempty"`
}

func (v View) powerStatus(m *Machine) *PowerStatus {
	mac := v.Address(m)
	b := v.Definitions.BMCOf(mac)
	if b == nil {
		return nil
	}
	p := v.power(mac)
	return &PowerStatus{b.ID, p.State, p.StateSince, p.Number, p.Action, p.Boot, p.Step, p.Sent, p.Failure}
}

// bootedSince reports whether the machine has come up after an action's last step, by whatever means.
func (m *Machine) bootedSince(p *Power) bool {
	return m.Seen.At.After(p.Changed) || m.Node.BootID != "" && m.Node.BootID != p.BootID
}

func (v View) powerProblem(m *Machine) string {
	mac := v.Address(m)
	switch p := v.Records.Power(mac); {
	case p == nil:
		return ""
	case v.Definitions.BMCOf(mac) == nil:
		if p.Sent && !m.bootedSince(p) { // it may be off, whatever has become of its BMC
			return p.Failure
		}
		return ""
	case p.Action != PowerOff && m.bootedSince(p):
		return p.Trouble
	default:
		return cmp.Or(p.Failure, p.Trouble)
	}
}

func (v View) waitingForPower(m *Machine, stage Stage) string {
	mac := v.Address(m)
	p, b := v.power(mac), v.Definitions.BMCOf(mac)
	switch {
	case p.Step == PowerQueued:
		return fmt.Sprintf("its power %s waits for its turn", p.Action)
	case p.Step.Active():
		return fmt.Sprintf("BMC %q is carrying out its power %s", p.BMC, p.Action)
	case b == nil || stage != Expected || !m.Seen.At.IsZero():
		return ""
	case p.startedForBoot(m):
		return fmt.Sprintf("it was powered on to boot from %s, and has not asked yet", p.Boot)
	case p.State != bmc.Off && (m.Attempt > 1 || p.State == bmc.On):
		return "it has not asked to boot; run pilotlight power cycle " + string(mac)
	}
	return "it has not asked to boot; run pilotlight power on " + string(mac)
}

func (p Power) startedForBoot(m *Machine) bool {
	return p.Step == PowerDone && p.Sent && p.Boot != "" && p.Boot != bmc.Disk && p.Seen.Attempt == m.Attempt &&
		p.State == bmc.On
}

// neverAsked is the stall of a machine that its BMC has started.
func (v View) neverAsked(m *Machine) (stall, time.Time) {
	p := v.power(v.Address(m))
	if !p.startedForBoot(m) || !m.Seen.At.IsZero() {
		return stall{}, time.Time{}
	}
	causes := "check that the NIC which its group selects has PXE turned on, and is cabled to this network"
	if p.Boot == bmc.Media {
		causes = "check on its console that it boots the virtual CD (see media_target), and that Secure Boot is off"
	}
	return stall{after: returnWithin, where: "it was powered on and has not asked to boot", causes: causes}, p.Changed
}

// poweredOff says so if that is why a machine is silent.
func (v View) poweredOff(m *Machine) string {
	p := v.Records.Power(v.Address(m))
	if p == nil || p.Action != PowerOff || p.Step != PowerDone || p.State != bmc.Off || m.bootedSince(p) {
		return ""
	}
	return fmt.Sprintf("it was powered off at %s; to start it, run pilotlight power on %s",
		p.Changed.Format(time.RFC3339), p.MAC)
}

// FirmwareOf returns "bios", "uefi" or "uefi-arm64" as the machine has shown it, or "".
func (v View) FirmwareOf(mac groups.MAC) string { return v.machine(mac).Seen.Firmware }

// DoubtIdentity says why a BMC may not be a machine's, or returns "". wrong is true if the evidence is against
// it, and not merely missing. A BMC may leave out the NICs that are on cards, so other addresses prove nothing.
func (v View) DoubtIdentity(mac groups.MAC, b *bmc.BMC, said bmc.Identity) (doubt string, wrong bool) {
	m := v.machine(mac)
	macs, uuid := v.addresses(mac), v.uuidOf(&m)
	if slices.ContainsFunc(said.MACs, func(nic groups.MAC) bool { return slices.Contains(macs, nic) }) {
		return "", false
	}
	reports := fmt.Sprintf("BMC %q reports %s", b.ID, said)
	if other := v.otherOwner(&m, said); other != "" {
		return fmt.Sprintf("%s, which belongs to %s; correct its url, or the group's bmc", reports, other), true
	}
	if b.Vouches(said) || slices.Contains(said.UUIDs(), uuid) || m.hasNIC(said.MACs) {
		return "", false
	}
	vouch := "if it is this machine's, give the BMC identity: " + cmp.Or(said.UUID, bmc.NoIdentity)
	if uuid != "" && said.UUID != "" {
		return fmt.Sprintf("%s, and the machine has the UUID %s; correct its url or the group's bmc, or %s",
			reports, uuid, vouch), true
	}
	return fmt.Sprintf("%s, and nothing shows that it is the BMC of %s; boot the machine from the network once, or %s",
		reports, mac, vouch), false
}

// uuidOf returns "" unless the machine has a UUID that no other has.
func (v View) uuidOf(m *Machine) string {
	uuid := m.Seen.UUID
	for _, plan := range v.Definitions.Naming(v.Address(m)) {
		uuid = cmp.Or(plan.Group.Labels()["uuid"], uuid)
	}
	for other := range v.Records.WithUUID(uuid) {
		if named := v.namedAs(other); named != "" && named != v.Address(m) {
			return ""
		}
	}
	return uuid
}

func (m *Machine) hasNIC(among []groups.MAC) bool {
	if m.Hardware == nil {
		return false
	}
	for _, nic := range m.Hardware.NICs {
		if slices.Contains(among, groups.MAC(nic.MAC)) {
			return true
		}
	}
	return false
}

// otherOwner returns the machine that a BMC describes, if a group names one and it is not m.
func (v View) otherOwner(m *Machine, said bmc.Identity) groups.MAC {
	for _, nic := range said.MACs {
		if owner := v.Definitions.Primary(nic); owner != "" {
			return owner
		}
	}
	if slices.Contains(said.UUIDs(), m.Seen.UUID) { // which a batch of boards may share
		return ""
	}
	for _, uuid := range said.UUIDs() {
		for other := range v.Records.WithUUID(uuid) {
			if owner := v.namedAs(other); owner != "" && owner != v.Address(m) {
				return owner
			}
		}
	}
	return ""
}
