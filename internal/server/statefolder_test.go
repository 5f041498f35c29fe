package server_test

import (
	"compress/gzip"
	"io"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pilotlight-boot/pilotlight/internal/cli"
	"github.com/pilotlight-boot/pilotlight/internal/statedir"
	st "github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
)

// withEnrolledNode returns a running server. Its keys are in the state folder, unless apart.
func withEnrolledNode(t *testing.T, apart bool) (*st.Server, *st.Node) {
	s := st.New(t, st.Cluster(1))
	s.Config.KeyPath = s.Config.StatePath
	if apart {
		s.Config.KeyPath = t.TempDir()
	}
	s.Start()
	node := s.Node(st.MAC(1), "127.0.0.1")
	st.Must(t, node.Boot(t.Context()))
	return s, node
}

func remove(t *testing.T, folder string, names ...string) {
	for _, name := range names {
		st.Must(t, os.Remove(filepath.Join(folder, name)))
	}
}

func authorityIn(folder string) st.Files {
	files := st.Files{}
	for _, name := range []string{"ca.key", "ca.crt"} {
		if data, err := os.ReadFile(filepath.Join(folder, name)); err == nil {
			files[name] = string(data)
		}
	}
	return files
}

func startFails(t *testing.T, s *st.Server, parts ...string) {
	t.Helper()
	err := s.TryStart()
	if err == nil {
		t.Fatal("it started")
	}
	st.Contains(t, err.Error(), parts...)
}

func run(t *testing.T, status int, line string, parts ...string) {
	t.Helper()
	var out strings.Builder
	got := cli.Run(t.Context(), cli.Process{
		Args: strings.Fields("pilotlight " + line), Getenv: func(string) string { return "" }, Stdin: io.MultiReader(), Stdout: &out, Stderr: &out,
	})
	if got != status {
		t.Fatalf("%s: exit status %d\n%s", line, got, &out)
	}
	st.Contains(t, out.String(), parts...)
}

func awaitReadiness(t *testing.T, s *st.Server, text string) {
	t.Helper()
	st.Eventually(t, "/readyz to say "+text, func() bool { return strings.Contains(s.Do("GET", s.APIURL+"/readyz", "").Body, text) })
}

func TestALostCertificateIsMadeAgainFromItsKey(t *testing.T) {
	for name, lose := range map[string]func(string) error{"removed": os.Remove, "emptied": func(file string) error { return os.Truncate(file, 0) }} {
		t.Run(name, func(t *testing.T) {
			s, node := withEnrolledNode(t, false)
			s.Stop()
			st.Must(t, lose(filepath.Join(s.Config.KeyPath, "ca.crt")))
			s.Start()
			st.Must(t, node.StepUntil(t.Context(), "ready")) // it trusts only the certificate that was lost
			st.Contains(t, s.Log(), "made again", "ca.crt")
		})
	}
}

func TestNoStartReplacesTheAuthority(t *testing.T) {
	other := authorityIn(st.Start(t, nil).Config.StatePath)
	for name, accident := range map[string]struct {
		removed []string
		written st.Files
	}{
		"no key":                   {removed: []string{"ca.key"}},
		"neither":                  {removed: []string{"ca.key", "ca.crt"}},
		"no keys at all":           {removed: []string{"ca.key", "ca.crt", "admin.token", "webhook.secret"}},
		"another's certificate":    {written: st.Files{"ca.crt": other["ca.crt"]}},
		"both empty":               {written: st.Files{"ca.key": "", "ca.crt": ""}},
		"an empty key, on its own": {removed: []string{"ca.crt"}, written: st.Files{"ca.key": ""}},
	} {
		t.Run(name, func(t *testing.T) {
			s, node := withEnrolledNode(t, true)
			s.Stop()
			folder := s.Config.KeyPath
			whole := authorityIn(folder)
			remove(t, folder, accident.removed...)
			st.Write(t, folder, accident.written)
			left := authorityIn(folder)
			startFails(t, s, folder, "ca.key", "backup")
			if !maps.Equal(left, authorityIn(folder)) {
				t.Error("the start changed the authority's files")
			}
			st.Write(t, folder, whole)
			s.Start()
			st.Must(t, node.StepUntil(t.Context(), "ready"))
		})
	}
}

func TestAForgottenKeyPathIsNamed(t *testing.T) {
	s, _ := withEnrolledNode(t, true)
	s.Stop()
	folder := s.Config.KeyPath
	s.Config.KeyPath = ""
	startFails(t, s, "--key-path", folder)
}

func TestAFirstStartThatWasCutShortGoesOn(t *testing.T) {
	inOrder := []string{"webhook.secret", "admin.token", "ca.key", "ca.crt", "api.url"}
	for written := -1; written < len(inOrder); written++ {
		s := st.Start(t, nil)
		s.Stop()
		// A start that fails at its ports has made the database, and stored nothing in it.
		remove(t, s.Config.StatePath, append(inOrder, "pilotlight.db")...)
		address := s.Config.Address
		s.Config.Address = "no port"
		startFails(t, s, "--address")
		s.Config.Address = address
		remove(t, s.Config.StatePath, inOrder[max(written, 0):len(inOrder)-1]...)
		if written < 0 {
			st.Write(t, s.Config.StatePath, st.Files{"pilotlight.db": ""})
		}
		s.Start()
		wantReply(t, s.API("GET", "/status", ""), http.StatusOK)
	}
}

