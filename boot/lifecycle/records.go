package lifecycle

import (
	"iter"
	"net/netip"
	"time"

	"github.com/pilotlight-boot/pilotlight/assets"
	"github.com/pilotlight-boot/pilotlight/groups"
)

// Machine is the stored record of one machine's current attempt. Records are
// copied by value, so their slices and maps are replaced, never changed.
type Machine struct {
	MAC     groups.MAC `json:"mac"`
	Attempt int        `json:"attempt"`
	// Cause is the key of the request that began the attempt, if it had one.
	Cause string `json:"cause,omitempty"`

	Seen    Seen    `json:"seen,omitzero"`
	Install Install `json:"install,omitzero"`
	Claim   Claim   `json:"claim,omitzero"`
	Node    Node    `json:"node,omitzero"`
	Told    Told    `json:"told,omitzero"`
}

// Told is what the machine's events have said, so that nothing is said twice.
type Told struct {
	Stage Stage `json:"stage,omitempty"`
	// Problem is a digest of the last that Notice recorded at that stage.
	Problem string `json:"problem,omitempty"`
}

// Seen is what the server observed. Anyone can cause it, so it decides nothing.
type Seen struct {
	At       time.Time     `json:"at,omitzero"`
	Step     Step          `json:"step,omitempty"` // the latest
	Address  netip.Addr    `json:"address,omitzero"`
	Firmware string        `json:"firmware,omitempty"`
	UUID     string        `json:"uuid,omitempty"`
	Labels   groups.Labels `json:"labels,omitempty"`
	// Booting is set by the first answer that the machine got, Installing by an
	// installer's, and Served by the last that its profile has to give.
	Booting    bool `json:"booting,omitempty"`
	Installing bool `json:"installing,omitempty"`
	Served     bool `json:"served,omitempty"`
	// Reached is the furthest that its present boot has come, since ReachedAt.
	Reached   Milestone `json:"reached,omitempty"`
	ReachedAt time.Time `json:"reached_at,omitzero"`
	Problem   string    `json:"problem,omitempty"`
	// ProblemStep is the step that has to succeed for Problem to be over.
	ProblemStep Step `json:"problem_step,omitempty"`
}

// Install is what an installer reported.
type Install struct {
	At      time.Time `json:"at,omitzero"`
	Failure Failure   `json:"failure,omitzero"`
}

// Claim says who may fetch the sealed config.
type Claim struct {
	Address  netip.Addr `json:"address,omitzero"`
	Approved bool       `json:"approved,omitempty"`
	// Ticket is in the sealed config, and is traded for an enrolment. It is
	// empty until the config has been released.
	Ticket string        `json:"ticket,omitempty"`
	Labels groups.Labels `json:"labels,omitempty"`
	// Askers were held or refused, the latest last.
	Askers []Asker `json:"askers,omitempty"`
}

// Asker is an address that asked for the sealed config and did not get it.
type Asker struct {
	Address netip.Addr `json:"address"`
	At      time.Time  `json:"at"`
}

// Node is what the enrolled system reported, and what it was told.
type Node struct {
	// Key is the SHA-256 of the node's key. Retired are those of earlier
	// attempts, and of the earlier boots of a diskless machine.
	Key     string   `json:"key,omitempty"`
	Retired []string `json:"retired,omitempty"`
	// Release is the policy under which the key was accepted.
	Release groups.Release `json:"release,omitempty"`
	Labels  groups.Labels  `json:"labels,omitempty"`
	Group   string         `json:"group,omitempty"`
	Address netip.Addr     `json:"address,omitzero"`

	// Turn is the number that the next report must carry.
	Turn       uint64    `json:"turn,omitempty"`
	ReportedAt time.Time `json:"reported_at,omitzero"`
	// Confirmed is the revision that the latest measurement matched, if any.
	Confirmed string `json:"confirmed,omitempty"`
	// Compared is the revision that it was compared with, and Differences are the
	// first few of Differing paths.
	Compared    string              `json:"compared,omitempty"`
	Differences []assets.Difference `json:"differences,omitempty"`
	Differing   int                 `json:"differing,omitempty"`
	Failure     Failure             `json:"failure,omitzero"`

	// Gate is the bootstrap at which the node waits, or which it has passed.
	Gate string `json:"gate,omitempty"`
	// Grant is the latest that it was sent. It outlives a release, so that a
	// success which arrives late is still recorded.
	Grant   string `json:"grant,omitempty"`
	Running bool   `json:"running,omitempty"`
	Passed  bool   `json:"passed,omitempty"`
	Ready   bool   `json:"ready,omitempty"`
}

// Failure is something that went wrong on a machine.
type Failure struct {
	Message string `json:"message,omitempty"`
	// Log is the end of what the failing program printed.
	Log string `json:"log,omitempty"`
}

// Gate is the stored record of a bootstrap. It outlives the definition.
type Gate struct {
	ID string `json:"id"`
	// Generation counts resets.
	Generation int `json:"generation,omitempty"`
	// Runs is fixed by the first grant, so that no edit can cause another run.
	Runs Runs `json:"runs,omitempty"`
	// Holder has the grant of a bootstrap that runs once.
	Holder Runner `json:"holder,omitzero"`
	// Released is the holder that an operator last took the grant from.
	Released groups.MAC `json:"released,omitempty"`
	// Success is the first that was reported.
	Success Runner `json:"success,omitzero"`
}

// Runner is a machine in one attempt, and when it got the grant or succeeded.
type Runner struct {
	MAC     groups.MAC `json:"mac"`
	Attempt int        `json:"attempt"`
	At      time.Time  `json:"at"`
}

// Event is one line of history.
type Event struct {
	// Seq rises with every event. The store sets it.
	Seq       uint64     `json:"seq"`
	Time      time.Time  `json:"time"`
	Kind      string     `json:"kind"`
	Machine   groups.MAC `json:"machine,omitempty"`
	Attempt   int        `json:"attempt,omitempty"`
	Bootstrap string     `json:"bootstrap,omitempty"`
	// Stage is set if the machine has come to another with this event.
	Stage   Stage  `json:"stage,omitempty"`
	Message string `json:"message"`
	// Actor names the token of the operator who caused it, if one did.
	Actor string `json:"actor,omitempty"`
}

// Reader is one consistent state of the records.
type Reader interface {
	// Machine returns nil for a machine with no record. The caller must not
	// change what it returns.
	Machine(groups.MAC) *Machine
	// Gate returns a gate with only its ID set if there is no record.
	Gate(id string) Gate
	// Members returns the machines whose Node.Gate is id, and their number.
	Members(id string) (iter.Seq[*Machine], int)
	// Heard returns the times between which a machine's latest report came, by the clock
	// that gives View.Now. They differ if another replica took it.
	Heard(*Machine) (earliest, latest time.Time)
	// Undeclared counts the lasting records of machines that no group names.
	Undeclared() int
}

// Writer collects a decision's changes. They take effect all together or not at
// all, and the decision's Reader shows them at once.
type Writer interface {
	PutMachine(Machine)
	PutGate(Gate)
	Emit(Event)
}

// Lasting reports whether the record holds more than sightings, so that losing
// it could wipe a disk or release a secret.
func (m *Machine) Lasting() bool {
	return m.Attempt > 1 || m.installed() || m.enrolled() || m.Claim.Address.IsValid()
}

func (m *Machine) installed() bool { return !m.Install.At.IsZero() }
func (m *Machine) enrolled() bool  { return m.Node.Key != "" }

func (r Runner) is(m *Machine) bool { return r.MAC == m.MAC && r.Attempt == m.Attempt }
