// Package assets says what must be on a machine's disk: bundles as operators
// write them, the blobs that store their contents, and the manifest whose digest
// is a machine's revision.
package assets

import (
	"encoding/base64"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// NodeDir is where Pilotlight keeps its own files on a node.
const NodeDir = "/var/lib/pilotlight"

const maxOnChangeKiB = 64

// Bundle is a set of files that must be on disk, as the operator wrote it.
type Bundle struct {
	ID          string      `json:"id,omitempty"`
	Directories []Directory `json:"directories,omitempty"`
	// Files are placed in this order.
	Files []File `json:"files,omitempty"`
	// Script runs in bash after the files are placed, and must be idempotent.
	Script string `json:"script,omitempty"`
	// OnChange runs in bash in a rollout that has changed the bundle's files. It is not part of a revision.
	OnChange string `json:"on_change,omitempty"`
}

// Attributes are a path's mode, owner and label. Owner and Group are names,
// resolved on the node, or numbers; both default to root.
type Attributes struct {
	Mode    Mode   `json:"mode,omitempty"`
	Owner   string `json:"owner,omitempty"`
	Group   string `json:"group,omitempty"`
	SELinux string `json:"selinux,omitempty"`
}

// Directory is a folder that must exist.
type Directory struct {
	Path string `json:"path"`
	Attributes
}

// File is a file, or a whole tree. It takes one of Source, Tree, URL, Output and Data.
type File struct {
	Path string `json:"path"`
	// Source is a file or a folder beside the bundle's definition.
	Source string `json:"source,omitempty"`
	// Tree has files by their paths below Path.
	Tree map[string]Data `json:"tree,omitempty"`
	// URL is where the server downloads the file, pinned by SHA256 or SHA512.
	URL    string `json:"url,omitempty"`
	SHA512 string `json:"sha512,omitempty"`
	// Output is made by a bootstrap, so the machine waits for it.
	Output OutputRef `json:"output,omitempty"`
	Data
	// Decrypt says how Source or Data is encrypted. Whoever reads the data directory decrypts it.
	Decrypt Cipher `json:"decrypt,omitempty"`
	Attributes
}

// Cipher is a format of encrypted files.
type Cipher string

// Age is the format of https://age-encryption.org.
const Age Cipher = "age"

func (f *File) image() Image { return Image{f.URL, f.SHA256, f.SHA512} }

// Images returns the files that are given by URL.
func (b *Bundle) Images() (images []Image) {
	for _, f := range b.Files {
		if f.URL != "" {
			images = append(images, f.image())
		}
	}
	return images
}

// Data is one file's contents. SHA256 alone stands for contents that the server
// already has; beside contents, it is checked against them.
type Data struct {
	Content       *string `json:"content,omitempty"`
	ContentBase64 *string `json:"content_base64,omitempty"`
	SHA256        string  `json:"sha256,omitempty"`
}

// Mode is permission bits in octal, such as "0644".
type Mode string

func (m Mode) bits() (uint64, bool) {
	bits, err := strconv.ParseUint(strings.TrimPrefix(string(m), "0o"), 8, 12)
	return bits, err == nil && len(m) >= 3
}

var (
	accountName = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.-]{0,31}$`)
	selinuxType = regexp.MustCompile(`^[a-z][a-z0-9_]{0,127}$`)
)

// Check calls fault for everything that is wrong with the bundle taken alone.
// No message repeats a file's contents.
func (b *Bundle) Check(fault func(field, message string)) {
	for i, d := range b.Directories {
		d.check(fmt.Sprintf("directories[%d]", i), d.Path, fault)
	}
	for i, f := range b.Files {
		at := fmt.Sprintf("files[%d]", i)
		f.Attributes.check(at, f.Path, fault)
		f.checkContents(at, fault)
		if f.Decrypt != "" && f.Decrypt != Age {
			fault(at+".decrypt", fmt.Sprintf("%q is not a format that can be decrypted; write age", f.Decrypt))
		} else if f.Decrypt != "" && (f.URL != "" || f.Output != "") {
			fault(at+".decrypt", "is only for a source or for contents; remove it")
		}
	}
	if strings.ContainsRune(b.Script, 0) {
		fault("script", "contains a NUL byte; it must be text")
	}
	if len(b.OnChange) > maxOnChangeKiB<<10 || strings.ContainsRune(b.OnChange, 0) {
		fault("on_change", fmt.Sprintf("must be text of at most %d KiB; put a longer script in a file", maxOnChangeKiB))
	}
}

func (f *File) checkContents(at string, fault func(field, message string)) {
	inline := f.Content != nil || f.ContentBase64 != nil
	switch {
	case f.Output != "":
		f.checkOutput(at, fault)
	case f.URL != "" && (inline || f.Source != "" || len(f.Tree) > 0):
		fault(at, "has both a url and other contents; keep one")
	case f.URL != "":
		f.image().Check(func(field, message string) { fault(at+"."+field, message) })
	case f.SHA512 != "":
		fault(at+".sha512", "is only for a url; give one, or write sha256")
	case f.Source != "" && (inline || len(f.Tree) > 0), len(f.Tree) > 0 && f.Data != (Data{}):
		fault(at, "has more than one of source, tree, content and content_base64; keep one")
	case len(f.Tree) > 0:
		for _, name := range slices.Sorted(maps.Keys(f.Tree)) {
			if !fs.ValidPath(name) || name == "." {
				fault(at+".tree", fmt.Sprintf("%q must be a relative path with no ., .. or // in it", name))
			}
			f.Tree[name].check(at+".tree."+name, fault)
		}
	case f.Source == "" || f.SHA256 != "":
		f.Data.check(at, fault)
	}
}

func (d Data) check(at string, fault func(field, message string)) {
	switch {
	case d == Data{}:
		fault(at, "has no contents; give it source, url, output, content or content_base64 "+
			`(content: "" makes an empty file)`)
	case d.Content != nil && d.ContentBase64 != nil:
		fault(at, "has both content and content_base64; keep one")
	case d.SHA256 != "" && !IsDigest(d.SHA256):
		fault(at+".sha256", "is not a SHA-256; write its 64 hex digits in lower case")
	case d.ContentBase64 != nil:
		if _, err := base64.StdEncoding.DecodeString(*d.ContentBase64); err != nil {
			fault(at+".content_base64", "is not standard base64: "+err.Error())
		}
	}
}

func (a Attributes) check(at, destination string, fault func(field, message string)) {
	if message := CheckPath(destination); message != "" {
		fault(at+".path", message)
	}
	if _, ok := a.Mode.bits(); a.Mode != "" && !ok {
		fault(at+".mode", fmt.Sprintf(`%q is not a mode; write it in octal and in quotes, like "0644"`, a.Mode))
	}
	if !validAccount(a.Owner) {
		fault(at+".owner", fmt.Sprintf("%q is neither a user's name nor a numeric id", a.Owner))
	}
	if !validAccount(a.Group) {
		fault(at+".group", fmt.Sprintf("%q is neither a group's name nor a numeric id", a.Group))
	}
	if a.SELinux != "" && !selinuxType.MatchString(a.SELinux) {
		fault(at+".selinux", fmt.Sprintf("%q is not an SELinux type; write the type alone, like container_file_t", a.SELinux))
	}
}

func validAccount(account string) bool {
	if isNumber(account) {
		_, err := strconv.ParseUint(account, 10, 32)
		return err == nil
	}
	return account == "" || accountName.MatchString(account)
}

func isNumber(s string) bool { return s != "" && strings.Trim(s, "0123456789") == "" }

// CheckPath says what is wrong with a path on a node, or returns "". Refusing
// control characters is what lets a manifest be plain lines of tabbed fields.
func CheckPath(p string) string {
	clean := path.Clean(p)
	switch {
	case p == "":
		return "is missing; give an absolute path on the machine"
	case !utf8.ValidString(p) || strings.ContainsFunc(p, unicode.IsControl):
		return fmt.Sprintf("%q contains a control character or is not UTF-8; rename it", p)
	case !path.IsAbs(p):
		return fmt.Sprintf("%q is relative; begin it with /", p)
	case clean == "/" || clean != strings.TrimSuffix(p, "/"):
		return fmt.Sprintf("%q must be below / and have no ., .. or // in it", p)
	case len(p) > 1024 || slices.ContainsFunc(strings.Split(p, "/"), func(name string) bool { return len(name) > 255 }):
		return "is too long: at most 1,024 bytes, and 255 for each name in it"
	case Reserved(clean):
		return fmt.Sprintf("%q is reserved for Pilotlight's own files; choose another path", p)
	}
	return ""
}

// Reserved reports whether a path on a node is one of Pilotlight's own.
func Reserved(p string) bool {
	name := path.Base(p)
	below := func(folder string) bool { return strings.HasPrefix(p+"/", folder+"/") }
	return below(NodeDir) || below("/run/pilotlight") || name == ".pilotlight-tmp" ||
		below("/etc/systemd/system") && strings.HasPrefix(name, "pilotlight-") && !strings.HasSuffix(name, ".d")
}
