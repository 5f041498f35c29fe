package cli_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pilotlight-boot/pilotlight/internal/cli"
	"github.com/pilotlight-boot/pilotlight/internal/lifecycle"
	st "github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
)

// terminal runs commands as a user would.
type terminal struct {
	t     *testing.T
	env   map[string]string
	typed string
}

// at returns a terminal on the host of a server, which may be nil.
func at(t *testing.T, s *st.Server) *terminal {
	state := t.TempDir()
	if s != nil {
		state = s.Config.StatePath
	}
	return &terminal{t: t, env: map[string]string{"PILOTLIGHT_STATE_PATH": state}}
}

// run checks the exit status and all that is printed, and returns the standard output.
func (term *terminal) run(line string, status int, parts ...string) string {
	term.t.Helper()
	var stdout, stderr strings.Builder
	got := cli.Run(term.t.Context(), cli.Process{
		Args: strings.Fields("pilotlight " + line), Getenv: func(name string) string { return term.env[name] },
		Stdin: strings.NewReader(term.typed), Stdout: &stdout, Stderr: &stderr,
	})
	term.typed = ""
	if got != status {
		term.t.Fatalf("%s: exit status %d, not %d\n%s%s", line, got, status, &stdout, &stderr)
	}
	st.Contains(term.t, stdout.String()+stderr.String(), parts...)
	return stdout.String()
}

func (term *terminal) machine(name string) (m lifecycle.MachineStatus) {
	term.t.Helper()
	st.Must(term.t, json.Unmarshal([]byte(term.run("machines --json "+name, 0)), &m))
	return m
}

func folder(t *testing.T, files st.Files) string {
	dir := filepath.Join(t.TempDir(), "data")
	st.Write(t, dir, files)
	return dir
}

func TestWrongUsageExitsWith2(t *testing.T) {
	term := at(t, st.Start(t, nil))
	for line, text := range map[string]string{
		"machnes": "machines", "check": "DIR is missing", "check a b": "too many", "serve --nonsense": "nonsense", "bootstrap": "status, output, release, skip, reset",
		"bootstrap start x": "status", "wait m --for done": "the stages are", "wait m --timeout 5": "timeout", "get things": "the kinds are",
		"serve --log-level loud": "log-level", "delete machine m": "reprovision",
	} {
		term.run(line, 2, text, "--help")
	}
	term.env["PILOTLIGHT_TIMEOUT"] = "soon"
	term.run("wait m", 2, "PILOTLIGHT_TIMEOUT")
	term.run("-help", 0, "Usage:")
}

func TestFlagsTakeOneDashOrTwoOrAVariable(t *testing.T) {
	term := at(t, st.Start(t, st.Cluster(1)))
	term.run("wait node1 -for expected -timeout=0", 0, "is expected")
	term.env["PILOTLIGHT_FOR"], term.env["PILOTLIGHT_TIMEOUT"] = "booting", "0"
	term.run("wait node1", 1, "to be booting")
	term.run("wait node1 --for expected", 0)
	term.env["PILOTLIGHT_TOKEN"] = "wrong"
	term.run("machines", 1, "token")
}

func TestCheck(t *testing.T) {
	term := at(t, nil)
	examples, _ := filepath.Glob("../../examples/*/groups")
	if len(examples) < 4 {
		t.Errorf("the examples are %v", examples)
	}
	for _, groups := range examples {
		if dir := filepath.Dir(groups); filepath.Base(dir) != "rack" { // TestTheRackExample has a key for that
			out := term.run("check --json "+dir, 0, `"ok": true`)
			if strings.Count(out, `"message"`) != strings.Count(out, "have placeholders for digests") {
				t.Errorf("%s has more than its pins to fill in:\n%s", dir, out)
			}
		}
	}
	broken := folder(t, st.Cluster(2).With(st.Files{"groups/node1.yaml": "\nprofle: node\n", "ignition/node.yaml": "variant: fcos\nversion: 1.5.0\nstorge: {}\n"}))
	term.run("check "+broken, 1, "groups/node1.yaml:2: profle", "ignition/node.yaml:3: storge", "cannot be served")
	term.run("check --json "+broken, 1, `"line": 2`)
	term.run("check "+broken+"/absent", 1, "absent")
	term.run("check ../../examples/hello --assets-path "+t.TempDir(), 0, "warning", "vmlinuz")
}

