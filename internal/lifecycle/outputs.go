package lifecycle

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/pilotlight-boot/pilotlight/assets"
	"github.com/pilotlight-boot/pilotlight/groups"
)

// Output is the stored value of one of a bootstrap's outputs. It is a secret, and so is its digest.
type Output struct {
	// Grant is that of the run which it came from. So it follows a rename, and never outlives a reset.
	Grant  string `json:"grant"`
	Name   string `json:"name"`
	Value  []byte `json:"value"`
	SHA256 string `json:"sha256"`
	// Source is a digest of the recipe that made it.
	Source string `json:"source"`
	// Made is the member that made it, and when that member was asked to.
	Made Runner `json:"made"`
}

func outputKey(grant, name string) string { return grant + "/" + name }

func (o *Output) blob() *assets.Blob { return assets.HashedBlob(o.SHA256, o.Value) }

func refOf(id, name string) assets.OutputRef { return assets.OutputRef(id + "/" + name) }

// stored returns an output as it was last made, or nil.
func (v View) stored(ref assets.OutputRef) *Output {
	return v.Records.Output(outputKey(v.Records.Gate(ref.Bootstrap()).grant(), ref.Name()))
}

// recipe returns the zero Recipe for an output that is not defined.
func (v View) recipe(ref assets.OutputRef) Recipe {
	if b := v.Definitions.Bootstrap(ref.Bootstrap()); b != nil {
		return b.Outputs[ref.Name()]
	}
	return Recipe{}
}

// made reports whether an output is stored as its present recipe makes it.
func (v View) made(ref assets.OutputRef) bool {
	o := v.stored(ref)
	return o != nil && o.Source == v.recipe(ref).source()
}

// usable reports whether an output may be handed out now.
func (v View) usable(ref assets.OutputRef) bool {
	limit := v.recipe(ref).maxAge()
	if !v.made(ref) || v.Records.Gate(ref.Bootstrap()).Collecting {
		return false
	}
	// The time may be from another replica's clock, which may be a little ahead.
	age := v.Now.Sub(v.stored(ref).Made.At)
	return limit == 0 || age.Abs() <= limit
}

func (v View) unusable(refs []assets.OutputRef) []assets.OutputRef {
	return slices.DeleteFunc(refs, v.usable)
}

// lacking returns the outputs that a plan's bundles name, and that its machines have to wait for.
func (v View) lacking(plan *Plan) []assets.OutputRef { return v.unusable(plan.Manifest.Outputs()) }

func (v View) refsOf(id string) (refs []assets.OutputRef) {
	for _, name := range v.Definitions.Bootstrap(id).OutputNames() {
		refs = append(refs, refOf(id, name))
	}
	return refs
}

// outputsOf returns those of a bootstrap's outputs that are stored.
func (v View) outputsOf(id string) (all []*Output) {
	for _, ref := range v.refsOf(id) {
		if o := v.stored(ref); o != nil {
			all = append(all, o)
		}
	}
	return all
}

// Manifest returns what a plan's machines lay out. Until all its outputs exist, that has their placeholders.
func (v View) Manifest(plan *Plan) *assets.Manifest { return v.filled(plan.Manifest) }

func (v View) filled(manifest *assets.Manifest) *assets.Manifest {
	filled := manifest.WithOutputs(func(ref assets.OutputRef) *assets.Blob {
		if !v.made(ref) || v.Records.Gate(ref.Bootstrap()).Collecting {
			return nil
		}
		return v.stored(ref).blob()
	})
	return cmp.Or(filled, manifest)
}

// withPlaceholders returns the revision to record for one that a node has laid out.
func (v View) withPlaceholders(plan *Plan, laid string) string {
	if laid == v.Manifest(plan).Revision() {
		return plan.Manifest.Revision()
	}
	return laid
}

// want asks a bootstrap's members to make outputs anew. The first ones are made unasked.
func (w World) want(refs ...assets.OutputRef) {
	for _, ref := range refs {
		gate := w.Records.Gate(ref.Bootstrap())
		names := strings.Fields(gate.Wanted)
		if (gate.Success.MAC != "" || gate.Skipped) && !gate.Collecting && !slices.Contains(names, ref.Name()) {
			gate.Wanted = strings.Join(append(names, ref.Name()), " ")
			w.Changes.PutGate(gate)
		}
	}
}

// ReadOutput returns an output for an operator, and records who read it. If it cannot be handed out
// yet, ReadOutput has it made, and says what it waits for.
func (w World) ReadOutput(id, name string) (value []byte, waiting string) {
	ref := refOf(id, name)
	if !w.usable(ref) {
		w.want(ref)
		return nil, w.awaitedOutput(ref)
	}
	w.emitGate(id, EventRead, fmt.Sprintf("its output %q was read", name))
	return w.stored(ref).Value, ""
}

// EventRead is the kind of event that records who read a secret.
const EventRead = "read"

// forgetOldOutputs deletes the outputs of the runs that have been reset.
func (w World) forgetOldOutputs() {
	current := map[string]bool{}
	for gate := range w.Records.Gates() {
		current[gate.grant()] = true
	}
	for _, o := range slices.Collect(w.Records.Outputs()) {
		if !current[o.Grant] {
			w.Changes.PutOutput(outputKey(o.Grant, o.Name), nil)
		}
	}
}

// Delivery is an output that a member has made.
type Delivery struct {
	MAC groups.MAC
	Key string
	// Name and Ticket are those of its Order.
	Name, Ticket string
	Value        *assets.Blob
}

// Deliver stores an output, if its member was asked for it and is still the one to make it.
func (w World) Deliver(d Delivery) error {
	m, err := w.byKey(d.MAC, d.Key)
	if err != nil {
		return err
	}
	gate, ref := w.Records.Gate(m.Node.Gate), refOf(m.Node.Gate, d.Name)
	ordered := func(o Order) bool { return o.Name == d.Name && o.Ticket == d.Ticket }
	repeated := w.stored(ref) != nil && w.stored(ref).Made.same(gate.Collector)
	if !gate.Collector.is(&m) || repeated || !slices.ContainsFunc(w.orders(&m), ordered) {
		return refuse("this machine is no longer asked for the output %.80q", d.Name)
	}
	value, _ := d.Value.Small()
	w.forgetOldOutputs()
	w.Changes.PutOutput(outputKey(gate.grant(), d.Name), &Output{
		Grant: gate.grant(), Name: d.Name, Value: value, SHA256: d.Value.Digest,
		Source: w.recipe(ref).source(), Made: gate.Collector,
	})
	others := slices.DeleteFunc(strings.Fields(gate.Wanted), func(name string) bool { return name == d.Name })
	gate.Wanted = strings.Join(others, " ")
	w.Changes.PutGate(gate)
	w.emit(&m, "collected", "made the output %q of bootstrap %q", d.Name, gate.ID)
	if gate.Collecting {
		w.passHolder(&m, gate, false)
	}
	w.put(m)
	return nil
}
