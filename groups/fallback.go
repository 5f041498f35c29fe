package groups

import "slices"

// fallbackSample bounds how many groups with the same selector keys HasFallback looks at.
const fallbackSample = 64

// HasFallback reports whether a machine of a group that is not in the index could get another,
// less specific one in its place. Its cost does not depend on the number of groups, so where
// too many would have to be compared it errs towards true.
func (x *Index) HasFallback(gone *Group) bool {
	labels := gone.Labels()
	successor := x.Match(labels)
	if successor != nil && successor.ID != gone.ID {
		return gone.Outranks(successor)
	}
	// Any other fallback asks for a label that the group did not select.
	ranksBetween := func(e *entry) bool {
		return e.group.ID != gone.ID && gone.Outranks(e.group) && (successor == nil || e.group.Outranks(successor))
	}
	takes := func(e *entry) bool { return ranksBetween(e) && compatible(labels, e.labels) }
	if slices.ContainsFunc(x.byMAC.Get(labels.MAC()), takes) {
		return true
	}
	for _, s := range x.shapes {
		asksForMore := slices.ContainsFunc(s.keys, func(key string) bool { return labels[key] == "" })
		if !asksForMore || s.weight > gone.Weight() || labels.MAC() != "" && slices.Contains(s.keys, macLabel) {
			continue
		}
		seen := 0
		for _, e := range s.byValues.All() {
			seen++
			if takes(e) || seen > fallbackSample && ranksBetween(e) {
				return true
			}
			if seen > fallbackSample {
				break
			}
		}
	}
	return false
}

// compatible reports whether one machine could have both sets of labels.
func compatible(a, b Labels) bool {
	for key, value := range a {
		if other := b[key]; other != "" && other != value {
			return false
		}
	}
	return true
}