func TestRenderHidesContentsUnlessAsked(t *testing.T) {
	term := at(t, nil)
	for _, release := range []string{"once", "always"} {
		dir := folder(t, st.Cluster(1).With(st.Files{"groups/node1.yaml": st.Group(1, "release: "+release)}))
		hidden := term.run("render "+dir+" 52-54-00-00-00-01", 0, "/etc/pki/ca.key", "inline: node1", "layout.sh", "hidden") + term.run("render --json "+dir+" node1", 0, `"ignition"`)
		if strings.Contains(hidden, st.Secret) {
			t.Errorf("release: %s shows the secret", release)
		}
		term.run("render "+dir+" node1 --show-contents", 0, st.Secret)
		term.run("render "+dir+" "+st.MAC(2), 1, "no group matches")
		term.run("render "+dir+" node1 rack", 2, "not a label")
	}
}

func TestTimeOutNamesWhatIsMissing(t *testing.T) {
	s := st.Start(t, st.Cluster(2))
	term, node := at(t, s), s.Node(st.MAC(1), "127.0.0.1")
	st.Must(t, node.Boot(t.Context()))
	manifest := node.Files["/var/lib/pilotlight/manifest"]
	node.Files["/var/lib/pilotlight/manifest"] = ""
	_, err := node.Report(t.Context(), "failure\tno \x1b[2Jroom")
	st.Must(t, err)
	term.run("wait node1 --timeout 0", 1, "node1 ("+st.MAC(1)+")", "stage is enrolled", "/etc/pki/ca.key is missing", "problem: no ?[2Jroom")

	node.Files["/var/lib/pilotlight/manifest"] = manifest
	st.Must(t, node.StepUntil(t.Context(), "confirmed"))
	term.run("wait node1 --timeout 1s", 1, "timed out after 1s", "stage is confirmed", "1 of 2 members", "node2 ("+st.MAC(2)+", expected)")
	term.run("bootstrap status cluster", 0, "1/2", "node2")
	term.run("bootstrap status", 0, "cluster", "waiting")
	term.run("machines", 0, st.MAC(1), "confirmed", "has not asked to boot")
	term.run("events node1", 0, "enrolled", "confirmed")
	s.Stop()
	term.run("wait node1 --timeout 0", 1, "node1", "cannot reach the server")
}

func TestDestructiveCommandsAskFirst(t *testing.T) {
	s := st.Start(t, st.Cluster(1))
	term, node := at(t, s), s.Node(st.MAC(1), "127.0.0.1")
	st.Must(t, node.Boot(t.Context()))
	if answer, err := node.Report(t.Context()); err != nil || answer.Action != "run" {
		t.Fatal(answer, err)
	}
	before := term.run("events --json", 0)
	for line, says := range map[string]string{
		"reprovision node1": "overwrite its disk", "bootstrap release cluster": "powered off", "bootstrap reset cluster": "RUN AGAIN",
	} {
		for _, term.typed = range []string{"", "n\n", "\n"} {
			term.run(line, 1, says, "nothing was changed")
		}
	}
	if after := term.run("events --json", 0); after != before {
		t.Errorf("something happened:\n%s", after)
	}
	term.typed = "y\n"
	term.run("bootstrap release cluster", 0, "The grant is free")
	term.run("bootstrap release cluster", 1, "nothing to release")
	term.run("bootstrap reset cluster --yes --reprovision", 0, "overwrite its disk", "node1 ("+st.MAC(1)+")")
	term.run("reprovision node1 -y", 0, "attempt 3")
	term.run("approve node1 --ip 192.0.2.7", 0, "192.0.2.7 may now")
	term.run("events --limit 1", 0, "approved", "(by admin)")
}

