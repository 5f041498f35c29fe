package backup

import (
	"crypto/sha256"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
)

func TestWhatHasHappenedToAMachine(t *testing.T) {
	for want, change := range map[string]func(*lifecycle.Machine){
		"":                  func(*lifecycle.Machine) {},
		"reprovisioned":     func(m *lifecycle.Machine) { m.Attempt++ },
		"installed":         func(m *lifecycle.Machine) { m.Install.At = time.Unix(1, 0) },
		"given its secrets": func(m *lifecycle.Machine) { m.Claim.Ticket = "ticket" },
		"enrolled":          func(m *lifecycle.Machine) { m.Claim.Ticket, m.Node.Key = "ticket", "key" },
		"bootstrapped":      func(m *lifecycle.Machine) { m.Node.Passed = true },
	} {
		now := &lifecycle.Machine{Attempt: 1}
		change(now)
		if got := strings.Join(machineSince(now, &lifecycle.Machine{Attempt: 1}), ", "); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
		if got := machineSince(now, now); got != nil {
			t.Errorf("a backup that has %q loses %q", want, got)
		}
	}
}

func TestWhatHasHappenedToABootstrap(t *testing.T) {
	now := lifecycle.Gate{Generation: 1, Skipped: true}
	now.Holder.MAC, now.Holder.At = "a", time.Unix(1, 0)
	now.Success.MAC, now.Success.At = "b", time.Unix(2, 0)
	if got := strings.Join(gateSince(now, lifecycle.Gate{}), ", "); got != "reset, granted to a, succeeded on b, skipped" {
		t.Errorf("got %q", got)
	}
	if got := gateSince(now, now); got != nil {
		t.Errorf("a backup that has it all loses %q", got)
	}
}

func TestOnlyTheSameServerCanHaveDeletedADefinition(t *testing.T) {
	var present, backup state
	present.Written = map[string][sha256.Size]byte{"group/same": {1}, "group/changed": {2}, "group/new": {1}}
	backup.Written = map[string][sha256.Size]byte{"group/same": {1}, "group/changed": {1}, "group/deleted": {1}}
	for continues, want := range map[bool][]string{
		true: {"group/changed", "group/deleted", "group/new"}, false: {"group/changed", "group/new"},
	} {
		if got := compare(present, backup, continues).Definitions; !slices.Equal(got, want) {
			t.Errorf("continues is %v: got %v, want %v", continues, got, want)
		}
	}
}
