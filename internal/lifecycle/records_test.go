package lifecycle_test

import (
	"cmp"
	"encoding/json"
	"errors"
	"iter"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/pilotlight-boot/pilotlight/assets"
	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
)

// records keeps a handful of records in memory. The store's own tests cover
// what a database adds.
type records struct {
	Machines   []*lifecycle.Machine
	Bootstraps []lifecycle.Gate
	Values     map[string]*lifecycle.Output
	Seq        uint64
	Rolls      map[string]lifecycle.Rollout
	Bindings   map[string]*lifecycle.Binding
	Stock      map[string]assets.Inventory
	Switches   map[string]*lifecycle.Power

	undeclared int
	unsettled  string
	writes     int
	onEvent    func(lifecycle.Event)
}

func (r *records) Machine(mac groups.MAC) *lifecycle.Machine {
	for _, m := range r.Machines {
		if m.MAC == mac {
			return m
		}
	}
	return nil
}

func (r *records) Listing(mac groups.MAC) (listing []*lifecycle.Machine) {
	for _, m := range r.Machines {
		if slices.Contains(m.Listed(), mac) {
			listing = append(listing, m)
		}
	}
	return listing
}

func (r *records) where(test func(*lifecycle.Machine) bool) iter.Seq[*lifecycle.Machine] {
	return slices.Values(slices.DeleteFunc(slices.Clone(r.Machines), func(m *lifecycle.Machine) bool { return !test(m) }))
}

func (r *records) Fetching(address netip.Addr) iter.Seq[*lifecycle.Machine] {
	return r.where(func(m *lifecycle.Machine) bool { return m.Seen.Address == address && m.Seen.Awaited.Any() })
}

func (r *records) WithUUID(uuid string) iter.Seq[*lifecycle.Machine] {
	return r.where(func(m *lifecycle.Machine) bool { return m.Seen.UUID == uuid })
}

func (r *records) Bound(identity string) *lifecycle.Machine {
	for m := range r.where(func(m *lifecycle.Machine) bool { return m.Bound == identity }) {
		return m
	}
	return nil
}

func (r *records) All() iter.Seq[*lifecycle.Machine] { return slices.Values(r.Machines) }
func (r *records) Gates() iter.Seq[lifecycle.Gate]   { return slices.Values(r.Bootstraps) }
func (r *records) Unsettled(*lifecycle.Plan) string  { return r.unsettled }

func (r *records) Gate(id string) lifecycle.Gate {
	for i := range r.Bootstraps {
		if r.Bootstraps[i].ID == id {
			return r.Bootstraps[i]
		}
	}
	return lifecycle.Gate{ID: id}
}

func (r *records) Members(id string) (iter.Seq[*lifecycle.Machine], int) {
	members := slices.DeleteFunc(slices.Clone(r.Machines), func(m *lifecycle.Machine) bool { return m.Node.Gate != id })
	return slices.Values(members), len(members)
}

func (*records) LastReport(m *lifecycle.Machine) (_, _ time.Time) {
	return m.Node.ReportedAt, m.Node.ReportedAt
}

// Heard keeps the time in the record, as a replica does that cannot share it.
func (r *records) Heard(mac groups.MAC, at time.Time) { r.Machine(mac).Node.ReportedAt = at }

func (*records) Census(_ string, use func(*lifecycle.Census))       { use(new(lifecycle.Census)) }
func (*records) Headcount(_ string, use func(*lifecycle.Headcount)) { use(new(lifecycle.Headcount)) }
func (r *records) Mark() uint64                                     { return r.Seq }

func (r *records) Undeclared() int { return r.undeclared }

func (r *records) PutMachine(m lifecycle.Machine) {
	r.writes++
	record := r.Machine(m.MAC)
	if record == nil {
		record = new(lifecycle.Machine)
		r.Machines = append(r.Machines, record)
	}
	*record = m
}

func (r *records) PutGate(gate lifecycle.Gate) {
	r.writes++
	r.Bootstraps = append(slices.DeleteFunc(r.Bootstraps, func(g lifecycle.Gate) bool { return g.ID == gate.ID }), gate)
}

func (r *records) Output(key string) *lifecycle.Output  { return r.Values[key] }
func (r *records) Outputs() iter.Seq[*lifecycle.Output] { return maps.Values(r.Values) }

func (r *records) PutOutput(key string, o *lifecycle.Output) {
	r.writes++
	if r.Values == nil {
		r.Values = map[string]*lifecycle.Output{}
	}
	r.Values[key] = o
	if o == nil {
		delete(r.Values, key)
	}
}

func (r *records) DeleteMachine(mac groups.MAC) {
	r.writes++
	r.Machines = slices.DeleteFunc(r.Machines, func(m *lifecycle.Machine) bool { return m.MAC == mac })
}

func (r *records) Rollout(key string) lifecycle.Rollout    { return r.Rolls[key] }
func (r *records) Rollouts() iter.Seq[lifecycle.Rollout]   { return maps.Values(r.Rolls) }
func (r *records) Inventories() iter.Seq[assets.Inventory] { return maps.Values(r.Stock) }

func (r *records) Binding(key string) *lifecycle.Binding {
	return cmp.Or(r.Bindings[key], &lifecycle.Binding{})
}

func (r *records) Inventory(key string) *assets.Inventory {
	if i, found := r.Stock[key]; found {
		return &i
	}
	return nil
}

// set deletes the key if value is nil.
func set[T any](r *records, table *map[string]T, key string, value *T) {
	r.writes++
	if *table == nil {
		*table = map[string]T{}
	}
	delete(*table, key)
	if value != nil {
		(*table)[key] = *value
	}
}

func (r *records) PutRollout(rollout lifecycle.Rollout)        { set(r, &r.Rolls, rollout.Key(), &rollout) }
func (r *records) PutBinding(key string, b *lifecycle.Binding) { set(r, &r.Bindings, key, &b) }
func (r *records) Power(mac groups.MAC) *lifecycle.Power       { return r.Switches[string(mac)] }
func (r *records) Powers() iter.Seq[*lifecycle.Power]          { return maps.Values(r.Switches) }
func (r *records) PutPower(p lifecycle.Power)                  { set(r, &r.Switches, string(p.MAC), new(&p)) }

func (r *records) PutInventory(key string, i *assets.Inventory) { set(r, &r.Stock, key, i) }

func (r *records) Emit(e lifecycle.Event) {
	r.writes++
	r.Seq++
	if r.onEvent != nil {
		r.onEvent(e)
	}
}

// restart keeps only what survives the encoding in which the store writes records.
func (r *records) restart() error {
	data, err := json.Marshal(r)
	r.Machines, r.Bootstraps, r.Values = nil, nil, nil
	r.Rolls, r.Bindings, r.Stock = nil, nil, nil
	return errors.Join(err, json.Unmarshal(data, r))
}
