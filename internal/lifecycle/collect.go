package lifecycle

import (
	"fmt"
	"slices"
	"strings"
)

// Only one member makes outputs at a time, because a command may void what it printed before.

// Order asks a member for an output.
type Order struct {
	Name string
	Recipe
	// Ticket comes back with the output, so that one which was delayed does not pass for a later one.
	Ticket string
}

// due returns the names of the outputs that a bootstrap's members have to make.
func (v View) due(gate Gate) []string {
	if !gate.Collecting && gate.Wanted == "" {
		return nil
	}
	return slices.DeleteFunc(v.Definitions.Bootstrap(gate.ID).OutputNames(), func(name string) bool {
		if gate.Collecting {
			return v.made(refOf(gate.ID, name))
		}
		return !slices.Contains(strings.Fields(gate.Wanted), name) || v.usable(refOf(gate.ID, name))
	})
}

// orders returns the outputs that are due, if the machine is one that can make them.
func (v View) orders(m *Machine) (orders []Order) {
	gate := v.Records.Gate(m.Node.Gate)
	if due := v.due(gate); len(due) > 0 && v.canCollect(m, gate) {
		for _, name := range due {
			recipe := v.recipe(refOf(gate.ID, name))
			ticket := shortHash(fmt.Sprint(gate.grant(), "/", m.Node.Try, "/", recipe.source()))
			orders = append(orders, Order{name, recipe, ticket})
		}
	}
	return orders
}

// isCollectingHolder reports whether the machine's system is the one whose run has yet to give its outputs.
func (v View) isCollectingHolder(m *Machine) bool {
	gate := v.Records.Gate(m.Node.Gate)
	return gate.Collecting && gate.Success.is(m) && m.Node.Grant == gate.grant()
}

// canCollect lets the first member make outputs before it is ready, as its probe may need the others to join.
func (v View) canCollect(m *Machine, gate Gate) bool {
	if gate.Collecting {
		return v.isCollectingHolder(m)
	}
	first := m.Node.Passed && gate.Success.is(m) && m.Node.Grant == gate.grant() && !gate.WasReady
	return (m.Node.Ready || first) && v.memberPlan(m) != nil
}

// collector returns the member that is making outputs, or nil.
func (v View) collector(gate Gate) *Machine {
	m := v.Records.Machine(gate.Collector.MAC)
	if m == nil || !gate.Collector.is(m) || !v.canCollect(m, gate) || v.silent(m) {
		return nil
	}
	return m
}

// mayCollect decides whether it is the turn of a member that has orders.
func (v View) mayCollect(m *Machine) bool {
	gate := v.Records.Gate(m.Node.Gate)
	if gate.Collector.is(m) || v.collector(gate) != nil {
		return gate.Collector.is(m)
	}
	return !v.othersFirst(m, func(other *Machine) bool { return v.canCollect(other, gate) })
}

// makeCollector gives the machine the turn, unless it is still busy with one.
func (w World) makeCollector(m *Machine, busy bool) {
	if gate := w.Records.Gate(m.Node.Gate); !busy || !gate.Collector.is(m) {
		gate.Collector = w.beginTry(m, &gate)
		w.Changes.PutGate(gate)
	}
}

// passHolder passes the member whose run has succeeded, once no output of that run is missing.
func (w World) passHolder(m *Machine, gate Gate, hadPassed bool) {
	if gate.Collecting && !hadPassed && len(w.due(gate)) > 0 {
		return
	}
	w.pass(m)
	w.stopCollecting(m)
}

// stopCollecting lets the machine's bootstrap count as succeeded. An output that is
// missing then is made when someone needs it.
func (w World) stopCollecting(m *Machine) {
	if gate := w.Records.Gate(m.Node.Gate); gate.Collecting {
		gate.Collecting = false
		w.Changes.PutGate(gate)
		w.passOthers(m, gate)
	}
}
