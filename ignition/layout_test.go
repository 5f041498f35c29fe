//go:build linux

package ignition

import (
	"crypto/sha512"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/pilotlight-boot/pilotlight/assets"
)

const awkwardName = `it's "$(a)" [*] \ $HOME `

// upgrading is a node on its way from one revision to another, which takes every
// kind of work that layout can do.
func upgrading(t *testing.T) *scriptNode {
	n := newScriptNode(t)
	n.stage(assets.Bundle{Files: []assets.File{
		n.file("outdated", "old", "0644"), n.file("opened", "same", "0644"), n.file("dropped", "old", "0644"),
	}})
	n.mustLayOut()
	leaf := "leaf"
	n.stage(assets.Bundle{
		Directories: []assets.Directory{{Path: n.path("disk/private"), Attributes: ownAttributes("0710")}},
		Files: []assets.File{
			n.file("outdated", "new", "0640"), n.file("opened", "same", "0600"),
			n.file("deep/"+awkwardName, "\x00\xff", "0400"),
			{Path: n.path("disk/tree"), Tree: map[string]assets.Data{"leaf": {Content: &leaf}}, Attributes: ownAttributes("0755")},
		},
		Script: "cd '" + n.path("disk") + "'\ncat outdated >copy\ncat tree/leaf >>copy",
	})
	return n
}

func upgraded() map[string]diskEntry {
	return map[string]diskEntry{
		"disk":                     {fs.ModeDir | 0o700, ""},
		"disk/private":             {fs.ModeDir | 0o710, ""},
		"disk/outdated":            {0o640, "new"},
		"disk/opened":              {0o600, "same"},
		"disk/deep":                {fs.ModeDir | 0o755, ""},
		"disk/deep/" + awkwardName: {0o400, "\x00\xff"},
		"disk/tree":                {fs.ModeDir | 0o755, ""},
		"disk/tree/leaf":           {0o755, "leaf"},
		"disk/copy":                {0o644, "newleaf"},
	}
}

// stepper makes bash ask before each command, in functions, subshells and bundles'
// scripts too. Without an answer it dies on the spot.
const stepper = `set -T; trap '{ echo >&7 && read -r -u 8 _; } || kill -KILL $$ $BASHPID' DEBUG`

// layOutInSteps calls proceed before each command, and kills the layout when it returns false.
func (n *scriptNode) layOutInSteps(proceed func(step int) bool) error {
	n.t.Helper()
	asks, theyAsk, err := os.Pipe()
	n.check(err)
	defer asks.Close()
	theyHear, answers, err := os.Pipe()
	n.check(err)
	defer answers.Close()

	n.write("stepper", n.prelude+stepper)
	cmd := n.command()
	cmd.Env = append(cmd.Env, "BASH_ENV="+n.path("stepper"))
	cmd.ExtraFiles = []*os.File{7 - 3: theyAsk, 8 - 3: theyHear}
	n.check(cmd.Start())
	n.check(theyAsk.Close())
	n.check(theyHear.Close())

	// The pipe ends when the last of the processes has.
	newline, alive := make([]byte, 1), true
	for step := 0; ; step++ {
		if _, err := asks.Read(newline); err != nil {
			return cmd.Wait()
		}
		alive = alive && proceed(step)
		if alive {
			_, err = answers.Write(newline)
			n.check(err)
		} else {
			_ = answers.Close()
		}
	}
}

// expectWhole fails unless each destination is as it was before, or as it is to be.
func (n *scriptNode) expectWhole(before, now map[string]diskEntry) {
	n.t.Helper()
	after := upgraded()
	for name, got := range now {
		ours := strings.HasPrefix(name, "disk/") && name != "disk/copy" && path.Base(name) != ".pilotlight-tmp"
		if ours && got != before[name] && got != after[name] {
			n.t.Fatalf("%s is %v, which is neither %v nor %v", name, got, before[name], after[name])
		}
	}
	for name := range after {
		if _, was := before[name]; was && now[name] == (diskEntry{}) {
			n.t.Fatalf("%s is gone", name)
		}
	}
}

