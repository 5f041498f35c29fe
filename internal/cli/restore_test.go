package cli_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	st "github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
)

func backedUp(t *testing.T, s *st.Server) (file string) {
	file = filepath.Join(t.TempDir(), "backup")
	at(t, s).run("backup "+file, 0)
	return file
}

func TestRestoreNamesWhatItWouldForgetAndAsks(t *testing.T) {
	s := st.Start(t, st.Cluster(1).With(st.Files{"groups/node2.yaml": st.Group(2, ""), "groups/node3.yaml": st.Group(3, "")}))
	term := at(t, s)
	st.Must(t, s.Node(st.MAC(3), "127.0.0.1").Boot(t.Context()))
	file := backedUp(t, s)
	node := s.Node(st.MAC(1), "127.0.0.1")
	st.Must(t, node.Boot(t.Context()))
	st.Must(t, node.StepUntil(t.Context(), "ready"))
	term.run("reprovision node2 --yes", 0)
	s.API("PUT", "/profiles/later", "{}")
	s.Stop()

	database := filepath.Join(s.Config.StatePath, "pilotlight.db")
	before := st.Read(t, database)
	term.run("restore --replace "+file, 1, "node1 ("+st.MAC(1)+") was enrolled, bootstrapped", st.MAC(2), "was reprovisioned",
		`bootstrap "cluster": succeeded on `+st.MAC(1), "profile/later", "Continue?", "--yes")
	if left, _ := filepath.Glob(filepath.Join(s.Config.StatePath, "[.r]*")); st.Read(t, database) != before || len(left) > 0 {
		t.Fatalf("the database has changed, or %v is left", left)
	}
	term.typed = "y\n"
	if done := term.run("restore --replace --json "+file, 0, `"forgotten"`, st.MAC(1)); strings.Contains(done, st.MAC(3)) {
		t.Errorf("it names a machine that the backup has whole:\n%s", done)
	}
	term.run("restore --replace "+file, 0, "Restored") // now nothing would be forgotten
}

func TestRestoreReplacesADatabaseThatCannotBeRead(t *testing.T) {
	for says, lose := range map[string]func(string) error{
		"is damaged": func(file string) error { return os.Truncate(file, int64(2*os.Getpagesize())) }, "is missing": os.Remove,
	} {
		s := st.Start(t, st.Cluster(1))
		term := at(t, s)
		term.run("token create ci", 0)
		file := backedUp(t, s)
		s.Stop()
		st.Must(t, lose(filepath.Join(s.Config.StatePath, "pilotlight.db")))
		term.run("restore --replace "+file, 1, "cannot be listed", says)
		term.run("restore --replace --yes "+file, 0, "These tokens work again: ci.")
		s.Start()
	}
}

func TestRestoreVoidsUnusedReprovisions(t *testing.T) {
	s := st.Start(t, st.Cluster(2))
	at(t, s).run("reprovision node2 --yes", 0)
	file := backedUp(t, s)
	s.Stop()
	s.Config.StatePath = t.TempDir()
	at(t, s).run("restore "+file, 0, "voided", st.MAC(2))
	s.Start()
	at(t, s).run("events node2", 0, "voided")
}

func TestRestoreRevivesNoTokenThatItKnowsToBeRevoked(t *testing.T) {
	s := st.Start(t, nil)
	term, leaked := at(t, s), s.Token
	create := func(name string) string { return strings.TrimSpace(term.run("token create "+name, 0)) }
	expect := func(statuses map[string]int) {
		t.Helper()
		s.Start()
		for token, want := range statuses {
			if got := s.API("GET", "/status", "", "Authorization", "Bearer "+token).Status; got != want {
				t.Errorf("a token got %d, not %d", got, want)
			}
		}
		s.Stop()
	}
	revoked, rotated, kept := create("revoked"), create("rotated"), create("kept")
	file := backedUp(t, s)
	st.Must(t, s.Client().RevokeToken(t.Context(), "revoked"))
	st.Must(t, s.Client().RevokeToken(t.Context(), "rotated"))
	successor := create("rotated")
	s.Stop()
	st.Must(t, os.Remove(filepath.Join(s.Config.StatePath, "admin.token")))
	expect(nil)
	term.run("restore --replace "+file, 0, "stay revoked or replaced: admin, revoked, rotated.")
	expect(map[string]int{leaked: 401, revoked: 401, rotated: 401, kept: 200, successor: 200, s.Token: 200})

	// A server that started from scratch after a loss has revoked nothing, and neither has an empty folder.
	for _, begun := range []bool{true, false} {
		s.Config.StatePath = t.TempDir()
		if begun {
			expect(nil)
		}
		at(t, s).run("restore --replace "+file, 0, "These tokens work again: admin, kept, revoked, rotated.")
		expect(map[string]int{leaked: 200, kept: 200})
	}
}
