package groups

import "slices"

// Names reports whether some group selects the machine that has a NIC by its address.
func (x *Index) Names(mac MAC) bool { return len(x.byMAC.Get(x.Primary(mac))) > 0 }

// Aliases returns the addresses, other than the one in their selectors, that its groups give
// the machine that has a NIC.
func (x *Index) Aliases(mac MAC) (aliases []MAC) {
	primary := x.Primary(mac)
	for _, e := range x.byMAC.Get(primary) {
		for _, text := range e.group.Aliases {
			alias, err := ParseMAC(text)
			if err == nil && x.primary.Get(alias) == primary && !slices.Contains(aliases, alias) {
				aliases = append(aliases, alias)
			}
		}
	}
	return aliases
}
