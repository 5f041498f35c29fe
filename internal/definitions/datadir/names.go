package datadir

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/pilotlight-boot/pilotlight/internal/definitions"
)

const (
	assetsFolder  = "assets"
	bundlesFolder = "bundles"
	// noneFile, among the groups, says that the directory is meant to have none.
	noneFile = "NONE"
)

// kindIn returns the kind whose folder has this name.
func kindIn(folder string) (definitions.Kind, bool) {
	for _, kind := range definitions.Kinds() {
		if kind.Folder() == folder {
			return kind, true
		}
	}
	return "", false
}

func extension(name string) string { return strings.ToLower(filepath.Ext(name)) }

// definitionID returns the id that a file of this name defines, if it does.
func definitionID(name string) (string, bool) {
	ext := extension(name)
	return strings.TrimSuffix(name, filepath.Ext(name)), ext == ".yaml" || ext == ".yml" || ext == ".json"
}

var numberedLeftover = regexp.MustCompile(`^(\..*\.sw[a-p]|\.nfs[0-9a-f]{8,}|\.goutputstream-.*|.*___jb_(tmp|old)___)$`)

// leftover reports whether an editor, a file manager, version control or a
// Kubernetes volume left this name behind.
func leftover(name string) bool {
	name = strings.ToLower(name)
	switch name {
	case ".ds_store", "thumbs.db", "desktop.ini", "__macosx", "lost+found", ".git", ".svn", ".hg":
		return true
	}
	switch filepath.Ext(name) {
	case ".swp", ".swo", ".swx", ".kate-swp", ".bak", ".orig", ".rej", ".tmp", ".save",
		".rpmnew", ".rpmsave", ".dpkg-old", ".dpkg-new", ".dpkg-dist":
		return true
	}
	return slices.Contains([]string{"..", "._", ".#"}, name[:min(2, len(name))]) ||
		strings.HasSuffix(name, "~") || strings.HasSuffix(name, ":zone.identifier") ||
		strings.HasPrefix(name, "#") && strings.HasSuffix(name, "#") ||
		(hidden(name) || strings.HasSuffix(name, "___")) && numberedLeftover.MatchString(name)
}

func hidden(name string) bool { return strings.HasPrefix(name, ".") }

// setAside reports whether the name says that a file or folder is not to load.
func setAside(name string) bool {
	return slices.Contains([]string{".disabled", ".off", ".old", ".backup", ".example", ".sample", ".md"}, extension(name))
}
