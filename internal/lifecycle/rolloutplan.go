package lifecycle

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/pilotlight-boot/pilotlight/assets"
)

const (
	// smallRollout is the number of machines up to which all of them report before each turn.
	smallRollout = 100
	// maxPinnedMiB bounds the small contents that one rollout keeps in its record.
	maxPinnedMiB = 128
)

// RolloutPlan is what a rollout would do if it started now.
type RolloutPlan struct {
	RolloutStatus
	// Large are the contents that the caller must keep, by digest, before the rollout starts.
	Large map[string]*assets.Blob
	// Unsettled is why it is refused for now, as it might be bound to half of a copy.
	Unsettled string

	binding *Binding
	bundles map[string]*assets.Contents
	// superseded are the stopped rollouts that it would take the place of.
	superseded []Rollout
}

// planner gathers a RolloutPlan.
type planner struct {
	View
	RolloutPlan
	known    assets.Comparisons
	numbers  map[*assets.BundleChange]int
	keys     map[*assets.Contents]string
	variants map[string]int
}

// PlanRollout returns the machines that a rollout would take, and what would change on each.
func (v View) PlanRollout(o RolloutOptions) RolloutPlan {
	o.MaxUnavailable, o.ProbeSeconds = max(o.MaxUnavailable, 1), cmp.Or(o.ProbeSeconds, DefaultProbeSeconds)
	p := &planner{
		View: v, known: assets.Comparisons{}, numbers: map[*assets.BundleChange]int{}, keys: map[*assets.Contents]string{},
		variants: map[string]int{},
	}
	p.RolloutStatus = RolloutStatus{RolloutOptions: o, State: RolloutPlanned, Machines: []RolloutMachine{}}
	p.binding, p.Large, p.bundles = &Binding{}, map[string]*assets.Blob{}, map[string]*assets.Contents{}
	for _, m := range v.machinesIn(o.Scope) {
		p.add(m)
	}
	b := p.binding
	slices.Sort(b.Members)
	slices.Sort(b.Gates)
	b.Gates, b.Large, b.LeftOut = slices.Compact(b.Gates), slices.Sorted(maps.Keys(p.Large)), p.LeftOut
	size := len(b.Members)
	for _, id := range b.Gates {
		_, members := v.Records.Members(id)
		size = max(size, members)
	}
	b.Small, p.Total = size <= smallRollout, len(b.Targets)
	p.Summary = "would take " + machineCount(p.Total)
	changing := prefixed("its files may still be changing: ", p.Unsettled)
	p.Refusal = cmp.Or(p.conflict(), changing, p.checkGates(), p.checkSize())
	seen, _ := json.Marshal(b.Targets) // plain data always encodes
	p.Basis = shortHash(fmt.Sprint(o, string(seen)))
	return p.RolloutPlan
}

// machinesIn returns the records of a scope's machines, with node2 before node10.
func (v View) machinesIn(s Scope) []*Machine {
	var all []*Machine
	if s.Profile == "" {
		all = v.roster(s.Bootstrap)
	} else {
		all = slices.Collect(v.Records.All())
	}
	all = slices.DeleteFunc(all, func(m *Machine) bool { return v.Record(v.Address(m)) != m || !v.inScope(m, s) })
	slices.SortFunc(all, func(a, b *Machine) int {
		return cmp.Or(CompareNames(a.Node.Group, b.Node.Group), compareMACs(a, b))
	})
	return all
}

