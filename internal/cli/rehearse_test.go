package cli_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	st "github.com/pilotlight-boot/pilotlight/internal/testing/servertest"
)

func TestRehearseTheExamples(t *testing.T) {
	for name, way := range map[string]string{
		"hello":                 "DHCP > loader > kernel > config > sealed config > enrolled > confirmed > runs the bootstrap > bootstrapped > ready",
		"cluster":               `bootstrap "workers" is ready`,
		"kubernetes":            "confirmed > joins > bootstrapped > ready",
		"flatcar-install":       "kernel > config > installed > disk > config > sealed config > enrolled > ready",
		"fedora-coreos-install": "kernel > config > installed > disk > config > sealed config > enrolled > ready",
	} {
		at(t, nil).run("rehearse ../../examples/"+name, 0, way, "no real record is touched")
	}
}

const bootable = "boot: {kernel: /assets/vmlinuz, args: [flatcar.first_boot=1, 'ignition.config.url=${pilotlight_url}/ignition?mac=${netX/mac:hexhyp}']}\nignition_id: node.yaml\n"

func rack(machines int, changes st.Files) st.Files {
	return st.Cluster(machines).With(st.Files{"profiles/node.yaml": bootable + "bundles: [pki]\n"}).With(changes)
}

func TestRehearsalNamesWhatWouldNeverBeReady(t *testing.T) {
	for name, c := range map[string]struct {
		changes st.Files
		flags   string
		parts   []string
	}{
		"too few members": {st.Files{"bootstraps/cluster.yaml": "{members: 3, command: x}"}, "",
			[]string{`bootstrap "cluster" COULD NEVER OPEN: it has 2 of 3`, "1 more must be given a group", "2 of 2 machines"}},
		"after one that has none": {st.Files{"bootstraps/cluster.yaml": "{members: 2, command: x, after: [etcd]}", "bootstraps/etcd.yaml": "{members: 1, command: x}"}, "",
			[]string{`COULD NEVER OPEN: it comes after bootstrap "etcd"`}},
		"an output of one that has none": {st.Files{"bundles/pki.yaml": "files: [{path: /etc/key, output: etcd/key}]", "bootstraps/etcd.yaml": "{members: 1, command: x, outputs: {key: {path: /k}}}"}, "",
			[]string{`STUCK: it waits for the output "key" of bootstrap "etcd", which has not succeeded yet`}},
		"no config in the arguments": {st.Files{"profiles/node.yaml": "boot: {kernel: /assets/vmlinuz}\nignition_id: node.yaml\n"}, "", []string{"STUCK: its kernel's arguments name no config"}},
		"no mac in the config's URL": {st.Files{"profiles/node.yaml": strings.Replace(bootable, "?mac=", "?max=", 1)}, "", []string{"STUCK: its request for /ignition got 503: no group matches"}},
		"a label that nothing sends": {st.Files{"groups/node2.yaml": strings.Replace(st.Group(2, "bootstrap: cluster"), "}", ", os: installed}", 1)}, "",
			[]string{`STUCK: no group matches its request for /ipxe`, `though group "node2" selects`, `no machine was served as group "node2"`, "missing: node2"}},
		"a missing kernel": {nil, " --assets-path " + t.TempDir(), []string{"STUCK", "/assets/vmlinuz"}},
		"a broken file":    {st.Files{"groups/node1.yaml": "profil: node"}, "", []string{"groups/node1.yaml:1"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			at(t, nil).run("rehearse "+folder(t, rack(2, c.changes))+c.flags, 1, c.parts...)
		})
	}
	at(t, nil).run("rehearse "+folder(t, st.Files{"profiles/p.yaml": "name: p"}), 1, "nothing to rehearse")
}

func TestRehearsalRunsAndTouchesNothing(t *testing.T) {
	scratch, mark := t.TempDir(), filepath.Join(t.TempDir(), "ran")
	dir := folder(t, rack(2, st.Files{
		"bootstraps/cluster.yaml": fmt.Sprintf("{members: 2, command: touch %s, ready: touch %[1]s}", mark),
		"bundles/pki.yaml":        fmt.Sprintf("script: touch %s\nfiles:\n- {path: /large, source: src/large}\n- {path: /tool, url: 'http://images.invalid/tool', sha256: '%064d'}\n", mark, 0),
		"bundles/src/large":       strings.Repeat(st.Secret, 20000),
		"groups/node2.yaml":       st.Group(2, "bootstrap: cluster\nrelease: approved"),
		"groups/any.yaml":         "profile: node\nrelease: always\nbootstrap: pool\nmetadata: {hostname: any}\n", "bootstraps/pool.yaml": "{members: 3, runs: each, unit: join.service}",
	}))
	term := at(t, nil)
	t.Setenv("TMPDIR", scratch)
	out := term.run("rehearse "+dir, 0, "needs pilotlight approve", "have join.service", `bootstrap "pool" is ready`)
	if strings.Count(out, "made-up") != 3 || strings.Count(out, "runs the bootstrap") != 4 || strings.Contains(out, st.Secret) {
		t.Errorf("it printed:\n%s", out)
	}
	for _, folder := range []string{scratch, filepath.Dir(mark), term.env["PILOTLIGHT_STATE_PATH"]} {
		if left, err := os.ReadDir(folder); len(left) > 0 || err != nil {
			t.Errorf("%s has %v: %v", folder, left, err)
		}
	}
}

func TestSimulatorSharesNoCodeWithTheServer(t *testing.T) {
	out, err := exec.Command("go", "list", "-deps", "../sim").Output()
	st.Must(t, err)
	if strings.Count(string(out), "pilotlight-boot/pilotlight") != 1 {
		t.Errorf("it imports:\n%s", out)
	}
}

func TestTheUsualTyposAreNamedWithTheirRemedies(t *testing.T) {
	profile := func(old, typo string) st.Files {
		return st.Files{"profiles/node.yaml": strings.Replace(bootable, old, typo, 1) + "bundles: [pki]\n"}
	}
	group := func(old, typo string) st.Files {
		return st.Files{"groups/node1.yaml": strings.Replace(st.Group(1, "bootstrap: cluster"), old, typo, 1)}
	}
	for remedy, test := range map[string]struct {
		typo  st.Files
		check int
	}{
		"add flatcar.first_boot=1":       {profile("first_boot", "firstboot"), 0},
		"did you mean ${pilotlight_url}": {profile("pilotlight_url", "pilotlite_url"), 0},
		"add mac=${netX":                 {profile("?mac=${netX/mac:hexhyp}", ""), 0},
		`did you mean "node.yaml"`:       {profile("node.yaml", "node"), 1},
		`did you mean "mac"`:             {group("mac:", "mca:"), 1},
		`did you mean "cluster"`:         {group("cluster", "clustr"), 1},
	} {
		dir, term := folder(t, st.Cluster(1).With(profile("", "")).With(test.typo)), at(t, nil)
		if out := term.run("check "+dir, test.check, remedy); strings.Contains(out, "stays shut") {
			t.Errorf("one typo brings another warning:\n%s", out)
		}
		term.run("rehearse "+dir, 1, remedy)
	}
	term := at(t, nil)
	term.run("check "+t.TempDir(), 1, "has no definitions")
	term.run("serve site", 2, "--data-path site")
	term.run("machines", 1, "no server has run with the state folder")
}
