package lifecycle

import (
	"iter"
	"net/netip"
	"time"

	"github.com/pilotlight-boot/pilotlight/assets"
	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/hardware"
)

// Machine is the stored record of one machine's current attempt. Records are
// copied by value, so their slices and maps are replaced, never changed.
type Machine struct {
	MAC     groups.MAC `json:"mac"`
	Attempt int        `json:"attempt"`
	// Addresses are the MACs that its groups last gave it. The list is empty if that was MAC alone.
	Addresses []groups.MAC `json:"addresses,omitempty"`
	// Began is when an operator began the attempt. Cause is the key of that request, if it had
	// one, and PastCauses are digests of the keys of earlier attempts.
	Began      time.Time `json:"began,omitzero"`
	Cause      string    `json:"cause,omitempty"`
	PastCauses []string  `json:"past_causes,omitempty"`
	// Group is the last group with a selector that gave it a boot script.
	Group FormerGroup `json:"group,omitzero"`
	// Given are the short revisions that it has been sent in this attempt.
	Given []string `json:"given,omitempty"`
	// Forgotten is the SHA-256 of a key that is not on record, and under which the machine reports.
	Forgotten string `json:"forgotten,omitempty"`
	// Displaced is true if this attempt replaces a system that was not on record.
	Displaced bool `json:"displaced,omitempty"`

	// These four outlive the attempt. Bound is the Identity of a group that belongs to this machine.
	Pin      Pin                 `json:"pin,omitzero"`
	Bound    string              `json:"bound,omitempty"`
	Hardware *hardware.Inventory `json:"hardware,omitempty"`
	Target   hardware.Target     `json:"target,omitzero"`

	Seen    Seen    `json:"seen,omitzero"`
	Install Install `json:"install,omitzero"`
	Claim   Claim   `json:"claim,omitzero"`
	Node    Node    `json:"node,omitzero"`
	Told    Told    `json:"told,omitzero"`
	Roll    Roll    `json:"roll,omitzero"`
	Undo    *Undo   `json:"undo,omitempty"`
}

// FormerGroup has enough of a group to tell whether another is less specific.
type FormerGroup struct {
	ID       string        `json:"id"`
	Selector groups.Labels `json:"selector"`
}

// Told is what the machine's events have said, so that none is repeated.
type Told struct {
	Stage Stage `json:"stage,omitempty"`
	// Problem is a digest of the last problem that Notice recorded at that stage.
	Problem string `json:"problem,omitempty"`
}

// Seen is what the server observed. Anyone can cause it, so it permits nothing.
type Seen struct {
	At time.Time `json:"at,omitzero"`
	// Since is its first request after a long silence.
	Since    time.Time     `json:"since,omitzero"`
	Step     Step          `json:"step,omitempty"` // the latest
	Address  netip.Addr    `json:"address,omitzero"`
	Firmware string        `json:"firmware,omitempty"`
	UUID     string        `json:"uuid,omitempty"`
	Hostname string        `json:"hostname,omitempty"`
	Serial   string        `json:"serial,omitempty"`
	Labels   groups.Labels `json:"labels,omitempty"`
	// Static is true if it last booted from media that has its address.
	Static bool `json:"static,omitempty"`
	// Booting is set by the first answer that the machine got, Installing by an
	// installer's, and Served by the last answer that its profile has.
	Booting    bool `json:"booting,omitempty"`
	Installing bool `json:"installing,omitempty"`
	Served     bool `json:"served,omitempty"`
	// Awaited and Profile are kept only for a machine that gets no agent: before Served, and after.
	Awaited Awaited       `json:"awaited,omitzero"`
	Profile ServedProfile `json:"profile,omitzero"`
	// Installer and System are the origins of what it was served for each.
	Installer Origin `json:"installer,omitzero"`
	System    Origin `json:"system,omitzero"`
	// HTTPS is an image that its boot script has the loader fetch by HTTPS.
	HTTPS      string `json:"https,omitempty"`
	LacksHTTPS bool   `json:"lacks_https,omitempty"`
	// Reached is the furthest that its present boot has come, since ReachedAt.
	Reached   Milestone `json:"reached,omitempty"`
	ReachedAt time.Time `json:"reached_at,omitzero"`
	Problem   string    `json:"problem,omitempty"`
	// ProblemStep and ProblemPath are the request that has to succeed to clear Problem.
	ProblemStep Step   `json:"problem_step,omitempty"`
	ProblemPath string `json:"problem_path,omitempty"`
	// Refused has the latest few of the requests that it was refused.
	Refused   []string  `json:"refused,omitempty"`
	RefusedAt time.Time `json:"refused_at,omitzero"`
	Caller    Caller    `json:"caller,omitzero"`

	Ignition IgnitionRun `json:"ignition,omitzero"`
}

