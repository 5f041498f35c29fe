package store

import (
	"bytes"
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"
	"time"
)

// extras stands for a bucket that is added after format 1.
var extras = newTable[struct{ Text string }](bucket{name: "extras"})

func init() { buckets = numbered(append(buckets, extras.bucket)...) }

func TestFormat1sBucketsComeFirst(t *testing.T) {
	var names []string
	for _, b := range buckets[:format1Buckets] {
		names = append(names, b.name)
	}
	slices.Sort(names)
	const want = "adoptions cursors documents events gates machines meta replicas tokens uploads vacancies"
	if got := strings.Join(names, " "); got != want {
		t.Errorf("the table begins with %s; list a new bucket last", got)
	}
}

func (f *fixture) format() string {
	value, err := f.db.meta(formatKey)
	f.must(err)
	return string(value)
}

func (f *fixture) read(path string) []byte {
	f.t.Helper()
	data, err := os.ReadFile(path)
	f.must(err)
	return data
}

// stoppedInFormat1 returns a stopped server with a file of format 1, and what it had.
func stoppedInFormat1(t *testing.T, more ...write) (f *fixture, records string, file []byte) {
	f = newFixture(t)
	f.must(f.Update(t.Context(), changeEverything))
	records = f.dump()
	f.must(f.db.commit(append(more, metaWrite(formatKey, "1"))))
	f.stop()
	return f, records, f.read(f.path)
}

func TestFormat1IsMigratedOnceAndItsFileIsKept(t *testing.T) {
	f, records, old := stoppedInFormat1(t)
	if summary, err := Summarise(f.path); err != nil || len(summary.Tokens) != 1 || !bytes.Equal(f.read(f.path), old) {
		t.Fatalf("Summarise changed the file, or gave %v and error %v", summary, err)
	}
	kept := f.path + ".format1"
	f.must(os.WriteFile(kept, []byte("left by an earlier upgrade"), 0o644))
	for range 2 {
		f.open()
		f.expect(records)
		info, err := os.Stat(kept)
		f.must(err)
		if f.format() != "2" || !bytes.Equal(f.read(kept), old) || info.Mode().Perm() != 0o600 {
			t.Fatalf("the format is %s, and the copy has mode %s or is not the old file", f.format(), info.Mode())
		}
		f.stop()
	}
}

func TestAMigrationThatFailsChangesNothing(t *testing.T) {
	f, records, old := stoppedInFormat1(t)
	fails := func(says ...string) {
		t.Helper()
		_, err := open(f.path, quiet, func(s *Store) error {
			f.disk.attach(s)
			return s.startSingle()
		})
		for _, text := range says {
			if err == nil || !strings.Contains(err.Error(), text) || !bytes.Equal(f.read(f.path), old) {
				t.Fatalf("the file was changed, or the error %v does not say %q", err, text)
			}
		}
	}
	f.must(os.MkdirAll(f.path+".format1/in-the-way", 0o700))
	fails("cannot keep a copy", "nothing was changed", "has room")
	f.must(os.RemoveAll(f.path + ".format1"))
	f.disk.full.Store(true) // which leaves what a crash after the copy does
	fails("cannot write", "has room")
	f.disk.full.Store(false)
	f.open()
	f.expect(records)
}

// The migration writes a new stamp, which must not hide that the file was put back from a copy.
func TestAMigrationStillNoticesACopiedFile(t *testing.T) {
	other, _ := json.Marshal(stamp{Inode: 1, At: time.Now()})
	f, _, _ := stoppedInFormat1(t, metaWrite(stampKey, string(other)))
	f.open()
	if latest := f.events(EventQuery{Limit: 1, Latest: true}); latest[0].Kind != "rewound" || f.format() != "2" {
		t.Errorf("the format is %s, and the latest event is %+v", f.format(), latest)
	}
}
