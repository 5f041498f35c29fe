package steplog

import (
	"fmt"
	"strings"
	"testing"

	"github.com/pilotlight-boot/pilotlight/groups"
)

func lines(from, to uint64, size int) (all []Line) {
	for id := from; id <= to; id++ {
		all = append(all, NewLine(id, strings.Repeat("x", size)))
	}
	return all
}

func TestALogIsBoundedAndHasEachLineOnce(t *testing.T) {
	logs, from := New(), Source{"a", 1, "key"}
	for _, step := range []struct {
		add         []Line
		first, last uint64
	}{
		{lines(1, 3, 1), 1, 3},
		{lines(2, 5, 1), 1, 5},
		{lines(6, MaxLines+1, 1), 2, MaxLines + 1},
		{lines(1001, 1100, 1<<10), 1101 - MaxBytes>>10, 1100},
	} {
		last, got := logs.Append(from, step.add), logs.Read("a", 0).Lines
		if last != step.last || got[0].ID != step.first || uint64(len(got)) != step.last-step.first+1 {
			t.Fatalf("it has %d lines from %d to %d, want %d to %d", len(got), got[0].ID, last, step.first, step.last)
		}
	}
	next := Source{"a", 2, "another key"}
	if logs.Append(next, nil) != 0 || logs.Read("a", 1099).Lines[0].ID != 1100 {
		t.Error("a new system is credited with the old one's log, or has removed it before it has one")
	}
	if logs.Append(next, lines(1, 1, 1)); len(logs.Read("a", 0).Lines) != 1 {
		t.Error("a new system's log has the old one's lines")
	}
}

func TestTheOldestLogMakesRoomAndIsNotAskedForAgain(t *testing.T) {
	logs, full := New(), lines(1, 32, MaxBytes/32)
	source := func(i int) Source { return Source{groups.MAC(fmt.Sprint(i)), 1, "key"} }
	for i := range maxTotal / MaxBytes {
		logs.Append(source(i), full)
	}
	if !logs.Read("0", 0).Dropped || logs.Append(source(0), nil) != 32 || logs.Read("100", 0).Dropped || logs.total > maxTotal {
		t.Errorf("the first is %+v, and all take %d bytes", logs.Read("0", 31), logs.total)
	}
}