// expectRecovery runs layout to its end, and then once more, to no effect.
func (n *scriptNode) expectRecovery() {
	n.t.Helper()
	n.mustLayOut()
	if got := n.tree("disk"); !maps.Equal(got, upgraded()) {
		n.t.Fatalf("the disk has\n%v\nwant\n%v", got, upgraded())
	}
	before := n.stamps("disk", "home")
	n.mustLayOut()
	if after := n.stamps("disk", "home"); !maps.Equal(before, after) {
		n.t.Fatalf("a second run changed\n%v\nto\n%v", before, after)
	}
}

// A killed script leaves only its files. So one run is paused before each of its commands, to look at
// what a kill would leave, and then a run is killed at each command where that is something new.
func TestLayoutKilledAtEveryStep(t *testing.T) {
	t.Parallel()
	n := upgrading(t)
	before := n.tree("disk")
	var last map[string]diskEntry
	var turns []int
	steps := 0
	n.check(n.layOutInSteps(func(step int) bool {
		now := n.tree("disk", "home/state", "home/staged", "run")
		n.expectWhole(before, now)
		if !maps.Equal(now, last) {
			turns = append(turns, step)
		}
		last, steps = now, step+1
		return true
	}))
	n.expectRecovery()
	t.Logf("%d commands leave %d states", steps, len(turns))
	if len(turns) < 20 {
		t.Fatalf("only %d states were seen, so the script is not being stepped through", len(turns))
	}

	for _, turn := range turns {
		n := upgrading(t)
		if n.layOutInSteps(func(step int) bool { return step < turn }) == nil {
			t.Fatalf("layout outlived a kill at step %d", turn)
		}
		n.expectWhole(before, n.tree("disk"))
		n.expectRecovery()
	}
}

func TestLayoutKilledInMidCopy(t *testing.T) {
	t.Parallel()
	n := upgrading(t)
	before := n.tree("disk")
	// A pipe in place of the staged copy blocks the copy at its second byte.
	staged := "home/staged/" + assets.NewBlob([]byte("new")).Digest
	n.check(os.Remove(n.path(staged)))
	n.check(syscall.Mkfifo(n.path(staged), 0o600))
	pipe, err := os.OpenFile(n.path(staged), os.O_RDWR, 0)
	n.check(err)
	defer pipe.Close()
	_, err = pipe.WriteString("ne")
	n.check(err)

	cmd := n.command()
	n.check(cmd.Start())
	copying := func() bool { return n.read("disk/.pilotlight-tmp") == "ne" || n.read("disk/outdated") == "ne" }
	for deadline := time.Now().Add(time.Minute); !copying() && time.Now().Before(deadline); {
		time.Sleep(5 * time.Millisecond)
	}
	n.check(syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL))
	if cmd.Wait() == nil || !copying() {
		t.Fatal("layout was not killed in mid-copy")
	}
	n.expectWhole(before, n.tree("disk"))

	n.check(os.Remove(n.path(staged)))
	n.write(staged, "new")
	n.expectRecovery()
}

func TestLayoutPlacesNoDamagedCopy(t *testing.T) {
	t.Parallel()
	n := upgrading(t)
	digest := assets.NewBlob([]byte("new")).Digest
	n.write("home/staged/"+digest, "nEw")
	n.mustFail("the staged copy of " + n.path("disk/outdated") + " was damaged")
	if got := n.read("disk/outdated"); got != "old" {
		t.Errorf("the destination has %q", got)
	}
	needs, err := n.command("needs").Output()
	if want := digest + "\t" + n.path("disk/outdated") + "\n"; err != nil || string(needs) != want {
		t.Errorf("layout needs %q (%v), want %q", needs, err, want)
	}
}

func TestLayoutRemovesOnlyWhatItAdded(t *testing.T) {
	t.Parallel()
	n := newScriptNode(t)
	n.write("disk/replaced", "the system's")
	n.stage(assets.Bundle{Files: []assets.File{n.file("added", "a", ""), n.file("edited", "b", ""), n.file("replaced", "c", "")}})
	n.mustLayOut()
	n.write("disk/edited", "the user's")
	n.stage(assets.Bundle{})
	n.mustLayOut()
	if got := n.tree("disk"); len(got) != 3 || got["disk/edited"].content != "the user's" || got["disk/replaced"].content != "c" {
		t.Errorf("the disk has %v", got)
	}
}

