// Package groups says which machines get which profile: the Group, the labels
// that machines send, and the index that matches one to the other.
package groups

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/pilotlight-boot/pilotlight/internal/hardware"
	"github.com/pilotlight-boot/pilotlight/internal/spelling"
)

// Release is the policy for handing a machine its bundles.
type Release string

const (
	// ReleaseOnce hands them to the first address that asks in an attempt.
	ReleaseOnce Release = "once"
	// ReleaseApproved hands them to the address that an operator approves.
	ReleaseApproved Release = "approved"
	// ReleaseAlways gives them to anyone, at any time.
	ReleaseAlways Release = "always"
	// ReleaseTPM gives them to the node that proves the machine's TPM.
	ReleaseTPM Release = "tpm"
)

// Group selects machines and says what is special to them. Its fields are spelt as the operator wrote them.
type Group struct {
	ID        string            `json:"id,omitempty"`
	Name      string            `json:"name,omitempty"`
	Selector  map[string]string `json:"selector,omitempty"`
	Profile   string            `json:"profile"`
	Metadata  Metadata          `json:"metadata,omitempty"`
	Bundles   []string          `json:"bundles,omitempty"`
	Bootstrap string            `json:"bootstrap,omitempty"`
	Release   Release           `json:"release,omitempty"`
	TPM       TPM               `json:"tpm,omitzero"`
	Aliases   []string          `json:"aliases,omitempty"`
	// BMC is the id of the machine's. Address is its reservation, and the static address on its boot media.
	BMC     string `json:"bmc,omitempty"`
	Address string `json:"address,omitempty"`
	// Disk takes the place of the selector in the profile's install, unless it is zero.
	Disk hardware.Selector `json:"disk,omitzero"`
	// Literal names the variables whose text must reach a template's output whole, as a query's must.
	Literal []string `json:"literal,omitempty"`
}

// Metadata is a template's variables: any JSON object. Its numbers are
// json.Number, so that they print as they were written.
type Metadata map[string]any

// UnmarshalJSON reads an object without rounding its numbers.
func (m *Metadata) UnmarshalJSON(data []byte) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	return decoder.Decode((*map[string]any)(m))
}

// Policy returns the group's release policy in lower case, with the default filled in.
func (g *Group) Policy() Release {
	return cmp.Or(Release(strings.ToLower(string(g.Release))), ReleaseOnce)
}

// IP returns the group's address, or the zero Addr. bits is zero unless it was written as in 10.77.0.11/24.
func (g *Group) IP() (address netip.Addr, bits int) {
	text := strings.TrimSpace(g.Address)
	if !strings.Contains(text, "/") {
		address, _ = netip.ParseAddr(text) // Check reports it
		return address, 0
	}
	prefix, _ := netip.ParsePrefix(text)
	return prefix.Addr(), prefix.Bits()
}

// Labels returns the selector in canonical form. It is complete only if the group passes Check.
func (g *Group) Labels() Labels {
	labels := make(Labels, len(g.Selector))
	for key, value := range g.Selector {
		if key, value, err := canonical(key, value); err == nil {
			labels[key] = value
		}
	}
	if len(labels) > 0 && maps.Equal(labels, g.Selector) {
		return g.Selector // the index and the records keep what this returns
	}
	return labels
}

// Weight grows with the labels of the selector. A maker and a model describe many machines, so
// the two together weigh less than any other label, and never take a machine from its own group.
func (g *Group) Weight() (weight int) {
	for key := range g.Selector {
		weight += weightOf(strings.ToLower(strings.TrimSpace(key)))
	}
	return weight
}

func weightOf(label string) int {
	if label == makerLabel || label == modelLabel {
		return 1
	}
	return 3
}

// Outranks reports whether this group wins when both match, in Matchbox's order:
// the one with more Weight does, and among equals the one whose sorted
// key=value pairs sort last.
func (g *Group) Outranks(other *Group) bool {
	if ours, theirs := g.Weight(), other.Weight(); ours != theirs {
		return ours > theirs
	}
	return g.rank() > other.rank()
}

// rank keeps the case of the keys, which decides ties in Matchbox.
func (g *Group) rank() string {
	labels := make(Labels, len(g.Selector))
	for written, value := range g.Selector {
		key, value, _ := canonical(written, value)
		if key != macLabel {
			key = strings.TrimSpace(written)
		}
		labels[key] = value
	}
	return labels.String()
}

// ManyMachines is the remedy for a selector that lists several values.
const ManyMachines = "a selector has one value for each label, so to give one profile to many machines, " +
	"write a group for each that names the same profile, or one group with no selector for all the others; " +
	"one machine's other NICs go in aliases"

// Check calls fault for everything that is wrong with the group taken alone.
func (g *Group) Check(fault func(field, message string)) {
	// Matchbox serves /metadata to a group that has nothing else.
	if g.Profile == "" && (len(g.Metadata) == 0 || len(g.Bundles) > 0 || g.Bootstrap != "") {
		fault("profile", "is missing; name the profile that these machines boot")
	}
	switch g.Policy() {
	case ReleaseOnce, ReleaseApproved, ReleaseAlways, ReleaseTPM:
		g.TPM.Check(g.Policy(), fault)
	default:
		fault("release", fmt.Sprintf("%q is not a policy; write once, approved, tpm or always", g.Release))
	}

	g.Disk.Check(func(field, message string) { fault("disk."+field, message) })

	spelt := map[string]string{}
	for _, written := range slices.Sorted(maps.Keys(g.Selector)) {
		field := "selector." + written
		key, value, err := canonical(written, g.Selector[written])
		switch {
		case err != nil && key == macLabel && strings.ContainsAny(g.Selector[written], ",; *"):
			fault(field, err.Error()+"; "+ManyMachines)
		case err != nil && key == macLabel:
			fault(field, err.Error()+"; to keep a group's file and serve no machine with it, add .disabled to its name")
		case err != nil:
			fault(field, err.Error())
		case isMACTypo(key, value):
			fault(field, `is no label that a machine sends; did you mean "mac"?`)
		case key == "":
			fault("selector", "has a label with no name")
		case spelt[key] != "":
			fault(field, fmt.Sprintf("is the same label as %q; keep one", spelt[key]))
		case strings.TrimSpace(g.Selector[written]) == "":
			fault(field, "is empty; give it a value, or remove it to match every machine")
		case value == "":
			fault(field, "is a filler UUID that many boards share; select by mac instead")
		}
		spelt[key] = written
	}

	if len(g.Aliases) > 0 && spelt[macLabel] == "" {
		fault("aliases", "are one machine's other NICs, so the group needs a mac selector")
	}
	if g.BMC != "" && spelt[macLabel] == "" {
		fault("bmc", "is one machine's, so the group needs a mac selector")
	}
	if address, _ := g.IP(); g.Address != "" && !address.Is4() {
		fault("address", "is not an IPv4 address; write one like 10.77.0.11")
	} else if g.Address != "" && spelt[macLabel] == "" {
		fault("address", "is one NIC's, so the group needs a mac selector")
	}
	for i, alias := range g.Aliases {
		if _, err := ParseMAC(alias); err != nil {
			fault(fmt.Sprintf("aliases[%d]", i), err.Error())
		}
	}
}

func isMACTypo(key, value string) bool {
	if _, err := ParseMAC(value); err != nil || key == macLabel {
		return false
	}
	longer := strings.HasPrefix(key, macLabel) && strings.Contains(key, "addr")
	return longer || spelling.Nearest(key, []string{macLabel}) != ""
}
