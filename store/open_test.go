package store

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestNewFileIsPrivateAndHasAFormat(t *testing.T) {
	path := filepath.Join(t.TempDir(), "pilotlight.db")
	s, err := Open(path, quiet)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = s.Close() }()
	if format, err := s.db.meta("format"); string(format) != "2" || err != nil {
		t.Errorf("the format is %q, with error %v", format, err)
	}
	if info, err := os.Stat(path); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("got %v and error %v, want mode 0600", info, err)
	}
	if _, err := Open(path, s.log); err == nil || !strings.Contains(err.Error(), "another process has it open") {
		t.Errorf("a second server got error %v", err)
	}
}

func TestUnusableFileIsRefusedAndUntouched(t *testing.T) {
	page := os.Getpagesize()
	put := func(b *bucket, key string, value []byte) []write { return []write{{b, []byte(key), value}} }
	for name, test := range map[string]struct {
		writes []write
		damage func([]byte) []byte
		want   string
	}{
		"newer":                       {writes: put(metaBucket, formatKey, []byte("3")), want: "run the newer version"},
		"an unknown bucket":           {writes: put(unknownBucket, "key", []byte("{}")), want: `"later", which this Pilotlight does not know; run the newer`},
		"even an empty one":           {writes: put(unknownBucket, "key", nil), want: "run the newer version"},
		"format unreadable":           {writes: put(metaBucket, formatKey, []byte("one")), want: "restore a backup"},
		"format lost":                 {writes: put(metaBucket, formatKey, nil), want: "restore a backup"},
		"a record is broken":          {writes: put(machinesBucket, string(declaredMAC), []byte(`{"mac":`)), want: "restore a backup"},
		"an event's key":              {writes: put(eventsBucket, "short", []byte("{}")), want: "restore a backup"},
		"not a database":              {damage: func(b []byte) []byte { return bytes.Repeat([]byte("text"), len(b)/4) }, want: "restore a backup"},
		"emptied":                     {damage: func([]byte) []byte { return nil }, want: "restore a backup"},
		"cut to a page":               {damage: func(b []byte) []byte { return b[:page] }, want: "restore a backup"},
		"cut to its headers":          {damage: func(b []byte) []byte { return b[:2*page] }, want: "restore a backup"},
		"a page in use is free":       {damage: damageFreelist(func(ids []uint64, inUse uint64) []uint64 { return append(ids, inUse) }), want: "restore a backup"},
		"a page is free twice":        {damage: damageFreelist(func(ids []uint64, _ uint64) []uint64 { return append(ids, ids[0]) }), want: "restore a backup"},
		"a header is free":            {damage: damageFreelist(func(ids []uint64, _ uint64) []uint64 { return append(ids, 1) }), want: "restore a backup"},
		"a free page is past the end": {damage: damageFreelist(func(ids []uint64, _ uint64) []uint64 { return append(ids, 1<<40) }), want: "restore a backup"},
		"pages zeroed":                {damage: func(b []byte) []byte { clear(b[2*page:]); return b }, want: "restore a backup"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.must(f.Update(t.Context(), changeEverything))
			f.must(f.db.commit(test.writes))
			f.stop()
			before, err := os.ReadFile(f.path)
			f.must(err)
			if test.damage != nil {
				before = test.damage(before)
				f.must(os.WriteFile(f.path, before, 0o600))
			}

			_, err = Open(f.path, quiet)
			if err == nil || !strings.Contains(err.Error(), test.want) || !strings.Contains(err.Error(), f.path) {
				t.Errorf("got error %v, want one that names the file and says %q", err, test.want)
			}
			duplicate := tempPath(t) // bbolt keeps its lock on a file whose damage made it panic
			f.must(os.WriteFile(duplicate, before, 0o600))
			if _, err := Summarise(duplicate); err == nil || !strings.Contains(err.Error(), test.want) {
				t.Errorf("Summarise gave error %v, want one that says %q", err, test.want)
			}
			if after, err := os.ReadFile(f.path); err != nil || !bytes.Equal(before, after) {
				t.Errorf("the file was changed; error %v", err)
			}
		})
	}
}