// Install is what an installer and its guard reported.
type Install struct {
	At      time.Time `json:"at,omitzero"`
	Failure Failure   `json:"failure,omitzero"`
	// Blank is the set of disks on which the attempt found no system, so any that is there now is its own.
	Blank string `json:"blank,omitempty"`
	// Found describes a system that the guard kept the installer from.
	Found string `json:"found,omitempty"`
	// Void is true if the reprovision that began the attempt no longer permits an overwrite.
	Void bool `json:"void,omitempty"`
}

// Claim says who may fetch the sealed config.
type Claim struct {
	Address  netip.Addr `json:"address,omitzero"`
	Approved bool       `json:"approved,omitempty"`
	// Ticket is among the sealed config's files, and is exchanged for an enrolment. It is
	// empty until they have been released.
	Ticket string        `json:"ticket,omitempty"`
	Labels groups.Labels `json:"labels,omitempty"`
	// Askers were held or refused, the latest last.
	Askers []Asker `json:"askers,omitempty"`
	// Provers are the same under release: tpm. Refusals counts their events in the hour from RefusedAt.
	Provers   []Prover  `json:"provers,omitempty"`
	Refusals  int       `json:"refusals,omitempty"`
	RefusedAt time.Time `json:"refused_at,omitzero"`
}

// Asker is an address that asked for the sealed config and did not get it.
type Asker struct {
	Address netip.Addr `json:"address"`
	At      time.Time  `json:"at"`
	// Unproven is true if it was held for lack of evidence. Hardware is its NIC's address, if that was seen.
	Unproven bool       `json:"unproven,omitempty"`
	Hardware groups.MAC `json:"hardware,omitempty"`
}

