//go:build linux

package ignition

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/pilotlight-boot/pilotlight/assets"
)

// scriptNode is a folder in which the node's real scripts run without root. It
// has home (for /var/lib/pilotlight), run (for /run/pilotlight), disk (for the
// bundles' paths) and tools (first on the PATH).
type scriptNode struct {
	t   *testing.T
	dir string
	// script is the one that command runs, and prelude is bash that comes before it when it is stepped through.
	script, prelude string
}

func newScriptNode(t *testing.T) *scriptNode {
	n := &scriptNode{t: t, dir: t.TempDir(), script: "layout.sh"}
	for _, name := range append(baseScripts(), agentScripts()...) {
		n.write("home/bin/"+name, string(embedded("bin/"+name)))
	}
	for _, folder := range []string{"home/staged", "run", "disk"} {
		n.check(os.MkdirAll(n.path(folder), 0o700))
	}
	return n
}

func (n *scriptNode) check(err error) {
	n.t.Helper()
	if err != nil {
		n.t.Fatal(err)
	}
}

func (n *scriptNode) path(name string) string { return filepath.Join(n.dir, name) }

func (n *scriptNode) write(name, content string) {
	n.t.Helper()
	n.check(os.MkdirAll(filepath.Dir(n.path(name)), 0o700))
	n.check(os.WriteFile(n.path(name), []byte(content), 0o600))
}

// read returns nothing for a file that is not there.
func (n *scriptNode) read(name string) string {
	data, _ := os.ReadFile(n.path(name))
	return string(data)
}

// tool puts a bash script on the PATH, in which "real" is the program that it hides.
func (n *scriptNode) tool(name, script string) {
	n.t.Helper()
	// Written by a child: a file that this process has open while another test forks cannot be executed.
	cmd := exec.Command("install", "-D", "/dev/stdin", n.path("tools/"+name))
	cmd.Stdin = strings.NewReader(fmt.Sprintf("#!/bin/bash\ncd '%s'\nreal() { PATH=${PATH#*:} %s \"$@\"; }\n%s\n", n.dir, name, script))
	n.check(cmd.Run())
}

func ownAttributes(mode assets.Mode) assets.Attributes {
	return assets.Attributes{Mode: mode, Owner: strconv.Itoa(os.Getuid()), Group: strconv.Itoa(os.Getgid())}
}

func (n *scriptNode) file(name, content string, mode assets.Mode) assets.File {
	return assets.File{Path: n.path("disk/" + name), Data: assets.Data{Content: &content}, Attributes: ownAttributes(mode)}
}

func (n *scriptNode) manifestOf(b assets.Bundle) *assets.Manifest {
	n.t.Helper()
	b.ID = "test"
	fault := func(field, message string) { n.t.Fatalf("%s: %s", field, message) }
	b.Check(fault)
	contents := b.Resolve(assets.Sources{}, fault)
	return assets.NewManifest([]*assets.Contents{contents}, func(_, field, message string) { fault(field, message) })
}

// stage leaves a bundle as Ignition or the agent would, for layout to place.
func (n *scriptNode) stage(b assets.Bundle) *assets.Manifest {
	n.t.Helper()
	manifest := n.manifestOf(b)
	n.write("home/manifest", string(manifest.Text()))
	for blob := range manifest.Blobs() {
		data, _ := blob.Small() // a blob that was made in memory has its data at any size
		n.write("home/staged/"+blob.Digest, string(data))
	}
	return manifest
}

func (n *scriptNode) command(args ...string) *exec.Cmd {
	cmd := exec.Command("bash", append([]string{n.path("home/bin/" + n.script)}, args...)...)
	cmd.Env = []string{"PATH=" + n.path("tools") + ":" + os.Getenv("PATH"), "PILOTLIGHT_RUN=" + n.path("run"),
		"PILOTLIGHT_UNITS=" + n.path("units")}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	return cmd
}

func (n *scriptNode) mustLayOut() {
	n.t.Helper()
	if out, err := n.command().CombinedOutput(); err != nil {
		n.t.Fatalf("layout: %v\n%s", err, out)
	}
}

// mustFail runs a layout that has to fail, and to say why in these words.
func (n *scriptNode) mustFail(why string) {
	n.t.Helper()
	if out, err := n.command().Output(); err == nil || !bytes.Contains(out, []byte(why)) {
		n.t.Fatalf("layout said %q (%v), want a failure with %q", out, err, why)
	}
}

// settled reports whether layout finds nothing to do.
func (n *scriptNode) settled() bool { return n.command("check").Run() == nil }

// diskEntry is a file or a folder, as far as layout answers for it.
type diskEntry struct {
	mode    fs.FileMode
	content string
}

func (e diskEntry) String() string { return fmt.Sprintf("%v %.40q", e.mode, e.content) }

func (n *scriptNode) walk(visit func(name string, info fs.FileInfo), folders ...string) {
	n.t.Helper()
	for _, folder := range folders {
		n.check(filepath.Walk(n.path(folder), func(path string, info fs.FileInfo, err error) error {
			if err == nil {
				visit(strings.TrimPrefix(path, n.dir+"/"), info)
			}
			return err
		}))
	}
}

// tree returns all that is in the folders, by its name within the node.
func (n *scriptNode) tree(folders ...string) map[string]diskEntry {
	n.t.Helper()
	tree := map[string]diskEntry{}
	n.walk(func(name string, info fs.FileInfo) { tree[name] = diskEntry{info.Mode(), n.read(name)} }, folders...)
	return tree
}

// stamps returns what any write, rename, chmod or chown in the folders would change.
func (n *scriptNode) stamps(folders ...string) map[string]string {
	n.t.Helper()
	stamps := map[string]string{}
	n.walk(func(name string, info fs.FileInfo) {
		stat := info.Sys().(*syscall.Stat_t)
		stamps[name] = fmt.Sprint(stat.Ino, stat.Ctim)
	}, folders...)
	return stamps
}
