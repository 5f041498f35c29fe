package lifecycle_test

import (
	"testing"
	"time"

	"github.com/pilotlight-boot/pilotlight/groups"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
)

func TestNoticeTellsOfEachStallOrSilenceOnce(t *testing.T) {
	s := newSite(t, groups.ReleaseOnce)
	notice := func(want string) {
		t.Helper()
		before, told := len(s.events), ""
		s.RecordProblem(macOf(0))
		s.RecordProblem(macOf(0))
		if len(s.events) > before {
			told = s.events[before].Message
		}
		says(t, "the event", told, want)
		if len(s.events) > before+1 || s.HasNewProblem(macOf(0)) {
			t.Error("it is told again")
		}
	}
	s.See(s.bootSteps()[0])
	notice("")
	s.wait(2 * time.Minute)
	notice("stalled since")
	s.boot(0)
	for range 2 {
		s.report(0, lifecycle.Wait)
		notice("")
		s.wait(2 * time.Minute)
		notice("has not reported since")
	}
}

func TestFilesShowOnlyWhatWasMeasuredAgainstTheCurrentRevision(t *testing.T) {
	s := newSite(t, groups.ReleaseOnce)
	is := func(want lifecycle.FileState) {
		t.Helper()
		if files := s.Files(macOf(0)); len(files) != 1 || files[0].State != want || (files[0].Found == files[0].Want) != (want == lifecycle.FileMatches) {
			t.Errorf("got %+v, want one that is %s", files, want)
		}
	}
	s.boot(0)
	is(lifecycle.FileUnknown)
	s.report(0, lifecycle.Repair, missing)
	is(lifecycle.FileDiffers)
	s.report(0, lifecycle.Wait)
	is(lifecycle.FileMatches)
	s.edit(func(d draft) { d.Bundles["node0"] = keyBundle(t, "node0", "another") })
	is(lifecycle.FileUnknown)
}