// Node is what the enrolled system reported, and what it was told.
type Node struct {
	// Key is the SHA-256 of the node's key. Retired are those of earlier attempts and diskless boots.
	Key     string   `json:"key,omitempty"`
	Retired []string `json:"retired,omitempty"`
	// Release is the policy under which the key was accepted.
	Release groups.Release `json:"release,omitempty"`
	Proved  Proved         `json:"proved,omitzero"`
	Labels  groups.Labels  `json:"labels,omitempty"`
	Group   string         `json:"group,omitempty"`
	Address netip.Addr     `json:"address,omitzero"`
	// Server is the URL of the TLS listener, as it was when the node last reported. NextServer is
	// the one that the node was told the server is moving to.
	Server     string `json:"server,omitempty"`
	NextServer string `json:"next_server,omitempty"`

	// Agent tells one version of the agent from another. It is empty for the first, which reports none of these.
	Agent  string `json:"agent,omitempty"`
	OS     string `json:"os,omitempty"`
	Kernel string `json:"kernel,omitempty"`
	BootID string `json:"boot_id,omitempty"`
	// Origin is that of the system which runs.
	Origin Origin `json:"origin,omitzero"`

	// Turn is the number that the next report must carry. A report that changes nothing else
	// changes neither it nor ReportedAt.
	Turn       uint64    `json:"turn,omitempty"`
	ReportedAt time.Time `json:"reported_at,omitzero"`
	// Confirmed is the revision that the latest measurement matched, if any.
	Confirmed string `json:"confirmed,omitempty"`
	// Compared is the revision that it was compared with, and Differences are the
	// first few of Differing paths.
	Compared    string              `json:"compared,omitempty"`
	Differences []assets.Difference `json:"differences,omitempty"`
	Differing   int                 `json:"differing,omitempty"`
	// Differs has a bit for each of the revision's paths, if Differences cannot list all that differ.
	Differs []byte  `json:"differs,omitempty"`
	Failure Failure `json:"failure,omitzero"`
	// Busy is Report.Busy. Lacks is an action that the node needs and cannot do.
	Busy  string `json:"busy,omitempty"`
	Lacks Action `json:"lacks,omitempty"`
	// BlockingScripts counts the scripts that a first version's agent must run before it reports again.
	BlockingScripts int `json:"blocking_scripts,omitempty"`

	// Gate is the bootstrap at which the node waits, or which it has passed.
	Gate string `json:"gate,omitempty"`
	// Grant is the latest one sent. It outlives bootstrap release, so a late success is still recorded.
	Grant   string `json:"grant,omitempty"`
	Running bool   `json:"running,omitempty"`
	Passed  bool   `json:"passed,omitempty"`
	Ready   bool   `json:"ready,omitempty"`
	// Try is the gate's Tries when the node was last asked to join, or to collect outputs.
	Try int `json:"try,omitempty"`
	// Rival is true if its own run succeeded after another member's had, so it has a cluster of its own.
	Rival bool `json:"rival,omitempty"`
	// Lapsed is true if Gate was reset after the node had passed it and left.
	Lapsed bool `json:"lapsed,omitempty"`
	// Unheard is true from a restore of the records until the node's next report.
	Unheard bool `json:"unheard,omitempty"`

	// Healthy is the id of the HealthCheck that passes, if one does. Unhealthy says how it fails.
	Healthy   string  `json:"healthy,omitempty"`
	Unhealthy Failure `json:"unhealthy,omitzero"`
	// SilentSince is set once an event has said so. Stopped is true if its agent was stopped on purpose.
	SilentSince time.Time `json:"silent_since,omitzero"`
	Stopped     bool      `json:"stopped,omitempty"`

	// Inventories are the keys of those of Confirmed, and Laid is the short revision that it reports with them.
	Inventories []string `json:"inventories,omitempty"`
	Laid        string   `json:"laid,omitempty"`
	// Rolls counts its turns in rollouts. Rolled is true until the node has forgotten the last.
	Rolls  int  `json:"rolls,omitempty"`
	Rolled bool `json:"rolled,omitempty"`
	// Unready is true if it has not passed its ready probe since a turn failed.
	Unready bool `json:"unready,omitempty"`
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
	// Holder has the grant of a bootstrap that runs once. After the success, it is the member that is joining.
	Holder Runner `json:"holder,omitzero"`
	// Released is the holder that an operator last took the grant from.
	Released groups.MAC `json:"released,omitempty"`
	// Success is the first one reported.
	Success Runner `json:"success,omitzero"`
	// Collecting is true from that success until its outputs are stored. Meanwhile no member passes.
	Collecting bool `json:"collecting,omitempty"`
	// Wanted has the names of the outputs that someone waits for, with spaces between.
	Wanted string `json:"wanted,omitempty"`
	// Collector is the one member that may make outputs now.
	Collector Runner `json:"collector,omitzero"`
	// Tries counts the times that a member was asked to join, or to collect outputs.
	Tries int `json:"tries,omitempty"`
	// WasReady is true once the bootstrap has been ready.
	WasReady bool `json:"was_ready,omitempty"`
	// Reported is true if Success names a member that reported it, and may not have run it.
	Reported bool `json:"reported,omitempty"`
	// Skipped is an operator's confirmation that it has run and is ready elsewhere.
	Skipped bool `json:"skipped,omitempty"`
	// Waived is an operator's confirmation that no member has run it unrecorded.
	Waived bool `json:"waived,omitempty"`
	// Deleted is true once the definition has gone, and was not renamed.
	Deleted bool `json:"deleted,omitempty"`
	// Roster has the addresses of its members when it succeeded or was skipped, with spaces between.
	Roster string `json:"roster,omitempty"`
	// Inherited is the grant that it had under its earlier name.
	Inherited string `json:"inherited,omitempty"`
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
	// Stage is set if the machine reached a new stage with this event.
	Stage Stage `json:"stage,omitempty"`
	// Health is set if the machine's health changed with it.
	Health Health `json:"health,omitempty"`
	// Rollout is "bootstrap/ID" or "profile/ID", in an event of a rollout as a whole.
	Rollout string `json:"rollout,omitempty"`
	Message string `json:"message"`
	// Actor names the token of the operator who caused it, if one did.
	Actor string `json:"actor,omitempty"`
}

