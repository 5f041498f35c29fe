package cli_test

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/pilotlight-boot/pilotlight/internal/cli"
	st "github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
)

func expectProfiles(t *testing.T, s *st.Server, there bool, ids ...string) {
	t.Helper()
	for _, id := range ids {
		if got := s.API("GET", "/profiles/"+id, ""); (got.Status == http.StatusOK) != there {
			t.Errorf("profile %s: %d %s", id, got.Status, got.Body)
		}
	}
}

func TestPruneTakesOnlyWhatApplyWroteAndAsks(t *testing.T) {
	s := st.Start(t, nil)
	term := at(t, s)
	term.run("apply "+folder(t, st.Files{"profiles/released.yaml": "name: a"}), 0)
	s.ForgetWriters()
	s.API("PUT", "/profiles/plain", "{}")
	term.run("apply "+folder(t, st.Files{"profiles/kept.yaml": "name: a", "profiles/dropped.yaml": "name: a"}), 0)
	s.API("PUT", "/profiles/dropped", `{"name":"an edit does not change the owner"}`)

	smaller := folder(t, st.Files{"profiles/kept.yaml": "name: a"})
	term.run("apply --prune "+smaller, 1, "1 definition:", `profile "dropped" belongs to pilotlight apply, and would be deleted`)
	expectProfiles(t, s, true, "released", "plain", "kept", "dropped")
	term.run("apply --prune --yes "+smaller, 0, "1 deleted")
	expectProfiles(t, s, true, "released", "plain", "kept")
	expectProfiles(t, s, false, "dropped")
}

func TestApplyAsksBeforeItTakesOver(t *testing.T) {
	s := st.Start(t, nil)
	term := at(t, s)
	s.API("PUT", "/profiles/released", `{"name":"same"}`)
	s.ForgetWriters()
	s.API("PUT", "/profiles/plain", `{"name":"theirs"}`)
	dir := folder(t, st.Files{"profiles/plain.yaml": "name: ours", "profiles/released.yaml": "name: same"})
	term.run("apply "+dir, 1, `"plain" belongs to a plain API call, and would be taken over and overwritten`, `"released" belongs to a writer that is not on record`)
	st.Contains(t, s.API("GET", "/profiles/plain", "").Body, "theirs")
	term.run("delete profile released", 1, "not on record")

	term.typed = "y\n"
	term.run("apply "+dir, 0, "1 updated")
	s.Stop()
	s.Start()
	term.run("apply "+dir, 0, "2 unchanged")
	term.run("get profiles", 0, "API (apply)")
}

// lateAnswer says yes, after something else has happened.
type lateAnswer func()

func (meanwhile lateAnswer) Read(p []byte) (int, error) {
	meanwhile()
	return copy(p, "y\n"), io.EOF
}

func TestWhatChangesDuringThePromptIsRefused(t *testing.T) {
	for name, meanwhile := range map[string][3]string{
		"a victim is edited":  {"PUT", "/profiles/old", `{"name":"edited"}`},
		"another victim":      {"POST", "/apply", `{"writer":"apply","profiles":[{"id":"new"}]}`},
		"a name is now taken": {"PUT", "/profiles/ours", `{}`},
	} {
		t.Run(name, func(t *testing.T) {
			s := st.Start(t, nil)
			term := at(t, s)
			term.run("apply "+folder(t, st.Files{"profiles/old.yaml": "name: a"}), 0)
			var out strings.Builder
			status := cli.Run(t.Context(), cli.Process{
				Args:   []string{"pilotlight", "apply", "--prune", folder(t, st.Files{"profiles/ours.yaml": "name: a"})},
				Getenv: func(name string) string { return term.env[name] }, Stdout: &out, Stderr: &out,
				Stdin: lateAnswer(func() { s.API(meanwhile[0], meanwhile[1], meanwhile[2]) }),
			})
			if status != 1 {
				t.Errorf("exit status %d: %s", status, &out)
			}
			st.Contains(t, out.String(), "have changed since this was confirmed")
			expectProfiles(t, s, true, "old")
		})
	}
}
