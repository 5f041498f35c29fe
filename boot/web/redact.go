package web

import (
	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/pilotlight-boot/pilotlight/assets"
	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	"github.com/pilotlight-boot/pilotlight/internal/steplog"
	"github.com/pilotlight-boot/pilotlight/store"
)

const (
	rememberedRevisions = 1 << 14
	logWithheld         = "(its log is withheld, as it may quote files that have since left its bundles; " +
		"see journalctl on the machine)"
)

// secrets has the files of the revisions that machines were recently given, in memory only. A
// node may quote a file long after it was replaced here.
type secrets struct {
	*lru.Cache[string, *assets.Manifest]
}

func (s secrets) remember(m *assets.Manifest) {
	revision := lifecycle.ShortRevision(m.Revision())
	if _, known := s.Get(revision); !known {
		s.Add(revision, m)
	}
}

// of returns all that a node's log may quote, or false if the files of one of its revisions are not known.
func (s secrets) of(q lifecycle.Quotable) (assets.Secrets, bool) {
	for _, m := range q.Manifests {
		s.remember(m)
	}
	for _, revision := range q.Revisions {
		m, known := s.Get(revision)
		if !known {
			return assets.Secrets{}, false
		}
		q.Manifests = append(q.Manifests, m)
	}
	return q.Secrets, true
}

// takeLogs redacts a report's failures, and adds its lines to the machine's log. It returns
// the id of the last line that this server has.
func (s *server) takeLogs(mac groups.MAC, key string, r *report) uint64 {
	var m lifecycle.Machine
	var q lifecycle.Quotable
	var err error
	s.Store.Read(func(v store.View) {
		m, err = v.WithKey(mac, key)
		q = v.Quotable(m, r.Laid, r.keptFor)
	})
	if err != nil { // it has just been reprovisioned, and its report will be refused
		return 0
	}
	q.Outputs = append(q.Outputs, r.drafts...)
	secrets, known := s.secrets.of(q)
	lines := steplog.End(r.lines)
	for _, failure := range r.failures() {
		switch {
		case failure.Log == "":
		case known:
			failure.Log = secrets.Redact(failure.Log)
		default:
			failure.Log = logWithheld
		}
	}
	switch {
	case len(lines) == 0:
	case known:
		lines = steplog.Edit(lines, secrets.Redact)
	default:
		lines = []steplog.Line{steplog.NewLine(lines[len(lines)-1].ID, logWithheld)}
	}
	return s.Logs.Append(steplog.Source{MAC: m.MAC, Attempt: m.Attempt, Key: m.Node.Key}, lines)
}