func (p *planner) add(m *Machine) {
	plan := p.finalPlan(m)
	if plan == nil {
		return
	}
	p.Unsettled = cmp.Or(p.Unsettled, p.Records.Unsettled(plan))
	if plan.Managed() && m.hasComeUp() {
		p.binding.Members = append(p.binding.Members, m.MAC)
		if why := p.whyDown(m, time.Time{}); why != "" && why != unheard && why != notChecked {
			p.Down = append(p.Down, p.nameOf(m)+" "+why)
		}
	}
	shown := RolloutMachine{MAC: p.Address(m), Group: plan.Group.ID, Progress: Pending}
	shown.NewAgent = !p.Reprovision && m.Node.Passed && m.Node.Agent != ShortRevision(p.Agent)
	if p.Reprovision {
		shown.Outdated = p.outdated(m, plan)
	}
	if p.Reprovision && shown.Outdated == nil && !p.mayBeOutdated(m) ||
		!p.Reprovision && !m.behind(plan) && (!p.Agents || !shown.NewAgent) {
		return
	}
	if shown.Note = p.whyLeftOut(m, plan); shown.Note != "" {
		shown.Progress, shown.NewAgent = Skipped, false
		p.LeftOut = append(p.LeftOut, shown)
		return
	}
	t := Target{
		MAC: m.MAC, Group: shown.Group, Attempt: m.Attempt, From: m.Node.Confirmed, Revision: plan.Manifest.Revision(),
	}
	switch {
	case p.Reprovision:
		t.Origins[0], t.Origins[1] = p.origins(m, plan)
	case !m.behind(plan):
		t.Agent = m.Node.Agent
	case m.Node.Inventories == nil:
		shown.Note = "the server does not know which files it has, so every path is laid out"
	}
	if !p.Reprovision {
		t.Bundles, shown.Changes = p.pin(m, plan.Manifest)
	}
	p.binding.add(t)
	p.RolloutStatus.Machines = append(p.RolloutStatus.Machines, shown)
	p.binding.Gates = append(p.binding.Gates, nonEmpty(m.Node.Gate)...)
}

// mayBeOutdated reports whether the machine was provisioned by the first version, which kept no origin.
func (*planner) mayBeOutdated(m *Machine) bool { return m.Node.Passed && m.Node.Origin == Origin{} }

func (p *planner) whyLeftOut(m *Machine, plan *Plan) string {
	byHand := p.reprovisionHint(m) + ", and reboot it from the network"
	switch {
	case !m.enrolled():
		return "it has no agent; " + byHand
	case !m.Node.Passed:
		return "it has not passed its gate; wait for that, or " + byHand
	case m.Node.Agent == "":
		return "it has the first version's agent, which cannot take part in a rollout; to give it this version's, " + byHand
	case p.memberPlan(m) == nil:
		return "it is not a member of the bootstrap that its group names, or its group's release is stricter now; " + byHand
	case m.Roll.Ticket != "":
		return "it is still in its turn of an earlier rollout; wait for that to end"
	case p.Reprovision && p.installerPlan(m) == nil && plan.Profile.Boot.Kernel+plan.Profile.IPXEID == "":
		return "no group gives it a kernel or an installer, so it could not boot from the network; add one"
	}
	return ""
}

// pin returns the keys of a machine's bundles, and the numbers of its changes.
func (p *planner) pin(m *Machine, manifest *assets.Manifest) (keys []string, changes []int) {
	for _, c := range manifest.Bundles() {
		if p.keys[c] == "" {
			p.keys[c] = c.PinKey()
			p.bundles[p.keys[c]] = c
		}
		keys = append(keys, p.keys[c])
	}
	for _, change := range manifest.ChangesSince(p.inventoriesOf(m), p.known) {
		if _, listed := p.numbers[change]; !listed {
			p.numbers[change], p.Changes = len(p.Changes), append(p.Changes, *change)
			p.Changes[p.numbers[change]].Variant = p.variants[change.Bundle]
			p.variants[change.Bundle]++
			for _, blob := range manifest.LargeFiles(change) {
				p.Large[blob.Digest] = blob
			}
		}
		changes = append(changes, p.numbers[change])
	}
	return keys, changes
}

