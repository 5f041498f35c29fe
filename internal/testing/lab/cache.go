//go:build linux

package lab

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// Path returns the absolute form of a path in the repository, such as "examples/cluster".
func Path(t T, path string) string {
	t.Helper()
	root, err := repository()
	if err != nil {
		t.Fatalf("%v", err)
	}
	return filepath.Join(root, path)
}

var repository = sync.OnceValues(func() (string, error) {
	mod, err := output(exec.Command("go", "env", "GOMOD"))
	if err != nil {
		return "", err
	}
	if filepath.Base(mod) != "go.mod" {
		return "", errors.New("the lab must be run from inside the repository")
	}
	return filepath.Dir(mod), nil
})

// cache is what all the labs of a process share.
type cache struct {
	repository, root string

	scripts string // the repository's guest folder
	// These are what those scripts built.
	system, container, boot string

	scratch string // this process's files; a later process removes them
}

var openCache = sync.OnceValues(func() (*cache, error) {
	root, err := repository()
	if err != nil {
		return nil, err
	}
	c := &cache{repository: root, scripts: filepath.Join(root, "internal/testing/lab/guest")}
	built, err := output(exec.Command(filepath.Join(c.scripts, "prepare")))
	if err != nil {
		return nil, err
	}
	folders := strings.Split(built, "\n")
	c.system, c.container, c.boot = folders[0], folders[1], folders[2]
	c.root = filepath.Dir(filepath.Dir(c.system))

	sweep(filepath.Join(c.root, "run"), os.RemoveAll)
	for _, hierarchy := range cgroupHierarchies() {
		sweep(hierarchy, removeCgroup)
	}
	c.scratch = filepath.Join(c.root, "run", uniqueName())
	return c, os.MkdirAll(c.scratch, 0o755)
})

var buildServer = sync.OnceValues(func() (string, error) {
	c, err := openCache()
	if err != nil {
		return "", err
	}
	binary := filepath.Join(c.scratch, "pilotlight")
	// The flags are those of go test, so the compiler's cache already has nearly all of it.
	cmd := exec.Command("go", "build", "-o", binary, "./cmd/pilotlight")
	cmd.Dir = c.repository
	_, err = output(cmd)
	return binary, err
})

const namePrefix = "pilotlight-lab-"

var lastName atomic.Int64

// uniqueName returns a name that no other lab on this machine has, and that contains the id of this process.
func uniqueName() string {
	return fmt.Sprintf("%s%d-%d", namePrefix, os.Getpid(), lastName.Add(1))
}

// sweep removes the entries of dir that were named by a process that has ended.
func sweep(dir string, remove func(string) error) {
	paths, _ := filepath.Glob(filepath.Join(dir, namePrefix+"*"))
	for _, path := range paths {
		owner, _, _ := strings.Cut(strings.TrimPrefix(filepath.Base(path), namePrefix), "-")
		if pid, err := strconv.Atoi(owner); err == nil && errors.Is(unix.Kill(pid, 0), unix.ESRCH) {
			_ = remove(path) // the next process tries again
		}
	}
}
