package backup

import (
	"cmp"
	"maps"
	"slices"

	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
)

// Losses are what has happened since the backup, which a restore would forget.
type Losses struct {
	// Unknown says why the present records cannot be compared, if they cannot.
	Unknown    string          `json:"unknown,omitempty"`
	Machines   []machineLoss   `json:"machines,omitempty"`
	Bootstraps []bootstrapLoss `json:"bootstraps,omitempty"`
	// Definitions were written or deleted through the API. Each is a kind, "/" and a name.
	Definitions []string `json:"definitions,omitempty"`
}

// Machine names a machine as an operator knows it.
type Machine struct {
	MAC   groups.MAC `json:"mac"`
	Group string     `json:"group,omitempty"`
}

type machineLoss struct {
	Machine
	Since []string `json:"since"`
}

type bootstrapLoss struct {
	ID    string   `json:"id"`
	Since []string `json:"since"`
}

// exist is false only if it is certain that nothing would be forgotten.
func (l Losses) exist() bool {
	return l.Unknown != "" || len(l.Machines)+len(l.Bootstraps)+len(l.Definitions) > 0
}

// compare counts a definition that only the backup has as deleted only if the present state continues the backup's.
func compare(present, backup state, continues bool) (l Losses) {
	if present.unknown != "" {
		return Losses{Unknown: present.unknown}
	}
	for _, mac := range slices.Sorted(maps.Keys(present.Machines)) {
		now, then := present.Machines[mac], cmp.Or(backup.Machines[mac], &lifecycle.Machine{Attempt: 1})
		if since := machineSince(now, then); since != nil {
			l.Machines = append(l.Machines, machineLoss{nameOf(mac, present, backup), since})
		}
	}
	for _, id := range slices.Sorted(maps.Keys(present.Gates)) {
		if since := gateSince(present.Gates[id], backup.Gates[id]); since != nil {
			l.Bootstraps = append(l.Bootstraps, bootstrapLoss{id, since})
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
func nameOf(mac groups.MAC, states ...state) Machine {
	named := Machine{MAC: mac}
	for _, s := range states {
		if m := s.Machines[mac]; m != nil {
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
