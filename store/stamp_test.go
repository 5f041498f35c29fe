package store

import (
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// cp over the file keeps its inode, so only the time shows it.
func TestAFileThatWasWrittenAfterItsLastCommitIsTreatedAsRestored(t *testing.T) {
	for age, want := range map[time.Duration]bool{0: false, time.Hour: true} {
		must := func(err error) {
			t.Helper()
			if err != nil {
				t.Fatal(err)
			}
		}
		path := filepath.Join(t.TempDir(), "db")
		db, err := openDatabase(path, false)
		must(err)
		file, err := stampOf(path)
		must(err)
		value, err := json.Marshal(stamp{file.Inode, time.Now().Add(-age)})
		must(err)
		must(db.commit([]write{formatWrite(), {metaBucket, []byte(stampKey), value}}))
		must(db.bolt.Close())

		s, err := Open(path, quiet)
		must(err)
		events, err := s.Events(EventQuery{Limit: 1})
		must(err)
		must(s.Close())
		if got := len(events) == 1 && strings.Contains(events[0].Message, "copied or changed"); got != want {
			t.Errorf("with a last commit %s before its last change, the events are %v", age, events)
		}
	}
}
