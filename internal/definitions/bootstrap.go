package definitions

import (
	"cmp"
	"fmt"

	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
)

// KindBootstrap is the kind of a Bootstrap.
const KindBootstrap Kind = "bootstrap"

// Bootstrap is a bootstrap as an Object.
type Bootstrap struct {
	lifecycle.Bootstrap
	Meta
}

func (b *Bootstrap) Ref() Ref      { return Ref{KindBootstrap, b.ID} }
func (b *Bootstrap) SetRef(r Ref)  { b.ID = r.ID }
func (b *Bootstrap) Fields() any   { return &b.Bootstrap }
func (b *Bootstrap) Shown() Object { return new(*b) }

func (b *Bootstrap) Summary() string {
	summary := fmt.Sprintf("%s, %s, runs: %s",
		Count(b.Members, "member"), cmp.Or(b.Unit, "a command"), cmp.Or(b.Runs, "once"))
	if b.Join != "" {
		summary += ", a join"
	}
	if len(b.Outputs) > 0 {
		summary += ", " + Count(len(b.Outputs), "output")
	}
	return summary
}

func (b *Bootstrap) link(l *linker) {
	for i, id := range b.After {
		l.need(b.Ref(), fmt.Sprintf("after[%d]", i), Ref{KindBootstrap, id})
	}
	if cycle := l.pathTo(b.ID, b.ID, map[string]bool{}); cycle != "" {
		l.fault(b.Ref(), "after", fmt.Sprintf("makes a cycle, so none could start: %s%s; remove one step", b.ID, cycle))
	}
}

// Shortfall warns if fewer machines are given a bootstrap than it needs. That is not an error,
// because Terraform writes the groups after their bootstrap.
func (s *Snapshot) Shortfall(id string) Faults {
	machines, b := map[string]bool{}, s.Bootstraps[id]
	for _, plan := range s.Waiting(id) {
		machines[string(plan.MAC)+plan.Identity()] = true
	}
	if anyNumber := machines[""]; b == nil || anyNumber || len(machines) >= b.Members {
		return nil
	}
	return Faults{{Ref: Ref{KindBootstrap, id}, Field: "members", Warning: true, Message: fmt.Sprintf(
		"is %d, and the machines whose groups name this bootstrap are %d; its gate stays shut until there are enough",
		b.Members, len(machines))}}
}
