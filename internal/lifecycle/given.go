package lifecycle

import (
	"slices"

	"github.com/pilotlight-boot/pilotlight/assets"
	"github.com/pilotlight-boot/pilotlight/groups"
)

const (
	maxGiven = 64
	// lostRevision stands for those that were dropped from a full list. No manifest has it.
	lostRevision = "lost"
)

// ShortRevision returns the form in which a record lists a revision.
func ShortRevision(revision string) string { return revision[:min(len(revision), 16)] }

func (m *Machine) addGiven(revision string) {
	short := ShortRevision(revision)
	if short == "" || slices.Contains(m.Given, short) {
		return
	}
	m.Given = append(slices.Clone(m.Given), short)
	if len(m.Given) > maxGiven {
		m.Given = m.Given[1:]
		m.Given[0] = lostRevision
	}
}

// GivenRevisions returns the short revisions whose files a node's log may quote, including the one that it
// has laid out. It also returns the current manifest, which is nil if the group is gone.
func (v View) GivenRevisions(mac groups.MAC, key, laid string) (revisions []string, current *assets.Manifest) {
	m, err := v.byKey(mac, key)
	if err != nil {
		return nil, nil
	}
	m.addGiven(m.Node.Confirmed)
	m.addGiven(laid)
	if plan := v.nodePlan(&m); plan != nil {
		current = plan.Manifest
		m.addGiven(current.Revision())
	}
	return m.Given, current
}
