package lifecycle

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/pilotlight-boot/pilotlight/assets"
	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/hardware"
)

// MachineStatus is a machine as operators see it. It contains no secret.
type MachineStatus struct {
	MAC     groups.MAC `json:"mac"`
	Stage   Stage      `json:"stage"`
	Attempt int        `json:"attempt"`
	Health  Health     `json:"health" enum:"up,silent,failing,unknown"`
	// Problem gives the cause and the remedy of what is wrong. Lines after the
	// first are the end of a log.
	Problem string `json:"problem,omitempty"`
	// Waiting says what has to happen for the machine to advance.
	Waiting string `json:"waiting,omitempty"`

	// FormerMAC is the address under which its record and events are stored, if that is not MAC.
	FormerMAC groups.MAC `json:"former_mac,omitempty"`

	Group     string `json:"group,omitempty"`
	Profile   string `json:"profile,omitempty"`
	Bootstrap string `json:"bootstrap,omitempty"`
	// Revision is what the definitions now ask for. Behind is true if the
	// machine passed its gate with another, which it keeps until a rollout.
	Revision    string              `json:"revision,omitempty"`
	Behind      bool                `json:"behind,omitempty"`
	Differences []assets.Difference `json:"differences,omitempty"`
	// Outdated is true if it was provisioned with another kernel, image or config than its profiles now give.
	// OutdatedBy says which: "boot", "config" or both.
	Outdated   bool     `json:"outdated,omitempty"`
	OutdatedBy []string `json:"outdated_by,omitempty"`
	// OS and Kernel are as the node reports them. OldAgent is true if its agent is not this server's.
	OS       string `json:"os,omitempty"`
	Kernel   string `json:"kernel,omitempty"`
	OldAgent bool   `json:"old_agent,omitempty"`
	// Rollout is "bootstrap/ID" or "profile/ID" during its turn in one.
	Rollout string `json:"rollout,omitempty"`
	// Cancellable is true if it has a reprovision that it has not acted on.
	Cancellable bool `json:"cancellable,omitempty"`
	// Differing counts the paths that differ, of which Differences has the first few.
	Differing int  `json:"differing,omitempty"`
	Installed bool `json:"installed,omitempty"`
	// Disk is the path of the one that a profile's install has last chosen.
	Disk     string              `json:"disk,omitempty"`
	Hardware *hardware.Inventory `json:"hardware,omitempty"`
	// Power is present if its group names a BMC.
	Power *PowerStatus `json:"power,omitempty"`
	// TPM is present if its group has release: tpm.
	TPM *TPMStatus `json:"tpm,omitempty"`
	// ReleasedTo is the address that may have the sealed config, and Asking are
	// those that were held or refused.
	ReleasedTo string   `json:"released_to,omitempty"`
	Asking     []string `json:"asking,omitempty"`
	// Unapproved is true while one of those waits for an operator's approval.
	Unapproved bool `json:"unapproved,omitempty"`
	// Approvable is true if one of them could be approved, which none can once the machine has enrolled.
	Approvable bool `json:"approvable,omitempty"`

	// Refused has the latest few of its requests that were refused, whether or not they mattered.
	Refused []string `json:"refused,omitempty"`

	// Hostname and Serial are those that its loader last sent.
	Hostname string    `json:"hostname,omitempty"`
	Serial   string    `json:"serial,omitempty"`
	Address  string    `json:"address,omitempty"`
	Firmware string    `json:"firmware,omitempty"`
	UUID     string    `json:"uuid,omitempty"`
	LastSeen time.Time `json:"last_seen,omitzero"`
	// AskingSince is when its latest boot from the network began.
	AskingSince time.Time `json:"asking_since,omitzero"`

	// Basis is sent back as an action's seen.
	Basis MachineBasis `json:"basis"`
}