// Reader is one consistent state of the records.
type Reader interface {
	// Machine returns the record stored under an address, or nil. The caller must not change it.
	Machine(groups.MAC) *Machine
	// Listing returns the records that are Listed under the address.
	Listing(groups.MAC) []*Machine
	// Fetching returns the records that have the address and await something, in no order.
	Fetching(netip.Addr) iter.Seq[*Machine]
	// WithUUID returns the records that have the UUID, in the order in which they got it.
	WithUUID(string) iter.Seq[*Machine]
	// Bound returns the record whose Bound is the identity, or nil.
	Bound(identity string) *Machine
	// All and Gates return every record, in no order.
	All() iter.Seq[*Machine]
	Gates() iter.Seq[Gate]
	// Unsettled says why a plan's files may still be changing at their source, or returns "".
	Unsettled(*Plan) string
	// Gate returns a gate with only its ID set if there is no record.
	Gate(id string) Gate
	// Output returns the output that has the key, or nil. The caller must not change it.
	Output(key string) *Output
	// Outputs returns every output, in no order.
	Outputs() iter.Seq[*Output]
	// Rollout returns the zero Rollout, and Binding an empty one, if the Scope with that key has had none.
	// The caller must not change the binding.
	Rollout(key string) Rollout
	Binding(key string) *Binding
	Rollouts() iter.Seq[Rollout]
	// Inventory returns the one that has the key, or nil.
	Inventory(key string) *assets.Inventory
	Inventories() iter.Seq[assets.Inventory]
	// Power returns the record of the machine that groups select by the address, or nil. The caller must not change it.
	Power(groups.MAC) *Power
	Powers() iter.Seq[*Power]
	// Members returns the machines whose Node.Gate is id, and their number.
	Members(id string) (iter.Seq[*Machine], int)
	// Census lends that gate's to use, which has it to itself.
	Census(id string, use func(*Census))
	// Headcount does the same with the one that has the key.
	Headcount(key string, use func(*Headcount))
	// Mark returns the Seq of the latest event, or 0 while some replica needs every report to be stored.
	Mark() uint64
	// LastReport returns the times between which a machine's latest report came, by the clock
	// that gives View.Now. They differ if another replica took it, or the server has started since.
	LastReport(*Machine) (earliest, latest time.Time)
	// Undeclared counts the lasting records of machines that no group names.
	Undeclared() int
}

// Writer collects a decision's changes. They take effect all together or not at
// all, and the decision's Reader shows them at once.
type Writer interface {
	PutMachine(Machine)
	// DeleteMachine does nothing if no record is stored under the address.
	DeleteMachine(groups.MAC)
	PutGate(Gate)
	// PutOutput deletes the output that has the key if o is nil.
	PutOutput(key string, o *Output)
	PutRollout(Rollout)
	PutBinding(key string, b *Binding)
	// PutInventory deletes the one that has the key if i is nil.
	PutInventory(key string, i *assets.Inventory)
	PutPower(Power)
	Emit(Event)
	// Heard notes, for LastReport, a report that has changed nothing.
	Heard(groups.MAC, time.Time)
}

// Lasting reports whether the record has more than sightings, so that losing
// it could wipe a disk or release a secret.
func (m *Machine) Lasting() bool {
	return m.Attempt > 1 || m.provisioned() || m.Claim.Address.IsValid() || m.Bound != "" || m.Target.Path != "" ||
		m.Install.Blank != "" || m.Install.Found != "" || m.Forgotten != "" || m.Group.Selector.MAC() != "" || m.Pin.EK != ""
}

// provisioned reports whether the attempt has produced a system.
func (m *Machine) provisioned() bool { return m.installed() || m.enrolled() }

func (m *Machine) installed() bool { return !m.Install.At.IsZero() }
func (m *Machine) enrolled() bool  { return m.Node.Key != "" }

func (r Runner) is(m *Machine) bool { return r.MAC == m.MAC && r.Attempt == m.Attempt }
