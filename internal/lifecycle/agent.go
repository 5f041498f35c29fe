package lifecycle

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
)

// Action is what a node's agent is to do next.
type Action string

// The actions. Add a new one to Actions, and never to firstActions.
const (
	Again  Action = "again"  // report again, as soon as there is something to report
	Wait   Action = "wait"   // do nothing until something changes
	Repair Action = "repair" // fetch and lay out Answer.Revision
	Run    Action = "run"    // start the bootstrap under Answer.Grant
	Watch  Action = "watch"  // let the run go on
	Stop   Action = "stop"   // end a run that has no grant, or whose work another machine has done
	Probe  Action = "probe"  // run the bootstrap's ready probe

	Join     Action = "join"    // fetch Answer.Outputs, and run the bootstrap's join under Answer.Grant
	Collect  Action = "collect" // make and send Answer.Wanted
	TakeTurn Action = "roll"    // begin its turn in a rollout, as Answer.Roll says
)

// Actions returns every action that this server knows.
func Actions() []Action { return append(firstActions(), Join, Collect, TakeTurn) }

func firstActions() []Action { return []Action{Again, Wait, Repair, Run, Watch, Stop, Probe} }

// Capabilities are the actions that an agent says it can do. The first version's agent says
// nothing, so nil stands for that version's actions.
type Capabilities []Action

// ParseCapabilities reads names between spaces. It keeps each action that this server knows
// once, which bounds the result. Every agent can do Again and Wait, so the result is never nil.
func ParseCapabilities(text string) Capabilities {
	return slices.DeleteFunc(Actions(), func(a Action) bool {
		return a != Again && a != Wait && !strings.Contains(" "+text+" ", " "+string(a)+" ")
	})
}

// has reports whether the agent may be asked for an action. Given one that it does not know, the
// first version's agent reports in a tight loop.
func (c Capabilities) has(a Action) bool {
	if c == nil {
		c = firstActions()
	}
	return slices.Contains(c, a)
}

// scriptLimit is how long layout.sh lets one bundle's script run.
const scriptLimit = 10*time.Minute + 10*time.Second

// overdue reports whether a machine has been silent for longer than its scripts, or an outage of ours, can explain.
func (v View) overdue(m *Machine) bool {
	_, latest := v.Records.LastReport(m)
	limit := recentWithin + time.Duration(m.Node.BlockingScripts)*scriptLimit
	if m.Node.Ready {
		limit = SilentAfter
	}
	return v.Now.Sub(latest).Abs() > limit && !v.within(v.Listening, limit)
}

// activity says which long step the agent is in, or returns "".
func (v View) activity(m *Machine) string {
	switch {
	case !v.silent(m):
		return prefixed("it is ", m.Node.Busy)
	case m.Node.BlockingScripts > 0 && !v.overdue(m):
		return "it was told to lay out its files, and its agent is too old to report until their scripts end"
	}
	return ""
}

// lastHeard returns the latest time at which the machine is known to have reported.
func (v View) lastHeard(m *Machine) time.Time {
	earliest, _ := v.Records.LastReport(m)
	return slices.MaxFunc([]time.Time{m.Node.ReportedAt, m.Node.SilentSince, earliest.UTC()}, time.Time.Compare)
}

func (v View) silence(m *Machine) string {
	if m.Node.SilentSince.IsZero() && (m.Node.ReportedAt.IsZero() || !v.overdue(m)) {
		return ""
	}
	if off := v.poweredOff(m); off != "" {
		return off
	}
	return fmt.Sprintf("it has not reported since %s%s; check its power and network, and journalctl -u pilotlight-agent",
		v.silentSince(m).Format(time.RFC3339), prefixed(", when it was ", m.Node.Busy))
}

func (v View) silentSince(m *Machine) time.Time {
	_, latest := v.Records.LastReport(m)
	return cmp.Or(m.Node.SilentSince, latest.UTC())
}
