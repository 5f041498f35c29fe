package web

import (
	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/pilotlight-boot/pilotlight/assets"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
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
	if m == nil {
		return
	}
	revision := lifecycle.ShortRevision(m.Revision())
	if _, known := s.Get(revision); !known {
		s.Add(revision, m)
	}
}

// redact removes the files of all the revisions from a log, or withholds it if one of them is not known.
func (s secrets) redact(log string, revisions []string) string {
	if log == "" {
		return ""
	}
	var all []*assets.Manifest
	for _, revision := range revisions {
		m, known := s.Get(revision)
		if !known {
			return logWithheld
		}
		all = append(all, m)
	}
	return assets.Redact(log, all...)
}