// Machines returns the status of each machine. A machine with no record has one too.
func (v View) Machines(macs ...groups.MAC) []MachineStatus {
	gates := map[string]*BootstrapStatus{} // one gate's status serves all its members
	statuses := make([]MachineStatus, 0, len(macs))
	for _, mac := range macs {
		m := v.machine(mac)
		plan := v.finalPlan(&m)
		s := MachineStatus{
			MAC: v.Address(&m), Basis: v.basis(&m), Stage: v.stage(&m, plan), Attempt: m.Attempt,
			Problem: v.problem(&m, plan), Group: m.Node.Group, Bootstrap: cmp.Or(m.Node.Gate, plan.gate()),
			Differences: m.Node.Differences, Installed: m.installed(), ReleasedTo: text(m.Claim.Address),
			Address: text(cmp.Or(m.Node.Address, m.Seen.Address)), Firmware: m.Seen.Firmware, UUID: m.Seen.UUID,
			Unapproved: v.awaitsApproval(&m, plan), Hostname: cmp.Or(m.Seen.Hostname, m.Seen.Labels["hostname"]),
			Serial: m.Seen.Serial, Refused: m.Seen.Refused, Differing: m.Node.Differing, AskingSince: m.Seen.Since,
			Approvable: len(v.asking(&m, plan)) > 0 && v.checkApprovable(&m, plan) == nil,
			LastSeen:   slices.MaxFunc([]time.Time{m.Seen.At, m.Seen.Caller.At, v.lastHeard(&m)}, time.Time.Compare),
		}
		s.Health, s.OS, s.Kernel, s.Rollout = v.health(&m), m.Node.OS, m.Node.Kernel, m.Roll.Rollout
		s.Behind, s.OutdatedBy, s.Cancellable = m.behind(plan), v.outdated(&m, plan), m.Undo != nil && m.reprovisioned()
		s.Outdated, s.OldAgent = s.OutdatedBy != nil, m.Node.Passed && m.Node.Agent != ShortRevision(v.Agent)
		s.Disk, s.Hardware, s.Power = m.Target.Path, m.Hardware, v.powerStatus(&m)
		if s.TPM = v.tpmStatus(&m, plan); s.TPM != nil {
			s.Approvable, s.Unapproved = s.TPM.Refused != nil, v.awaitsTPM(&m, plan)
		}
		if s.Serial == "" && m.Hardware != nil {
			s.Serial = m.Hardware.Serial
		}
		if s.MAC != m.MAC {
			s.FormerMAC = m.MAC
		}
		for _, address := range v.asking(&m, plan) {
			s.Asking = append(s.Asking, address.String())
		}
		if plan != nil {
			s.Group, s.Profile = plan.Group.ID, plan.Profile.ID
			if plan.Managed() {
				s.Revision = plan.Manifest.Revision()
			}
		}
		if s.Stage == Confirmed && s.Bootstrap != "" {
			if gates[s.Bootstrap] == nil {
				gates[s.Bootstrap] = new(v.Bootstrap(s.Bootstrap))
			}
			s.Waiting = v.waitingAtGate(&m, plan, gates[s.Bootstrap])
		} else {
			s.Waiting = v.waiting(&m, plan, s.Stage)
		}
		if s.Power != nil && plan != nil {
			s.Waiting = cmp.Or(v.waitingForPower(&m, s.Stage), s.Waiting)
		}
		statuses = append(statuses, s)
	}
	return statuses
}

func (v View) waiting(m *Machine, plan *Plan, stage Stage) string {
	switch {
	case stage == Discovered:
		return "no group matches it" + identifiers(m.Seen) +
			"; for one to paste, run: pilotlight explain " + string(m.MAC)
	case m.Roll.Ticket != "" && m.Roll.Phase != Rebuilding:
		return "it has its turn in a rollout" + prefixed(", and is ", m.Node.Busy)
	case plan == nil && m.Node.Ready:
		return fmt.Sprintf("its group %q is gone or no longer matches it, and it is left as it is", m.Node.Group)
	case plan == nil && stage == Expected:
		return "it is held: " + v.hold(m)
	case plan == nil && stage == Booting:
		return m.Seen.stall().where + "; its labels will then decide its group"
	case m.mustProve(plan):
		return "it gets no more files until it has proved its TPM"
	case stage == Ready || plan == nil:
		return ""
	case m.superseded(plan):
		return fmt.Sprintf("it runs what profile %q gave it earlier; boot it from the network again", m.Seen.Profile.ID)
	case !m.provisioned() && v.FallbackProblem(m.MAC, plan) != "":
		return v.FallbackProblem(m.MAC, plan)
	case m.unsure() != "" && !m.enrolled():
		return "it boots from its disk until it is reprovisioned"
	case stage == Expected && v.calling(m) == RetiredKey:
		return "it still runs the system of its last attempt; reboot it, set to boot from the network"
	case stage == Expected && v.calling(m) != "":
		return "it runs a system that cannot report"
	case stage == Expected && m.Seen.Problem != "":
		return "it has asked to boot, and was given nothing"
	case stage == Expected && !m.Seen.At.IsZero():
		return "it asked to boot before it had a group; it boots when it next asks, so power-cycle it if it has given up"
	case stage == Expected:
		return "it has not asked to boot; power it on, set to boot from the network"
	case stage == Bootstrapped:
		return fmt.Sprintf("the ready probe of bootstrap %q has not passed%s", m.Node.Gate, prefixed("; ", v.activity(m)))
	case v.activity(m) != "":
		return v.activity(m)
	case m.enrolled() && len(v.lacking(plan)) > 0:
		return "it waits for " + v.awaitedOutput(v.lacking(plan)[0])
	case m.Node.Differing > 0:
		return describe(&m.Node)
	case stage == Confirmed:
		return v.Records.Unsettled(plan)
	case m.enrolled():
		return "it has not confirmed the current revision of its files"
	case plan.asksTPM() && (m.Seen.Ignition.Stage == Written || len(m.Claim.Provers) > 0):
		return "it has not proved its TPM"
	case m.Claim.Ticket != "":
		return fmt.Sprintf("%s fetched the sealed config and has not enrolled", m.Claim.Address)
	case v.awaitsApproval(m, plan):
		return fmt.Sprintf("%s asked for the sealed config; if that is this machine, run pilotlight approve %s",
			list(v.asking(m, plan)), v.Address(m))
	case stage == Installed:
		return "it has not enrolled since it was installed"
	case m.inventoried(plan):
		return "it has reported its hardware, and waits for a group of its own; see pilotlight machines --csv"
	case m.Seen.Installing && !plan.Profile.InventoryOnly():
		return "the installer has not reported"
	}
	return m.Seen.stall().where
}

