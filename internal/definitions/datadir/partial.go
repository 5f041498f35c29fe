package datadir

import (
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/pilotlight-boot/pilotlight/internal/definitions"
)

// A tool that copies a file often writes it under another name first. Such a partial file is
// never loaded. It shows that a copy is under way, so it is always reported.

const (
	removeIt       = "if none is, remove it"
	removeOrMoveIt = removeIt + ", or, if it is meant for the machines, " +
		"move it out of this folder and name it as a source of its own"
)

var (
	toolsPartial = regexp.MustCompile(`^(` + strings.Join([]string{
		`\.~tmp~`, `\.rsync-partial`, // rsync's folders, with --delay-updates and --partial-dir
		`.+\.(filepart|part|crdownload)`, // WinSCP, KDE and browsers
		`.+\.[0-9a-z]{8}\.partial`,       // rclone
		`\.(syncthing|unison)\..+\.tmp`,
		`\.ansible_tmp.+`,
	}, "|") + `)$`)
	// rsyncPartial matches a dot, the file's name, and six random characters.
	rsyncPartial   = regexp.MustCompile(`^\..+\.([0-9A-Za-z]{6})$`)
	commonSuffixes = []string{"backup", "sample", "secret", "config", "client", "server", "docker", "deploy",
		"public", "shared", "custom", "remote", "master", "worker", "signed", "sha256", "sha512", "base64", "pkcs12"}
)

// ignored reports whether a name is a leftover and not the sign of a copy.
func ignored(name string) bool { return leftover(name) && !toolsPartial.MatchString(name) }

// partial reports whether a copying tool seems to be writing the entry.
func (e entry) partial() bool {
	name := path.Base(e.name)
	if toolsPartial.MatchString(name) {
		return true
	}
	match := rsyncPartial.FindStringSubmatch(name)
	if match == nil || e.mode.IsDir() {
		return false
	}
	// A real file may be named .env.backup. One in 180 of rsync's suffixes is all in lower
	// case too, but rsync lets only the owner read a file until it is whole.
	switch suffix := match[1]; {
	case slices.Contains(commonSuffixes, strings.ToLower(suffix)):
		return false
	case strings.Trim(suffix, "abcdefghijklmnopqrstuvwxyz") != "":
		return true
	}
	info, err := os.Stat(e.real)
	return err != nil || info.Mode().Perm()&0o077 == 0
}

// partialsOf returns the names of the partial files that are to replace a file.
func partialsOf(file entry) (names []string) {
	folder, name := filepath.Split(file.real)
	siblings, _ := os.ReadDir(folder) // a file may be readable where its folder is not
	for _, sibling := range siblings {
		other := sibling.Name()
		if strings.HasPrefix(strings.TrimPrefix(other, "."), strings.TrimPrefix(name, ".")+".") &&
			(entry{name: other, real: folder + other, mode: sibling.Type()}).partial() {
			names = append(names, other)
		}
	}
	return names
}

func partialFault(file, remedy string) definitions.Fault {
	return definitions.Fault{File: printable(file),
		Message: "looks like the partial file of a copy that is under way; " + remedy}
}

func (l *loader) notePartial(file, remedy string) {
	if fault := partialFault(file, remedy); !slices.Contains(l.Partials, fault) {
		l.Partials = append(l.Partials, fault)
	}
}

// GitLock returns a fault while git may be changing the work tree that contains dir.
func GitLock(dir string) definitions.Faults {
	for folder := openRoot(dir).real; folder != filepath.Dir(folder) && folder != ""; folder = filepath.Dir(folder) {
		repository := filepath.Join(folder, ".git")
		if _, err := os.Stat(repository); err != nil {
			continue
		}
		lock := filepath.Join(repository, "index.lock")
		if _, err := os.Stat(lock); err != nil {
			return nil
		}
		return definitions.Faults{{File: printable(lock),
			Message: "shows that git is changing the files; if no git command is running, remove it"}}
	}
	return nil
}
