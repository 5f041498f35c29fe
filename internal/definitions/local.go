package definitions

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"io/fs"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// Butane's local, contents_local, ssh_authorized_keys_local and trees read files. A template that has
// Files reads only those. Any other reads the templates of ignition/, overlaid with the Files of SharedFiles.

// SharedFiles has what a folder's files say beyond their text: exact bytes, modes, links and hidden files.
var SharedFiles = Ref{KindIgnition, "_local-files"}

var localKey = regexp.MustCompile(`local["']?\s*:`)

// NamesLocal reports whether Butane may name a local file.
func NamesLocal(text string) bool { return localKey.MatchString(text) }

// LocalFile is a file, a folder or a link that Butane may read.
type LocalFile struct {
	Content    Bytes `json:"content_base64,omitempty"`
	Executable bool  `json:"executable,omitempty"`
	Folder     bool  `json:"folder,omitempty"`
	// Link is a link's target, which is what a tree has of it. The other fields are then of what it leads to.
	Link string `json:"link,omitempty"`
	// Unreadable is true if it leads nowhere, or out of the folder.
	Unreadable bool `json:"unreadable,omitempty"`
}

// Bytes is a string that need not be text. It is base64 in JSON.
type Bytes string

func (b Bytes) MarshalText() ([]byte, error) {
	return base64.StdEncoding.AppendEncode(nil, []byte(b)), nil
}

func (b *Bytes) UnmarshalText(text []byte) error {
	data, err := base64.StdEncoding.AppendDecode(nil, text)
	*b = Bytes(data)
	return err
}

// LocalFiles has files by their paths, with slashes.
type LocalFiles map[string]LocalFile

// Check calls fault if a path leaves the folder, or the files are too large.
func (files LocalFiles) Check(fault func(field, message string)) {
	size := 0
	for _, name := range slices.Sorted(maps.Keys(files)) {
		size += len(name) + len(files[name].Content)
		if !fs.ValidPath(name) || name == "." {
			fault("files", fmt.Sprintf("%.200q is not a path within a folder; write it like motd/issue.txt", name))
		}
	}
	if size > MaxTemplateBytes {
		fault("files", fmt.Sprintf("are over the limit of %d MiB; put large files in a bundle", MaxTemplateBytes>>20))
	}
}

// String returns a line for each file, which changes whenever the file does.
func (files LocalFiles) String() string {
	var lines strings.Builder
	for _, name := range slices.Sorted(maps.Keys(files)) {
		fmt.Fprintf(&lines, "# local file %q: %.8x\n", name, sha256.Sum256(encode(files[name])))
	}
	return lines.String()
}

// Local returns the file that a Butane template reads under a clean path, or the folder with all that is in it.
func (s *Snapshot) Local(template Ref, name string) LocalFiles {
	found := LocalFiles{}
	isBelow := func(other string) bool { return name == "." || other == name || strings.HasPrefix(other, name+"/") }
	own, _ := s.Get(template).(*Template)
	if own == nil || len(own.Files) == 0 {
		own, _ = s.Get(SharedFiles).(*Template)
		if text, isFile := s.Template(Ref{KindIgnition, name}); isFile {
			found[name] = LocalFile{Content: Bytes(text)}
		} else {
			for id, o := range s.objects[KindIgnition].All() {
				if isBelow(id) && id != SharedFiles.ID {
					found[id] = LocalFile{Content: Bytes(o.(*Template).Content)}
				}
			}
		}
	}
	if own != nil {
		for id, file := range own.Files {
			if isBelow(id) {
				found[id] = file
			}
		}
	}
	return found
}