func TestAStartWithKeysAndNoDatabaseIsRefused(t *testing.T) {
	for _, apart := range []bool{false, true} {
		s, _ := withEnrolledNode(t, apart)
		s.Stop()
		remove(t, s.Config.StatePath, "pilotlight.db")
		if apart {
			st.Must(t, os.RemoveAll(s.Config.StatePath))
		}
		for range 2 { // a refusal leaves nothing that lets the next start through
			startFails(t, s, "pilotlight.db is missing", "pilotlight restore", "begin-empty")
		}
		st.Write(t, s.Config.StatePath, st.Files{"begin-empty": ""})
		s.Start()
		s.Stop()
		remove(t, s.Config.StatePath, "pilotlight.db")
		startFails(t, s, "pilotlight.db is missing")
	}
}

func TestAMigrationsCopyIsNeverStartedFromNorLost(t *testing.T) {
	t.Setenv(st.EtcdVariable, "") // it is a single server's folder
	fixture, err := gzip.NewReader(strings.NewReader(st.Read(t, "../testing/promises/testdata/format1/pilotlight.db.gz")))
	st.Must(t, err)
	old, err := io.ReadAll(fixture)
	st.Must(t, err)
	s := st.Start(t, nil)
	s.Stop()
	state, file := s.Config.StatePath, filepath.Join(t.TempDir(), "backup")
	st.Write(t, state, st.Files{"pilotlight.db": string(old)})
	s.Start()
	run(t, 0, "backup --stale "+file+" --state-path "+state) // the fixture comes without its uploads
	s.Stop()
	run(t, 0, "restore --replace --yes "+file+" --state-path "+state)

	remove(t, state, "pilotlight.db")
	startFails(t, s, "pilotlight.db is missing", "the keys")
	remove(t, state, "ca.key", "ca.crt", "admin.token", "webhook.secret")
	startFails(t, s, "pilotlight.db is missing", "pilotlight.db.format1", "begin-empty")
	run(t, 0, "restore "+file+" --state-path "+state)
	s.Start()

	kept := filepath.Join(state, statedir.Format1File)
	info, err := os.Stat(kept)
	st.Must(t, err)
	if st.Read(t, kept) != string(old) || info.Mode().Perm() != 0o600 {
		t.Errorf("the copy has changed, or its mode %v is not private", info.Mode())
	}
}

func TestADatabaseThatIsLostWhileServingCanBeSaved(t *testing.T) {
	for name, lose := range map[string]func(*testing.T, string){
		"deleted":  func(t *testing.T, state string) { remove(t, state, "pilotlight.db") },
		"replaced": func(t *testing.T, state string) { st.Write(t, state, st.Files{"pilotlight.db": "another"}) },
		"folder":   func(t *testing.T, state string) { st.Must(t, os.RemoveAll(state)) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, node := withEnrolledNode(t, false)
			s.API("PUT", "/assets/k?sha256="+st.Digest("kernel"), "kernel")
			lose(t, s.Config.StatePath)
			wantReply(t, s.API("POST", "/machines/node1/reprovision", "{}"), http.StatusServiceUnavailable, "deleted or replaced", "pilotlight backup")
			wantReply(t, s.Do("GET", s.APIURL+"/readyz", ""), http.StatusServiceUnavailable, "deleted or replaced")
			file := filepath.Join(t.TempDir(), "backup")
			backup := "backup " + file + " --url " + s.APIURL + " --token " + s.Token
			if name == "folder" {
				run(t, 1, backup, "upload", "--stale")
				backup += " --stale"
			}
			run(t, 0, backup)
			s.Stop()

			s.Config.StatePath, s.Config.KeyPath = t.TempDir(), ""
			run(t, 0, "restore "+file+" --state-path "+s.Config.StatePath)
			s.Start()
			st.Must(t, node.StepUntil(t.Context(), "ready"))
		})
	}
}

func TestAnIdleServerNoticesWhatBecomesOfItsDatabase(t *testing.T) {
	t.Parallel()
	s, node := withEnrolledNode(t, false)
	file := filepath.Join(s.Config.StatePath, "pilotlight.db")
	older := st.Read(t, file)
	st.Must(t, os.Rename(file, file+".away"))
	awaitReadiness(t, s, "deleted or replaced")
	st.Must(t, os.Rename(file+".away", file))
	awaitReadiness(t, s, "ok")
	st.Must(t, node.StepUntil(t.Context(), "ready"))

	// As cp does, this keeps the file and changes its contents.
	same, err := os.OpenFile(file, os.O_WRONLY, 0)
	st.Must(t, err)
	_, err = same.WriteString(older)
	st.Must(t, err)
	st.Must(t, same.Close())
	awaitReadiness(t, s, "overwritten")
	wantReply(t, s.API("GET", "/backup?stale=true", ""), http.StatusInsufficientStorage, "overwritten")
}

func TestAServerOutlivesTheEmptyingOfItsDatabase(t *testing.T) {
	t.Parallel()
	s, _ := withEnrolledNode(t, false)
	st.Must(t, os.Truncate(filepath.Join(s.Config.StatePath, "pilotlight.db"), 0))
	wantReply(t, s.API("GET", "/events", ""), http.StatusServiceUnavailable, "overwritten")
	awaitReadiness(t, s, "overwritten")
}
