package store

import (
	"maps"
	"slices"

	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/definitions"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
)

// View is a consistent reading of the definitions and the records. It is
// valid only during the call that receives it, which must do no I/O.
type View struct {
	lifecycle.View
	Snapshot *definitions.Snapshot
	// Version is the last transaction that the view includes.
	Version Version

	state *state
}

// ReadFleet is Read for a caller that visits every machine. That can take seconds, and would hold up the writer and
// every reader behind it, so the view is of a copy. It has only what lifecycle.Reader reads.
func (s *Store) ReadFleet(read func(View)) {
	var copied View
	s.Read(func(v View) {
		st := v.state.fleet()
		copied = View{s.viewOf(st, v.Now), v.Snapshot, v.Version, st}
	})
	read(copied)
}

// NotReadyOrGone returns, in no order, the machines that have a record and have not reported that they are
// ready, and those that have just gone silent.
func (v View) NotReadyOrGone() (macs []groups.MAC) {
	for _, m := range v.state.machines {
		if !m.Node.Ready || v.HasGoneSilent(m) {
			macs = append(macs, v.Address(m))
		}
	}
	return macs
}

// MACs returns, in order, every machine that has a record or that a group names.
func (v View) MACs() []groups.MAC {
	macs := v.Snapshot.Index.Declared()
	for _, m := range v.state.machines {
		if mac := v.Address(m); !v.Snapshot.Index.Names(mac) && v.Record(mac) == m && !m.IsBlank() {
			macs = append(macs, mac)
		}
	}
	slices.Sort(macs)
	return slices.Compact(macs)
}

// Bootstraps returns, in order, every bootstrap that is defined or has run.
func (v View) Bootstraps() []lifecycle.BootstrapStatus {
	ids := slices.Collect(maps.Keys(v.Snapshot.Bootstraps))
	for id, gate := range v.state.gates {
		if gate.Runs != "" {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	statuses := []lifecycle.BootstrapStatus{}
	for _, id := range slices.Compact(ids) {
		statuses = append(statuses, v.Bootstrap(id))
	}
	return statuses
}

// Enrolled returns the number of machines that have a key, and so report.
func (v View) Enrolled() int { return v.state.enrolled }

// Seq returns the number of the latest event.
func (v View) Seq() uint64 { return v.state.seq }
