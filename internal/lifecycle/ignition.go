package lifecycle

import (
	"fmt"
	"time"

	"github.com/pilotlight-boot/pilotlight/groups"
)

// Ignition has no way to report to a server. This file follows it by the requests that our part of
// its config causes, and by the report of a hook that only some boots have.

// IgnitionStage is the part of its work that Ignition has come to.
type IgnitionStage string

// What Ignition's requests show.
const (
	// Fetching follows the request for /ignition, and Fetched the one for the sealed config.
	Fetching IgnitionStage = "fetching"
	Fetched  IgnitionStage = "fetched"
	// Preparing stands for both of those in an installer, which has no sealed config.
	Preparing IgnitionStage = "preparing"
	// Writing and Written follow the requests for the first of the config's files, and for the last.
	Writing IgnitionStage = "writing"
	Written IgnitionStage = "written"
)

// ignitionPatience is the silence after which Ignition is reported. It is most often a failure, and
// a slow disk or download clears its own problem.
const ignitionPatience = 45 * time.Second

// IgnitionRun is what is known of Ignition in the machine's present boot, until its system calls.
type IgnitionRun struct {
	Stage IgnitionStage `json:"stage,omitempty"`
	At    time.Time     `json:"at,omitzero"`
	// Asked is true if it fetched its config in this boot, and did not find it on its disk.
	Asked bool `json:"asked,omitempty"`
	// FilesOnly is true if that config has work for no other stage.
	FilesOnly bool            `json:"files_only,omitempty"`
	Failure   IgnitionFailure `json:"failure,omitzero"`
}

// IgnitionFailure is the hook's report. Line is Ignition's own, and may be empty.
type IgnitionFailure struct {
	Stage string `json:"stage,omitempty"`
	Line  string `json:"line,omitempty"`
}

// settled reports whether the machine has a system that no run of Ignition can follow in this attempt.
func (v View) settled(m *Machine) bool {
	return m.enrolled() && m.Node.Release != groups.ReleaseAlways && (m.Node.Proved.EK == "" || !v.nodePlan(m).diskless())
}

// follow notes the stage that a request shows.
func (v View) follow(m *Machine, s Sighting) {
	run, stage := &m.Seen.Ignition, s.Ignition
	if stage == "" || v.settled(m) {
		return
	}
	asked, filesOnly := run.Asked, run.FilesOnly
	switch stage {
	case Fetching, Preparing:
		asked, filesOnly = true, s.FilesOnly
	case Fetched: // which begins a boot whose config is on its disk
		asked = asked && (run.Stage == Fetching || run.Stage == Fetched) && run.Failure == IgnitionFailure{}
	case Writing, Written:
	}
	*run = IgnitionRun{Stage: stage, At: v.Now, Asked: asked, FilesOnly: asked && filesOnly}
}

func (w World) seeIgnition(m Machine, s Sighting) {
	if w.Record(s.MAC) == nil && w.Definitions.Primary(s.MAC) == "" || w.settled(&m) {
		return
	}
	run := &m.Seen.Ignition
	if s.IgnitionFailure.Stage == "" {
		w.follow(&m, s)
		w.put(m)
		return
	}
	// The boot that got the secrets is over, so the next one may have them, wherever it asks from.
	holder := m.Claim.Ticket != "" && m.Claim.Address == s.Address
	if holder && m.Claim.Approved {
		m.Claim.Ticket = ""
	} else if holder {
		m.Claim = Claim{}
	}
	// Anyone can send this, so a changing text must not push the history out.
	if !holder && run.Failure.Stage != "" && (run.Failure == s.IgnitionFailure || w.within(run.At, seenEvery)) {
		return
	}
	run.Failure, run.At = s.IgnitionFailure, w.Now
	w.emit(&m, "problem", "%s", w.ignitionFailure(&m))
	w.put(m)
}

// ignitionFailure returns what the hook has reported, or "".
func (v View) ignitionFailure(m *Machine) string {
	failure := m.Seen.Ignition.Failure
	if failure.Stage == "" {
		return ""
	}
	return fmt.Sprintf("Ignition failed in its %s stage%s; %s", failure.Stage, prefixed(": ", failure.Line), v.afterIgnition(m))
}

// ignitionSilence says where Ignition has stopped asking, and the likely causes, or returns "".
func (v View) ignitionSilence(m *Machine, plan *Plan) string {
	run := m.Seen.Ignition
	held := v.awaitsApproval(m, plan) || v.claimProblem(m, plan) != ""
	if run.Failure.Stage != "" || held || v.within(run.At, ignitionPatience) {
		return ""
	}
	const files = "a user or an owner that does not exist, a file that exists already, or a URL that fails"
	where, causes := "in its files stage", files
	switch {
	case run.Stage == "" || run.Stage == Written:
		return ""
	case run.Stage == Fetching:
		where, causes = "in its fetch stage", "a config that it merges and cannot get"
	case run.Stage != Writing && !run.FilesOnly:
		where = "in its disks stage, or early in its files stage"
		causes = "a disk that is not there, a reboot for kernel_arguments, " + files
	}
	if run.Stage == Fetching || run.Stage == Preparing { // it has not called that port yet
		causes += ", and check " + tlsPort
	}
	return fmt.Sprintf("Ignition failed, or is still busy, %s (silent since %s); look on its console for %s; %s",
		where, run.At.UTC().Format(time.RFC3339), causes, v.afterIgnition(m))
}

func (v View) afterIgnition(m *Machine) string {
	if m.installed() && !m.Seen.Ignition.Asked {
		return "its config was written to its disk, so once you have corrected that, " + v.reprovisionHint(m)
	}
	return "once you have corrected its config, boot it again"
}
