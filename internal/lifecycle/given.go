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

// Quotable is what a node's log may quote.
type Quotable struct {
	// Revisions are the short revisions that it has been given, or has laid out.
	Revisions []string
	// Secrets has its current manifests, unless its group is gone, and its bootstrap's outputs.
	assets.Secrets
}

// WithKey returns a copy of the record that has a node's key.
func (v View) WithKey(mac groups.MAC, key string) (Machine, error) { return v.byKey(mac, key) }

// Quotable takes the revision that the node says it has laid out. If keptFor is the ticket of its turn, its log
// began with that turn, and its report has the files that the turn replaces. Earlier revisions then do not matter.
func (v View) Quotable(m Machine, laid, keptFor string) (q Quotable) {
	m.addGiven(m.Node.Confirmed)
	m.addGiven(laid)
	if bound := v.bound(v.rolloutOf(m.Roll), &m); bound != nil {
		q.Manifests = []*assets.Manifest{bound, v.filled(bound)}
	}
	if m.Roll.Revision != "" && keptFor == m.Roll.Ticket {
		m.Given = []string{ShortRevision(m.Roll.Revision)}
	}
	if plan := v.nodePlan(&m); plan != nil {
		q.Manifests = append(q.Manifests, plan.Manifest, v.Manifest(plan))
		m.addGiven(plan.Manifest.Revision())
	}
	for _, o := range v.outputsOf(m.Node.Gate) {
		q.Outputs = append(q.Outputs, o.Value)
	}
	b := v.Definitions.Bootstrap(m.Node.Gate)
	q.Revisions, q.Unknown = m.Given, m.Node.Gate != "" && (b == nil || len(b.Outputs) > 0 || b.Join != "")
	return q
}