// waitingAtGate is for a confirmed member. Once the gate is open, its summary is about other members.
func (v View) waitingAtGate(m *Machine, plan *Plan, gate *BootstrapStatus) string {
	each := gate.Runs == RunsEach
	switch {
	case m.Node.Rival:
		return ""
	case each && m.Node.Running:
		return fmt.Sprintf("it is running bootstrap %q", gate.ID)
	case gate.State == GateWaiting, gate.State == GateRunning && !each:
		return fmt.Sprintf("bootstrap %q %s", gate.ID, gate.Summary)
	case v.Records.Unsettled(plan) != "":
		return v.Records.Unsettled(plan)
	case gate.Joins:
		return v.waitingToJoin(m, v.Records.Gate(gate.ID))
	case !each:
		return fmt.Sprintf("bootstrap %q has succeeded, and it passes the gate at its next report", gate.ID)
	}
	if b := v.Definitions.Bootstrap(gate.ID); b != nil {
		if before := v.awaited(b); before != "" {
			return fmt.Sprintf("its run of bootstrap %q comes after bootstrap %q, which is not ready", gate.ID, before)
		}
	}
	if gate.Confirmed < gate.Required {
		return fmt.Sprintf("its run of bootstrap %q waits for %d confirmed members, and there are %d",
			gate.ID, gate.Required, gate.Confirmed)
	}
	return fmt.Sprintf("its own run of bootstrap %q has not succeeded yet, and starts at its next report", gate.ID)
}

func identifiers(seen Seen) string {
	facts := nonEmpty(cmp.Or(seen.Firmware, seen.Labels["arch"]), prefixed("uuid ", seen.UUID))
	if len(facts) == 0 {
		return ""
	}
	return " (" + strings.Join(facts, ", ") + ")"
}

func (v View) awaitsApproval(m *Machine, plan *Plan) bool {
	return plan != nil && !m.Claim.Approved && !m.enrolled() && len(v.asking(m, plan)) > 0 &&
		(plan.Group.Policy() == groups.ReleaseApproved || v.unproven(m, plan) != nil)
}

// unproven returns the latest asker that is held for lack of evidence, while the real machine
// has not claimed its config.
func (v View) unproven(m *Machine, plan *Plan) *Asker {
	if plan == nil || plan.Group.Policy() != groups.ReleaseOnce || m.Claim.Address.IsValid() {
		return nil
	}
	for _, a := range slices.Backward(m.Claim.Askers) {
		if a.Unproven && v.Now.Sub(a.At) < askerKept {
			return &a
		}
	}
	return nil
}

func (v View) problem(m *Machine, plan *Plan) string {
	failure := m.Node.Failure
	if !m.enrolled() {
		failure = m.Install.Failure
	} else if failure.Message == "" && v.health(m) == Failing {
		failure = m.Node.Unhealthy
	}
	messages := nonEmpty(v.powerProblem(m), v.ignitionFailure(m), failure.Message, v.diskProblem(m),
		v.nodeProblem(m, plan), v.claimProblem(m, plan), v.tpmProblem(m, plan), v.callerProblem(m), v.twinProblem(m, plan),
		m.Seen.Problem, v.ignitionSilence(m, plan))
	failure.Message = strings.Join(messages, ". Also: ")
	if failure.Message == "" { // a known cause beats a likely one
		failure.Message = v.stalled(m, plan)
	}
	return failure.String()
}

