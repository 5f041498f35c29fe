//go:build linux && e2e

package e2e

import (
	"fmt"
	"math"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
)

// gate is the model's state: who was given the grant, and whether that has succeeded.
type gate struct {
	granted string
	spent   bool
}

// operation is a machine's report, or with no machine an operator's reading, with its outcome.
type operation struct {
	machine   string
	succeeded bool

	// lost is a report with no answer, which the server may have applied. It did not apply an ignored one.
	lost, ignored bool
	run, passed   bool
	seen          gate
}

// after returns each state that the operation may leave, which is none if it cannot have happened.
func (g gate) after(op operation) []gate {
	open, ours := g.granted == "", g.granted == op.machine
	keep := func(allowed bool, next ...gate) []gate {
		if !allowed {
			return nil
		}
		return next
	}
	switch {
	case op.machine == "":
		return keep(op.seen == g, g)
	case op.ignored:
		return []gate{g}
	case op.lost && op.succeeded:
		return append(keep(ours, gate{g.granted, true}), g)
	case op.lost:
		return append(keep(open, gate{granted: op.machine}), g)
	case op.succeeded:
		return keep(ours && op.passed, gate{g.granted, true})
	case op.run:
		return keep(!g.spent && (open || ours), gate{granted: op.machine})
	}
	// A replica that lags may tell another member to go on waiting, as it answers that from its own copy.
	return keep(op.passed == g.spent || g.spent && !ours, g)
}

func linearizable(operations []porcupine.Operation) porcupine.CheckResult {
	model := porcupine.NondeterministicModel{
		Init: func() []any { return []any{gate{}} },
		Step: func(state, input, _ any) (next []any) {
			for _, g := range state.(gate).after(input.(operation)) {
				next = append(next, g)
			}
			return next
		},
	}
	return porcupine.CheckOperationsTimeout(model.ToModel(), operations, time.Minute)
}

// history is what the clients of each cluster's gate saw, in the order in which they saw it.
type history struct {
	clock atomic.Int64

	mu         sync.Mutex
	operations [clusters][]porcupine.Operation
}

func (h *history) begin(cluster int) func(operation) {
	call := h.clock.Add(1)
	return func(op operation) {
		recorded := porcupine.Operation{Input: op, Call: call, Return: h.clock.Add(1)}
		if op.lost {
			recorded.Return = math.MaxInt64
		}
		h.mu.Lock()
		defer h.mu.Unlock()
		h.operations[cluster] = append(h.operations[cluster], recorded)
	}
}

func (h *history) report(cluster int, machine string, succeeded bool) func(answer []byte, err error) {
	end := h.begin(cluster)
	return func(answer []byte, err error) {
		has := func(line string) bool { return strings.Contains(string(answer), line) }
		// A refused connection is left out, as many of those would only slow the search.
		if err == nil || !strings.Contains(err.Error(), "connection refused") {
			end(operation{machine: machine, succeeded: succeeded, lost: err != nil, ignored: err == nil && !has("stage\t"),
				run: has("action\trun\n"), passed: has("stage\tbootstrapped\n") || has("stage\tready\n")})
		}
	}
}

func (h *history) read(cluster int) func(lifecycle.BootstrapStatus) {
	end := h.begin(cluster)
	return func(b lifecycle.BootstrapStatus) {
		end(operation{seen: gate{string(b.Holder.MAC + b.Success.MAC), b.Success.MAC != ""}})
	}
}

// check fails the test unless each cluster had one holder and a linearizable history. It returns a summary.
func (h *history) check(t *testing.T) string {
	var all, lost int
	for cluster, operations := range h.operations {
		holders := map[string]bool{}
		for _, recorded := range operations {
			op := recorded.Input.(operation)
			all++
			if op.run {
				holders[op.machine] = true
			} else if op.lost {
				lost++
			}
		}
		if result := linearizable(operations); result != porcupine.Ok || len(holders) != 1 {
			t.Errorf("%s had the holders %v, and its history is %s: %+v", clusterName(cluster), holders, result, operations)
		}
	}
	return fmt.Sprintf("%d operations were checked, %d of them with no answer", all, lost)
}

func TestTheModelRefusesWhatMustNotHappen(t *testing.T) {
	a, b := operation{machine: "a", run: true}, operation{machine: "b", run: true}
	success := operation{machine: "a", succeeded: true, passed: true}
	for name, sequence := range map[string][]operation{
		"two holders": {a, b}, "a lost grant": {a, {}}, "a second run": {a, success, a},
		"a lost success": {a, success, {machine: "b"}, {seen: gate{granted: "a"}}}, "a holder that waits again": {a, success, {machine: "a"}},
		"a pass too early": {a, {machine: "b", passed: true}},
	} {
		var h history
		for i, op := range sequence {
			h.begin(0)(op)
			if legal := linearizable(h.operations[0]) == porcupine.Ok; legal != (i < len(sequence)-1) {
				t.Errorf("%s: after step %d, legal is %t", name, i, legal)
			}
		}
	}
}