// conflict names a rollout that is under way on the same machines.
func (p *planner) conflict() string {
	for _, other := range p.rollouts() {
		same := other.Scope == p.Scope
		shares := len(p.binding.Targets) > 0 &&
			slices.ContainsFunc(p.binding.Members, p.Records.Binding(other.Key()).hasMember)
		switch {
		case other.over() || !same && !shares:
		case other.State == RolloutStopped:
			p.superseded = append(p.superseded, other)
		default:
			return fmt.Sprintf("a rollout to %s is %s on the same machines; wait for it to end, or run %s",
				other.Scope, other.State, other.command("cancel"))
		}
	}
	return ""
}

// checkGates refuses a rollout that could never take a machine.
func (p *planner) checkGates() string {
	for _, id := range p.binding.Gates {
		b, gate := p.Definitions.Bootstrap(id), p.Records.Gate(id)
		members := slices.DeleteFunc(p.roster(id), func(m *Machine) bool { return !p.belongs(m, id) })
		anyUp := slices.ContainsFunc(members, func(m *Machine) bool { return !m.knownDown() })
		switch floor := p.floor(b, p.Reprovision); {
		case len(members) <= floor && floor > b.MinReady:
			return fmt.Sprintf("bootstrap %q has one member, whose cluster would be lost with its system; "+
				"to build it again, run pilotlight bootstrap reset --reprovision %[1]s", id)
		case len(members) <= floor && (anyUp || p.Reprovision):
			return fmt.Sprintf("bootstrap %q has min_ready: %d and no more members than that, so none may be taken down; "+
				"lower min_ready, or add a member", id, floor)
		case p.Reprovision && gate.done() && b.Join == "":
			p.Warnings = append(p.Warnings, fmt.Sprintf("bootstrap %q has no join and does not run again, "+
				"so a member must find its way back into the cluster by itself", id))
		}
	}
	return ""
}

func (p *planner) checkSize() string {
	size := 0
	for _, c := range p.bundles {
		size += c.SmallBytes()
	}
	if size > maxPinnedMiB<<20 {
		return fmt.Sprintf("its machines' small files come to %d MiB, and a rollout keeps at most %d; "+
			"roll out to one profile at a time", size>>20, maxPinnedMiB)
	}
	return ""
}

// ErrPlanChanged refuses a rollout that is not the one which the operator saw.
const ErrPlanChanged = refusal("nothing was done, because the machines or their definitions have changed " +
	"since you looked; look again, and repeat it if you still mean it")

// StartRollout starts the rollout that has the basis, which the caller has planned and whose large contents it
// keeps. With no machine to take, it stores nothing. It returns the rollout's status.
func (w World) StartRollout(o RolloutOptions, basis, request string) (RolloutStatus, error) {
	if r := w.Records.Rollout(o.Key()); request != "" && r.Request == request && !r.over() && r.State != RolloutStopped {
		return w.Rollout(o.Scope), nil
	}
	p := w.PlanRollout(o)
	switch {
	case p.Refusal != "":
		return p.RolloutStatus, refuse("%s", p.Refusal)
	case p.Basis != basis:
		return p.RolloutStatus, ErrPlanChanged
	}
	for _, stopped := range p.superseded {
		w.endRollout(stopped, RolloutCancelled, "a new rollout has taken its place")
	}
	if p.Total == 0 {
		p.State, p.Summary, p.Basis = RolloutDone, "has no machine to take", ""
		return p.RolloutStatus, nil
	}
	p.binding.Bundles = map[string]assets.Pinned{}
	for key, c := range p.bundles {
		p.binding.Bundles[key] = c.Pin()
	}
	r := Rollout{
		RolloutOptions: p.RolloutOptions, Number: w.Records.Rollout(o.Key()).Number + 1, Request: request,
		Actor: w.Actor, Started: w.Now,
	}
	w.Changes.PutBinding(r.Key(), p.binding)
	w.setState(&r, RolloutRunning, "started", "it has started, and takes "+machineCount(p.Total))
	w.advanceRollout(r, false)
	return w.Rollout(o.Scope), nil
}

func machineCount(n int) string {
	if n == 1 {
		return "1 machine"
	}
	return fmt.Sprintf("%d machines", n)
}
