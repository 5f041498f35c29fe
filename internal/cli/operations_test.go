package cli_test

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pilotlight-boot/pilotlight/internal/cli"
	st "github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
)

func TestRestoreHasTheRecordsKeysAndUploads(t *testing.T) {
	s := st.Start(t, st.Cluster(1))
	term, file, large := at(t, s), filepath.Join(t.TempDir(), "backup"), strings.Repeat("large", 1<<17)
	s.API("PUT", "/assets/os/kernel?sha256="+st.Digest("kernel"), "kernel")
	s.API("PUT", "/bundles/large", `{"files": [{"path": "/large", "content": "`+large+`"}]}`)
	s.API("PUT", "/groups/node2", `{"selector": {"mac": "`+st.MAC(2)+`"}, "profile": "node", "bundles": ["large"], "metadata": {"hostname": "b"}}`)
	node := s.Node(st.MAC(2), "127.0.0.1")
	st.Must(t, node.Boot(t.Context()))
	token := strings.TrimSpace(term.run("token create ci", 0))
	term.run("backup "+file+" --token "+token, 1, "only admin.token")
	term.run("backup "+file, 0, "keys")
	term.run("backup "+file, 1, "--replace")
	if info, err := os.Stat(file); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the backup is %v, with error %v", info, err)
	}
	term.run("restore "+file, 1, "pilotlight.db is there already", "--replace")
	term.run("restore "+file+" --replace", 1, "stop it first")
	s.Stop()

	s.Config.StatePath = filepath.Join(t.TempDir(), "elsewhere")
	term = at(t, s)
	term.run("restore "+file, 0, "Restored the records of 1 machine")
	s.Start()
	if reply, err := node.Call(t.Context(), "GET", "/node/v1/blobs/"+st.Digest(large), ""); err != nil || reply.Body != large {
		t.Errorf("the node's large file: status %d, error %v", reply.Status, err)
	}
	st.Must(t, node.StepUntil(t.Context(), "ready"))
	st.Contains(t, s.Get("/assets/os/kernel").Body, "kernel")
	term.run("events node2 --token "+token, 0, "enrolled", "ready")
	s.Stop()

	var done struct {
		SetAside string `json:"set_aside"`
	}
	st.Must(t, json.Unmarshal([]byte(term.run("restore --replace --yes --json "+file, 0)), &done))
	for folder, stage := range map[string]string{s.Config.StatePath: "enrolled", done.SetAside: "ready"} {
		s.Config.StatePath = folder
		s.Start()
		if m := at(t, s).machine("node2"); string(m.Stage) != stage {
			t.Errorf("in %s it is %s, not %s", folder, m.Stage, stage)
		}
		if kernel := s.Get("/assets/os/kernel"); kernel.Body != "kernel" {
			t.Errorf("in %s the upload gives %d %s", folder, kernel.Status, kernel.Body)
		}
		s.Stop()
	}
}

func TestABadBackupChangesNothing(t *testing.T) {
	s := st.Start(t, st.Cluster(1))
	term, file := at(t, s), filepath.Join(t.TempDir(), "backup")
	term.run("backup "+file, 0)
	s.Stop()
	whole, _ := os.ReadFile(file)
	database := filepath.Join(s.Config.StatePath, "pilotlight.db")
	before, _ := os.ReadFile(database)
	flipped := bytes.Clone(whole)
	flipped[len(flipped)-6] ^= 1 // in the checksum
	for _, bad := range [][]byte{nil, before, whole[:len(whole)/2], whole[:len(whole)-1], flipped} {
		st.Must(t, os.WriteFile(file, bad, 0o600))
		term.run("restore --replace "+file, 1, "was not restored", "backup")
		left, _ := filepath.Glob(filepath.Join(s.Config.StatePath, "[.r]*"))
		if after, _ := os.ReadFile(database); !bytes.Equal(before, after) || len(left) > 0 {
			t.Fatalf("the database has changed, or %v is left", left)
		}
	}
}

// background runs a command until the test ends.
func background(t *testing.T, line string, stdout io.Writer, stderr *st.Buffer) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan int)
	go func() {
		done <- cli.Run(ctx, cli.Process{Args: strings.Fields("pilotlight " + line), Getenv: func(string) string { return "" }, Stdout: stdout, Stderr: stderr})
	}()
	t.Cleanup(func() {
		cancel()
		if <-done != 0 {
			t.Errorf("%s failed: %s", line, stderr)
		}
	})
}

func awaitText(t *testing.T, in *st.Buffer, text string) {
	t.Helper()
	st.Eventually(t, text, func() bool { return strings.Contains(in.String(), text) })
}

func TestWatchOffATerminalPrintsEachChangeOnce(t *testing.T) {
	s, out := st.Start(t, st.Cluster(1)), &st.Buffer{}
	background(t, "machines --watch --state-path "+s.Config.StatePath, out, out)
	awaitText(t, out, "expected")
	s.Stop()
	awaitText(t, out, "trying again")
	s.Start()
	st.Must(t, s.Node(st.MAC(1), "127.0.0.1").Boot(t.Context()))
	awaitText(t, out, "enrolled")
	if strings.Count(out.String(), "expected") != 1 || strings.Contains(out.String(), "\x1b") {
		t.Errorf("it printed %q", out)
	}
}

func TestServePrintsALinkAndLogsJSON(t *testing.T) {
	stdout, log := &st.Buffer{}, &st.Buffer{}
	background(t, "serve --log-format json --dashboard-link --data-path= --address 127.0.0.1:0 --tls-address 127.0.0.1:0 --api-address 127.0.0.1:0 --state-path "+t.TempDir(), stdout, log)
	awaitText(t, stdout, "/#sign-in=link_")
	st.Contains(t, log.String(), `"msg":"serving"`)
	for line := range strings.Lines(log.String()) {
		if !json.Valid([]byte(line)) || strings.Contains(line, "link_") {
			t.Errorf("the log has %s", line)
		}
	}
	at(t, nil).run("serve --log-format xml", 2, "text or json")
	at(t, nil).run("version --json", 0, `"version"`, `"platform"`)
}