func (v View) nodeProblem(m *Machine, plan *Plan) string {
	switch node := &m.Node; {
	case node.Lapsed && plan.gate() == node.Gate:
		return fmt.Sprintf("bootstrap %q was reset while it was not a member, so it has the system of an earlier run; %s",
			node.Gate, v.reprovisionHint(m))
	case node.Rival:
		return fmt.Sprintf("its run of bootstrap %q succeeded after another member's had, so it has a cluster of its own; %s",
			node.Gate, v.reprovisionHint(m))
	case node.Lacks != "":
		return fmt.Sprintf("it needs the action %q, which its agent does not have; to give it this version's agent, %s",
			node.Lacks, v.reprovisionHint(m))
	case m.superseded(plan) && plan.Managed():
		return "it booted before its group had bundles or a bootstrap, so it has no agent and will never report; " +
			"boot it from the network again, or if it is installed, " + v.reprovisionHint(m)
	case v.Stranded(m):
		return fmt.Sprintf("it reports to %s, where this server no longer listens; "+
			"serve at that address again, with --moving-to if you mean to leave it, or %s", node.Server, v.reprovisionHint(m))
	case !m.enrolled() || m.Forgotten != "":
		return ""
	case nodeStage(m, plan) == Ready:
		return v.healthProblem(m)
	case node.Passed && node.Gate == "": // it has been given a gate since
	case node.Passed && v.Definitions.Bootstrap(node.Gate) == nil:
		return fmt.Sprintf("bootstrap %q is no longer defined, so its probe is unknown; restore it", node.Gate)
	case plan == nil && !node.Passed:
		return fmt.Sprintf("its group %q is gone or no longer matches it; restore the group, or %s",
			node.Group, v.reprovisionHint(m))
	case !node.Passed && !plan.asksTPM() && !entitled(m, plan):
		return fmt.Sprintf("it enrolled under release: %s, and its group now has release: %s; run pilotlight approve %s",
			node.Release, plan.Group.Policy(), v.Address(m))
	case v.hasOtherGrant(m, plan):
		return fmt.Sprintf("it holds the grant of bootstrap %q, which its group no longer names; "+
			"name it again, or run pilotlight bootstrap release %[1]s", node.Gate)
	}
	return v.silence(m)
}

// Stranded reports whether the server has left the address at which an enrolled machine last reported,
// and is not at the one that the machine was told to try next.
func (v View) Stranded(m *Machine) bool {
	return m.Node.Server != "" && v.Listens != nil && !v.Listens(m.Node.Server) && !v.Listens(m.Node.NextServer)
}

func (v View) claimProblem(m *Machine, plan *Plan) string {
	asking, mac := v.asking(m, plan), v.Address(m)
	if asker := v.unproven(m, plan); asker != nil {
		return lackOfEvidence(*asker, mac)
	}
	var rest string
	switch {
	case len(m.Claim.Askers) == 0 || len(asking) == 0 || v.awaitsApproval(m, plan):
		return ""
	case !m.enrolled() && !m.Claim.Address.IsValid():
		return "" // it was held under a policy that has since been eased
	case m.Node.Release == groups.ReleaseAlways:
		rest = "and was refused; if that is this machine, run pilotlight approve"
	case m.enrolled() && plan.asksTPM():
		rest = "after it had enrolled, and was refused; if the machine has no disk, write tpm.diskless: true, " +
			"and if it lost its disk, run pilotlight reprovision"
	case m.enrolled():
		rest = "after it had enrolled, and was refused; if the machine lost its disk or has none, run pilotlight reprovision"
	default:
		return fmt.Sprintf("%s asked for its sealed config and was refused, as it is for %s; most likely the machine "+
			"has rebooted before it enrolled, and got another lease: if so, run pilotlight approve %s; "+
			"if %[2]s was never this machine, treat its secrets as known", list(asking), m.Claim.Address, mac)
	}
	return fmt.Sprintf("%s asked for its sealed config %s %s", list(asking), rest, mac)
}

func describe(node *Node) string {
	if node.Differing == 0 {
		return "the layout has not finished"
	}
	return listOf(node.Differences, node.Differing)
}

// CompareNames sorts node2 before node10.
func CompareNames(a, b string) int {
	stemA, stemB := strings.TrimRightFunc(a, unicode.IsDigit), strings.TrimRightFunc(b, unicode.IsDigit)
	return cmp.Or(cmp.Compare(stemA, stemB), len(a)-len(b), cmp.Compare(a, b))
}

func list[T any](items []T) string { return listOf(items, len(items)) }

// listOf joins the first few of total items, and counts the rest.
func listOf[T any](items []T, total int) string {
	const shown = 8
	words := make([]string, 0, shown+1)
	for _, item := range items[:min(len(items), shown)] {
		words = append(words, fmt.Sprint(item))
	}
	if rest := total - len(words); rest > 0 {
		words = append(words, fmt.Sprintf("and %d more", rest))
	}
	return strings.Join(words, ", ")
}

func nonEmpty(texts ...string) []string {
	return slices.DeleteFunc(texts, func(s string) bool { return s == "" })
}

func prefixed(prefix, s string) string {
	if s == "" {
		return ""
	}
	return prefix + s
}

func text(address netip.Addr) string {
	if !address.IsValid() {
		return ""
	}
	return address.String()
}
