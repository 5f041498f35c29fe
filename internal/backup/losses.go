package backup

import (
	"cmp"
	"maps"
	"slices"

	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/store"
)

// Losses are what the state that is there knows, and the backup does not.
type Losses struct {
	// Unknown says why that state's records cannot be compared, if they cannot.
	Unknown    string          `json:"unknown,omitempty"`
	Machines   []MachineLoss   `json:"machines,omitempty"`
	Bootstraps []BootstrapLoss `json:"bootstraps,omitempty"`
	// Definitions were written or deleted through the API. Each is a kind, "/" and a name.
	Definitions []string `json:"definitions,omitempty"`
}

// Machine names one as an operator knows it.
type Machine struct {
	MAC   groups.MAC `json:"mac"`
	Group string     `json:"group,omitempty"`
}

// MachineLoss is a machine, and what has happened to it since the backup.
type MachineLoss struct {
	Machine
	Since []string `json:"since"`
}

// BootstrapLoss is a bootstrap, and what has happened to it since the backup.
type BootstrapLoss struct {
	ID    string   `json:"id"`
	Since []string `json:"since"`
}

// Any is false only if it is certain that nothing would be forgotten.
func (l Losses) Any() bool {
	return l.Unknown != "" || len(l.Machines)+len(l.Bootstraps)+len(l.Definitions) > 0
}

// compare takes what the present state lacks to have been deleted only if it continues the backup's.
func compare(present, backup store.Summary, continues bool) (l Losses) {
	for _, mac := range slices.Sorted(maps.Keys(present.Machines)) {
		now, then := present.Machines[mac], cmp.Or(backup.Machines[mac], &lifecycle.Machine{Attempt: 1})
		if since := machineSince(now, then); since != nil {
			l.Machines = append(l.Machines, MachineLoss{nameOf(mac, present, backup), since})
		}
	}
	for _, id := range slices.Sorted(maps.Keys(present.Gates)) {
		if since := gateSince(present.Gates[id], backup.Gates[id]); since != nil {
			l.Bootstraps = append(l.Bootstraps, BootstrapLoss{id, since})
		}
	}
	for name, digest := range present.Written {
		if backup.Written[name] != digest {
			l.Definitions = append(l.Definitions, name)
		}
	}
	for name := range backup.Written {
		if _, kept := present.Written[name]; !kept && continues {
			l.Definitions = append(l.Definitions, name)
		}
	}
	slices.Sort(l.Definitions)
	return l
}

// nameOf gives a machine the first group that any of the states has for it.
func nameOf(mac groups.MAC, states ...store.Summary) Machine {
	named := Machine{MAC: mac}
	for _, state := range states {
		if m := state.Machines[mac]; m != nil {
			named.Group = cmp.Or(named.Group, m.Node.Group, m.Group.ID)
		}
	}
	return named
}

func machineSince(now, then *lifecycle.Machine) (since []string) {
	if now.Attempt > then.Attempt {
		since = append(since, "reprovisioned")
	}
	if !now.Install.At.IsZero() && !now.Install.At.Equal(then.Install.At) {
		since = append(since, "installed")
	}
	if now.Node.Key != "" && now.Node.Key != then.Node.Key {
		since = append(since, "enrolled")
	} else if now.Node.Key == "" && now.Claim.Ticket != "" && now.Claim.Ticket != then.Claim.Ticket {
		since = append(since, "given its secrets")
	}
	if now.Node.Passed && (!then.Node.Passed || now.Attempt != then.Attempt) {
		since = append(since, "bootstrapped")
	}
	return since
}

func gateSince(now, then lifecycle.Gate) (since []string) {
	if now.Generation > then.Generation {
		since = append(since, "reset")
	}
	if now.Holder.MAC != "" && !now.Holder.At.Equal(then.Holder.At) {
		since = append(since, "granted to "+string(now.Holder.MAC))
	}
	if now.Success.MAC != "" && !now.Success.At.Equal(then.Success.At) {
		since = append(since, "succeeded on "+string(now.Success.MAC))
	}
	if now.Skipped && !then.Skipped {
		since = append(since, "skipped")
	}
	return since
}