func TestApplyGetAndDelete(t *testing.T) {
	files := st.Cluster(2).With(st.Files{
		"bundles/pki.yaml":      "files:\n- {path: /etc/pki, source: tree, mode: '0600', owner: etcd}\n- {path: /large, source: tree/a/large}\nscript: echo " + st.Secret,
		"bundles/tree/a.key":    st.Secret,
		"bundles/tree/a/large":  strings.Repeat("x", 1<<20),
		"bundles/tree/a/binary": "\x00\xff",
	})
	s, dir := st.Start(t, nil), folder(t, files)
	term := at(t, s)
	printed := term.run("apply --dry-run "+dir, 0, `group "node1" created`, "+profile: node", "6 created", "dry run")
	term.run("get groups --json", 0, "[]")
	printed += term.run("apply "+dir, 0, "6 created")
	term.run("apply "+dir, 0, "0 created, 0 updated, 0 deleted, 6 unchanged")
	if applied, served := term.machine("node1").Revision, at(t, st.Start(t, files)).machine("node1").Revision; applied != served {
		t.Errorf("the revision is %s through the API, and %s from a directory", applied, served)
	}

	st.Write(t, dir, st.Files{"groups/node1.yaml": st.Group(1, "bundles: [absent]"), "bundles/tree/a.key": "new"})
	term.run("apply "+dir, 1, "groups/node1.yaml:4: bundles[0]", "nothing was written")
	delete(files, "groups/node2.yaml")
	smaller := folder(t, files.With(st.Files{"groups/node1.yaml": st.Group(1, "release: approved")}))
	term.run("apply "+smaller, 0, "-bootstrap: cluster", "+release: approved", "1 updated, 0 deleted, 4 unchanged")
	term.run("apply --prune --yes "+smaller, 0, `group "node2" deleted`)
	term.run("apply --prune "+t.TempDir(), 1, "has no definitions")

	printed += term.run("get bundle pki", 0, `mode: "0600"`, "a/binary:", "script_sha256")
	if strings.Contains(printed, st.Secret) {
		t.Error("a bundle's contents were printed")
	}
	term.run("get bundles", 0, "API", "4 files and a script")
	term.run("get templates", 0, "ignition/node.yaml")
	if got := term.run("get template ignition/node.yaml", 0); got != files["ignition/node.yaml"] {
		t.Error(got)
	}
	term.run("check "+folder(t, files.With(st.Files{"groups/node1.yaml": term.run("get group node1", 0)})), 0)
	term.run("__complete get group n", 0, "node1\n")
	term.run("__complete wait 5", 0, st.MAC(1))
	term.run("completion bash", 0, "pilotlight")
	term.run("delete profile node", 1, `group "node1"`)
	term.run("delete groups node1", 0, "was deleted")
	term.run("delete group node1", 0, "nothing was deleted")
	term.run("get group node1", 1, `no group "node1"`)
}

func TestTokensAndAssets(t *testing.T) {
	s := st.Start(t, nil)
	admin, reader := at(t, s), at(t, s)
	reader.env["PILOTLIGHT_TOKEN"] = admin.run("token create viewer --read-only", 0)
	admin.run("token list", 0, "viewer", "read-only")
	file := filepath.Join(folder(t, st.Files{"vmlinuz": "kernel"}), "vmlinuz")
	reader.run("assets push "+file, 1, "read-only")
	admin.run("assets push "+file+" os/vmlinuz", 0, "/assets/os/vmlinuz")
	if got := s.Get("/assets/os/vmlinuz").Body; got != "kernel" {
		t.Error(got)
	}
	reader.run("assets list", 0, "os/vmlinuz")
	admin.run("delete asset os/vmlinuz", 0, "was deleted")
	admin.run("token revoke veiwer", 1, "no token")
	admin.run("token revoke viewer", 0)
	reader.run("machines", 1, "revoked")
}

func TestStaleDirectoryIsShown(t *testing.T) {
	s := st.Start(t, st.Cluster(1))
	term := at(t, s)
	term.run("status", 0, s.Config.DataPath)
	st.Write(t, s.Config.DataPath, st.Files{"groups/node1.yaml": "profile: ["})
	st.Eventually(t, "the fault", func() bool { return strings.Contains(term.run("events", 0), "was not loaded") })
	term.run("status", 1, "groups/node1.yaml")
	term.run("machines", 0, "warning", "groups/node1.yaml")
}

func TestExplain(t *testing.T) {
	mac := st.MAC(1)
	files := st.Cluster(2).With(st.Files{
		"groups/any.yaml":       "metadata: {hostname: any}\n",
		"groups/arch.yaml":      "selector: {arch: x86_64}\nmetadata: {hostname: arch}\n",
		"groups/installed.yaml": "selector: {mac: '" + mac + "', os: installed}\nprofile: node\nmetadata: {hostname: disk}\n",
	})
	s := st.Start(t, files)
	term := at(t, s)
	for _, from := range []string{"", " --dir " + s.Config.DataPath} {
		out := term.run("explain 52-54-00-00-00-01 arch=x86_64"+from, 0, "node1, which selects", "fewer selectors: 0 against 1", "sorts before",
			`needs os="installed", and the machine sent no os`, `needs mac="`+st.MAC(2)+`", not "`+mac+`"`, "==> /ipxe", "/etc/pki/ca.key")
		if strings.Contains(out, st.Secret) {
			t.Error("a bundle's contents are shown")
		}
		term.run("explain "+mac+" os=Installed"+from, 0, "node1, which selects", "case and spaces count")
		term.run("explain "+mac+" os=installed --json"+from, 0, `"group": "installed"`)
		term.run("explain "+mac+" installed"+from, 2, "write it like os=installed")
	}
	term.run("explain 52:54", 1, "neither a MAC address nor")
	if m := term.machine(mac); m.Stage != lifecycle.Expected {
		t.Errorf("being explained made it %s", m.Stage)
	}
}