func TestLayoutHashesLargeFileOnlyWhenTouched(t *testing.T) {
	t.Parallel()
	n := newScriptNode(t)
	content := strings.Repeat("x", 2<<20)
	n.stage(assets.Bundle{Files: []assets.File{n.file("large", content, "")}})
	n.mustLayOut()
	n.tool("sha256sum", `for input in /dev/stdin "$@"; do [[ ! $input -ef disk/large ]] || printf x >>hashes; done; real "$@"`)
	for range 3 {
		if !n.settled() {
			t.Fatal("layout has work to do")
		}
	}
	if got := len(n.read("hashes")); got != 1 {
		t.Errorf("three polls hashed the file %d times, want once", got)
	}

	info, err := os.Stat(n.path("disk/large"))
	n.check(err)
	n.write("disk/large", "y"+content[1:])
	n.check(os.Chtimes(n.path("disk/large"), info.ModTime(), info.ModTime()))
	if n.settled() {
		t.Error("damage that kept the file's size and time went unseen")
	}
}

// withSELinux stands in for SELinux, which the machines that run these tests lack. Its chcon keeps
// a label for each inode, and its stat prints that for %C. No real policy is involved.
func (n *scriptNode) withSELinux() {
	n.tool("chcon", `[[ $2 != unknown_t ]] && echo "${@: -1}" >>labelled && echo "$2" >"label.$(stat -c %i "${@: -1}")"`)
	n.tool("stat", `[[ $2 == *%C* ]] || { real "$@"; exit; }
for path in "${@:4}"; do
  type=$(cat "label.$(real -c %i "$path")" 2>/dev/null)
  real "$1" "${2//%C/system_u:object_r:${type:-etc_t}:s0:c1,c2}" -- "$path"
done`)
}

func TestLayoutLabels(t *testing.T) {
	t.Parallel()
	labelled := func(t *testing.T, label string) *scriptNode {
		n := newScriptNode(t)
		key := n.file("key", "secret", "0400")
		key.SELinux = label
		n.stage(assets.Bundle{Files: []assets.File{key, n.file("plain", "", "")}})
		n.withSELinux()
		return n
	}
	t.Run("before the rename, and again when lost", func(t *testing.T) {
		n := labelled(t, "container_file_t")
		n.mustLayOut()
		if got, want := n.read("labelled"), n.path("disk/.pilotlight-tmp\n"); got != want || !n.settled() {
			t.Fatalf("chcon was given %q, want %q and no more work", got, want)
		}
		n.check(exec.Command(n.path("tools/chcon"), "--type", "etc_t", n.path("disk/key")).Run())
		if n.settled() {
			t.Fatal("a wrong label went unseen")
		}
		n.mustLayOut()
		if !n.settled() {
			t.Error("a wrong label was not repaired")
		}
	})
	t.Run("or places nothing", func(t *testing.T) {
		n := labelled(t, "unknown_t")
		n.mustFail("cannot label " + n.path("disk/key") + " unknown_t")
		if got := n.tree("disk"); len(got) != 1 {
			t.Errorf("the disk has %v", got)
		}
	})
	t.Run("not on a node without SELinux", func(t *testing.T) {
		n := labelled(t, "container_file_t")
		n.tool("stat", `real "$1" "${2//%C/?}" "${@:3}"`)
		n.mustLayOut()
		if got := n.read("labelled"); got != "" || !n.settled() {
			t.Errorf("chcon was given %q, or there is more work", got)
		}
	})
}

func TestLayoutFollowsAFileBySHA512(t *testing.T) {
	t.Parallel()
	n, digest := newScriptNode(t), fmt.Sprintf("%x", sha512.Sum512([]byte("tool")))
	n.stage(assets.Bundle{Files: []assets.File{{Path: n.path("disk/tool"), URL: "https://images.invalid/tool", SHA512: digest, Attributes: ownAttributes("")}}})
	n.mustFail("damaged")
	n.write("home/staged/"+digest, "tool")
	n.mustLayOut()
	if n.read("disk/tool") != "tool" || !n.settled() {
		t.Fatal("it is not in place")
	}
	n.stage(assets.Bundle{})
	n.mustLayOut()
	if len(n.tree("disk")) != 1 {
		t.Errorf("the disk still has %v", n.tree("disk"))
	}
}
