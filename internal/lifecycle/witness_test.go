package lifecycle_test

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
)

// snapshot saves the records, and returns a function that puts them back without telling the server.
func (s *site) snapshot() (revert func()) {
	data, err := json.Marshal(s.records)
	s.must(err)
	return func() {
		s.records.Machines, s.records.Bootstraps = nil, nil
		s.must(json.Unmarshal(data, s.records))
	}
}

func TestSystemConfiguredUnderOlderRecordsVoidsAReprovision(t *testing.T) {
	s := newSite(t, groups.ReleaseOnce)
	mac := macOf(0)
	revertToOlder := s.snapshot()
	s.wait(time.Minute)
	s.must(s.Reprovision(mac, "", nil))
	revertToNewer := s.snapshot()

	// The installer uses the reprovision, and the new system first boots under records that lack it.
	revertToOlder()
	s.wait(time.Minute)
	s.boot(0)
	revertToNewer()
	stray := lifecycle.Stray{MAC: mac, Key: keyOf(0), From: trusted(addressOf(0))}
	s.NoteStray(stray)
	if s.Reprovisioned(mac) {
		t.Fatal("the used reprovision would overwrite the system that it installed")
	}
	says(t, "the problem", s.status(0).Problem, "to overwrite it, run pilotlight reprovision")

	s.must(s.Reprovision(mac, "", nil))
	s.NoteStray(stray)
	if !s.Reprovisioned(mac) {
		t.Error("the system voided the reprovision that was meant to replace it")
	}
}