func TestAdoptAsksFirst(t *testing.T) {
	term := at(t, st.Start(t, st.Files{
		"profiles/p.json": "{\n\t\"id\": \"p\"\n}", "groups/mine.yaml": "profile: p\n",
	}))
	term.run("adopt --dry-run", 0, "profiles/p.json")
	term.run("adopt", 1, "profiles/p.json")
	term.run("adopt group", 2, "ID is missing")
	term.run("adopt group absent", 1, "no group")
	term.run("adopt --yes", 0, "adopted 1 file")
	term.run("adopt --yes", 0, "no file is formatted")
	term.run("adopt group mine --yes", 0, "adopted 1 file")
	term.run("delete group mine --yes", 0)
	term.run("unhold mine --yes", 1, "no machine is held")
}

func TestLocalFilesComeFromADirectoryAndThroughApply(t *testing.T) {
	files := st.Files{
		"groups/node1.yaml": st.Group(1, ""), "profiles/node.yaml": "ignition_id: a.yaml",
		"ignition/a.yaml": "variant: flatcar\nversion: 1.1.0\nignition: {config: {merge: [{local: common.ign}]}}\n" +
			"storage: {trees: [{local: tree}], files: [{path: /motd, contents: {local: motd}}]}\n" +
			"systemd: {units: [{name: a.service, contents_local: a.service}]}\npasswd: {users: [{name: core, ssh_authorized_keys_local: [keys]}]}",
		"ignition/common.ign": `{"ignition":{"version":"3.3.0"}}`, "ignition/motd": "first{{.no}}", "ignition/a.service": "[Unit]", "ignition/keys": "ssh-rsa AAAA\n",
		"ignition/tree/.profile": "dos\r\n", "ignition/tree/run": "\xff\x00",
	}
	served, applied := st.New(t, files), st.Start(t, nil)
	dir := served.Config.DataPath
	st.Must(t, os.Chmod(filepath.Join(dir, "ignition/tree/run"), 0o755))
	served.Start()
	for _, motd := range []string{"first", "second"} {
		at(t, applied).run("apply "+dir, 0)
		applied.Stop()
		applied.Start()
		for _, s := range []*st.Server{served, applied} {
			var config string
			st.Eventually(t, "the "+motd+" file", func() bool {
				config = s.Get("/ignition?mac=" + st.MAC(1)).Body
				return strings.Contains(config, "data:,"+motd)
			})
			st.Contains(t, config, `"merge":[{`, `"contents":"[Unit]"`, `["ssh-rsa AAAA"]`, `"/.profile"`, "dos%0D%0A", `"data:,%FF%00"},"mode":493`)
		}
		st.Write(t, dir, st.Files{"ignition/motd": "second"})
	}
}

func TestTheSuggestedGroupLoadsBesideTheExample(t *testing.T) {
	dir := t.TempDir()
	st.Must(t, os.CopyFS(dir, os.DirFS("../../examples/cluster")))
	term := at(t, st.Start(t, nil))
	_, group, _ := strings.Cut(term.run("explain "+st.MAC(9)+" --dir "+dir, 0, "save this as"), "save this as")
	group = "#" + group[:strings.Index(group, "hostname:")] + "hostname: new\n"
	st.Contains(t, group, "profile: # choose one: controller, worker", "bootstrap: # choose one", "control-plane, workers")
	st.Write(t, dir, st.Files{"groups/new.yaml": group})
	term.run("check "+dir, 0, "name the profile that they boot")
	st.Write(t, dir, st.Files{"groups/new.yaml": strings.Replace(group, "profile: ", "profile: worker ", 1)})
	term.run("check "+dir, 0, "bootstrap: is blank, so its machines join no bootstrap")
}
